"""Keeps the Controller's time, watches for silence, and remembers a lasting fault until the user arms it again."""

import math

from forestep.control.reasons import Reason, State
from forestep.kernels import bare_kernel
from forestep.runtime.stamps import RESTART_S
from forestep.signals.block import Indices, Times, Vector
from forestep.signals.faults import BRIEF, MOUNTING, NO_FAULT, Fault
from forestep.signals.timers import TIE_S
from forestep.structs import Struct, Structs, Time

RECOVERY_S = 0.1  # torque stays off this long after a brief fault, so a flickering one counts as lasting
SIDES_LAPSE_S = 2.0  # sensors that were away for this long may have come back on the other leg
_BELIEVE_CLOCK_AFTER_S = 0.5  # a clock that jumped back is followed after this long, when the torque is gone

_STARTING, _WAITING, _ACTIVE = int(State.STARTING), int(State.WAITING), int(State.ACTIVE)
_FAULT, _DISARMED = int(State.FAULT), int(State.DISARMED)
_SILENT, _LATE, _BAD_TIME = int(Reason.SILENT), int(Reason.LATE), int(Reason.BAD_TIME)
_CLOCK_JUMPED, _JUMPED_BACK = int(Reason.CLOCK_JUMPED), int(Reason.CLOCK_JUMPED_BACK)
_NOT_A_NUMBER, _STALLED, _STOPPED = int(Reason.CLOCK_NOT_A_NUMBER), int(Reason.STALLED), int(Reason.STOPPED)
_FLAGGED, _HELD = int(Reason.FLAGGED), int(Reason.HELD)
_NO_INPUT, _SETTLING = int(Reason.NO_INPUT), int(Reason.SETTLING)
_MOUNTING_UNCONFIRMED, _AT_REST = int(Reason.MOUNTING_UNCONFIRMED), int(Reason.AT_REST)
_SIDES_UNCONFIRMED, _SIDES_UNTOLD = int(Reason.SIDES_UNCONFIRMED), int(Reason.SIDES_UNTOLD)

_SENSOR_FAULTS, _SENSOR_BRIEF, _SENSOR_MOUNTING = int(~NO_FAULT), int(BRIEF), int(MOUNTING)
_SENSOR_SETTLING, _SENSOR_MISSING = int(Fault.SETTLING), int(Fault.MISSING)
_SENSOR_UNCONFIRMED, _SENSOR_SIDES_UNCONFIRMED = int(Fault.UNCONFIRMED), int(Fault.SIDES_UNCONFIRMED)
_SENSOR_MOTIONLESS, _SENSOR_WRONG_SIDE = int(Fault.MOTIONLESS), int(Fault.SWAPPED | Fault.DOUBLED)


class Rules(Struct):
    stale_after_s: float
    latch_after_s: float
    shortest_period_s: float  # of any stream
    decision_period_s: float
    must_be_told_sides: bool
    needs_motion: bool  # false for a start model, which acts from rest


class StreamTiming(Struct):
    period_s: float
    stale_s: float


class Supervisor(Struct):
    """`time_s` follows the caller's clock. If that jumps back, it runs on by itself until the torque is gone."""

    # Of the newest command.
    state: int
    faults: int  # `Reason` bits; while disarmed, all since the disarming
    waits: int  # `Reason` bits
    changed: bool = True  # whether any of its reasons differs from the command before
    time_s: Time = -math.inf

    stage: int  # the state as faults alone make it
    flagged: int  # faults for the next command
    lasted_s: float  # by the longest of them
    healthy: bool = True
    held: bool
    sides_confirmed: bool
    elapsed_s: float  # since the last command
    behind_s: float  # for how long the caller's clock has been behind
    told_s: Time = -math.inf
    first_fault_s: Time = -math.inf
    last_fault_s: Time = -math.inf
    whole_s: Time = math.nan  # when every sensor was last there


class Stream(Struct):
    faults: int  # `Reason` bits of the newest command
    waits: int
    flagged: int
    stamp_s: Time = -math.inf  # the newest good one
    counted_s: Time = -math.inf  # that, and a period for each badly stamped row since
    heard_s: Time = -math.inf


class Sensor(Struct):
    faults: int  # `Fault` bits of the newest command
    flagged: int  # of all decisions since, as a fault may begin and end inside a burst
    lost_s: float  # in those decisions
    newest: int = _SENSOR_SETTLING


@bare_kernel
def flag(supervisor: Supervisor, reason: int, lasted_s: float) -> None:
    """A fault for the next command. One that has lasted for ever disarms even before the first torque."""
    supervisor.flagged |= reason
    supervisor.lasted_s = max(supervisor.lasted_s, lasted_s)


