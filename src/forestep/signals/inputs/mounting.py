"""Watches whether each sensor is worn the way that the model learned it."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from forestep.kernels import bare_kernel
from forestep.signals.block import Call, Indices, Rows, RowWise, Times, require, require_columns
from forestep.signals.faults import Fault

ACC, GYRO, ANGLE, MASK = 0, 3, 6, 7  # where a sensor's places stand in a row of `columns`
_ODD, _EVEN = 4, 10  # factors that do, and do not, change sign with half a turn about the limb
TERMS = _ODD * _EVEN
# After a sensor's terms in a survey: what the limits are held against. HEADING has two columns and LEAN three.
FOLLOWING, ACTIVITY, LEVEL, ALONG, ACROSS, HEADING = range(TERMS, TERMS + 6)
LEAN = HEADING + 2

SURE, _MOST_EVIDENCE = 4.0, 12.0
_MEMORY_S = 3.0
_CONFIRM_AFTER_S, _JUDGE_AFTER_S = 1.2, 2.5  # of movement: about a stride, and two
_CONFIRM_AFTER_SWINGS, _JUDGE_AFTER_SWINGS = 2, 5  # to or fro, without a pause: one kick or squat is no stride
_GIVE_UP_AFTER_SWINGS = 20
_LONGEST_PAUSE_S = 1.0
_LEVEL_AFTER_S = 0.3
_TAKEN_OFF_S = 5.0  # a sensor that was away this long may have been strapped on anew
_LONGEST_STEP_S = 0.1
_MEAN_S = 0.5
# To confirm, a sensor must be nearer to its usual place than to a quarter turn from it, about any axis.
_HALFWAY_COSINE = 0.5**0.5
_SQUARE_FOR_S = 0.25  # of movement, times its squareness: the nearer to halfway, the longer it takes
_SLIPPED_SQUARENESS, _SLIPPED_COSINE = -0.25, 0.3  # confirmed no longer: over 50 degrees round, or 70 askew
_MOST_TWIST = 5.0  # power about the limb, over that of its swing

_UNCONFIRMED, _UPSIDE_DOWN = int(Fault.UNCONFIRMED), int(Fault.UPSIDE_DOWN)
_REVERSED, _TURNED = int(Fault.REVERSED), int(Fault.TURNED)

# A sensor's row of limits, and of state.
_JUDGED, _MOVING, _LOWEST, _WIDEST, _LEADER, _FOLLOW_WEIGHT, _USUAL_COS, _USUAL_SIN, _UPRIGHT = range(9)
(
    _SEEN_S, _AWAY_S, _MOVED_S, _PAUSE_S, _CONFIRMED, _EVIDENCE, _SWINGS, _WAY,
    _ANGLE, _RATE, _SLOW_RATE, _SWING, _ROLL, _ROLL_MEAN, _TWIST_MEAN, _FORWARD, _UPWARD, _LEVEL, _ACTIVITY,
    _POWER, _TWIST, _ALONG, _ACROSS, _COS, _SIN, _LEAN,  # means over the last seconds of movement
) = range(26)  # fmt: skip


@dataclass(frozen=True, eq=False)
class Mounting(RowWise):
    """Passes the rows on, with faults added for a sensor that is upside down, reversed or turned aside.

    Half a turn about the limb makes flexion read as extension, and standing cannot show it. A stride can, since it is
    not its own mirror image: the leg swings forward faster than it comes back. The evidence is a weighted sum of
    products that change sign with that half turn; for a shank, that it follows its thigh. A sensor is unconfirmed
    until enough of it has come, and it leans and swings within 45 degrees of the usual.
    """

    kind: ClassVar[str] = "mounting"
    columns: Indices  # (sensors, 8): acceleration, rate, joint angle and fault bits; -1 for what a sensor lacks
    weights: Rows  # (sensors, TERMS): evidence a second; all zero where the training data could not tell
    moving_deg_s: Times
    lowest_up_g: Times
    widest_across: Times  # the most that it may turn about the forward axis, as a ratio of power to the sagittal
    upright: Rows  # (sensors, 3): where acceleration points on average in movement; zero where it has no one way
    usual: Rows  # (sensors, 3, 3): from a limb's true frame to the way that the people in training wore the sensor
    confirmed: bool = False  # by a calibration on the wearer as they are now
    # (sensors, 2): cosine and sine of twice the angle from z to the axis of its swing; zero where it has no one axis
    headings: Rows | None = None
    leaders: Indices | None = None  # for a shank that is judged by following its thigh, that thigh's place; else -1
    follow_weights: Times | None = None  # evidence a second for such a shank, in place of its `weights`

    def width(self, columns_in: int) -> int:
        count = len(self.columns)
        require(self.columns.shape == (count, MASK + 1) and self.weights.shape == (count, TERMS), "bad weights")
        require(self.upright.shape == (count, 3) and self.usual.shape == (count, 3, 3), "bad directions")
        require(self.moving_deg_s.shape == self.lowest_up_g.shape == self.widest_across.shape == (count,), "bad limits")
        headings, leaders, follow_weights = self._optional()
        require(headings.shape == (count, 2) and leaders.shape == follow_weights.shape == (count,), "bad limits")
        require_columns(leaders + 1, count + 1)
        require_columns(self.columns + 1, columns_in + 1)
        require_columns(self.columns[:, MASK], columns_in)
        return columns_in

    @property
    def judged(self) -> np.ndarray:
        """Whether each sensor's strides can show which way is forward."""
        return self.weights.any(1) | (self._optional()[1] >= 0)

    def new_state(self, columns_in: int) -> Call:
        width, (headings, leaders, follow_weights) = self.width(columns_in), self._optional()
        limits = (self.judged, self.moving_deg_s, self.lowest_up_g, self.widest_across, leaders, follow_weights)
        table = np.column_stack([*limits, headings, self.upright]).astype(float, order="C")
        sensors = np.zeros((len(self.columns), _LEAN + 3))
        sensors[:, _CONFIRMED], sensors[:, _EVIDENCE] = self.confirmed, self.confirmed * _MOST_EVIDENCE
        return Call(
            _watch, width, (_NO_SURVEY, self.columns, self.weights, table, sensors, np.array([np.nan]), np.empty(_EVEN))
        )

    def survey(self, times: Times, rows: Rows) -> Rows:
        """(rows, sensors, terms and measures) of a whole recording, to fit on. NaN where a sensor was not usable."""
        survey = np.full((len(rows), len(self.columns), LEAN + 3), np.nan)
        _watch(times, rows, np.empty_like(rows), survey, *self.new_state(rows.shape[1]).arguments[1:])
        return survey

    def _optional(self) -> tuple[Rows, Indices, Times]:
        count = len(self.columns)
        return (
            np.zeros((count, 2)) if self.headings is None else self.headings,
            np.full(count, -1) if self.leaders is None else self.leaders,
            np.zeros(count) if self.follow_weights is None else self.follow_weights,
        )


