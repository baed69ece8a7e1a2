"""Watches whether each sensor is worn the way that the model learned it."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from forestep.kernels import bare_kernel
from forestep.signals.block import Call, Indices, Rows, RowWise, Times, Vector, pass_on, require, require_columns
from forestep.signals.faults import Fault
from forestep.signals.timers import LONGEST_COUNT_S, LONGEST_STRIDE_STEP_S, LastStamp, step_to, timed
from forestep.structs import Struct, Structs

ACC, GYRO, ANGLE, MASK = 0, 3, 6, 7  # where a sensor's places stand in a row of `columns`
_ODD, _EVEN = 4, 10  # factors that do, and do not, change sign with half a turn about the limb
TERMS = _ODD * _EVEN

SURE, _MOST_EVIDENCE = 4.0, 12.0  # a usual second of strides gives twice the first
_MEMORY_S = 3.0  # of movement, for the means that show how a sensor leans and swings
_CONFIRM_AFTER_S, JUDGE_AFTER_S = 1.2, 2.5  # of movement: about a stride, and two
_CONFIRM_AFTER_SWINGS, _JUDGE_AFTER_SWINGS = 2, 5  # to or fro, without a pause: one kick or squat is no stride
_GIVE_UP_AFTER_SWINGS = 20  # ten strides
_LONGEST_PAUSE_S = 1.0  # between the swings of a slow stride
LEVEL_AFTER_S = 0.3  # a heel strike has averaged out by then
_TAKEN_OFF_S = 5.0  # a sensor that was away this long may have been strapped on anew
_QUICK_S, _SLOW_S, _ACTIVITY_S, _MEAN_S = 0.03, 0.12, 0.3, 0.5  # time constants, from a jolt to half a stride
# To confirm, a sensor must be nearer to its usual place than to a quarter turn from it, about any axis.
_HALFWAY_COSINE = 0.5**0.5
_SQUARE_FOR_S = 0.25  # of movement, times its squareness: the nearer to halfway, the longer it takes
_SLIPPED_SQUARENESS, _SLIPPED_COSINE = -0.25, 0.3  # confirmed no longer: over 50 degrees round, or 70 askew
SLOWEST_DEG_S = 8.0  # a limb that swings more slowly is swaying
_LIMPING_SHARE = 0.4  # of the usual speed: enough to count as movement while another limb is in its stride
_MOST_TWIST = 5.0  # power about the limb, over that of its swing

_UNCONFIRMED, _UPSIDE_DOWN = int(Fault.UNCONFIRMED), int(Fault.UPSIDE_DOWN)
_REVERSED, _TURNED, _MOTIONLESS = int(Fault.REVERSED), int(Fault.TURNED), int(Fault.MOTIONLESS)


class LimbLimits(Struct):
    """One sensor's row of each of `Mounting`'s fields."""

    acc: int  # the first of three columns, or -1
    gyro: int
    angle: int
    mask: int
    judged: bool
    moving_deg_s: float
    lowest_up_g: float
    widest_across: float
    leader: int
    follow_weight: float
    partner: int
    heading_cos: float
    heading_sin: float
    upright_x: float
    upright_y: float
    upright_z: float


class Limb(Struct):
    """What has been seen of one sensor since it was put on."""

    seen_s: float
    away_s: float
    moved_s: float
    pause_s: float
    moves: bool
    bout_s: float  # how long it has moved at the usual speed without a break
    confirmed: bool
    evidence: float  # that forward is forward
    swings: int
    way: float  # the sign of the last swing
    angle_deg: float
    bend_deg: float  # the angle, less its mean
    solo_evidence: float  # a second, before its partner has a say
    alternation: float  # 1 if it swings against its partner, and -1 if with it
    # Filtered signals.
    rate_deg_s: float
    slow_rate_deg_s: float
    swing_deg: float  # the rate's leaky integral
    roll_deg_s: float
    roll_mean_deg_s: float
    twist_mean_deg_s: float
    forward_g: float
    upward_g: float
    level_g: float  # the mean of upward
    activity_deg_s: float
    # Means over the last seconds of movement. Powers are in (deg/s)^2.
    power: float
    twist_power: float
    along_power: float
    across_power: float
    heading_cos: float  # the power, times the cosine of twice the angle from z to the axis of its swing
    heading_sin: float
    lean_x_g: float
    lean_y_g: float
    lean_z_g: float


class MountingMeasures(NamedTuple):
    """A whole recording as `Mounting` saw it, to fit on. Each part is by row and sensor."""

    limbs: Any  # `Limb` structs, all zero where a sensor was not usable
    terms: Rows  # the TERMS that the weights are for, and then how it follows its leader; zero outside movement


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
    moving_deg_s: Vector
    lowest_up_g: Vector
    widest_across: Vector  # the most that it may turn about the forward axis, as a ratio of power to the sagittal
    upright: Rows  # (sensors, 3): where acceleration points on average in movement; zero where it has no one way
    usual: Rows  # (sensors, 3, 3): from a limb's true frame to the way that the people in training wore the sensor
    confirmed: bool = False  # every sensor, from the first sample
    # (sensors, 2): cosine and sine of twice the angle from z to the axis of its swing; zero where it has no one axis
    headings: Rows | None = None
    leaders: Indices | None = None  # for a shank that is judged by following its thigh, that thigh's place; else -1
    follow_weights: Vector | None = None  # evidence a second for such a shank, in place of its `weights`
    partners: Indices | None = None  # for a hip's encoder, the other hip's place if strides alternate; else -1
    calibrated: bool = False  # on the wearer as they are now, which confirms the IMUs but says nothing of an encoder

    def width(self, columns_in: int) -> int:
        count = len(self.columns)
        require(self.columns.shape == (count, MASK + 1) and self.weights.shape == (count, TERMS), "bad weights")
        require(self.upright.shape == (count, 3) and self.usual.shape == (count, 3, 3), "bad directions")
        require(self.moving_deg_s.shape == self.lowest_up_g.shape == self.widest_across.shape == (count,), "bad limits")
        headings, leaders, follow_weights, partners = self._optional()
        require(partners.shape == (count,), "bad limits")
        require_columns(partners + 1, count + 1)
        require(headings.shape == (count, 2) and leaders.shape == follow_weights.shape == (count,), "bad limits")
        require_columns(leaders + 1, count + 1)
        require_columns(self.columns + 1, columns_in + 1)
        require_columns(self.columns[:, MASK], columns_in)
        require_columns(self.columns[:, [ACC, GYRO]] + 2, columns_in)
        return columns_in

    @property
    def judged(self) -> np.ndarray:
        """Whether each sensor's strides can show which way is forward."""
        return self.weights.any(1) | (self._optional()[1] >= 0)

    def new_state(self, columns_in: int) -> Call:
        width, count = self.width(columns_in), len(self.columns)
        headings, leaders, follow_weights, partners = self._optional()
        limits = LimbLimits.many(
            count,
            **dict(zip(("acc", "gyro", "angle", "mask"), self.columns[:, [ACC, GYRO, ANGLE, MASK]].T, strict=True)),
            **dict(zip(("heading_cos", "heading_sin"), headings.T, strict=True)),
            **dict(zip(("upright_x", "upright_y", "upright_z"), self.upright.T, strict=True)),
            judged=self.judged,
            moving_deg_s=self.moving_deg_s,
            lowest_up_g=self.lowest_up_g,
            widest_across=self.widest_across,
            leader=leaders,
            follow_weight=follow_weights,
            partner=partners,
        )
        confirmed = self.confirmed | (self.calibrated & (self.columns[:, ANGLE] < 0))
        limbs = Limb.many(count, confirmed=confirmed, evidence=confirmed * _MOST_EVIDENCE)
        return Call(_watch, width, (limits, self.weights), (LastStamp.one(), limbs), (np.empty(TERMS),))

    def measures(self, times: Times, rows: Rows) -> MountingMeasures:
        shape = len(rows), len(self.columns)
        measures = MountingMeasures(np.zeros(shape, Limb.dtype()), np.zeros((*shape, TERMS + 1)))
        _measure_rows(times, rows, np.empty_like(rows), self.new_state(rows.shape[1]).arguments, *measures)
        return measures

    def _optional(self) -> tuple[Rows, Indices, Vector, Indices]:
        count = len(self.columns)
        return (
            np.zeros((count, 2)) if self.headings is None else self.headings,
            np.full(count, -1) if self.leaders is None else self.leaders,
            np.zeros(count) if self.follow_weights is None else self.follow_weights,
            np.full(count, -1) if self.partners is None else self.partners,
        )