@bare_kernel
def hear_stamps(
    given: Times, even: Times, now_s: Time, rules: Rules, timing: StreamTiming, supervisor: Supervisor, stream: Stream
) -> None:
    """Rows came, with their stamps as given and as evened, where a bad one is NaN.

    If `now_s` is NaN, the newest given stamp is the time: a clump of rows is answered at one real instant.
    """
    restarted = False
    for i in range(len(given)):
        if math.isnan(even[i]):  # time has passed all the same, and the ramp to zero needs it
            _flag_stream(supervisor, stream, _BAD_TIME, 0.0)
            stream.counted_s += timing.period_s
            continue
        over_s = given[i] - stream.stamp_s - timing.stale_s
        if TIE_S < over_s < math.inf:
            _flag_stream(supervisor, stream, _SILENT, over_s)
        if stream.stamp_s - given[i] > RESTART_S:
            _flag_stream(supervisor, stream, _CLOCK_JUMPED, RESTART_S)
            stream.stamp_s, restarted, supervisor.sides_confirmed = given[i], True, False
        stream.stamp_s = max(stream.stamp_s, given[i])
        stream.counted_s = stream.stamp_s
    if not math.isnan(now_s):
        tell_time(now_s, rules, supervisor)
    elif restarted or supervisor.behind_s > 0:
        _follow_clock(stream.counted_s, rules, supervisor)
    else:
        _advance(supervisor, stream.counted_s)
    stream.heard_s = supervisor.time_s


@bare_kernel
def tell_time(now_s: Time, rules: Rules, supervisor: Supervisor) -> None:
    """The caller gives the present. If it was away for long, the motors have stopped, and the wearer may have too."""
    if rules.stale_after_s + rules.latch_after_s < now_s - supervisor.time_s < math.inf:
        flag(supervisor, _STALLED, RESTART_S)
    _follow_clock(now_s, rules, supervisor)


@bare_kernel
def note_health(features: Vector, rules: Rules, fault_columns: Indices, sensors: Structs[Sensor]) -> None:
    """Of one decision."""
    for i in range(len(sensors)):
        sensor = sensors[i]
        sensor.newest = int(features[fault_columns[i]])
        sensor.flagged |= sensor.newest
        if sensor.newest & _SENSOR_BRIEF:
            sensor.lost_s += rules.decision_period_s


@bare_kernel
def judge(
    engaged: bool,
    rules: Rules,
    timings: Structs[StreamTiming],
    supervisor: Supervisor,
    streams: Structs[Stream],
    sensors: Structs[Sensor],
) -> None:
    """Sets the state and the reasons for it. `engaged` is whether the wearer is moving by their own effort."""
    now_s, newest, unheard, lost, faulty = supervisor.time_s, 0, False, False, supervisor.flagged != 0
    # A wrong mounting does not disarm during a hold, which may be for the calibration that cures it.
    counted = _SENSOR_FAULTS & ~_SENSOR_MOUNTING if supervisor.held else _SENSOR_FAULTS
    for i in range(len(sensors)):
        sensor = sensors[i]
        newest |= sensor.newest
        sensor.flagged = (sensor.flagged | sensor.newest) & counted
        if sensor.flagged:
            flag(supervisor, 0, math.inf if sensor.flagged & ~_SENSOR_BRIEF else sensor.lost_s)
            faulty = True
        sensor.lost_s = 0.0
    for i in range(len(streams)):
        stream, stale_s = streams[i], timings[i].stale_s
        if not math.isfinite(stream.stamp_s):
            unheard = True
        elif abs(now_s - stream.stamp_s) > stale_s + TIE_S:
            reason = _LATE if now_s - stream.heard_s <= stale_s else _SILENT
            _flag_stream(supervisor, stream, reason, min(abs(now_s - stream.stamp_s) - stale_s, RESTART_S))
        faulty = faulty or stream.flagged != 0
        lost = lost or stream.flagged & _SILENT != 0

    if not (lost or unheard or newest & _SENSOR_MISSING):
        supervisor.whole_s = now_s
    elif now_s - supervisor.whole_s > SIDES_LAPSE_S:
        supervisor.sides_confirmed = False
    if newest & _SENSOR_WRONG_SIDE:
        supervisor.sides_confirmed = False

    supervisor.healthy = not faulty
    since_s = now_s - supervisor.last_fault_s
    recovered = not faulty and supervisor.stage != _DISARMED and not since_s < RECOVERY_S - TIE_S
    if faulty or recovered:
        _show_faults(supervisor, streams, sensors, recovered)
    waits = _HELD if supervisor.held else 0
    if faulty:
        _latch(rules, supervisor)
    elif recovered:
        if unheard or newest & _SENSOR_SETTLING:
            waits |= _NO_INPUT if unheard else _SETTLING
            supervisor.stage = _STARTING if supervisor.stage == _STARTING else _WAITING
        else:
            supervisor.stage = _ACTIVE
        if not supervisor.held:
            waits |= _awaited(engaged, newest, rules, supervisor)
    state = _WAITING if supervisor.stage == _ACTIVE and waits != 0 else supervisor.stage
    if state != supervisor.state or waits != supervisor.waits:
        supervisor.state, supervisor.waits, supervisor.changed = state, waits, True