_NO_SURVEY = np.empty((0, 0, 0))


@bare_kernel
def _watch(
    times: Times,
    rows: Rows,
    out: Rows,
    survey: Rows,
    columns: Indices,
    weights: Rows,
    limits: Rows,
    sensors: Rows,
    last_s: Times,
    even: Times,
) -> None:
    for i in range(len(rows)):
        for column in range(rows.shape[1]):
            out[i, column] = rows[i, column]
        gap_s = times[i] - last_s[0]
        if np.isfinite(times[i]):
            last_s[0] = times[i]
        for s in range(len(columns)):
            bits, total = int(rows[i, columns[s, MASK]]), 0.0
            for place in range(MASK):
                if columns[s, place] >= 0:
                    total += rows[i, columns[s, place]]
            if not 0 < gap_s < np.inf:
                pass
            elif bits or not np.isfinite(total) or gap_s > _LONGEST_STEP_S:
                sensors[s, _AWAY_S] += gap_s
                if sensors[s, _AWAY_S] > _TAKEN_OFF_S:
                    sensors[s] = 0
            else:
                _filter(rows, i, columns, s, gap_s, limits, sensors)
                if sensors[s, _ACTIVITY] > limits[s, _MOVING]:
                    summed = sensors[s, _EVIDENCE] + gap_s * _evidence(sensors, s, limits, weights, even)
                    sensors[s, _EVIDENCE] = min(max(summed, -_MOST_EVIDENCE), _MOST_EVIDENCE)
                if len(survey):
                    _note(sensors, s, limits, even, survey, i)
            out[i, columns[s, MASK]] = bits | _judge(sensors, s, limits)


