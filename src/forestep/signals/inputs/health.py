"""Watches raw rows for what can be wrong with a sensor, and gives each sensor its column of fault bits."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from forestep.kernels import bare_kernel
from forestep.signals.block import Call, Indices, Rows, RowWise, State, Times, require, require_columns
from forestep.signals.faults import Fault

# What a column measures. The axes of an accelerometer or a gyro are judged as one vector, so mounting does not matter.
ACCELERATION, ANGULAR_RATE, ANGLE, VOLTAGE, OTHER = range(5)
_QUANTITIES = {"acceleration": ACCELERATION, "angular rate": ANGULAR_RATE, "angle": ANGLE, "voltage": VOLTAGE}

FROZEN_S = 0.1
SATURATED_S = 0.5
OUT_OF_RANGE_S = 0.08
IMPACT_S = 0.015  # and two samples at least; anything shorter is a spike
FREE_FALL_S = 0.15  # a shank reads under 0.2 g for nearly this long in brisk stair ascent
LIGHT_G, LIGHT_S = 0.4, 0.35  # a shallower fall counts when it lasts, or when every accelerometer feels it
STILL_DEG_S, STILL_S = 5.0, 0.12
QUIET_G = 0.1  # a still gyro is less telling beside an accelerometer that changes more than this
MOVING_DEG_S, USUAL_BIAS_DEG_S = 40.0, 20.0
ACTIVITY_S, RECENT_S = 0.5, 0.05
FASTEST_JOINT_DEG_S = 2000.0
LEADING_ZEROS_S = 0.5  # Delsys sends zeros while it starts
_LONGEST_STEP_S = 0.05  # a gap is the clock's to flag, and must not count as time spent frozen

_SETTLING, _FROZEN, _SATURATED = int(Fault.SETTLING), int(Fault.FROZEN), int(Fault.SATURATED)
_OUT_OF_RANGE, _FREE_FALL = int(Fault.OUT_OF_RANGE), int(Fault.FREE_FALL)
_IMPACT, _DETACHED = int(Fault.IMPACT), int(Fault.DETACHED)

# Each table holds settings and then state, with a row for each column, each group and each sensor.
_GROUP, _SCALE, _CENTRE, _RAIL, _VALUE, _LAST, _AT_RAIL, _RAIL_S, _STUCK_S, _SMOOTHED, _ANCHOR = range(11)
_KIND, _SENSOR, _HIGH, _LOW, _SIZE, _STEP, _MOVED, _ABOVE_S, _OVER_S, _LOW_S, _LIGHT_S, _KEEP = range(12)
_REST_STEP, _BITS, _CHANGE, _LAST_CHANGE, _SAME_S, _BEGUN, _SPEED, _RECENT, _ACTIVITY, _TURNED, _STILL_S = range(11)
# What speaks against a gyro that reads nothing: the least activity among the other gyros (deg/s), how long they have
# all moved meanwhile (s), the speed from which it stopped dead (deg/s), how far its acceleration jumped as it did (g),
# and how far that has changed since (g).
COMPANY, ALONE, HALT, JOLT, SHAKE = range(5)
_NOW, _MOST, _LIMIT = range(3)


@dataclass(frozen=True, eq=False)
class Health(RowWise):
    """Passes the rows on in the user's units. A lone value beyond a limit becomes NaN, for the bridge to cover, and
    those that follow it are cut to the limit. Limits are in the inner units; `training.health` fits them.
    """

    kind: ClassVar[str] = "health"
    # For each column.
    group: Indices
    scale: Times  # to the inner unit
    centre: Times
    rail: Times  # a channel that stays at one size above this is saturated
    # For each group: three axes, or else one channel.
    quantity: Indices
    sensor: Indices
    high: Times  # distance from the centre
    low: Times  # an accelerometer's free fall in g, or the least that a voltage changes between samples
    # For each sensor.
    rest_step: Times  # an encoder at rest repeats its value; it is frozen only if its last step was larger than this
    still_limits: Rows  # on COMPANY to SHAKE; beyond one, it has come off or is in the wrong unit

    @classmethod
    def watching(cls, columns: Sequence[tuple[int, str | None, float]]) -> "Health":
        """Limits that need no training, from each column's sensor, quantity (as `units` names it) and scale."""
        groups: dict[tuple[int, int, int], int] = {}
        group = []
        for index, (sensor, name, _) in enumerate(columns):
            quantity = _QUANTITIES.get(name or "", OTHER)
            group.append(groups.setdefault((sensor, quantity, -1 if quantity <= ANGULAR_RATE else index), len(groups)))
        sensors, quantities, _ = np.array(list(groups), dtype=np.int64).T.copy()
        rest_step = np.zeros(sensors.max() + 1)
        rest_step[np.setdiff1d(sensors, sensors[quantities != ANGLE])] = 0.5
        return cls(
            group=np.array(group, dtype=np.int64),
            scale=np.array([scale for _, _, scale in columns], dtype=np.float64),
            centre=np.zeros(len(columns)),
            rail=np.array([1.5, 100.0, np.inf, np.inf, np.inf])[quantities[group]],
            quantity=quantities,
            sensor=sensors,
            high=np.array([50.0, 5000.0, np.inf, np.inf, np.inf])[quantities],
            low=np.zeros(len(groups)),
            rest_step=rest_step,
            still_limits=np.full((len(rest_step), SHAKE + 1), np.inf),
        )

    def width(self, columns_in: int) -> int:
        require({len(part) for part in (self.group, self.scale, self.centre, self.rail)} == {columns_in}, "columns")
        require(len({len(part) for part in (self.quantity, self.sensor, self.high, self.low)}) == 1, "groups")
        require(self.still_limits.shape == (len(self.rest_step), SHAKE + 1), "sensors")
        require_columns(self.group, len(self.sensor))
        require_columns(self.sensor, len(self.rest_step))
        return columns_in + len(self.rest_step)

    def new_state(self, columns_in: int) -> Call:
        columns = _table(_ANCHOR + 1, self.group, self.scale, self.centre, self.rail)
        columns[:, _LAST] = np.nan
        columns[:, _STUCK_S] = -np.inf  # a channel that has never changed is unused, not stuck
        groups = _table(_KEEP + 1, self.quantity, self.sensor, self.high, self.low)
        sensors = _table(_STILL_S + 1, self.rest_step)
        sensors[:, _LAST_CHANGE] = np.where(self.rest_step > 0, 0, np.inf)
        sensors[:, _ACTIVITY] = np.inf
        sensors[self.sensor[self.quantity == ANGULAR_RATE], _ACTIVITY] = 0
        signs = np.zeros((_LIMIT + 1, *self.still_limits.shape))
        signs[_LIMIT] = self.still_limits
        return Call(_watch, self.width(columns_in), (np.array([np.nan]), columns, groups, sensors, signs))

    def seen_while_still(self, state: State) -> Rows:
        """The most that has been held against `still_limits`."""
        return state.arguments[-1][_MOST]


