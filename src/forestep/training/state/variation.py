"""Recordings as other wearers might have made them: at another pace, unevenly, with one weak leg, and with stops.

A study has a few healthy people who keep walking. A model that saw only them would not follow a wearer after a stroke,
and would not know what a stop looks like.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import gaussian_filter1d, uniform_filter1d
from scipy.spatial.transform import Rotation

from forestep.dataset.dataset import Dataset, Trial
from forestep.dataset.state import StateLabels, state_task
from forestep.dataset.strides import stride_series
from forestep.dataset.track import UNLABELLED, Series, Track, around
from forestep.recording import Floats
from forestep.signals.block import Rows
from forestep.signals.chain import RunningChain
from forestep.training.state import splicing
from forestep.training.state.splicing import Signals
from forestep.training.window_features import quantity

_GRID_HZ = 50.0  # of the map from the copy's time to the recording's
_WANDER_S = 1.5  # how quickly a pace drifts
_SLIP_S = 6.0  # and the middle of a joint's motion
_SLOWING_S = 0.15
_STOP_S = (1.5, 5.0)
_STOPPED = 0.15  # of the pace, below which there is no stride
_GRAVITY_S = 2.0  # an acceleration's mean over this long is gravity, which no pace changes
_BIAS = {"gyro": 1.0, "acc": 0.01, "tilt": 0.5}  # deg/s, g and degrees
_LINEAR_PERCENT = 1.0
_RESTING = ("stand", "standing", "transition")


@dataclass(frozen=True)
class Variety:
    """Each is drawn evenly within its limits, for each copy. Paces and gains are ratios."""

    paces: tuple[float, float] = (1.0, 1.0)
    wander: float = 0.0  # of the pace, from stride to stride
    unevenness: float = 0.0  # of the pace, within each stride
    limp: float = 0.0  # how far one leg runs ahead of the other within a stride, in strides
    gains: tuple[float, float] = (1.0, 1.0)  # of all motion
    weakest: float = 1.0  # the further gain of one leg
    turn_deg: float = 0.0  # about each axis of each IMU
    slip_deg: float = 0.0  # of each joint's angle
    stops: float = 0.0  # the chance that the wearer stops
    restarts: float = 0.0  # that the copy begins elsewhere, in a study of an activity
    lingers: float = 0.0  # and that one of its activities goes on for longer


RECORDED = Variety()
REFITTED = Variety(paces=(0.9, 1.1), turn_deg=8)  # leaves a number, such as an incline or a moment, nearly true
HEALTHY = Variety(
    paces=(0.8, 1.2), wander=0.04, gains=(0.85, 1.15), weakest=0.9, turn_deg=8, slip_deg=3, restarts=0.6, lingers=0.5
)
IMPAIRED = Variety(
    paces=(0.4, 1.1), wander=0.1, unevenness=0.4, limp=0.1, gains=(0.55, 1.15), weakest=0.35, turn_deg=12, slip_deg=5,
    stops=0.6, restarts=0.6, lingers=0.2,
)  # fmt: skip


@dataclass(frozen=True, eq=False)
class Copy:
    signals: Signals
    labels: StateLabels
    stopped: Series  # 1 where the copy's wearer has stopped


def recorded_signals(dataset: Dataset, trial: Trial) -> Signals:
    signals = {}
    for name, (times_s, rows) in dataset.raw(trial).items():
        stream = dataset.streams[name]
        chain = RunningChain(stream.inputs, len(stream.channels))
        signals[name] = chain.run(np.array(times_s, float), np.array(rows, float, order="C"))
    return signals


def varied(
    dataset: Dataset, trial: Trial, signals: Signals, span_s: tuple[float, float], variety: Variety,
    rng: np.random.Generator,
) -> Copy:  # fmt: skip
    """A copy of one span of a recording, whose own clock starts at zero."""
    targets, labels = state_task(dataset.study).targets, trial.labels
    if (activities := splicing.activities(dataset)) and variety.restarts:
        lingers = rng.random() < variety.lingers
        spans_s = splicing.lingering(labels, rng.choice(activities), span_s, rng) if lingers else [span_s]
        spans_s = splicing.begun_elsewhere(spans_s, rng) if rng.random() < variety.restarts else spans_s
        signals, labels = splicing.spliced(dataset, signals, labels, spans_s)
        span_s = 0.0, min(times_s[-1] for times_s, _ in signals.values())
    warp = _Warp([labels.series[name] for name, one in targets.items() if one.is_stride], span_s, variety, rng)
    gain, weak = _ratio(rng, *variety.gains), _ratio(rng, variety.weakest, 1)
    gains = {"left": gain, "right": gain, "": gain} | {warp.weak_side: gain * weak}
    made: Signals = {}
    for name, (recorded_s, recorded) in signals.items():
        stream = dataset.streams[name]
        times_s = warp.times(stream.clock.rate_hz)
        rows = np.zeros((len(times_s), recorded.shape[1]))
        near = slice(*np.searchsorted(recorded_s, np.add(span_s, [-_GRAVITY_S, _GRAVITY_S])))
        for sensor in stream.sensors:
            columns = [index for index, signal in enumerate(stream.signals) if signal.startswith(f"{sensor}.")]
            names, side = [stream.signals[column] for column in columns], _side(sensor)
            source = recorded_s[near], recorded[near, columns]
            moved = _moved(names, *source, *warp.source(side, times_s), gains[side], stream.clock.rate_hz)
            rows[:, columns] = _refitted(names, moved, times_s, variety, rng) if variety is not RECORDED else moved
        made[name] = times_s, rows
    # A label follows one leg only where sensors are named for that leg. Otherwise its signals moved with the body.
    worn = {_side(sensor.name) for sensor in dataset.model_sensors}
    joints = {name: target.joint or name for name, target in targets.items()} | {name: name for name in labels.rates}
    sides = {name: _side(joint) if _side(joint) in worn else "" for name, joint in joints.items()}
    tracks = {name: warp.track(track, sides[name]) for name, track in labels.tracks.items()}
    series = {name: warp.series(one, sides[name], targets[name].is_stride) for name, one in labels.series.items()}
    activity = labels.activity and warp.track(labels.activity, "")
    rates = {joint: warp.rate(rate, sides[joint], gains[sides[joint]]) for joint, rate in labels.rates.items()}
    return Copy(made, StateLabels(tracks, activity, labels.focus_codes, series, rates), warp.stopped)


class _Warp:
    """For each side of the body, the time in the recording that each instant of the copy shows."""

    def __init__(
        self, strides: list[Series], span_s: tuple[float, float], variety: Variety, rng: np.random.Generator
    ) -> None:
        source_s = np.linspace(*span_s, max(round(np.ptp(span_s) * _GRID_HZ), 3))
        paces = _ratio(rng, *variety.paces) * np.exp(variety.wander * _drift(rng, source_s, _WANDER_S))
        ahead_s = np.zeros(len(source_s))
        self.weak_side = str(rng.choice(["left", "right"]))
        if strides and variety.unevenness and len(turns_s := strides[rng.integers(len(strides))].turns()):
            angle = 2 * np.pi * np.interp(source_s, turns_s.ravel(), np.tile([0, 1], len(turns_s)))
            inside = gaussian_filter1d(1.0 * (stride_series(turns_s, source_s, _GRID_HZ).values >= 0), 0.2 * _GRID_HZ)
            sizes, shifts = rng.random(3), rng.uniform(0, 2 * np.pi, 3)
            uneven = sizes[0] * np.sin(angle + shifts[0]) + sizes[1] * np.sin(2 * angle + shifts[1])
            paces *= np.exp(variety.unevenness * inside * uneven)
            ahead_s = variety.limp * np.median(np.diff(turns_s)) * inside * sizes[2] * np.sin(angle + shifts[2])
        copy_s = np.concatenate([[0], np.cumsum(np.diff(source_s) / paces[1:])])
        # A stop slows the copy's own clock to nothing for a while.
        stop_s = rng.uniform(*_STOP_S) * (rng.random() < variety.stops)
        self._times_s = np.arange(0, copy_s[-1] + stop_s, 1 / _GRID_HZ)
        since_s = self._times_s - rng.uniform(0, copy_s[-1])
        going = gaussian_filter1d(1.0 - ((since_s > 0) & (since_s < stop_s)), _SLOWING_S * _GRID_HZ)
        going_s = (np.cumsum(going) - going[0]) / _GRID_HZ
        self.stopped = Series(self._times_s, _GRID_HZ, 1.0 * (going < _STOPPED))
        self._sources_s = dict.fromkeys(("left", "right", ""), np.interp(going_s, copy_s, source_s))
        self._sources_s[self.weak_side] = np.interp(going_s, copy_s, (ahead_s + source_s).clip(*span_s))

    def times(self, rate_hz: float) -> Floats:
        return np.arange(int(self._times_s[-1] * rate_hz) + 1) / rate_hz

    def source(self, side: str, times_s: Floats) -> tuple[Floats, Floats]:
        """The recording's times, and the pace at which they pass."""
        source_s = self._sources_s[side]
        paces = np.gradient(source_s, self._times_s)
        return np.interp(times_s, self._times_s, source_s), np.interp(times_s, self._times_s, paces)

    def track(self, track: Track, side: str) -> Track:
        """A stop has a label only where one of the classes is named for it."""
        resting = next((code for code, name in enumerate(track.classes) if name.casefold() in _RESTING), UNLABELLED)
        source_s, _ = self.source(side, times_s := self.times(track.rate_hz))
        codes = np.where(self.stopped.at(times_s) > 0, resting, track.at(source_s)).astype(np.int16)
        return Track(times_s, track.rate_hz, track.classes, codes)

    def rate(self, rate: Series, side: str, gain: float) -> Series:
        source_s, paces = self.source(side, times_s := self.times(rate.rate_hz))
        deg_s = gain * paces * np.interp(source_s, rate.times_s, rate.values, np.nan, np.nan)
        return Series(times_s, rate.rate_hz, deg_s)

    def series(self, series: Series, side: str, is_stride: bool) -> Series:
        """A stride that ran evenly in time from event to event does so in the copy too."""
        source_s, _ = self.source(side, times_s := self.times(series.rate_hz))
        values = np.where(self.stopped.at(times_s) > 0, np.nan, series.at(source_s))
        if is_stride and _runs_evenly(series, turns_s := series.turns()):
            sources_s = np.maximum.accumulate(self._sources_s[side])
            turns_s = np.interp(turns_s, sources_s, self._times_s, np.nan, np.nan)
            turns_s = turns_s[np.isfinite(turns_s).all(1)]
            stops = np.interp(turns_s, self._times_s, np.cumsum(self.stopped.values))
            even = stride_series(turns_s[stops[:, 0] == stops[:, 1]], times_s, series.rate_hz).values
            values = np.where(np.isnan(even), values, even)
        return replace(series, times_s=times_s, values=values)