@bare_kernel
def _filter(rows: Rows, i: int, columns: Indices, s: int, step_s: float, limits: Rows, sensors: Rows) -> None:
    """Every filter is set in seconds, so that the weights hold for a device of any rate."""
    rate = roll = twist = forward = upward = sideways = 0.0
    if columns[s, ACC] >= 0:
        forward, upward = rows[i, columns[s, ACC]], rows[i, columns[s, ACC + 1]]
        sideways = rows[i, columns[s, ACC + 2]]
    if columns[s, GYRO] >= 0:
        roll, twist, rate = rows[i, columns[s, GYRO]], rows[i, columns[s, GYRO + 1]], rows[i, columns[s, GYRO + 2]]
    elif columns[s, ANGLE] >= 0:
        angle_deg = rows[i, columns[s, ANGLE]]
        rate = (angle_deg - sensors[s, _ANGLE]) / (step_s + sensors[s, _AWAY_S]) if sensors[s, _SEEN_S] else 0.0
        sensors[s, _ANGLE], forward = angle_deg, angle_deg / 90
    sensors[s, _AWAY_S] = 0
    sensors[s, _SEEN_S] += step_s
    quick, slow = min(step_s / (0.03 + step_s / 2), 1.0), step_s / (0.12 + step_s / 2)
    sensors[s, _RATE] += quick * (rate - sensors[s, _RATE])
    sensors[s, _SLOW_RATE] += slow * (rate - sensors[s, _SLOW_RATE])
    sensors[s, _SWING] += step_s * (rate - sensors[s, _SWING] / _MEAN_S)
    sensors[s, _ROLL] += quick * (roll - sensors[s, _ROLL])
    sensors[s, _ROLL_MEAN] += step_s * (roll - sensors[s, _ROLL_MEAN]) / _MEAN_S
    sensors[s, _TWIST_MEAN] += step_s * (twist - sensors[s, _TWIST_MEAN]) / _MEAN_S
    sensors[s, _FORWARD] += quick * (forward - sensors[s, _FORWARD])
    sensors[s, _UPWARD] += quick * (upward - sensors[s, _UPWARD])
    sensors[s, _LEVEL] += step_s / min(sensors[s, _SEEN_S], _MEAN_S) * (upward - sensors[s, _LEVEL])
    # Less their recent means, or a gyro's bias would count as movement.
    along, across = sensors[s, _RATE] - sensors[s, _SWING] / _MEAN_S, roll - sensors[s, _ROLL_MEAN]
    sensors[s, _ACTIVITY] += step_s / 0.3 * (np.sqrt(along**2 + across**2) - sensors[s, _ACTIVITY])
    sensors[s, _PAUSE_S] += step_s
    if sensors[s, _PAUSE_S] > _LONGEST_PAUSE_S and sensors[s, _SWINGS] < _JUDGE_AFTER_SWINGS:
        sensors[s, _SWINGS] = sensors[s, _WAY] = 0
    if sensors[s, _ACTIVITY] <= limits[s, _MOVING]:
        return
    way = across if sensors[s, _ACROSS] > 2 * sensors[s, _ALONG] else sensors[s, _SLOW_RATE]
    if abs(way) > limits[s, _MOVING] and way * sensors[s, _WAY] <= 0:
        sensors[s, _WAY] = way
        sensors[s, _SWINGS] += 1
    sensors[s, _PAUSE_S] = 0
    sensors[s, _MOVED_S] += step_s
    share = step_s / min(sensors[s, _MOVED_S], _MEMORY_S)
    aside, twist = sensors[s, _ROLL] - sensors[s, _ROLL_MEAN], twist - sensors[s, _TWIST_MEAN]
    # In the state's order from _POWER on. With the angle doubled, swings to and fro about one axis add up.
    powers = along**2 + aside**2, twist**2, along**2, across**2, along**2 - aside**2, 2 * along * aside
    for k, value in enumerate((*powers, forward, upward, sideways)):
        sensors[s, _POWER + k] += share * (value - sensors[s, _POWER + k])


@bare_kernel
def _squashed(value: float) -> float:
    return value / (1 + 0.5 * abs(value))


@bare_kernel
def _pace(sensors: Rows, s: int) -> float:
    """What a rate is divided by, to be about 1 at its peak in slow and in fast strides."""
    return sensors[s, _ACTIVITY] + 30


@bare_kernel
def _factors(sensors: Rows, s: int, even: Times) -> tuple[float, float, float, float]:
    """Fills in the even factors of the terms, and gives the odd ones."""
    pace = _pace(sensors, s)
    rate, swing = _squashed(sensors[s, _RATE] / pace), _squashed(6 * sensors[s, _SWING] / pace)
    change = _squashed((sensors[s, _RATE] - sensors[s, _SLOW_RATE]) / pace)
    forward = _squashed(2 * sensors[s, _FORWARD])
    even[0], even[1], even[2], even[3] = 1.0, abs(rate), abs(swing), abs(change)
    even[4], even[5], even[6] = rate * swing, rate * change, swing * change
    even[7] = _squashed(3 * (sensors[s, _UPWARD] - sensors[s, _LEVEL]))
    even[8], even[9] = abs(even[7]), abs(forward)
    return rate, swing, change, forward


@bare_kernel
def _following(sensors: Rows, s: int, leader: int) -> float:
    """Positive on average if it swings after its leader. That holds however far a person bends the knee."""
    if leader < 0 or sensors[leader, _AWAY_S]:
        return 0.0
    lag = sensors[leader, _SWING] * sensors[s, _RATE] - sensors[s, _SWING] * sensors[leader, _RATE]
    return _squashed(6 * lag / (_pace(sensors, s) * _pace(sensors, leader)))