@bare_kernel
def _awaited(engaged: bool, newest: int, rules: Rules, supervisor: Supervisor) -> int:
    """What the wearer or the user has yet to do."""
    if rules.must_be_told_sides and not supervisor.sides_confirmed:
        return _SIDES_UNTOLD
    if supervisor.stage != _ACTIVE:
        return 0
    if newest & _SENSOR_UNCONFIRMED:
        return _MOUNTING_UNCONFIRMED
    if newest & _SENSOR_SIDES_UNCONFIRMED and not supervisor.sides_confirmed:
        return _SIDES_UNCONFIRMED
    if rules.needs_motion and (newest & _SENSOR_MOTIONLESS != 0 or not engaged):
        return _AT_REST
    return 0


@bare_kernel
def _show_faults(supervisor: Supervisor, streams: Structs[Stream], sensors: Structs[Sensor], recovered: bool) -> None:
    """The flagged faults become the command's. A disarming keeps the earlier ones beside them."""
    kept = -1 if supervisor.stage == _DISARMED else 0
    faults = supervisor.faults & kept | supervisor.flagged
    changed = faults != supervisor.faults
    supervisor.faults, supervisor.flagged = faults, 0
    for i in range(len(streams)):
        stream = streams[i]
        faults = stream.faults & kept | stream.flagged
        waits = _NO_INPUT if recovered and not math.isfinite(stream.stamp_s) else 0
        changed = changed or faults != stream.faults or waits != stream.waits
        stream.faults, stream.waits, stream.flagged = faults, waits, 0
    for i in range(len(sensors)):
        sensor = sensors[i]
        faults = sensor.faults & kept | sensor.flagged
        changed = changed or faults != sensor.faults
        sensor.faults, sensor.flagged = faults, 0
    supervisor.changed = supervisor.changed or changed


@bare_kernel
def _latch(rules: Rules, supervisor: Supervisor) -> None:
    if not supervisor.time_s - supervisor.last_fault_s <= RECOVERY_S + TIE_S:
        supervisor.first_fault_s = supervisor.time_s
    supervisor.last_fault_s = supervisor.time_s
    if supervisor.stage == _STARTING:
        # Sensors come up one by one, and no torque can come back by surprise yet.
        supervisor.stage = _DISARMED if supervisor.lasted_s == math.inf else _STARTING
    elif supervisor.stage != _DISARMED:
        lasted_s = max(supervisor.lasted_s, supervisor.time_s - supervisor.first_fault_s)
        supervisor.stage = _DISARMED if lasted_s >= rules.latch_after_s - TIE_S else _FAULT
    supervisor.lasted_s = 0.0


@bare_kernel
def arm(supervisor: Structs[Supervisor]) -> bool:
    """False, and no change, while a fault is still there."""
    if supervisor[0].stage == _DISARMED and supervisor[0].healthy:
        supervisor[0].stage, supervisor[0].last_fault_s, supervisor[0].changed = _WAITING, -math.inf, True
    return supervisor[0].healthy


@bare_kernel
def disarm(supervisor: Structs[Supervisor]) -> None:
    supervisor[0].stage, supervisor[0].changed = _DISARMED, True
    supervisor[0].faults |= _STOPPED


@bare_kernel
def confirm_sides(supervisor: Structs[Supervisor]) -> None:
    supervisor[0].sides_confirmed, supervisor[0].whole_s = True, math.nan


@bare_kernel
def hold(held: bool, supervisor: Structs[Supervisor]) -> None:
    """Withholds torque for a reason that is no fault."""
    supervisor[0].held, supervisor[0].changed = held, True


@bare_kernel
def flag_fault(lasted_s: float, supervisor: Structs[Supervisor]) -> None:
    """A fault that only the caller can see."""
    flag(supervisor[0], _FLAGGED, lasted_s)
    supervisor[0].changed = True


@bare_kernel
def _flag_stream(supervisor: Supervisor, stream: Stream, reason: int, lasted_s: float) -> None:
    stream.flagged |= reason
    flag(supervisor, 0, lasted_s)


@bare_kernel
def _follow_clock(now_s: Time, rules: Rules, supervisor: Supervisor) -> None:
    if not math.isfinite(now_s):
        flag(supervisor, _NOT_A_NUMBER, 0.0)
        _advance(supervisor, supervisor.time_s + rules.shortest_period_s)
        return
    if supervisor.time_s - now_s <= RECOVERY_S + TIE_S:
        supervisor.behind_s = 0.0
        _advance(supervisor, now_s)
    else:
        flag(supervisor, _JUMPED_BACK, RESTART_S)
        step_s = now_s - supervisor.told_s
        if not 0 < step_s < RESTART_S:
            step_s = rules.shortest_period_s
        _advance(supervisor, supervisor.time_s + step_s)
        supervisor.behind_s += step_s
        if supervisor.behind_s > _BELIEVE_CLOCK_AFTER_S:
            supervisor.time_s, supervisor.behind_s, supervisor.last_fault_s = now_s, 0.0, -math.inf
    supervisor.told_s = now_s


@bare_kernel
def _advance(supervisor: Supervisor, now_s: Time) -> None:
    if now_s > supervisor.time_s:
        if math.isfinite(supervisor.time_s):
            supervisor.elapsed_s += now_s - supervisor.time_s
        supervisor.time_s = now_s