def _runs_evenly(series: Series, turns_s: Floats) -> bool:
    even = stride_series(turns_s, series.times_s, series.rate_hz).values
    apart = np.abs(around(even - series.values, series.period or np.nan))
    return bool(len(turns_s)) and np.nanmedian(apart) < _LINEAR_PERCENT


def _moved(
    names: list[str], recorded_s: Floats, recorded: Rows, source_s: Floats, paces: Floats, gain: float, rate_hz: float
) -> Rows:
    """One sensor's signals in the copy's motion."""
    moved = np.full((len(source_s), len(names)), np.nan)
    for column, kind in enumerate(map(quantity, names) if len(recorded_s) else ()):
        values = np.interp(source_s, recorded_s, recorded[:, column], np.nan, np.nan)
        if kind == "gyro":
            values *= gain * paces
        elif kind in ("acc", "angle", "tilt") and (known := np.isfinite(recorded[:, column])).any():
            mean = np.full(len(known), recorded[known, column].mean())
            if kind == "acc":
                mean = uniform_filter1d(np.where(known, recorded[:, column], mean), 1 + round(_GRAVITY_S * rate_hz))
            middle = np.interp(source_s, recorded_s, mean)
            values = middle + (values - middle) * gain * (paces if kind == "acc" else 1)
        moved[:, column] = values
    return moved