@bare_kernel
def _evidence(sensors: Rows, s: int, limits: Rows, weights: Rows, even: Times) -> float:
    """A second's worth, that forward is forward."""
    leader = int(limits[s, _LEADER])
    if leader >= 0:
        trust = min(max(sensors[leader, _EVIDENCE] / SURE, 0.0), 1.0)
        return limits[s, _FOLLOW_WEIGHT] * trust * _following(sensors, s, leader)
    evidence = 0.0
    for k, odd in enumerate(_factors(sensors, s, even)):
        for j in range(_EVEN):
            evidence += weights[s, k * _EVEN + j] * odd * even[j]
    return evidence


@bare_kernel
def _note(sensors: Rows, s: int, limits: Rows, even: Times, survey: Rows, i: int) -> None:
    for k, odd in enumerate(_factors(sensors, s, even)):
        for j in range(_EVEN):
            survey[i, s, k * _EVEN + j] = odd * even[j]
    survey[i, s, FOLLOWING] = _following(sensors, s, int(limits[s, _LEADER]))
    survey[i, s, ACTIVITY] = sensors[s, _ACTIVITY]
    if sensors[s, _SEEN_S] > _LEVEL_AFTER_S:
        survey[i, s, LEVEL] = sensors[s, _LEVEL]
    if sensors[s, _MOVED_S] > _JUDGE_AFTER_S:
        for k in range(LEAN + 3 - ALONG):
            survey[i, s, ALONG + k] = sensors[s, _ALONG + k]


@bare_kernel
def _lean_cosine(sensors: Rows, s: int, limits: Rows) -> float:
    """Between its mean acceleration and the usual one; 1 where there is none to go by."""
    along = size = usual = 0.0
    for axis in range(3):
        along += sensors[s, _LEAN + axis] * limits[s, _UPRIGHT + axis]
        size += sensors[s, _LEAN + axis] ** 2
        usual += limits[s, _UPRIGHT + axis] ** 2
    return along / np.sqrt(size) if usual and size else 1.0


@bare_kernel
def _squareness(sensors: Rows, s: int, limits: Rows) -> float:
    """1 if it swings about the usual axis, or has none. A quarter turn about the limb changes the sign."""
    if not (limits[s, _USUAL_COS] or limits[s, _USUAL_SIN]):
        return 1.0
    if sensors[s, _TWIST] >= _MOST_TWIST * sensors[s, _POWER]:
        return 0.0
    return (sensors[s, _COS] * limits[s, _USUAL_COS] + sensors[s, _SIN] * limits[s, _USUAL_SIN]) / sensors[s, _POWER]


@bare_kernel
def _judge(sensors: Rows, s: int, limits: Rows) -> int:
    waiting = _UNCONFIRMED if limits[s, _JUDGED] and not sensors[s, _CONFIRMED] else 0
    if sensors[s, _SEEN_S] > _LEVEL_AFTER_S and sensors[s, _LEVEL] < limits[s, _LOWEST]:
        return _UPSIDE_DOWN | waiting
    moved_s, swings, evidence = sensors[s, _MOVED_S], sensors[s, _SWINGS], sensors[s, _EVIDENCE]
    if not limits[s, _JUDGED] or moved_s < _CONFIRM_AFTER_S:
        return waiting
    cosine, squareness = _lean_cosine(sensors, s, limits), _squareness(sensors, s, limits)
    aside = sensors[s, _ACROSS] / (limits[s, _WIDEST] * sensors[s, _ALONG] + 1e-9)
    if evidence < -SURE / 2 or squareness < _SLIPPED_SQUARENESS or cosine < _SLIPPED_COSINE:
        if sensors[s, _CONFIRMED]:
            sensors[s, _CONFIRMED], sensors[s, _SWINGS] = 0, 0
    elif evidence >= SURE and swings >= _CONFIRM_AFTER_SWINGS:
        square = squareness * min(moved_s, _MEMORY_S) > _SQUARE_FOR_S and aside < 0.6
        if square and cosine > _HALFWAY_COSINE:
            sensors[s, _CONFIRMED] = 1
    waiting = 0 if sensors[s, _CONFIRMED] else _UNCONFIRMED
    if moved_s < _JUDGE_AFTER_S:
        return waiting
    if cosine < -0.3:
        return _UPSIDE_DOWN | waiting
    if swings < _JUDGE_AFTER_SWINGS:
        return waiting
    if waiting and evidence < -0.75 * _MOST_EVIDENCE:
        return _REVERSED | waiting
    leader = int(limits[s, _LEADER])
    overdue = waiting and swings >= _GIVE_UP_AFTER_SWINGS and (leader < 0 or sensors[leader, _CONFIRMED] > 0)
    if cosine < _SLIPPED_COSINE or aside > 1 or overdue:
        return _TURNED | waiting
    return waiting
