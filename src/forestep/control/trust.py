"""Trust: whether the model understands the present movement, as a share from 0 to 1.

Each joint's rate is held against the rate that was forecast for this moment, in two ways.

- The error must be small beside the usual one, which a stumble's is not. Here the rate is the model's own estimate of
  the present, since that follows the sensors without the lag of a filter.
- It must be small beside the motion itself. Here the rate comes straight from the sensors. Motion that the torque makes
  through a soft strap is a quarter of a cycle off that torque, and fails this however small it is.

At rest there is nothing to trust.
"""

import math

from forestep.control.guarantees import approach
from forestep.control.kinematics import AxisRate, JointAxes, is_resting, joint_rate_deg_s, low_pass
from forestep.control.parameters import (
    FULL_RATE_DEG_S,
    FULL_TRUST_ERROR,
    FULL_TRUST_MISMATCH,
    LARGEST_ERROR,
    LEAST_USUAL_ERROR,
    MEMORY_S,
    NO_TRUST_ERROR,
    NO_TRUST_MISMATCH,
    OVERSHOOT_WEIGHT,
    RATE_SMOOTHING_S,
    REST_S,
    USUAL_ERROR_S,
)
from forestep.kernels import bare_kernel
from forestep.signals.block import Rows, Vector
from forestep.signals.parameters import FASTEST_LIMB_DEG_S, MOVING_DEG_S, STRIDE_S
from forestep.signals.timers import LONG_TIE_S, timed
from forestep.structs import Struct, Structs


class TrustRule(Struct):
    engage_after_s: float  # from no trust to all of it. Zero turns off the guards against self-feeding
    limb_axes: int  # how many of the first axes show whether the wearer rests


class ForecastSource(Struct):
    """A forecast of one joint's rate. A column that the model lacks is -1."""

    column: int = -1
    # A model of phases alone forecasts the first probability less the second.
    flexion_column: int = -1
    extension_column: int = -1
    decisions_ahead: int
    error_deg_s: float  # rms, on people that the model never saw


class Trust(Struct):
    # Of the newest command.
    share: float
    proven: float  # the same, but it rises over a whole stride
    moving: float  # the part that needs no forecast, and so binds a user's function too

    wanted: float
    resting_s: float
    moving_s: float  # since the last rest
    # Smoothed squares, over all the joints.
    error: float  # in units of the model's error on new people
    usual_error: float = 0.64  # of 0.8, since the model's error is taken over the quicker rows alone
    usual_s: float = STRIDE_S  # how much movement that rests on
    measured_error_deg2_s2: float
    motion_deg2_s2: float  # of the measured rate and the forecast one
    newest: int  # in the ring of forecasts


@bare_kernel
def forecast_deg_s(scores: Vector, source: ForecastSource) -> float:
    """NaN, and a rate that no limb has, count as zero."""
    if source.column >= 0:
        return scores[source.column] if abs(scores[source.column]) < 10 * FASTEST_LIMB_DEG_S else 0.0
    return FULL_RATE_DEG_S * (probability(scores, source.flexion_column) - probability(scores, source.extension_column))


@bare_kernel
def probability(scores: Vector, column: int) -> float:
    """Zero for NaN, and for a column that the model lacks."""
    return scores[column] if column >= 0 and scores[column] > 0 else 0.0


