"""Fits the limits of sensor health to what a model was trained on."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from forestep.runtime.pipeline import RawStream
from forestep.signals.block import Rows, Vector
from forestep.signals.inputs.health import (
    ACCELERATION,
    ANGLE,
    ANGULAR_RATE,
    FREE_FALL_S,
    FROZEN_S,
    IMPACT_S,
    OTHER,
    OUT_OF_RANGE_S,
    VOLTAGE,
    Health,
)

# By quantity: how far beyond the training data the limit lies, and the least that it may be. EMG and force differ
# far more between people than motion does.
_MARGIN = np.array([1.4, 1.6, 3.0, 4.0, 5.0])
_LEAST = np.array([4.5, 400.0, 400.0, 0.0, 0.0])
# The same for COMPANY, ALONE, HALT, JOLT and SHAKE.
_STILL_MARGIN = np.array([1.4, 2.0, 1.6, 1.6, 1.6])
_STILL_LEAST = np.array([55.0, 2.0, 45.0, 0.6, 0.7])


class HealthExtremes(NamedTuple):
    """What one recording shows. It depends on no other, so folds share it."""

    centre: Vector  # by column
    reached: Vector
    peak: Vector  # by group, from this recording's own centre
    least: Vector
    typical: Vector
    rest_step: Vector  # by sensor
    still: Rows


def fit_health(health: Health, surveys: Iterable[HealthExtremes | None]) -> Health:
    """`health` with limits for these recordings of its stream. Each limit leaves a margin for people not yet seen."""
    if not (usable := [survey for survey in surveys if survey is not None]):
        return health
    centres, rail, peak, least, typical, rest_step, still = map(np.array, zip(*usable, strict=True))
    quantity, centre = health.quantity[health.group], np.nan_to_num(_median(centres))
    peak[:, health.group] += np.abs(centres - centre)  # only single channels have a centre

    largest = np.fmax.reduce(peak)
    high = np.where(largest > 0, np.maximum(_MARGIN[health.quantity] * largest, _LEAST[health.quantity]), health.high)
    smallest = np.nan_to_num(np.fmin.reduce(least))
    # An accelerometer with gravity taken off, or with an axis missing, cannot tell a fall.
    feels_gravity = (health.quantity == ACCELERATION) & (np.bincount(health.group) == 3) & (_median(typical) > 0.7)
    low = np.select([feels_gravity, health.quantity == VOLTAGE], [np.clip(0.65 * smallest, 0.14, 0.3), smallest / 20])
    may_rest = np.ones(len(health.rest_step), dtype=bool)
    may_rest[health.sensor[~np.isin(health.quantity, (ANGLE, OTHER))]] = False
    reached = np.fmax.reduce(rail)
    return replace(
        health,
        centre=centre,
        rail=np.where((quantity >= VOLTAGE) & (reached > 0), 0.5 * reached, health.rail),
        high=high,
        low=low,
        rest_step=np.maximum(health.rest_step, may_rest * 2 * rest_step.max(0)),
        still_limits=np.maximum(_STILL_MARGIN * still.max(0), _STILL_LEAST),
    )


def health_extremes(health: Health, recording: RawStream) -> HealthExtremes | None:
    if len(recording.times_s) < 2:
        return None
    times, rows = np.array(recording.times_s, np.float64), np.array(recording.rows, np.float64, order="C")
    has_centre = health.quantity[health.group] > ANGULAR_RATE
    centre = np.zeros(rows.shape[1])
    centre[has_centre] = _median(rows[:: 1 + len(rows) // 256, has_centre]) * health.scale[has_centre]
    unlimited = replace(health, still_limits=np.full_like(health.still_limits, np.inf))
    state = unlimited.new_state(rows.shape[1])
    unlimited.run(state, times, rows)
    step_s = max(float(np.median(np.diff(times))), 1e-6)
    values = np.where(np.abs(rows) < 1e100, rows, np.nan) * health.scale
    changes = np.abs(np.diff(values, axis=0))

    peak, least, typical = np.full((3, len(health.quantity)), np.nan)
    for group, quantity in enumerate(health.quantity):
        columns = health.group == group
        size = np.linalg.norm(values[:, columns] - centre[columns], axis=1)
        # What lasts counts, so that a spike in the training data widens no limit.
        lasting_s = {ACCELERATION: IMPACT_S, VOLTAGE: 0, OTHER: 0}.get(quantity, OUT_OF_RANGE_S)
        peak[group] = np.fmax.reduce(_sliding(np.minimum, size, max(2, round(lasting_s / step_s))), initial=np.nan)
        if quantity == ACCELERATION:
            calmest = _sliding(np.maximum, size, round(FREE_FALL_S / step_s))
            typical[group] = _median(size[:, None])[0]
        elif quantity == VOLTAGE:
            calmest = _sliding(np.maximum, changes[:, columns][:, 0], round(FROZEN_S / step_s))
        else:
            continue
        least[group] = np.fmin.reduce(calmest[calmest > 0], initial=np.nan)

    rest_step = np.zeros(len(health.rest_step))
    for sensor in range(len(rest_step)):
        change = changes[:, health.sensor[health.group] == sensor].sum(1)
        rests = np.flatnonzero(_sliding(np.maximum, change[1:], round(FROZEN_S / step_s)) == 0)
        if len(rests):
            rest_step[sensor] = np.fmax.reduce(change[rests], initial=1e-9)
    reached = np.fmax.reduce(np.abs(values))
    return HealthExtremes(centre, reached, peak, least, typical, rest_step, health.seen_while_still(state))


def _sliding(extreme: np.ufunc, values: Vector, samples: int) -> Vector:
    """The extreme of each window of `samples`, by doubling. NaN spreads to its windows."""
    covered = 1
    while covered < samples:
        shift = min(covered, samples - covered)
        values, covered = extreme(values[shift:], values[: max(len(values) - shift, 0)]), covered + shift
    return values


def _median(rows: NDArray[np.floating]) -> Vector:
    """Of each column's finite values; NaN, and no warning, where it has none."""
    return np.array([np.median(kept) if len(kept := column[np.isfinite(column)]) else np.nan for column in rows.T])
