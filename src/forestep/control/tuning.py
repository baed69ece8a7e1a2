"""What may be adjusted while someone walks. Each change fades in, so that it makes no step and no gap."""

from enum import IntEnum

from forestep.control.laws.modes import Mode
from forestep.control.limiter import approach
from forestep.kernels import bare_kernel
from forestep.signals.block import Vector
from forestep.structs import Struct, Structs

FADE_S = 0.6  # for the largest change: half a stride, and so felt as a swell and not as a knock
_FADE_IN_S = 1.5  # assistance grows over the first stride or two
_FORGET_S = 10.0  # and has to grow again after this long without; a landing between two flights is shorter
_WITHHELD_FORGET_S = 2.0  # or after this long in which the Controller gave no torque
_CUT_S, _RESUME_S = 0.05, 0.3  # after a shorter break, it swells back from as far as it fell


class Law(IntEnum):
    FOLLOW = 0
    SWITCH = 1
    PROFILE = 2
    FUNCTION = 3


class Bounds(Struct):
    """What no adjustment can pass."""

    highest_peak_nm: float
    laws: int  # a bit for each `Law` that can be chosen


class Tuning(Struct):
    law: int
    peak_nm: float
    wanted_peak_nm: float
    renewed: float = 1.0  # from 0 to 1, as a new profile takes over from the last
    faded_in: float
    resumed: float  # falls with the torque while that is withheld, so that it comes back without a knock


class Gain(Struct):
    """Of one joint, as a share of the peak."""

    share: float = 1.0
    wanted: float = 1.0


@bare_kernel
def set_peak(peak_nm: float, bounds: Structs[Bounds], tuning: Structs[Tuning]) -> bool:
    """Like each of these, False and no change if the value is refused."""
    if not 0 <= peak_nm <= bounds[0].highest_peak_nm:
        return False
    tuning[0].wanted_peak_nm = peak_nm
    return True


@bare_kernel
def set_gain(joint: int, gain: float, gains: Structs[Gain]) -> bool:
    if not (0 <= joint < len(gains) and 0 <= gain <= 1):
        return False
    gains[joint].wanted = gain
    return True


@bare_kernel
def set_mode_gain(mode: int, gain: float, modes: Structs[Mode]) -> bool:
    """A mode with a gain of zero is not assisted."""
    if not (0 <= mode < len(modes) and 0 <= gain <= 1):
        return False
    modes[mode].gain = gain
    return True


@bare_kernel
def set_law(law: int, bounds: Structs[Bounds], tuning: Structs[Tuning], law_shares: Vector) -> bool:
    if not (0 <= law < len(law_shares) and bounds[0].laws >> law & 1):
        return False
    tuning[0].law = law
    return True


@bare_kernel
def fade(elapsed_s: float, bounds: Bounds, tuning: Tuning, gains: Structs[Gain], law_shares: Vector) -> None:
    """Moves every setting towards what was last asked for."""
    most = min(elapsed_s / FADE_S, 1.0)
    tuning.peak_nm = approach(tuning.peak_nm, tuning.wanted_peak_nm, most * bounds.highest_peak_nm)
    tuning.renewed = approach(tuning.renewed, 1.0, most)
    for joint in range(len(gains)):
        gains[joint].share = approach(gains[joint].share, gains[joint].wanted, most)
    # The other laws give up together what the chosen one gains, so the shares always add up to one.
    before = law_shares[tuning.law]
    if before < 1:
        after = approach(before, 1.0, most)
        for law in range(len(law_shares)):
            law_shares[law] = after if law == tuning.law else law_shares[law] * (1 - after) / (1 - before)


@bare_kernel
def fade_in(elapsed_s: float, active: bool, assisting: bool, tuning: Tuning) -> None:
    tuning.resumed = approach(tuning.resumed, 1.0 if active else 0.0, elapsed_s / (_RESUME_S if active else _CUT_S))
    if active and assisting:
        tuning.faded_in = approach(tuning.faded_in, 1.0, elapsed_s / _FADE_IN_S)
    else:
        tuning.faded_in = approach(tuning.faded_in, 0.0, elapsed_s / (_FORGET_S if active else _WITHHELD_FORGET_S))