def _refitted(names: list[str], rows: Rows, times_s: Floats, variety: Variety, rng: np.random.Generator) -> Rows:
    """What a sensor that is strapped on a little otherwise makes of them."""
    turn_deg = rng.uniform(-1, 1, 3) * variety.turn_deg
    for column, name in enumerate(names):
        if name.endswith((".acc_x", ".gyro_x")):
            rows[:, column : column + 3] @= Rotation.from_rotvec(turn_deg, degrees=True).as_matrix()
        elif name.endswith(".tilt"):
            rows[:, column] += turn_deg[2]
        elif name.endswith(".angle"):
            rows[:, column] += variety.slip_deg * _drift(rng, times_s, _SLIP_S)
    return rows + rng.uniform(-1, 1, len(names)) * [_BIAS.get(quantity(name), 0) for name in names]


def _drift(rng: np.random.Generator, times_s: Floats, over_s: float) -> Floats:
    """A smooth random course with a standard deviation of about 1."""
    knots_s = np.arange(times_s[0] - over_s * rng.random(), times_s[-1] + over_s, over_s)
    return np.interp(times_s, knots_s, 1.2 * rng.standard_normal(len(knots_s)))


def _ratio(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _side(name: str) -> str:
    return next((side for side in ("left", "right") if side in name.split("_")), "")