@bare_kernel
def _watch(
    times: Times,
    rows: Rows,
    out: Rows,
    limits: Structs[LimbLimits],
    weights: Rows,
    last_stamp: LastStamp,
    limbs: Structs[Limb],
    terms: Vector,
) -> None:
    for i in range(len(rows)):
        pass_on(rows[i], out[i])
        step_s = step_to(times[i], last_stamp)
        moving_share = 1.0
        for s in range(len(limbs)):
            in_gait = limbs[s].bout_s > _CONFIRM_AFTER_S and limbs[s].away_s == 0
            moving_share = _LIMPING_SHARE if in_gait else moving_share
        for s in range(len(limbs)):
            limb, bits = limbs[s], int(rows[i, limits[s].mask])
            if not 0 < step_s < np.inf:
                pass
            elif bits & ~_MOTIONLESS or step_s > LONGEST_STRIDE_STEP_S or not _is_finite(rows[i], limits[s]):
                limb.away_s = min(limb.away_s + step_s, LONGEST_COUNT_S)
                if limb.away_s > _TAKEN_OFF_S:
                    _forget(limb)
            else:
                _filter(rows[i], step_s, moving_share * limits[s].moving_deg_s, limits[s], limb)
                limb.solo_evidence = 0.0
                if limb.moves:
                    evidence = _evidence(s, step_s, limits[s], weights[s], limbs, terms)
                    limb.evidence = min(max(limb.evidence + step_s * evidence, -_MOST_EVIDENCE), _MOST_EVIDENCE)
            out[i, limits[s].mask] = bits | _judge(s, limits[s], limbs)