@bare_kernel
def compare_forecasts(
    step_s: float,
    scores: Vector,
    rule: TrustRule,
    sources: Structs[ForecastSource],
    estimates: Structs[ForecastSource],
    joint_axes: Structs[JointAxes],
    rates: Structs[AxisRate],
    trust: Trust,
    forecasts: Rows,
    expected_deg_s: Vector,
) -> None:
    """Takes a decision. `estimates` are of the present, and `forecasts` is a ring with a column for each source."""
    trust.newest = (trust.newest + 1) % len(forecasts)
    error, measured_error, motion = 0.0, 0.0, 0.0
    for i in range(len(sources)):
        source = sources[i]
        forecasts[trust.newest, i] = forecast_deg_s(scores, source)
        due_deg_s = forecasts[(trust.newest - source.decisions_ahead + len(forecasts)) % len(forecasts), i]
        off_deg_s = forecast_deg_s(scores, estimates[i]) - due_deg_s
        if off_deg_s * due_deg_s > 0:
            off_deg_s *= OVERSHOOT_WEIGHT
        error += (off_deg_s / source.error_deg_s) ** 2 / len(sources)
        if joint_axes[i].plus >= 0:
            # The forecast is smoothed as the measured rate is, so that both lag alike.
            expected_deg_s[i] = low_pass(expected_deg_s[i], due_deg_s, step_s, RATE_SMOOTHING_S)
            measured_deg_s = joint_rate_deg_s(joint_axes[i], rates)
            if source.column < 0:  # a phase tells the direction alone
                measured_deg_s = min(max(measured_deg_s, -FULL_RATE_DEG_S), FULL_RATE_DEG_S)
            measured_error += (measured_deg_s - expected_deg_s[i]) ** 2
            motion += measured_deg_s**2 + expected_deg_s[i] ** 2
    usual = max(trust.usual_error, LEAST_USUAL_ERROR**2)
    trust.error = min(low_pass(trust.error, error, step_s, MEMORY_S), usual * LARGEST_ERROR**2)
    trust.measured_error_deg2_s2 = low_pass(trust.measured_error_deg2_s2, measured_error, step_s, MEMORY_S)
    trust.motion_deg2_s2 = low_pass(trust.motion_deg2_s2, motion, step_s, MEMORY_S)

    mismatch, resting = trust.measured_error_deg2_s2 / (trust.motion_deg2_s2 + 1e-6), is_resting(rule.limb_axes, rates)
    trust.moving_s = timed(trust.resting_s < REST_S - LONG_TIE_S, trust.moving_s, step_s)
    # What follows a rest may be no gait, and must not make its own error usual.
    if mismatch < FULL_TRUST_MISMATCH and not resting and trust.moving_s > STRIDE_S - LONG_TIE_S:
        trust.usual_s = min(trust.usual_s + step_s, USUAL_ERROR_S)
        trust.usual_error = low_pass(usual, min(trust.error, usual * NO_TRUST_ERROR**2), step_s, trust.usual_s)
    trust.wanted = ramp(math.sqrt(trust.error / usual), NO_TRUST_ERROR, FULL_TRUST_ERROR)
    if rule.engage_after_s > 0:
        trust.wanted = min(trust.wanted, ramp(mismatch, NO_TRUST_MISMATCH, FULL_TRUST_MISMATCH))
        trust.resting_s = timed(resting, trust.resting_s, step_s)


@bare_kernel
def update_trust(elapsed_s: float, active: bool, rule: TrustRule, trust: Trust) -> None:
    """For the next command. Trust rises over `engage_after_s`, and falls as fast as the slew lets the torque."""
    rise = elapsed_s / rule.engage_after_s if rule.engage_after_s > 0 else 1.0
    moves = active and trust.resting_s < REST_S - LONG_TIE_S
    trust.moving = approach(trust.moving, 1.0, rise) if moves else 0.0
    trust.share = min(trust.share + rise, trust.wanted) if moves else 0.0
    trust.proven = min(trust.proven + (elapsed_s / STRIDE_S if rule.engage_after_s > 0 else 1.0), trust.share)


@bare_kernel
def trusted_nm(wanted_nm: float, measured_deg_s: float, trust: Trust) -> float:
    """Torque against the present motion is a bet that the joint will turn, and one step's agreement is no ground."""
    against = ramp(-measured_deg_s if wanted_nm > 0 else measured_deg_s, MOVING_DEG_S, FULL_RATE_DEG_S)
    return wanted_nm * (trust.share + against * (ramp(trust.proven, 0.5, 1.0) - trust.share))


@bare_kernel
def ramp(value: float, zero_at: float, one_at: float) -> float:
    return min(max((value - zero_at) / (one_at - zero_at), 0.0), 1.0)
