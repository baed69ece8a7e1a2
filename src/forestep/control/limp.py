"""Finds a leg that has gone limp in mid-gait, which the motor alone would keep swinging.

A limp leg is a damped pendulum: its acceleration follows from its angle, its rate and the motor's torque. A wearer's
muscles and the ground add much that these three cannot explain. So that equation is fitted to the last 1.3 s of each
joint's motion, by least squares. Where it fits, at a leg's natural frequency, the leg loses its torque
until it moves in a way that no pendulum does, or keeps swinging unaided.
"""

import math

from forestep.control.effort import REST_BELOW_DEG_S, SMOOTHING_S, AxisRate
from forestep.kernels import bare_kernel, reducing_kernel
from forestep.signals.block import Rows, Vector
from forestep.structs import Struct, Structs

SLICE_S = 0.045  # motion is kept in slices of at least this length
FITTED_SLICES = 26  # about 1.3 s: a whole swing of a pendulum, and more than one leg's lift in a slow climb
TERMS = 7  # a constant, the time, the angle, the rate, the torque, its change; and the acceleration that they explain
_ANGLE, _RATE, _TORQUE, _CHANGE, _ACCELERATION = 2, 3, 4, 5, 6
# The share of the acceleration's square that is left unexplained. Real gait leaves about 0.3.
_LIMP_BELOW, _ALIVE_ABOVE = 0.03, 0.08
_MUSCLE_DEG_S2 = 70.0  # noise and friction leave less than this unexplained, and real gait three times as much
_SLOWEST_RAD_S, _FASTEST_RAD_S = 2.5, 25.0  # a leg hangs at about 5 rad/s, a shank at 7; braced, they are faster
# A steady swing that the wearer keeps up fits too, but with no damping (as a ratio) and with no part for the motor.
_CLEAR_DAMPING, _NO_DAMPING = 0.07, 0.008
_MOTORS_PART = 0.6  # of what the other terms leave unexplained
# A smooth stride can look like a pendulum for a moment, but not like the same one for 0.4 s, or any for long.
_SAME_FITS, _SAME_PENDULUM = 8, 0.08
_LOUDNESS_S = 1.0  # how slowly the choice of a sensor's busiest axis follows the motion


class Pendulum(Struct):
    """Where one joint's motion is seen: on the busiest of these axes."""

    stream: int = -1  # none, where the joint is not watched
    first_axis: int
    end_axis: int
    delay_slices: int  # of the motor; at least one
    leg: int
    from_angle: bool  # an encoder is differentiated twice, so it is noisier than a gyro


class Swing(Struct):
    """Of one joint."""

    limp: bool
    fits: int  # how many slices running a pendulum has fitted; while limp, how many since
    same_fits: int  # and how many this one has
    natural_rad_s: float
    damping: float  # while limp, its recent mean
    axis: int
    newest: int  # in the ring of slices
    filled: int
    smoothed_nm: float  # as the rates are, so that both lag alike
    last_deg_s: float
    # Sums over the slice that is being filled.
    length_s: float
    turned_deg: float
    impulse_nm_s: float


class Slice(Struct):
    length_s: float
    rate_deg_s: float
    torque_nm: float


@bare_kernel
def track_swing(
    step_s: float,
    torque_nm: float,
    pendulum: Pendulum,
    rates: Structs[AxisRate],
    loudness: Vector,
    swing: Swing,
    slices: Structs[Slice],
    first_slice: int,
    ring: int,
    sums: Rows,
) -> None:
    """Takes one row. This joint's ring of slices begins at `first_slice`."""
    short_s, rate_deg_s = min(step_s, SMOOTHING_S), rates[swing.axis].deg_s
    swing.smoothed_nm += (torque_nm - swing.smoothed_nm) * short_s / SMOOTHING_S
    swing.length_s += short_s
    swing.turned_deg += 0.5 * (rate_deg_s + swing.last_deg_s) * short_s
    swing.impulse_nm_s += swing.smoothed_nm * short_s
    swing.last_deg_s = rate_deg_s
    if swing.length_s < SLICE_S:
        return
    swing.newest, swing.filled = (swing.newest + 1) % ring, min(swing.filled + 1, ring)
    made = slices[first_slice + swing.newest]
    made.length_s, made.rate_deg_s = swing.length_s, swing.turned_deg / swing.length_s
    made.torque_nm = swing.impulse_nm_s / swing.length_s
    for axis in range(pendulum.first_axis, pendulum.end_axis):
        loudness[axis] += (abs(rates[axis].deg_s) - loudness[axis]) * swing.length_s / _LOUDNESS_S
        if loudness[axis] > 2 * loudness[swing.axis]:
            swing.axis = axis
    swing.last_deg_s = rates[swing.axis].deg_s
    swing.length_s, swing.turned_deg, swing.impulse_nm_s = 0.0, 0.0, 0.0
    if swing.filled == ring and (swing.limp or abs(made.torque_nm) > 1e-3):
        _sum_products(pendulum, swing, slices, first_slice, ring, sums)
        _judge(swing, sums)