def _table(width: int, *settings: Times | Indices) -> Rows:
    table = np.zeros((len(settings[0]), width))
    table[:, : len(settings)] = np.transpose(settings)
    return table


@bare_kernel
def _watch(
    times: Times, rows: Rows, out: Rows, last_s: Times, columns: Rows, groups: Rows, sensors: Rows, signs: Rows
) -> None:
    for i in range(len(rows)):
        step_s = times[i] - last_s[0]
        step_s = min(step_s, _LONGEST_STEP_S) if step_s > 0 else 0.0
        if np.isfinite(times[i]):
            last_s[0] = times[i]
        _measure(rows[i], step_s, columns, groups, sensors)
        _check_range(step_s, groups, sensors)
        _check_fall(step_s, groups, sensors)
        _check_frozen(step_s, sensors)
        _follow_stillness(step_s, columns, groups, sensors, signs)
        _check_attached(step_s, sensors, signs)
        for c in range(len(columns)):
            keep = groups[int(columns[c, _GROUP]), _KEEP]
            if keep == 1:
                out[i, c] = rows[i, c]
            else:
                out[i, c] = (columns[c, _CENTRE] + keep * columns[c, _VALUE]) / columns[c, _SCALE]
            if keep > 0 and np.isfinite(rows[i, c]):
                columns[c, _LAST] = columns[c, _VALUE]
        for s in range(len(sensors)):
            out[i, len(columns) + s] = sensors[s, _BITS]


@bare_kernel
def _flag(sensors: Rows, sensor: int, fault: int) -> None:
    sensors[sensor, _BITS] = int(sensors[sensor, _BITS]) | fault


