"""Finds a leg that has gone limp in mid-gait, which the motor alone would keep swinging.

A limp leg is a damped pendulum: its acceleration follows from its angle, its rate and the motor's torque. A wearer's
muscles and the ground add much that these three cannot explain. So that equation is fitted to the last 1.3 s of each
joint's motion, by least squares. Where it fits, at a leg's natural frequency, the wearer gets no torque
until that leg moves in a way that no pendulum does, or keeps swinging unaided.
"""

import math

from forestep.control.kinematics import AxisRate, low_pass
from forestep.control.parameters import (
    ALIVE_ABOVE,
    CLEAR_DAMPING,
    FITTED_SLICES,
    LEAST_SWING_DEG_S,
    LIMP_BELOW,
    MOTORS_PART,
    MUSCLE_DEG_S2,
    NO_DAMPING,
    RATE_SMOOTHING_S,
    SAME_FITS,
    SAME_PENDULUM,
    SLICE_S,
    SLOWEST_PENDULUM_RAD_S,
)
from forestep.kernels import bare_kernel, reducing_kernel
from forestep.signals.block import Rows, Vector
from forestep.signals.parameters import MOVING_DEG_S
from forestep.structs import Struct, Structs

TERMS = 7  # a constant, the time, the angle, the rate, the torque, its change; and the acceleration that they explain
_ANGLE, _RATE, _TORQUE, _CHANGE, _ACCELERATION = 2, 3, 4, 5, 6


class Pendulum(Struct):
    """Where one joint's motion is seen: on the busiest of these axes."""

    stream: int = -1  # none, where the joint is not watched
    first_axis: int
    end_axis: int
    delay_slices: int  # of the motor; at least one
    leg: int
    from_angle: bool  # an encoder is differentiated twice, so it is noisier than a gyro


class LimpWatch(Struct):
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
    mean_speeds: Vector,
    watch: LimpWatch,
    slices: Structs[Slice],
    first_slice: int,
    ring: int,
    sums: Rows,
) -> None:
    """Takes one row. This joint's ring of slices begins at `first_slice`."""
    short_s, rate_deg_s = min(step_s, SLICE_S), rates[watch.axis].deg_s
    watch.smoothed_nm = low_pass(watch.smoothed_nm, torque_nm, step_s, RATE_SMOOTHING_S)
    watch.length_s += short_s
    watch.turned_deg += 0.5 * (rate_deg_s + watch.last_deg_s) * short_s
    watch.impulse_nm_s += watch.smoothed_nm * short_s
    watch.last_deg_s = rate_deg_s
    if watch.length_s < SLICE_S:
        return
    watch.newest, watch.filled = (watch.newest + 1) % ring, min(watch.filled + 1, ring)
    made = slices[first_slice + watch.newest]
    made.length_s, made.rate_deg_s = watch.length_s, watch.turned_deg / watch.length_s
    made.torque_nm = watch.impulse_nm_s / watch.length_s
    for axis in range(pendulum.first_axis, pendulum.end_axis):
        mean_speeds[axis] += (abs(rates[axis].deg_s) - mean_speeds[axis]) / FITTED_SLICES
        if mean_speeds[axis] > 2 * mean_speeds[watch.axis]:
            watch.axis = axis
    watch.last_deg_s = rates[watch.axis].deg_s
    watch.length_s, watch.turned_deg, watch.impulse_nm_s = 0.0, 0.0, 0.0
    if watch.filled == ring:
        _sum_products(pendulum, watch, slices, first_slice, ring, sums)
        _fit_pendulum(watch, sums)


@bare_kernel
def _sum_products(
    pendulum: Pendulum, watch: LimpWatch, slices: Structs[Slice], first_slice: int, ring: int, sums: Rows
) -> None:
    """The upper triangle of the terms' products. The rows of `sums` from TERMS on are room for each term's values.

    Each term is taken where two slices meet. The acceleration is then a difference of two means, and not of two
    samples, in which an encoder's noise would pass for a muscle's work.
    """
    angle_deg = 0.0
    for age in range(FITTED_SLICES):
        at = watch.newest - age + ring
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
            sums[term, FITTED_SLICES - 1] = 0.0  # the oldest has no neighbour, and would bring all of its noise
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
def _fit_pendulum(watch: LimpWatch, sums: Rows) -> None:
    # A small swing may show a limp leg, as trust leaves it only brief pushes. Only a large one can clear it.
    if sums[_RATE, _RATE] < FITTED_SLICES * (MOVING_DEG_S if watch.limp else LEAST_SWING_DEG_S) ** 2:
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
    if watch.limp:
        watch.fits += 1
        watch.damping += (damping - watch.damping) / min(watch.fits, FITTED_SLICES)
        watch.fits = min(watch.fits, 2 * FITTED_SLICES)
        kept_up = watch.fits == 2 * FITTED_SLICES and watch.damping < NO_DAMPING
        by_muscles = unexplained > ALIVE_ABOVE and unexplained * variance > FITTED_SLICES * MUSCLE_DEG_S2**2
        if by_muscles or kept_up:
            watch.limp, watch.fits = False, 0
        return
    driven = damping > CLEAR_DAMPING or unexplained < (1 - MOTORS_PART) * without_motor
    fits = unexplained < LIMP_BELOW and natural_rad_s > SLOWEST_PENDULUM_RAD_S and driven
    drift = max(abs(natural_rad_s - watch.natural_rad_s) / natural_rad_s, abs(damping - watch.damping))
    watch.fits = watch.fits + 1 if fits else 0
    watch.same_fits = watch.same_fits + 1 if fits and drift < SAME_PENDULUM else 0
    if watch.same_fits == 0:
        watch.natural_rad_s, watch.damping = natural_rad_s, damping
    if watch.same_fits == SAME_FITS or watch.fits == FITTED_SLICES:
        watch.limp, watch.fits, watch.same_fits = True, 0, 0