@bare_kernel
def _sum_products(
    pendulum: Pendulum, swing: Swing, slices: Structs[Slice], first_slice: int, ring: int, sums: Rows
) -> None:
    """The upper triangle of the terms' products. The rows of `sums` from TERMS on are room for each term's values.

    Each term is taken where two slices meet. The acceleration is then a difference of two means, and not of two
    samples, in which an encoder's noise would pass for a muscle's work.
    """
    angle_deg = 0.0
    for age in range(FITTED_SLICES):
        at = swing.newest - age + ring
        after, before = slices[first_slice + at % ring], slices[first_slice + (at - 1) % ring]
        angle_deg -= after.rate_deg_s * after.length_s
        sums[TERMS, age] = 1.0
        sums[TERMS + 1, age] = age - FITTED_SLICES / 2  # a gyro's bias makes the angle drift with time
        sums[TERMS + _ANGLE, age], sums[TERMS + _RATE, age] = angle_deg, (after.rate_deg_s + before.rate_deg_s) / 2
        apart_s = (after.length_s + before.length_s) / 2
        sums[TERMS + _ACCELERATION, age] = (after.rate_deg_s - before.rate_deg_s) / apart_s
        at -= pendulum.delay_slices
        after, before = slices[first_slice + at % ring], slices[first_slice + (at - 1) % ring]
        sums[TERMS + _TORQUE, age] = (after.torque_nm + before.torque_nm) / 2
        sums[TERMS + _CHANGE, age] = after.torque_nm - before.torque_nm  # it takes up an error in the motor's delay
    if pendulum.from_angle:  # all terms are smoothed alike, so a pendulum's equation still holds
        for term in range(TERMS, 2 * TERMS):
            for age in range(FITTED_SLICES - 1):
                sums[term, age] = (sums[term, age] + sums[term, age + 1]) / 2
    for i in range(TERMS):
        for j in range(i, TERMS):
            sums[i, j] = _dot(sums[TERMS + i], sums[TERMS + j])


@reducing_kernel
def _dot(first: Vector, second: Vector) -> float:
    total = 0.0
    for age in range(FITTED_SLICES):
        total += first[age] * second[age]
    return total


@bare_kernel
def _judge(swing: Swing, sums: Rows) -> None:
    if sums[_RATE, _RATE] < FITTED_SLICES * REST_BELOW_DEG_S**2 / 2:  # too slow to tell
        return
    variance, without_motor = sums[_ACCELERATION, _ACCELERATION], 0.0
    for pivot in range(_ACCELERATION):  # Gaussian elimination leaves what is unexplained in the last cell
        if pivot == _TORQUE:
            without_motor = sums[_ACCELERATION, _ACCELERATION] / variance
        sums[pivot, pivot] += 1e-2  # there may have been no torque
        for i in range(pivot + 1, TERMS):
            for j in range(i, TERMS):
                sums[i, j] -= sums[pivot, i] * sums[pivot, j] / sums[pivot, pivot]
    unexplained = sums[_ACCELERATION, _ACCELERATION] / variance
    effects = sums[TERMS]  # of each term on the acceleration
    for i in range(_CHANGE, _ANGLE - 1, -1):
        effects[i] = sums[i, _ACCELERATION]
        for j in range(i + 1, _ACCELERATION):
            effects[i] -= sums[i, j] * effects[j]
        effects[i] /= sums[i, i]
    natural_rad_s = math.sqrt(max(-effects[_ANGLE], 1e-6))
    damping = -effects[_RATE] / (2 * natural_rad_s)
    if swing.limp:
        swing.fits += 1
        swing.damping += (damping - swing.damping) / min(swing.fits, FITTED_SLICES)
        swing.fits = min(swing.fits, 2 * FITTED_SLICES)
        kept_up = swing.fits == 2 * FITTED_SLICES and swing.damping < _NO_DAMPING
        by_muscles = unexplained > _ALIVE_ABOVE and unexplained * variance > FITTED_SLICES * _MUSCLE_DEG_S2**2
        if by_muscles or kept_up:
            swing.limp, swing.fits = False, 0
        return
    driven = damping > _CLEAR_DAMPING or unexplained < (1 - _MOTORS_PART) * without_motor
    fits = unexplained < _LIMP_BELOW and _SLOWEST_RAD_S < natural_rad_s < _FASTEST_RAD_S and driven
    drift = max(abs(natural_rad_s - swing.natural_rad_s) / natural_rad_s, abs(damping - swing.damping))
    swing.fits = swing.fits + 1 if fits else 0
    swing.same_fits = swing.same_fits + 1 if fits and drift < _SAME_PENDULUM else 0
    if swing.same_fits == 0:
        swing.natural_rad_s, swing.damping = natural_rad_s, damping
    if swing.same_fits == _SAME_FITS or swing.fits == FITTED_SLICES:
        swing.limp, swing.fits, swing.same_fits = True, 0, 0
