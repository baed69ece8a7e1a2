"""A few trials as many: mirrored, turned, faster or slower, with more or less rest, and straight after another."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.spatial.transform import Rotation

from forestep.dataset.dataset import Dataset, Trial
from forestep.dataset.start import directions, start_task
from forestep.recording import Floats
from forestep.signals.block import Rows
from forestep.signals.names import other_side
from forestep.training.features import FeatureSet
from forestep.training.start.features import TICK_S, is_velocity
from forestep.training.window_features import ZEROED, quantity

_LONGEST_S = 8.0  # of rest, and of movement, in one example
_NULL_ONSET_S = 1e3  # a null trial is all rest, long before any onset
_WAIT_COPIES = 6  # more teach little, as `long_rests` gives every row of a wait
_SURELY_REST_S = 1.2  # before an onset; the weight may begin to shift after that
_SHORTEST_WAIT_S = 3.0  # an example's draw covers a shorter rest well enough
_ENDED = 0.3  # a movement lasts while it is this share of its furthest from rest

# Standard deviations: of logarithms, of degrees, and of shares of a signal's spread.
_GAIN, _PACE, _EMG_GAIN, _EMG_RISE = 0.08, 0.1, 0.15, 0.12
_MOUNTING_DEG, _HEADING_DEG = 5.0, 10.0
_ZERO_ERROR = 0.1
_AFTER_ANOTHER, _SPIKED, _CALMER = 0.25, 0.3, 0.2  # shares of the examples


@dataclass(frozen=True, eq=False)
class Example:
    rows: Rows  # ticks, as the streams give them
    times_s: Floats  # from the onset
    direction: str | float | None  # None where it is not known, or there is no movement
    scored_s: float  # the labels hold until then
    moving_s: float  # the movement lasts at least until then
    first: int = 0  # the rows before this are the end of another trial


class Examples:
    """The same seeded examples on every pass, made one at a time. The first copy of each trial is the trial itself."""

    def __init__(self, dataset: Dataset, features: FeatureSet, count: int, mirror: bool, seed: int) -> None:
        task, self._seed = start_task(dataset.study), seed
        tables = [features.table(dataset, trial) for trial in dataset.trials]
        self._usable = np.isin(np.arange(len(features.features)), features.usable)
        self._kinds = np.array([quantity(feature.signal) for feature in features.features])
        self._signals = [feature.signal for feature in features.features]
        self._velocities = self._usable & [is_velocity(signal) for signal in self._signals]
        kinds = {dataset.study.sensors[features.features[column].sensor].kind for column in features.usable}
        self.of_markers = kinds == {"markers"} and bool(self._velocities.any())
        self.spread = np.fmax(_of_known(np.std, np.concatenate([rows[::5] for _, rows in tables])), 1e-9)
        self._originals = [self._original(trial, *table) for trial, table in zip(dataset.trials, tables, strict=True)]
        self._long_rests = [
            replace(example, rows=example.rows[:ticks], times_s=example.times_s[:ticks])
            for example in self._originals
            if (ticks := int(np.sum(example.times_s < -_SURELY_REST_S))) * TICK_S > _SHORTEST_WAIT_S
        ]
        self.long_rest_s = TICK_S * sum(len(rest.rows) for rest in self._long_rests)
        self._mirror = features.mirror if mirror else None
        self.copies = max(round(count / max(sum(not trial.labels.null for trial in dataset.trials), 1)), 2)
        self._lead_s = task.lead_ms / 1000
        # Directions are mirrored only where their names say how: "L" and "R" would become each other in silence.
        names = [] if task.circular else directions(dataset)
        sided = any(other_side(name) != name for name in names)
        self._mirrored = {name: other_side(name) for name in names if sided and other_side(name) in names}
        self._turns_freely = task.circular and (self.of_markers or set(self._kinds[self._usable]) == {"force"})

    def __iter__(self) -> Iterator[Example]:
        rng = np.random.default_rng(self._seed)
        for copy in range(self.copies):
            for example in self._originals:
                if example.times_s[-1] < -_NULL_ONSET_S and copy >= _WAIT_COPIES:
                    continue
                if copy % 2:
                    example = self._in_mirror(example)
                if copy:
                    example = self._with_other_rest(self._paced(self._varied(example, rng), rng), rng)
                    example = self._disturbed(example, rng)
                yield example

    def long_rests(self) -> Iterator[Rows]:
        """Each whole, as it is and then mirrored and varied. An example holds only a part of one."""
        rng = np.random.default_rng(self._seed)
        for rest in self._long_rests:
            yield rest.rows
            yield self._varied(self._in_mirror(rest), rng).rows

    def _in_mirror(self, example: Example) -> Example:
        if self._mirror is None:
            return example
        (columns, signs), way = self._mirror, example.direction
        mirrored = -way % 360 if isinstance(way, float) else self._mirrored.get(str(way))
        return replace(example, rows=example.rows[:, columns] * signs, direction=mirrored)

    def _original(self, trial: Trial, times_s: Floats, rows: np.ndarray) -> Example:
        labels = trial.labels
        begun = min(int(np.searchsorted(times_s, labels.begin_s)), len(times_s) - 1)
        times_s, rows = times_s[begun:], rows[begun:]
        if labels.null:
            rows = rows[(times_s <= labels.end_s) | (times_s == times_s[0])]
            return Example(rows, np.arange(len(rows)) * TICK_S - _NULL_ONSET_S - len(rows) * TICK_S, None, 0, 0)
        kept = max(np.searchsorted(times_s, labels.onset_s + _LONGEST_S), 1)
        times_s, rows = times_s[:kept] - labels.onset_s, rows[:kept]
        away = np.nan_to_num((rows - _resting_level(rows, times_s)) / self.spread)
        away = away[:, self._velocities if self._velocities.any() else self._usable]
        distance = uniform_filter1d(np.linalg.norm(away, axis=1), 10)
        distance -= distance.min()
        moving_s = times_s[distance >= _ENDED * distance.max()][-1]
        return Example(rows, times_s, labels.direction, labels.end_s - labels.onset_s, moving_s)

    def _varied(self, example: Example, rng: np.random.Generator) -> Example:
        """Another effort, other electrodes, another mounting."""
        level, muscles = _resting_level(example.rows, example.times_s), self._kinds == "emg"
        signals, signal_of_column = np.unique(self._signals, return_inverse=True)
        rises, gains = rng.normal(0, [[_EMG_RISE], [_EMG_GAIN]], (2, len(signals)))[:, signal_of_column]
        scale = np.exp(np.where(muscles, rises, rng.normal(0, _GAIN)))
        rows = np.where(self._usable, level + (example.rows - level) * scale + muscles * gains, example.rows)
        heading_deg = self._turns_freely * rng.normal(0, _HEADING_DEG)
        mountings: dict[str, Floats] = {}
        for column, signal in enumerate(self._signals):
            sensor, _, name = signal.partition(".")
            if name in ("acc_x", "gyro_x"):
                turn = Rotation.from_rotvec(rng.normal(0, _MOUNTING_DEG, 3), degrees=True).as_matrix()
                rows[:, column : column + 3] @= mountings.setdefault(sensor, turn)
            elif heading_deg and name.removesuffix(ZEROED).endswith("_x"):
                rows[:, column : column + 2] @= Rotation.from_euler("z", -heading_deg, degrees=True).as_matrix()[:2, :2]
        zeroed = np.char.endswith(self._signals, ZEROED)
        rows[:, zeroed] += rng.normal(0, 2 * _ZERO_ERROR * self.spread[zeroed])
        turned = example.direction + heading_deg if isinstance(example.direction, float) else example.direction
        return replace(example, rows=rows, direction=turned)

    def _paced(self, example: Example, rng: np.random.Generator) -> Example:
        """Stretched about the instant at which it should be detected."""
        if len(example.rows) < 3:
            return example
        pace = np.exp(rng.normal(0, _PACE))
        places = np.arange(rng.random(), len(example.rows) - 1, pace)
        before, share = places.astype(int), places[:, None] % 1
        share = np.where(self._kinds == "emg", share.round(), share)  # a mean of two would calm EMG's noise
        rows = example.rows[before] * (1 - share) + example.rows[before + 1] * share
        since_due_s = np.interp(places, np.arange(len(example.rows)), example.times_s) + self._lead_s
        times_s = since_due_s / pace - self._lead_s
        return replace(
            example, rows=rows, times_s=times_s, scored_s=example.scored_s / pace, moving_s=example.moving_s / pace
        )

    def _with_other_rest(self, example: Example, rng: np.random.Generator) -> Example:
        """So that the time since a file began says nothing."""
        rows, times_s, longest = example.rows, example.times_s, round(_LONGEST_S / TICK_S)
        resting = _resting_ticks(times_s)
        if resting > longest and times_s[-1] < -_LONGEST_S:
            kept = slice(first := rng.integers(resting - longest), first + longest)
        elif rng.random() < 0.5 or resting > longest:
            latest = max(int(np.sum(times_s < -0.2 - self._lead_s)), 1)
            kept = slice(rng.integers(max(resting - longest, 0), latest), None)
        else:
            added = int(rng.integers(10, 130))
            whole = rows[min(1, resting - 1) : resting]  # a first tick holds one sample
            if rng.random() < _CALMER:
                level = _resting_level(rows, times_s)
                whole = level + (whole - level) * rng.choice([0, rng.random()])
            rows = np.vstack([np.pad(whole, ((added, 0), (0, 0)), "symmetric")[:added], rows[1:]])
            times_s, kept = np.append(times_s[0] - TICK_S * np.arange(added)[::-1], times_s[1:]), slice(None)
        return replace(example, rows=rows[kept], times_s=times_s[kept])

    def _disturbed(self, example: Example, rng: np.random.Generator) -> Example:
        """A knock at rest is no start, and nor is the cut between two trials."""
        rows, times_s, first = example.rows.copy(), example.times_s, 0
        if rng.random() < _SPIKED and (resting := np.sum(times_s < -0.4 - self._lead_s)) > 3:
            sensors = [signal.partition(".")[0] for signal in self._signals]
            hit = self._usable & ((np.array(sensors) == rng.choice(sensors)) | (rng.random() < 0.5))
            knock = rng.normal(0, self.spread) * np.exp(rng.normal(-0.5, 1))
            knock = np.where(self._kinds == "emg", rng.uniform(0.5, 4), knock)
            at = rng.integers(resting - 2)
            rows[at : at + 3] += np.outer([1, rng.random(), rng.uniform(-0.1, 0.2)], knock * hit)
        if rng.random() < _AFTER_ANOTHER:
            ending = self._originals[rng.integers(len(self._originals))].rows[-60:]
            rows, first = np.vstack([ending, rows]), len(ending)
            times_s = np.append(np.full(first, np.nan), times_s)
        return replace(example, rows=rows, times_s=times_s, first=first)


def _resting_ticks(times_s: Floats) -> int:
    """How many of the first ticks are surely rest."""
    return max(int(np.sum(times_s < -0.6)), min(int(np.sum(times_s < -0.25)), 10), min(len(times_s), 3))


def _resting_level(rows: np.ndarray, times_s: Floats) -> Floats:
    return np.nan_to_num(_of_known(np.mean, rows[: _resting_ticks(times_s)]))


def _of_known(statistic: Callable, rows: np.ndarray) -> Floats:
    """By column, without its NaN; NaN if it holds nothing else."""
    return statistic(np.ma.masked_invalid(rows.astype(float)), axis=0).filled(np.nan)
