"""The Controller's entry kernels: all that lies between a decision and a torque, in Python and in C alike.

For each sample, call `ingest_sample`, then `ingest_decisions` with any that it gave, then `command`. Where no sample
came, call `tick` and then `command`. After its first arguments, each takes the arrays of those names in a `Core`. A
lone struct comes as an array of one, which Python passes forty times sooner.
"""

import math

from forestep.control.guarantees import CommandClock, Joint, Limits, lacks_angle, limited
from forestep.control.kinematics import (
    Axis,
    AxisRate,
    JointAxes,
    Trunk,
    has_fallen,
    joint_rate_deg_s,
    track_rates,
    track_trunk,
)
from forestep.control.laws.caution import ShankSource, for_any_delay, plantarflexion_allowed
from forestep.control.laws.modes import Mode, ModeGate, ModeRule, ModeSource, blend_modes, gate_modes
from forestep.control.laws.motion import MotionLaws, MotionSource, read_motion, smooth_follow
from forestep.control.laws.stride import (
    CurveWork,
    Stride,
    StrideSource,
    fade_certainty,
    profile_share,
    read_stride,
    watch_work,
)
from forestep.control.laws.swings import Rhythm, in_time_nm
from forestep.control.limp import LimpWatch, Pendulum, Slice, track_swing
from forestep.control.reasons import Reason, State
from forestep.control.start import Start, StartSource, announce, read_start
from forestep.control.states import Cause
from forestep.control.supervisor import (
    Rules,
    SensorStatus,
    StreamStatus,
    StreamTiming,
    Supervisor,
    flag,
    ingest_gap,
    ingest_health,
    ingest_present,
    ingest_stamp,
    update_state,
)
from forestep.control.trust import ForecastSource, Trust, TrustRule, compare_forecasts, trusted_nm, update_trust
from forestep.control.tuning import Bounds, Gain, Law, Tuning, fade
from forestep.kernels import bare_kernel
from forestep.signals.block import Indices, Rows, Times, Vector
from forestep.signals.timers import LastStamp, step_to
from forestep.structs import Structs, Time

CHANGED = 8  # added to the state that `command` returns, where any reason differs from the command before

_FOLLOW, _SWITCH, _PROFILE, _FUNCTION = int(Law.FOLLOW), int(Law.SWITCH), int(Law.PROFILE), int(Law.FUNCTION)
_ACTIVE, _DISARM = int(State.ACTIVE), int(Cause.DISARM)
_BAD_REQUEST, _NO_ANGLE = int(Reason.BAD_REQUEST), int(Reason.NO_ANGLE)
_LIMP, _RESISTS = int(Reason.LIMP), int(Reason.RESISTS)


@bare_kernel
def ingest_sample(
    stream: int,
    given_s: Time,
    even_s: Time,
    row: Vector,
    now_s: Time,
    rules: Structs[Rules],
    timings: Structs[StreamTiming],
    axes: Structs[Axis],
    trunk_axis: Structs[Axis],
    pendulums: Structs[Pendulum],
    supervisor: Structs[Supervisor],
    clock: Structs[CommandClock],
    streams: Structs[StreamStatus],
    rates: Structs[AxisRate],
    trunk: Structs[Trunk],
    mean_speeds: Vector,
    limp_watches: Structs[LimpWatch],
    slices: Structs[Slice],
    torques: Vector,
    sums: Rows,
) -> None:
    """One stream's raw row, with its stamp as given and as evened. `now_s` is NaN if the stamp is the present."""
    step_s = ingest_stamp(given_s, even_s, now_s, rules[0], timings[stream], supervisor[0], clock[0], streams[stream])
    if not 0 < step_s < math.inf:
        return
    track_rates(stream, step_s, row, axes, rates)
    track_trunk(stream, step_s, row, trunk_axis[0], trunk[0])
    ring = len(slices) // len(limp_watches)
    for joint in range(len(limp_watches)):
        if pendulums[joint].stream == stream:
            pendulum, watch = pendulums[joint], limp_watches[joint]
            track_swing(step_s, torques[joint], pendulum, rates, mean_speeds, watch, slices, joint * ring, ring, sums)


@bare_kernel
def tick(now_s: Time, rules: Structs[Rules], supervisor: Structs[Supervisor], clock: Structs[CommandClock]) -> None:
    """The present, when no sample came."""
    ingest_present(now_s, rules[0], supervisor[0], clock[0])


