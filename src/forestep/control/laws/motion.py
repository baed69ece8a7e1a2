"""The two laws that push along a joint's forecast motion: `follow`, smoothly, and `switch`, at the peak or not at all.

Each gives a share of the peak, from -1 for extension to 1 for flexion.
"""

import math

from forestep.control.laws.swings import Rhythm, time_left_s, time_swing
from forestep.kernels import bare_kernel
from forestep.signals.block import Vector
from forestep.signals.timers import LONG_TIE_S
from forestep.structs import Struct

FULL_RATE_DEG_S = 50.0  # `follow` gives tanh(rate / this); a hip extends at least this fast in walking
_NEGLIGIBLE = 1e-3  # of the peak
_TREND_S = 0.02  # a probability's trend is read over this long

# `follow` from probabilities. They are nearly a square wave, and leave no time in hand for smoothing it.
_FALL_LEAD_S = 0.04  # so a falling one is read this far ahead along its trend,
_DOUBT = 0.15  # a lead of one phase over the other that is smaller than this gives nothing,
_RISE_S, _FALL_S = 0.06, 0.15  # and the wave's corners are cut, by the time that the swing has had and has left,
_CORNER = 0.25  # down to this share

# `switch`.
_JITTER_S = 0.015  # trees' probabilities jitter from one decision to the next, so they are smoothed over this long
_DIP_S = 0.05  # and over this long in mid-swing, where a dip is seldom the end
_ENDING_S = 0.1 + LONG_TIE_S  # mid-swing lasts until this long before the joint is due to turn
_TURNING = 0.2  # an aim below this, which is 10 deg/s along the phase, counts against its gate
_REOPEN_S = 0.03 - LONG_TIE_S  # a gate that has closed stays shut for this long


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

    follow: float
    halfway: float
    aim: float  # what `follow` smooths
    earlier_lead: float  # of flexion's probability over extension's

    switch: float
    flexion: float  # probabilities
    extension: float
    earlier_flexion: float
    earlier_extension: float
    open_chance: float
    closed_way: float
    closed_s: float


@bare_kernel
def read_motion(step_s: float, scores: Vector, source: MotionSource, motion: Motion, rhythm: Rhythm) -> None:
    """Takes a decision."""
    flexion, extension = _chance(scores, source.flexion_column), _chance(scores, source.extension_column)
    if source.rate_column >= 0:
        rate_deg_s = scores[source.rate_column]
        motion.aim = 0.0 if math.isnan(rate_deg_s) else math.tanh(rate_deg_s / FULL_RATE_DEG_S)
        time_swing(step_s, motion.aim, rhythm)
    else:
        time_swing(step_s, flexion - extension, rhythm)
        motion.aim = _aim_by_phases(step_s, flexion - extension, motion, rhythm)
    _switch(step_s, flexion, extension, source, motion, rhythm)
    if source.gates_follow and motion.aim * motion.switch <= 0:
        motion.aim = 0.0


@bare_kernel
def smooth_follow(elapsed_s: float, source: MotionSource, motion: Motion) -> None:
    """Two lags in a row, which cannot overshoot, and delay by `smoothing_s` at any rate."""
    share = 1 - source.smoothing_s / (source.smoothing_s + 2 * elapsed_s)
    motion.halfway += (motion.aim - motion.halfway) * share
    motion.follow += (motion.halfway - motion.follow) * share
    if max(abs(motion.aim), abs(motion.halfway), abs(motion.follow)) < _NEGLIGIBLE:
        motion.halfway, motion.follow = 0.0, 0.0


@bare_kernel
def _chance(scores: Vector, column: int) -> float:
    """NaN counts as zero."""
    return scores[column] if column >= 0 and scores[column] > 0 else 0.0


@bare_kernel
def _aim_by_phases(step_s: float, lead: float, motion: Motion, rhythm: Rhythm) -> float:
    way, change = 1.0 if lead > 0 else -1.0, lead - motion.earlier_lead
    motion.earlier_lead += change * min(step_s / _TREND_S, 1.0)
    size = abs(lead) + min(way * change, 0.0) * _FALL_LEAD_S / max(step_s, _TREND_S)
    inside = min(rhythm.swing_s / _RISE_S, time_left_s(way, rhythm) / _FALL_S, 1.0)
    return way * max(size - _DOUBT, 0.0) / (1 - _DOUBT) * (_CORNER + (1 - _CORNER) * inside)


@bare_kernel
def _switch(
    step_s: float, flexion: float, extension: float, source: MotionSource, motion: Motion, rhythm: Rhythm
) -> None:
    motion.flexion += (flexion - motion.flexion) * min(step_s / _JITTER_S, 1.0)
    motion.extension += (extension - motion.extension) * min(step_s / _JITTER_S, 1.0)
    if motion.flexion >= motion.extension:
        way, chance, change = 1.0, motion.flexion, motion.flexion - motion.earlier_flexion
    else:
        way, chance, change = -1.0, motion.extension, motion.extension - motion.earlier_extension
    motion.earlier_flexion += (motion.flexion - motion.earlier_flexion) * min(step_s / _TREND_S, 1.0)
    motion.earlier_extension += (motion.extension - motion.earlier_extension) * min(step_s / _TREND_S, 1.0)
    trend = change * source.lead_s / max(step_s, _TREND_S)
    ahead = chance + trend
    if source.rate_column >= 0:  # a rate from further ahead foresees a turn better, so it takes half the trend's place
        ahead += min(way * motion.aim - _TURNING, 0.0) - trend / 2

    motion.closed_s = min(motion.closed_s + step_s, _REOPEN_S)
    if way == motion.switch:
        motion.open_chance += (chance - motion.open_chance) * min(step_s / _DIP_S, 1.0)
        is_open = (motion.open_chance if time_left_s(way, rhythm) > _ENDING_S else ahead) >= source.confidence_off
    else:
        motion.open_chance = 1.0
        is_open = ahead >= source.confidence_on and (way != motion.closed_way or motion.closed_s >= _REOPEN_S)
    # However fast it rises, a phase must also be more likely than not.
    switch = way if is_open and chance >= 0.5 else 0.0
    if motion.switch != 0 and switch != motion.switch:
        motion.closed_way, motion.closed_s = motion.switch, 0.0
    motion.switch = switch