@bare_kernel
def _measure_rows(times: Times, rows: Rows, out: Rows, arguments: Any, seen_limbs: Any, seen_terms: Rows) -> None:
    """For fitting only, so it is never translated to C."""
    limits, _, _, limbs, _ = arguments
    for i in range(len(rows)):
        _watch(times[i : i + 1], rows[i : i + 1], out, *arguments)
        for s in range(len(limbs)):
            if limbs[s].away_s == 0:
                seen_limbs[i, s] = limbs[s]
                if limbs[s].moves:
                    _fill_terms(limbs[s], seen_terms[i, s])
                    seen_terms[i, s, TERMS] = _following(s, limits[s].leader, limbs)


@bare_kernel
def _is_finite(row: Vector, limits: LimbLimits) -> bool:
    total = row[limits.angle] if limits.angle >= 0 else 0.0
    for axis in range(3):
        total += row[limits.acc + axis] if limits.acc >= 0 else 0.0
        total += row[limits.gyro + axis] if limits.gyro >= 0 else 0.0
    return np.isfinite(total)


@bare_kernel
def _forget(limb: Limb) -> None:
    """The means need no clearing, as they start afresh with the timers."""
    limb.seen_s, limb.moved_s, limb.pause_s, limb.evidence, limb.way = 0.0, 0.0, 0.0, 0.0, 0.0
    limb.rate_deg_s, limb.slow_rate_deg_s, limb.swing_deg, limb.activity_deg_s = 0.0, 0.0, 0.0, 0.0
    limb.confirmed, limb.swings, limb.bend_deg = False, 0, 0.0


