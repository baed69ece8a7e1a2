"""How long a joint's present swing will go on, going by its last two swings the same way."""

from forestep.kernels import bare_kernel
from forestep.signals.timers import LONG_TIE_S
from forestep.structs import Struct

QUICK_RAMP_S = 0.05  # a ramp this short ends before a turning joint has gathered speed
_MOVES_ABOVE = 0.3  # of the forecast: a rate of 15 deg/s, about where a phase begins
_PAUSE_S = 0.25 - LONG_TIE_S  # motion that goes on after this long is a new swing
_LONGEST_S = 2.0


class Rhythm(Struct):
    """Of one joint."""

    way: float  # 1 for flexion, -1 for extension
    swing_s: float  # so far
    pause_s: float
    flexion_s: float
    earlier_flexion_s: float
    extension_s: float
    earlier_extension_s: float


@bare_kernel
def time_swing(step_s: float, forecast: float, rhythm: Rhythm) -> None:
    """`forecast` is from -1 for sure extension to 1 for sure flexion."""
    rhythm.swing_s = min(rhythm.swing_s + step_s, _LONGEST_S)
    rhythm.pause_s = min(rhythm.pause_s + step_s, _LONGEST_S)
    if abs(forecast) < _MOVES_ABOVE:
        return
    way = 1.0 if forecast > 0 else -1.0
    if way != rhythm.way or rhythm.pause_s >= _PAUSE_S:
        lasted_s = rhythm.swing_s - rhythm.pause_s
        if rhythm.way > 0:
            rhythm.earlier_flexion_s, rhythm.flexion_s = rhythm.flexion_s, lasted_s
        else:
            rhythm.earlier_extension_s, rhythm.extension_s = rhythm.extension_s, lasted_s
        rhythm.way, rhythm.swing_s = way, 0.0
    rhythm.pause_s = 0.0


@bare_kernel
def is_swinging(rhythm: Rhythm) -> bool:
    return rhythm.way != 0 and rhythm.pause_s < _PAUSE_S


@bare_kernel
def time_left_s(way: float, rhythm: Rhythm) -> float:
    """Of a swing with the sign of `way`. Zero where the joint goes the other way, or has not swung twice yet."""
    if way * rhythm.way <= 0:
        return 0.0
    if way > 0:
        return max(min(rhythm.flexion_s, rhythm.earlier_flexion_s) - rhythm.swing_s, 0.0)
    return max(min(rhythm.extension_s, rhythm.earlier_extension_s) - rhythm.swing_s, 0.0)


@bare_kernel
def in_time_nm(share: float, peak_nm: float, slew_nm_per_s: float, rhythm: Rhythm) -> float:
    """That share of the peak, or of as much as the slew can take back before the joint turns."""
    return share * min(peak_nm, slew_nm_per_s * max(time_left_s(share, rhythm), QUICK_RAMP_S))
