"""The two laws that push along a joint's forecast motion: `follow`, smoothly, and `switch`, at the peak or not at all.

Each gives a share of the peak, from -1 for extension to 1 for flexion.
"""

import math

from forestep.kernels import bare_kernel
from forestep.signals.block import Vector
from forestep.structs import Struct

FULL_RATE_DEG_S = (
    80.0  # `follow` gives tanh(rate / this): a hip's extension in walking, about three quarters of the peak
)
QUICK_RAMP_S = 0.05  # a ramp this short ends before a turning joint has gathered speed
_TREND_S = 0.02  # a probability's trend is read over this long
_REOPEN_S = 0.1  # `switch` leaves a gate that has closed shut for this long, so that it cannot chatter
_MOVES_ABOVE = 0.25  # of the aim: a rate of 20 deg/s, where a phase begins
_PAUSE_S = 0.25  # motion that goes on after this long is a new swing
_LONGEST_SWING_S = 2.0
_SWING_MARGIN = 0.85  # a swing may be this much shorter than the last two
_NEGLIGIBLE = 1e-3  # of the peak


class MotionSource(Struct):
    """Of one joint. A column that the model lacks is -1."""

    flexion_column: int = -1
    extension_column: int = -1
    rate_column: int = -1
    smoothing_s: float  # how late `follow` may be: what its forecast has in hand beyond the motor's delay
    lead_s: float  # `switch` reads a probability this far ahead along its trend, since its ramp is a delay too
    confidence_on: float
    confidence_off: float
    gates_follow: bool  # whether those two bind `follow` as well


class Motion(Struct):
    """Of one joint."""

    aim: float  # what `follow` smooths
    halfway: float
    follow: float
    switch: float
    flexion_trend: float  # the probabilities of a moment ago
    extension_trend: float
    closed_way: float
    closed_s: float
    # How long the joint's swings last.
    way: float
    swing_s: float
    pause_s: float
    flexion_s: float
    earlier_flexion_s: float
    extension_s: float
    earlier_extension_s: float


@bare_kernel
def read_motion(step_s: float, scores: Vector, source: MotionSource, motion: Motion) -> None:
    """Takes a decision."""
    flexion, extension = _chance(scores, source.flexion_column), _chance(scores, source.extension_column)
    flexion_change, extension_change = flexion - motion.flexion_trend, extension - motion.extension_trend
    motion.flexion_trend += flexion_change * min(step_s / _TREND_S, 1.0)
    motion.extension_trend += extension_change * min(step_s / _TREND_S, 1.0)
    lead = source.lead_s / max(step_s, _TREND_S)
    if flexion >= extension:
        _gate(step_s, 1.0, flexion, flexion + flexion_change * lead, source, motion)
    else:
        _gate(step_s, -1.0, extension, extension + extension_change * lead, source, motion)

    if source.rate_column >= 0:
        motion.aim = math.tanh(scores[source.rate_column] / FULL_RATE_DEG_S)
    else:
        motion.aim = flexion - extension
    if math.isnan(motion.aim) or (source.gates_follow and motion.aim * motion.switch <= 0):
        motion.aim = 0.0
    _time_swing(step_s, motion)


@bare_kernel
def smooth_follow(elapsed_s: float, source: MotionSource, motion: Motion) -> None:
    """Two lags in a row, which cannot overshoot, and delay by `smoothing_s` at any rate."""
    share = 1 - source.smoothing_s / (source.smoothing_s + 2 * elapsed_s)
    motion.halfway += (motion.aim - motion.halfway) * share
    motion.follow += (motion.halfway - motion.follow) * share
    if max(abs(motion.aim), abs(motion.halfway), abs(motion.follow)) < _NEGLIGIBLE:
        motion.halfway, motion.follow = 0.0, 0.0


@bare_kernel
def is_swinging(motion: Motion) -> bool:
    return motion.way != 0 and motion.pause_s < _PAUSE_S


@bare_kernel
def in_time(wanted_nm: float, slew_nm_per_s: float, motion: Motion) -> float:
    """No more than the slew can take back before the joint turns, going by its last two swings the same way."""
    left_s = 0.0
    if wanted_nm > 0 and motion.way > 0:
        left_s = _SWING_MARGIN * min(motion.flexion_s, motion.earlier_flexion_s) - motion.swing_s
    elif wanted_nm < 0 and motion.way < 0:
        left_s = _SWING_MARGIN * min(motion.extension_s, motion.earlier_extension_s) - motion.swing_s
    most_nm = slew_nm_per_s * max(left_s, QUICK_RAMP_S)
    return min(max(wanted_nm, -most_nm), most_nm)


@bare_kernel
def _chance(scores: Vector, column: int) -> float:
    """NaN counts as zero."""
    return scores[column] if column >= 0 and scores[column] > 0 else 0.0


@bare_kernel
def _gate(step_s: float, way: float, chance: float, ahead: float, source: MotionSource, motion: Motion) -> None:
    motion.closed_s = min(motion.closed_s + step_s, _REOPEN_S)
    if way == motion.switch:
        is_open = ahead >= source.confidence_off
    else:
        is_open = ahead >= source.confidence_on and (way != motion.closed_way or motion.closed_s >= _REOPEN_S)
    # However fast it rises, a phase must also be more likely than not.
    switch = way if is_open and chance >= 0.5 else 0.0
    if motion.switch != 0 and switch != motion.switch:
        motion.closed_way, motion.closed_s = motion.switch, 0.0
    motion.switch = switch


@bare_kernel
def _time_swing(step_s: float, motion: Motion) -> None:
    motion.swing_s = min(motion.swing_s + step_s, _LONGEST_SWING_S)
    motion.pause_s = min(motion.pause_s + step_s, _LONGEST_SWING_S)
    if abs(motion.aim) < _MOVES_ABOVE:
        return
    way = 1.0 if motion.aim > 0 else -1.0
    if way != motion.way or motion.pause_s >= _PAUSE_S:
        lasted_s = motion.swing_s - motion.pause_s
        if motion.way > 0:
            motion.earlier_flexion_s, motion.flexion_s = motion.flexion_s, lasted_s
        else:
            motion.earlier_extension_s, motion.extension_s = motion.extension_s, lasted_s
        motion.way, motion.swing_s = way, 0.0
    motion.pause_s = 0.0
