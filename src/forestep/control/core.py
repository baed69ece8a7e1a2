"""The Controller's entry kernels: all that lies between a decision and a torque, in Python and in C alike.

For each sample, call `hear`, then `decide` with any decisions that it gave, then `command`. Where no sample came, call
`tick` and then `command`. After its first arguments, each takes the arrays of those names in a `Core`. A lone struct
comes as an array of one, which Python passes forty times sooner.
"""

import math

from forestep.control.effort import Axis, AxisRate, Effort, EffortRule, is_engaged, track_effort, track_rates
from forestep.control.laws.modes import Mode, ModeGate, ModeRule, ModeSource, blend_modes, gate_modes
from forestep.control.laws.motion import Motion, MotionSource, read_motion, smooth_follow
from forestep.control.laws.stride import Stride, StrideSource, fade_trust, profile_share, read_stride
from forestep.control.laws.swings import Rhythm, in_time_nm, is_swinging
from forestep.control.limiter import Joint, Limits, limited
from forestep.control.limp import Pendulum, Slice, Swing, track_swing
from forestep.control.reasons import Reason, State
from forestep.control.start import Start, StartSource, announce, read_start
from forestep.control.supervisor import (
    Rules,
    Sensor,
    Stream,
    StreamTiming,
    Supervisor,
    flag,
    hear_stamps,
    judge,
    note_health,
    tell_time,
)
from forestep.control.tuning import Bounds, Gain, Law, Tuning, fade, fade_in
from forestep.kernels import bare_kernel
from forestep.signals.block import Indices, Rows, Times, Vector
from forestep.signals.timers import LastStamp, step_to
from forestep.structs import Structs, Time

CHANGED = 8  # added to the state that `command` returns, where any reason differs from the command before

_FOLLOW, _SWITCH, _PROFILE, _FUNCTION = int(Law.FOLLOW), int(Law.SWITCH), int(Law.PROFILE), int(Law.FUNCTION)
_ACTIVE, _DISARMED = int(State.ACTIVE), int(State.DISARMED)
_BAD_REQUEST, _NO_ANGLE, _LIMP = int(Reason.BAD_REQUEST), int(Reason.NO_ANGLE), int(Reason.LIMP)


@bare_kernel
def hear(
    stream: int,
    given: Times,
    even: Times,
    rows: Rows,
    now_s: Time,
    rules: Structs[Rules],
    timings: Structs[StreamTiming],
    axes: Structs[Axis],
    effort_rules: Structs[EffortRule],
    pendulums: Structs[Pendulum],
    supervisor: Structs[Supervisor],
    streams: Structs[Stream],
    heard: Structs[LastStamp],
    rates: Structs[AxisRate],
    efforts: Structs[Effort],
    loudness: Vector,
    swings: Structs[Swing],
    slices: Structs[Slice],
    torques: Vector,
    sums: Rows,
) -> None:
    """One stream's raw rows, with their stamps as given and as evened. `now_s` is NaN if the stamp is the present."""
    hear_stamps(given, even, now_s, rules[0], timings[stream], supervisor[0], streams[stream])
    effort, ring = efforts[stream], len(slices) // len(swings)
    for i in range(len(even)):
        step_s = step_to(even[i], heard[stream])
        if not 0 < step_s < math.inf:
            continue
        track_effort(step_s, track_rates(stream, step_s, rows[i], axes, rates), effort_rules[stream], effort)
        for joint in range(len(swings)):
            if pendulums[joint].stream == stream:
                pendulum, swing = pendulums[joint], swings[joint]
                track_swing(step_s, torques[joint], pendulum, rates, loudness, swing, slices, joint * ring, ring, sums)


@bare_kernel
def tick(now_s: Time, rules: Structs[Rules], supervisor: Structs[Supervisor]) -> None:
    """The present, when no sample came."""
    tell_time(now_s, rules[0], supervisor[0])


@bare_kernel
def decide(
    times: Times,
    features: Rows,
    scores: Rows,
    rules: Structs[Rules],
    fault_columns: Indices,
    mode_rule: Structs[ModeRule],
    mode_sources: Structs[ModeSource],
    motion_sources: Structs[MotionSource],
    stride_sources: Structs[StrideSource],
    start_source: Structs[StartSource],
    decided: Structs[LastStamp],
    sensors: Structs[Sensor],
    mode_gate: Structs[ModeGate],
    modes: Structs[Mode],
    motions: Structs[Motion],
    rhythms: Structs[Rhythm],
    strides: Structs[Stride],
    start: Structs[Start],
) -> None:
    """New decisions. Every law follows them, so that any can take over at once."""
    for i in range(len(times)):
        step_s = step_to(times[i], decided[0])
        if not 0 <= step_s < math.inf:
            step_s = rules[0].decision_period_s
        note_health(features[i], rules[0], fault_columns, sensors)
        gate_modes(step_s, scores[i], mode_rule[0], mode_sources, mode_gate[0], modes)
        for joint in range(len(motions)):
            read_motion(step_s, scores[i], motion_sources[joint], motions[joint], rhythms[joint])
            if stride_sources[joint].column >= 0:
                read_stride(times[i], step_s, scores[i], stride_sources[joint], strides[joint])
        if start_source[0].started_column >= 0:
            read_start(times[i], scores[i], start_source[0], start[0])