@bare_kernel
def report_gap(
    gap_s: float, rules: Structs[Rules], supervisor: Structs[Supervisor], clock: Structs[CommandClock]
) -> None:
    """The caller knows by a clock of its own that no command was made for this long."""
    ingest_gap(gap_s, rules[0], supervisor[0], clock[0])


@bare_kernel
def ingest_decisions(
    times: Times,
    features: Rows,
    scores: Rows,
    rules: Structs[Rules],
    limits: Structs[Limits],
    fault_columns: Indices,
    trust_rule: Structs[TrustRule],
    forecast_sources: Structs[ForecastSource],
    estimate_sources: Structs[ForecastSource],
    forecast_axes: Structs[JointAxes],
    joint_axes: Structs[JointAxes],
    mode_rule: Structs[ModeRule],
    mode_sources: Structs[ModeSource],
    motion_sources: Structs[MotionSource],
    present_sources: Structs[ForecastSource],
    stride_sources: Structs[StrideSource],
    shank_sources: Structs[ShankSource],
    start_source: Structs[StartSource],
    curves: Rows,
    curve_numbers: Indices,
    decided: Structs[LastStamp],
    sensors: Structs[SensorStatus],
    rates: Structs[AxisRate],
    trust: Structs[Trust],
    forecasts: Rows,
    expected_deg_s: Vector,
    tuning: Structs[Tuning],
    mode_gate: Structs[ModeGate],
    modes: Structs[Mode],
    motions: Structs[MotionLaws],
    rhythms: Structs[Rhythm],
    strides: Structs[Stride],
    works: Structs[CurveWork],
    extension_shares: Vector,
    start: Structs[Start],
) -> None:
    """Every law follows them, so that any can take over at once."""
    gate = mode_gate[0]
    for i in range(len(times)):
        row, step_s = scores[i], step_to(times[i], decided[0])
        if not 0 <= step_s < math.inf:
            step_s = rules[0].decision_period_s
        ingest_health(features[i], rules[0], fault_columns, sensors)
        compare_forecasts(
            step_s, row, trust_rule[0], forecast_sources, estimate_sources, forecast_axes, rates, trust[0], forecasts,
            expected_deg_s,
        )  # fmt: skip
        gate_modes(step_s, row, mode_rule[0], mode_sources, gate, modes)
        for joint in range(len(motions)):
            ramp_s, shank, stride = _ramp_s(tuning[0].peak_nm, limits[joint]), shank_sources[joint], strides[joint]
            read_motion(
                step_s, row, ramp_s, motion_sources[joint], present_sources[joint], motions[joint], rhythms[joint]
            )
            if shank.axis >= 0:
                extension_shares[joint] = plantarflexion_allowed(rates[shank.axis].deg_s, row, shank)
            if stride_sources[joint].column < 0:
                continue
            read_stride(times[i], step_s, row, stride_sources[joint], stride)
            if tuning[0].law == _PROFILE and gate.is_open:
                # Only movement that the model understands tells of a curve.
                weighed_s = step_s * trust[0].wanted * stride.wanted_certainty
                deg_s, curve = joint_rate_deg_s(joint_axes[joint], rates), joint * len(modes) + gate.likeliest
                may_flex, source = limits[joint].may_flex, stride_sources[joint]
                watch_work(weighed_s, deg_s, may_flex, curve, curves, curve_numbers, source, stride, works)
        if start_source[0].started_column >= 0:
            read_start(times[i], row, start_source[0], start[0])