@bare_kernel
def _measure(row: Times, step_s: float, columns: Rows, groups: Rows, sensors: Rows) -> None:
    """Each group's size and change, and the faults of single channels. NaN spreads to the group and the sensor."""
    for g in range(len(groups)):
        groups[g, _SIZE] = groups[g, _STEP] = groups[g, _MOVED] = 0
    for s in range(len(sensors)):
        sensors[s, _BITS] = sensors[s, _CHANGE] = 0
    for c in range(len(columns)):
        g = int(columns[c, _GROUP])
        s = int(groups[g, _SENSOR])
        value = row[c] * columns[c, _SCALE] - columns[c, _CENTRE] if abs(row[c]) < 1e100 else np.nan
        change = abs(value - columns[c, _LAST])
        columns[c, _VALUE] = value
        groups[g, _SIZE] += value * value
        groups[g, _STEP] += change
        groups[g, _MOVED] += (value - columns[c, _ANCHOR]) ** 2
        sensors[s, _CHANGE] += change
        if np.isnan(value):
            continue
        if row[c] != 0:
            sensors[s, _BEGUN] = 1
        # The two rails of a converter differ by a count, and a signal far too large flips between them.
        size = abs(row[c] * columns[c, _SCALE])
        slack = 1e-3 * size if groups[g, _KIND] <= ANGULAR_RATE else 0.0
        if size >= columns[c, _RAIL] and abs(size - columns[c, _AT_RAIL]) <= slack:
            columns[c, _RAIL_S] += step_s
        else:
            columns[c, _AT_RAIL], columns[c, _RAIL_S] = size, 0
        if change > 0 or size >= columns[c, _RAIL]:
            columns[c, _STUCK_S] = 0
        elif sensors[s, _SPEED] > MOVING_DEG_S:
            columns[c, _STUCK_S] += step_s
        if columns[c, _RAIL_S] > SATURATED_S:
            _flag(sensors, s, _SATURATED)
        elif columns[c, _STUCK_S] > SATURATED_S:
            _flag(sensors, s, _FROZEN)
    for g in range(len(groups)):
        groups[g, _SIZE] = np.sqrt(groups[g, _SIZE])


@bare_kernel
def _check_range(step_s: float, groups: Rows, sensors: Rows) -> None:
    for g in range(len(groups)):
        kind, s, size = groups[g, _KIND], int(groups[g, _SENSOR]), groups[g, _SIZE]
        groups[g, _KEEP] = 1
        if np.isnan(size):
            continue
        above = size > groups[g, _HIGH]
        if above or (kind == ANGLE and groups[g, _STEP] > max(FASTEST_JOINT_DEG_S * step_s, 10.0)):
            first = groups[g, _ABOVE_S] == 0
            groups[g, _KEEP] = np.nan if first else min(groups[g, _HIGH] / size, 1.0)
            groups[g, _ABOVE_S] += max(step_s, 1e-9)
            if kind == ACCELERATION and not first and groups[g, _ABOVE_S] >= IMPACT_S:
                _flag(sensors, s, _IMPACT)
        else:
            groups[g, _ABOVE_S] = 0
        # Leaky, because a signal in the wrong unit still passes through zero.
        groups[g, _OVER_S] = min(max(groups[g, _OVER_S] + (step_s if above else -step_s / 2), 0.0), 2 * OUT_OF_RANGE_S)
        if groups[g, _OVER_S] >= OUT_OF_RANGE_S:
            _flag(sensors, s, _OUT_OF_RANGE)
        if kind == VOLTAGE:
            if groups[g, _STEP] >= groups[g, _LOW]:
                groups[g, _LOW_S] = 0
            elif groups[g, _STEP] > 0:
                groups[g, _LOW_S] += step_s
            if groups[g, _LOW_S] >= FROZEN_S:
                _flag(sensors, s, _OUT_OF_RANGE)


@bare_kernel
def _check_fall(step_s: float, groups: Rows, sensors: Rows) -> None:
    watched, all_light_s = 0, np.inf
    for g in range(len(groups)):
        if groups[g, _KIND] == ACCELERATION and groups[g, _LOW] > 0:
            size = groups[g, _SIZE]
            if not np.isnan(size):
                step_if_begun_s = step_s * sensors[int(groups[g, _SENSOR]), _BEGUN]
                groups[g, _LOW_S] = groups[g, _LOW_S] + step_if_begun_s if size < groups[g, _LOW] else 0.0
                groups[g, _LIGHT_S] = groups[g, _LIGHT_S] + step_if_begun_s if size < LIGHT_G else 0.0
            watched, all_light_s = watched + 1, min(all_light_s, groups[g, _LIGHT_S])
    together = watched > 1 and all_light_s >= FREE_FALL_S - 1e-6
    for g in range(len(groups)):
        if groups[g, _KIND] != ACCELERATION or groups[g, _LOW] == 0:
            continue
        if together or groups[g, _LOW_S] >= FREE_FALL_S - 1e-6 or groups[g, _LIGHT_S] >= LIGHT_S:
            _flag(sensors, int(groups[g, _SENSOR]), _FREE_FALL)