@bare_kernel
def command(
    rules: Structs[Rules],
    timings: Structs[StreamTiming],
    effort_rules: Structs[EffortRule],
    pendulums: Structs[Pendulum],
    motion_sources: Structs[MotionSource],
    stride_sources: Structs[StrideSource],
    curves: Rows,
    old_curves: Rows,
    bounds: Structs[Bounds],
    limits: Structs[Limits],
    supervisor: Structs[Supervisor],
    streams: Structs[Stream],
    sensors: Structs[Sensor],
    efforts: Structs[Effort],
    swings: Structs[Swing],
    mode_gate: Structs[ModeGate],
    modes: Structs[Mode],
    motions: Structs[Motion],
    rhythms: Structs[Rhythm],
    strides: Structs[Stride],
    start: Structs[Start],
    tuning: Structs[Tuning],
    gains: Structs[Gain],
    law_shares: Vector,
    function_nm: Vector,
    joints: Structs[Joint],
    torques: Vector,
) -> int:
    """Sets `torques`, and the reasons in `supervisor`, `streams`, `sensors` and `joints`. Gives the `State`."""
    watch, tuned, gate = supervisor[0], tuning[0], mode_gate[0]
    for joint in range(len(joints)):
        if not math.isfinite(function_nm[joint]):
            flag(watch, _BAD_REQUEST, math.inf)
    judge(is_engaged(effort_rules, efforts), rules[0], timings, watch, streams, sensors)
    active, elapsed_s, watch.elapsed_s = watch.state == _ACTIVE, watch.elapsed_s, 0.0
    announce(active, start[0])
    _withhold(rules[0], pendulums, limits, watch, swings, joints)

    fade(elapsed_s, bounds[0], tuned, gains, law_shares)
    blend_modes(elapsed_s, gate, modes)
    moving = False
    for joint in range(len(joints)):
        smooth_follow(elapsed_s, motion_sources[joint], motions[joint])
        fade_trust(elapsed_s, strides[joint])
        moving = moving or is_swinging(rhythms[joint]) or strides[joint].trust > 0
    fade_in(elapsed_s, active, moving and gate.is_open, tuned)
    if watch.state == _DISARMED:
        tuned.faded_in = 0.0
    fullness = tuned.faded_in * tuned.resumed

    for joint in range(len(joints)):
        peak_nm, slew_nm_per_s = tuned.peak_nm * gains[joint].share, limits[joint].slew_nm_per_s
        wanted_nm = 0.0
        if active:
            motion = motions[joint]
            share = law_shares[_FOLLOW] * motion.follow * gate.blended * fullness
            share += law_shares[_SWITCH] * motion.switch * gate.level
            wanted_nm = in_time_nm(share, peak_nm, slew_nm_per_s, rhythms[joint])
            if law_shares[_PROFILE] > 0:
                ramp_s, first, source = peak_nm / slew_nm_per_s, joint * len(modes), stride_sources[joint]
                share = profile_share(watch.time_s, ramp_s, first, curves, source, strides[joint], modes)
                if tuned.renewed < 1:
                    old = profile_share(watch.time_s, ramp_s, first, old_curves, source, strides[joint], modes)
                    share += (old - share) * (1 - tuned.renewed)
                wanted_nm += law_shares[_PROFILE] * share * fullness * peak_nm
            asked_nm = min(max(function_nm[joint], -tuned.peak_nm), tuned.peak_nm)
            wanted_nm += law_shares[_FUNCTION] * asked_nm * gains[joint].share * gate.blended
        torques[joint] = limited(wanted_nm, torques[joint], peak_nm, elapsed_s, limits[joint], joints[joint])
    changed, watch.changed = watch.changed, False
    return watch.state + CHANGED if changed else watch.state


@bare_kernel
def _withhold(
    rules: Rules,
    pendulums: Structs[Pendulum],
    limits: Structs[Limits],
    supervisor: Supervisor,
    swings: Structs[Swing],
    joints: Structs[Joint],
) -> None:
    """Finds the joints that get nothing: those with a range and no fresh angle, and all of a limp leg's."""
    for i in range(len(joints)):
        joint, withheld = joints[i], 0
        if joint.angle_is_new:
            joint.angle_s, joint.angle_is_new = supervisor.time_s, False
        if limits[i].has_range and not abs(supervisor.time_s - joint.angle_s) <= rules.stale_after_s:
            withheld |= _NO_ANGLE
        for other in range(len(joints)):
            if swings[other].limp and pendulums[other].leg == pendulums[i].leg and supervisor.state == _ACTIVE:
                withheld |= _LIMP
        if withheld != joint.withheld:
            joint.withheld, supervisor.changed = withheld, True