@bare_kernel
def command(
    rules: Structs[Rules],
    timings: Structs[StreamTiming],
    transitions: Indices,
    limits: Structs[Limits],
    trust_rule: Structs[TrustRule],
    joint_axes: Structs[JointAxes],
    pendulums: Structs[Pendulum],
    motion_sources: Structs[MotionSource],
    stride_sources: Structs[StrideSource],
    curves: Rows,
    old_curves: Rows,
    bounds: Structs[Bounds],
    supervisor: Structs[Supervisor],
    clock: Structs[CommandClock],
    streams: Structs[StreamStatus],
    sensors: Structs[SensorStatus],
    rates: Structs[AxisRate],
    trunk: Structs[Trunk],
    limp_watches: Structs[LimpWatch],
    trust: Structs[Trust],
    tuning: Structs[Tuning],
    gains: Structs[Gain],
    law_shares: Vector,
    mode_gate: Structs[ModeGate],
    modes: Structs[Mode],
    motions: Structs[MotionLaws],
    rhythms: Structs[Rhythm],
    strides: Structs[Stride],
    works: Structs[CurveWork],
    extension_shares: Vector,
    start: Structs[Start],
    function_nm: Vector,
    joints: Structs[Joint],
    torques: Vector,
) -> int:
    """Sets `torques`, and the reasons in `supervisor`, `streams`, `sensors` and `joints`. Gives the `State`."""
    status, now, tuned, gate = supervisor[0], clock[0], tuning[0], mode_gate[0]
    for joint in range(len(joints)):
        if not math.isfinite(function_nm[joint]):
            flag(status, _BAD_REQUEST, _DISARM)
    update_state(now.time_s, has_fallen(trunk[0]), rules[0], timings, transitions, status, streams, sensors)
    active = status.state == _ACTIVE
    announce(active, start[0])
    # A limp leg's swing would pass for the wearer's movement, and bring torque to the leg that stands.
    limp_legs = _limp_legs(pendulums, limp_watches)
    update_trust(now.elapsed_s, active and limp_legs == 0, trust_rule[0], trust[0])
    fade(now.elapsed_s, bounds[0], tuned, gains, law_shares)
    blend_modes(now.elapsed_s, gate, modes)

    for joint in range(len(joints)):
        limit, motion, first_row = limits[joint], motions[joint], joint * len(modes)
        withheld = _NO_ANGLE if lacks_angle(rules[0].stale_after_s, now, limit, joints[joint]) else 0
        if active and limp_legs & (1 << pendulums[joint].leg):
            withheld |= _LIMP
        if active and tuned.law == _PROFILE and works[first_row + gate.likeliest].resists:
            withheld |= _RESISTS
        if withheld != joints[joint].withheld:
            joints[joint].withheld, status.changed = withheld, True

        # The laws.
        peak_nm = tuned.peak_nm * gains[joint].share
        smooth_follow(now.elapsed_s, motion_sources[joint], motion)
        follow, switch = motion.follow, motion.switch
        if not motion_sources[joint].delay_stated:
            follow, switch = for_any_delay(follow, motion.present), for_any_delay(switch, motion.present)
        share = law_shares[_FOLLOW] * follow * gate.blended + law_shares[_SWITCH] * switch * gate.level
        wanted_nm = in_time_nm(share, peak_nm, limit.slew_nm_per_s, rhythms[joint])
        fade_certainty(now.elapsed_s, strides[joint])
        if law_shares[_PROFILE] > 0:
            ramp_s, source, stride = _ramp_s(peak_nm, limit), stride_sources[joint], strides[joint]
            share = profile_share(now.time_s, ramp_s, first_row, curves, source, stride, modes, works)
            if tuned.renewed < 1:
                old = profile_share(now.time_s, ramp_s, first_row, old_curves, source, stride, modes, works)
                share += (old - share) * (1 - tuned.renewed)
            wanted_nm += law_shares[_PROFILE] * share * peak_nm

        # Trust, and last the guarantees.
        wanted_nm *= extension_shares[joint] if wanted_nm < 0 else 1.0
        wanted_nm = trusted_nm(wanted_nm, joint_rate_deg_s(joint_axes[joint], rates), trust[0])
        asked_nm = min(max(function_nm[joint], -tuned.peak_nm), tuned.peak_nm) * gains[joint].share
        wanted_nm += law_shares[_FUNCTION] * asked_nm * gate.blended * trust[0].moving
        torques[joint] = limited(wanted_nm, torques[joint], active, now, limit, joints[joint])

    now.elapsed_s, now.expired = 0.0, False
    changed, status.changed = status.changed, False
    return status.state + CHANGED if changed else status.state


@bare_kernel
def _ramp_s(peak_nm: float, limits: Limits) -> float:
    """How long the slew needs for this torque. A start model may have neither."""
    return peak_nm / limits.slew_nm_per_s if limits.slew_nm_per_s > 0 else 0.0


@bare_kernel
def _limp_legs(pendulums: Structs[Pendulum], limp_watches: Structs[LimpWatch]) -> int:
    """A bit for each leg that has a limp joint."""
    legs = 0
    for joint in range(len(pendulums)):
        if limp_watches[joint].limp:
            legs |= 1 << pendulums[joint].leg
    return legs