@bare_kernel
def _check_frozen(step_s: float, sensors: Rows) -> None:
    for s in range(len(sensors)):
        if sensors[s, _CHANGE] > 0:
            sensors[s, _SAME_S], sensors[s, _LAST_CHANGE] = 0, sensors[s, _CHANGE]
        elif sensors[s, _CHANGE] == 0:
            sensors[s, _SAME_S] += step_s
        if sensors[s, _LAST_CHANGE] <= sensors[s, _REST_STEP]:
            continue
        if not sensors[s, _BEGUN] and sensors[s, _SAME_S] < LEADING_ZEROS_S:
            _flag(sensors, s, _SETTLING)
        elif sensors[s, _SAME_S] >= FROZEN_S - 1e-6:
            _flag(sensors, s, _FROZEN)


@bare_kernel
def _follow_stillness(step_s: float, columns: Rows, groups: Rows, sensors: Rows, signs: Rows) -> None:
    """A gyro is still while it stays near an anchor, whatever its bias."""
    for s in range(len(sensors)):
        sensors[s, _TURNED] = 1
    for g in range(len(groups)):
        s = int(groups[g, _SENSOR])
        if groups[g, _KIND] == ACCELERATION:
            signs[_NOW, s, SHAKE] = np.sqrt(groups[g, _MOVED]) if groups[g, _KEEP] == 1 else 0.0
        elif groups[g, _KIND] == ANGULAR_RATE and groups[g, _SIZE] <= groups[g, _HIGH]:
            speed = sensors[s, _SPEED] = groups[g, _SIZE]
            sensors[s, _TURNED] = not groups[g, _MOVED] < STILL_DEG_S**2 or speed > MOVING_DEG_S
            if sensors[s, _TURNED]:
                signs[_NOW, s, HALT] = sensors[s, _RECENT] - speed
                signs[_NOW, s, JOLT] = 0
            # By bounded steps, here and below, so that one spike at rest is no halt.
            sensors[s, _RECENT] += min(speed - sensors[s, _RECENT], MOVING_DEG_S) * step_s / RECENT_S
            sensors[s, _ACTIVITY] += (speed - sensors[s, _ACTIVITY]) * step_s / ACTIVITY_S
    for c in range(len(columns)):
        g = int(columns[c, _GROUP])
        s = int(groups[g, _SENSOR])
        jump = columns[c, _VALUE] - columns[c, _SMOOTHED]
        if groups[g, _KIND] == ACCELERATION and abs(jump) < groups[g, _HIGH]:
            columns[c, _SMOOTHED] += min(max(jump, -1.0), 1.0) * step_s / RECENT_S if step_s else jump
            if sensors[s, _TURNED] and step_s:
                signs[_NOW, s, JOLT] = max(signs[_NOW, s, JOLT], abs(jump))
        # Renewed now and then, or a very slow turn would add up to a shake.
        if sensors[s, _TURNED] or step_s == 0 or sensors[s, _STILL_S] % ACTIVITY_S > ACTIVITY_S - step_s:
            columns[c, _ANCHOR] = columns[c, _VALUE]
    for s in range(len(sensors)):
        sensors[s, _STILL_S] = 0.0 if sensors[s, _TURNED] else sensors[s, _STILL_S] + step_s


@bare_kernel
def _check_attached(step_s: float, sensors: Rows, signs: Rows) -> None:
    for s in range(len(sensors)):
        if sensors[s, _STILL_S] < STILL_S - 1e-6 or sensors[s, _BITS]:
            signs[_NOW, s, ALONE] = 0
            continue
        company = np.inf
        for other in range(len(sensors)):
            if other != s and not sensors[other, _BITS]:
                company = min(company, sensors[other, _ACTIVITY])
            elif other != s and int(sensors[other, _BITS]) != _DETACHED:  # its activity means nothing
                company = 0.0
        company = company if company < np.inf else 0.0
        # A thigh in stance can turn at one rate for a moment. Few gyros have a bias that large.
        contrast = company - max(sensors[s, _SPEED] - USUAL_BIAS_DEG_S, 0.0)
        signs[_NOW, s, COMPANY] = contrast * (0.6 if signs[_NOW, s, SHAKE] > QUIET_G else 1.0)
        signs[_NOW, s, ALONE] += step_s if company > MOVING_DEG_S / 2 else 0.0
        for sign in range(SHAKE + 1):
            signs[_MOST, s, sign] = max(signs[_MOST, s, sign], signs[_NOW, s, sign])
            if signs[_NOW, s, sign] > signs[_LIMIT, s, sign]:
                _flag(sensors, s, _OUT_OF_RANGE if sign == SHAKE else _DETACHED)
        if int(sensors[s, _BITS]) & _DETACHED:  # and it stays so until it turns again
            signs[_NOW, s, ALONE] = np.inf