@bare_kernel
def _filter(row: Vector, step_s: float, moving_deg_s: float, limits: LimbLimits, limb: Limb) -> None:
    """Every filter is set in seconds, so that the weights hold for a device of any rate."""
    rate, roll, twist, forward, upward, sideways = 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
    if limits.acc >= 0:
        forward, upward, sideways = row[limits.acc], row[limits.acc + 1], row[limits.acc + 2]
    if limits.gyro >= 0:
        roll, twist, rate = row[limits.gyro], row[limits.gyro + 1], row[limits.gyro + 2]
    elif limits.angle >= 0:
        rate = (row[limits.angle] - limb.angle_deg) / (step_s + limb.away_s) if limb.seen_s else 0.0
        limb.angle_deg = row[limits.angle]
        limb.bend_deg += step_s * (rate - limb.bend_deg / _MEMORY_S)  # a zero moves with every fitting
        forward = limb.bend_deg / 90
    limb.away_s, limb.seen_s = 0.0, min(limb.seen_s + step_s, LONGEST_COUNT_S)
    quick, slow = min(step_s / (_QUICK_S + step_s / 2), 1.0), step_s / (_SLOW_S + step_s / 2)
    limb.rate_deg_s += quick * (rate - limb.rate_deg_s)
    limb.slow_rate_deg_s += slow * (rate - limb.slow_rate_deg_s)
    limb.swing_deg += step_s * (rate - limb.swing_deg / _MEAN_S)
    limb.roll_deg_s += quick * (roll - limb.roll_deg_s)
    limb.roll_mean_deg_s += step_s * (roll - limb.roll_mean_deg_s) / _MEAN_S
    limb.twist_mean_deg_s += step_s * (twist - limb.twist_mean_deg_s) / _MEAN_S
    limb.forward_g += quick * (forward - limb.forward_g)
    limb.upward_g += quick * (upward - limb.upward_g)
    limb.level_g += step_s / min(limb.seen_s, _MEAN_S) * (upward - limb.level_g)
    # Less their recent means, or a gyro's bias would count as movement.
    along, across = limb.rate_deg_s - limb.swing_deg / _MEAN_S, roll - limb.roll_mean_deg_s
    limb.activity_deg_s += step_s / _ACTIVITY_S * (np.sqrt(along**2 + across**2) - limb.activity_deg_s)
    limb.pause_s = min(limb.pause_s + step_s, LONGEST_COUNT_S)
    if limb.pause_s > _LONGEST_PAUSE_S and limb.swings < _JUDGE_AFTER_SWINGS:
        limb.swings, limb.way = 0, 0.0
    limb.moves = limb.activity_deg_s > max(moving_deg_s, min(limits.moving_deg_s, SLOWEST_DEG_S))
    limb.bout_s = timed(limb.activity_deg_s > limits.moving_deg_s, limb.bout_s, step_s)
    if not limb.moves:
        return
    way = across if limb.across_power > 2 * limb.along_power else limb.slow_rate_deg_s
    if abs(way) > moving_deg_s and way * limb.way <= 0:
        limb.way, limb.swings = way, min(limb.swings + 1, _GIVE_UP_AFTER_SWINGS)
    limb.pause_s, limb.moved_s = 0.0, min(limb.moved_s + step_s, LONGEST_COUNT_S)
    share = step_s / min(limb.moved_s, _MEMORY_S)
    aside = limb.roll_deg_s - limb.roll_mean_deg_s
    limb.power += share * (along**2 + aside**2 - limb.power)
    limb.twist_power += share * ((twist - limb.twist_mean_deg_s) ** 2 - limb.twist_power)
    limb.along_power += share * (along**2 - limb.along_power)
    limb.across_power += share * (across**2 - limb.across_power)
    # With the angle doubled, swings to and fro about one axis add up.
    limb.heading_cos += share * (along**2 - aside**2 - limb.heading_cos)
    limb.heading_sin += share * (2 * along * aside - limb.heading_sin)
    limb.lean_x_g += share * (forward - limb.lean_x_g)
    limb.lean_y_g += share * (upward - limb.lean_y_g)
    limb.lean_z_g += share * (sideways - limb.lean_z_g)


@bare_kernel
def _squashed(value: float) -> float:
    return value / (1 + 0.5 * abs(value))


@bare_kernel
def _pace_deg_s(limb: Limb) -> float:
    """What a rate is divided by, to be about 1 at its peak in slow and in fast strides."""
    return limb.activity_deg_s + 30


@bare_kernel
def _fill_terms(limb: Limb, terms: Vector) -> None:
    """Each odd factor times each even one. The numbers bring each factor to about 1 in a stride."""
    pace = _pace_deg_s(limb)
    rate, swing = _squashed(limb.rate_deg_s / pace), _squashed(6 * limb.swing_deg / pace)
    change, forward = _squashed((limb.rate_deg_s - limb.slow_rate_deg_s) / pace), _squashed(2 * limb.forward_g)
    bounce = _squashed(3 * (limb.upward_g - limb.level_g))
    terms[0], terms[1], terms[2], terms[3] = 1.0, abs(rate), abs(swing), abs(change)
    terms[4], terms[5], terms[6] = rate * swing, rate * change, swing * change
    terms[7], terms[8], terms[9] = bounce, abs(bounce), abs(forward)
    for j in range(_EVEN):
        even = terms[j]
        terms[j], terms[_EVEN + j] = rate * even, swing * even
        terms[2 * _EVEN + j], terms[3 * _EVEN + j] = change * even, forward * even


