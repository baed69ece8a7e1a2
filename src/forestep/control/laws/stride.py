"""The law that reads a profile at the wearer's place in the stride."""

import math

from forestep.control.laws.modes import Mode
from forestep.control.limiter import approach
from forestep.kernels import bare_kernel
from forestep.signals.block import Rows, Vector
from forestep.structs import Struct, Structs, Time

POINTS = 100  # of a curve: one for each percent of the stride
_PACE_S = 0.3  # the pace is the stride's speed, smoothed over this long
_SLOWEST_PERCENT_S, _FASTEST_PERCENT_S = 20.0, 250.0  # strides of 5 s and of 0.4 s
_TRUST_S = 0.3  # from no torque to all of it, as the stride's confidence changes
_LONGEST_COAST_S = 0.1  # the stride runs on by its pace for this long after a decision


class StrideSource(Struct):
    """Of one joint. A column that the model lacks is -1."""

    column: int = -1
    confidence_column: int = -1
    lead_s: float  # the motor's delay, less the horizon of that column
    confidence_on: float  # all of the torque from here up
    confidence_off: float  # and none from here down


class Stride(Struct):
    """Of one joint."""

    percent: float
    percent_s: float
    wanted_trust: float
    trust: float
    decided_s: Time = math.nan


@bare_kernel
def read_stride(time_s: Time, step_s: float, scores: Vector, source: StrideSource, stride: Stride) -> None:
    """Takes a decision."""
    percent = scores[source.column]
    confidence = scores[source.confidence_column] if source.confidence_column >= 0 else 1.0
    if not (0 <= percent <= 100 and confidence >= 0):
        stride.wanted_trust = 0.0
        return
    moved = (percent - stride.percent + 150) % 100 - 50
    stride.percent_s += (moved - stride.percent_s * step_s) / (_PACE_S + step_s)
    stride.percent_s = min(max(stride.percent_s, 0.0), _FASTEST_PERCENT_S)
    stride.percent, stride.decided_s = percent, time_s
    trust = (confidence - source.confidence_off) / max(source.confidence_on - source.confidence_off, 1e-6)
    stride.wanted_trust = min(max(trust, 0.0), 1.0)


@bare_kernel
def fade_trust(elapsed_s: float, stride: Stride) -> None:
    stride.trust = approach(stride.trust, stride.wanted_trust, elapsed_s / _TRUST_S)


@bare_kernel
def profile_share(
    now_s: Time,
    ramp_s: float,
    first_curve: int,
    curves: Rows,
    source: StrideSource,
    stride: Stride,
    modes: Structs[Mode],
) -> float:
    """A share of the peak. The joint has a curve for each mode, from `first_curve` on.

    `ramp_s` is how long the slew needs for the whole peak. Torque that could not come down in time for what the
    profile asks next is left out, so that it is back at zero where the profile changes sign.
    """
    if stride.trust == 0:
        return 0.0
    coasted_s = min(max(now_s - stride.decided_s, 0.0), _LONGEST_COAST_S)
    percent = stride.percent + stride.percent_s * (coasted_s + source.lead_s) + 100
    share = _blended(percent, first_curve, curves, modes)
    size, ramp_percent = abs(share), ramp_s * max(stride.percent_s, _SLOWEST_PERCENT_S)
    ahead = 0
    while ahead < min(size * ramp_percent, 100.0):
        # Far ahead, the curve is read in longer steps, each of which counts from its beginning.
        step = 1 + ahead // 6
        later = _blended(percent + ahead + step, first_curve, curves, modes)
        size = min(size, max(later if share > 0 else -later, 0.0) + (ahead + 1) / ramp_percent)
        ahead += step
    return stride.trust * (size if share > 0 else -size)


@bare_kernel
def _blended(percent: float, first_curve: int, curves: Rows, modes: Structs[Mode]) -> float:
    before, past = int(percent), percent - int(percent)
    share = 0.0
    for i in range(len(modes)):
        curve = curves[first_curve + i]
        share += modes[i].weight * ((1 - past) * curve[before % POINTS] + past * curve[(before + 1) % POINTS])
    return share