@bare_kernel
def _following(s: int, leader: int, limbs: Structs[Limb]) -> float:
    """Positive on average if it swings after its leader. That holds however far a person bends the knee."""
    if leader < 0 or limbs[leader].away_s > 0:
        return 0.0
    lag = limbs[leader].swing_deg * limbs[s].rate_deg_s - limbs[s].swing_deg * limbs[leader].rate_deg_s
    return _squashed(6 * lag / (_pace_deg_s(limbs[s]) * _pace_deg_s(limbs[leader])))


@bare_kernel
def _evidence(s: int, step_s: float, limits: LimbLimits, weights: Vector, limbs: Structs[Limb], terms: Vector) -> float:
    """A second's worth, that forward is forward."""
    limb = limbs[s]
    if limits.leader >= 0:
        trust = min(max(limbs[limits.leader].evidence / SURE, 0.0), 1.0)
        return limits.follow_weight * trust * _following(s, limits.leader, limbs)
    _fill_terms(limb, terms)
    for j in range(TERMS):
        limb.solo_evidence += weights[j] * terms[j]
    if limits.partner < 0:
        return limb.solo_evidence
    # Hips swing against each other, so a leg that limps is judged together with the other.
    partner = limbs[limits.partner]
    against = -np.sign(limb.slow_rate_deg_s * partner.slow_rate_deg_s)
    limb.alternation += step_s / min(limb.moved_s, _MEMORY_S) * (against - limb.alternation)
    return (limb.solo_evidence + min(max(3 * limb.alternation, -1.0), 1.0) * partner.solo_evidence) / 2


@bare_kernel
def _lean_cosine(limits: LimbLimits, limb: Limb) -> float:
    """Between its mean acceleration and the usual one; 1 where there is none to go by."""
    size_g = np.sqrt(limb.lean_x_g**2 + limb.lean_y_g**2 + limb.lean_z_g**2)
    along_g = limb.lean_x_g * limits.upright_x + limb.lean_y_g * limits.upright_y + limb.lean_z_g * limits.upright_z
    return along_g / size_g if along_g != 0 else 1.0


@bare_kernel
def _squareness(limits: LimbLimits, limb: Limb) -> float:
    """1 if it swings about the usual axis, or has none. A quarter turn about the limb changes the sign."""
    if limits.heading_cos == 0 and limits.heading_sin == 0:
        return 1.0
    if limb.twist_power >= _MOST_TWIST * limb.power:
        return 0.0
    return (limb.heading_cos * limits.heading_cos + limb.heading_sin * limits.heading_sin) / limb.power


@bare_kernel
def _judge(s: int, limits: LimbLimits, limbs: Structs[Limb]) -> int:
    limb = limbs[s]
    waiting = _UNCONFIRMED if limits.judged and not limb.confirmed else 0
    if limb.seen_s > LEVEL_AFTER_S and limb.level_g < limits.lowest_up_g:
        return _UPSIDE_DOWN | waiting
    if not limits.judged or limb.moved_s < _CONFIRM_AFTER_S:
        return waiting
    cosine, squareness = _lean_cosine(limits, limb), _squareness(limits, limb)
    aside = limb.across_power / (limits.widest_across * limb.along_power + 1e-9)
    if limb.evidence < -SURE / 2 or squareness < _SLIPPED_SQUARENESS or cosine < _SLIPPED_COSINE:
        if limb.confirmed:
            limb.confirmed, limb.swings = False, 0
    elif limb.evidence >= SURE and limb.swings >= _CONFIRM_AFTER_SWINGS:
        square = squareness * min(limb.moved_s, _MEMORY_S) > _SQUARE_FOR_S and aside < 0.6
        if square and cosine > _HALFWAY_COSINE:
            limb.confirmed = True
    waiting = 0 if limb.confirmed else _UNCONFIRMED
    if limb.moved_s < JUDGE_AFTER_S:
        return waiting
    if cosine < -_SLIPPED_COSINE:
        return _UPSIDE_DOWN | waiting
    if limb.swings < _JUDGE_AFTER_SWINGS:
        return waiting
    if not limb.confirmed and limb.evidence < -0.75 * _MOST_EVIDENCE:
        return _REVERSED | waiting
    unhindered = limits.leader < 0 or limbs[limits.leader].confirmed
    can_turn = limits.acc >= 0 or limits.gyro >= 0
    overdue = not limb.confirmed and limb.swings >= _GIVE_UP_AFTER_SWINGS and unhindered and can_turn
    return _TURNED | waiting if cosine < _SLIPPED_COSINE or aside > 1 or overdue else waiting
