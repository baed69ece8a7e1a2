"""The training rows of `trees`, sampled from the augmented examples."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import expit

from forestep.dataset.dataset import Dataset
from forestep.dataset.start import directions, start_task
from forestep.errors import ForestepError
from forestep.recording import Floats
from forestep.signals.block import Block, Chain, Indices, Rows, Singles
from forestep.signals.chain import RunningChain, run_chain
from forestep.training.start.examples import Example, Examples
from forestep.training.start.features import REST_TICKS, TICK_S, StartFeatures
from forestep.training.start.head import DIRECTION_S, due_s

_TIMING_UNTIL_S = 0.55  # the timing is trained up to this long after the onset; later, the trigger holds the start
_DIRECTION_FROM_S = -0.1  # the direction is trained from this time, or from `due_s` if that is sooner
_ARMING_TICKS = 3 * REST_TICKS  # after another trial's end, rest is taken as seen by then
_LABEL_BLUR_S = 0.03  # the width of the soft label around an onset, which is not known more exactly

_NEAR_S, _NEAR_SHARE = 0.25, 0.6  # this near the time at which a start is due, this share of the rows is sampled
_USUAL_SHARE = 0.25  # elsewhere
_FAR_S, _FAR_ROWS = 1.2, 20  # further than this before the onset, only this many are, however long the rest
_MAX_WEIGHT = 8.0  # so that no single row of a long rest sways a fit
_DIRECTION_EARLY_S = 0.3  # rows until then are sampled twice as often, as a robot acts on the first answer

_HARD_NEGATIVE_LOG_ODDS = -4.0  # log odds of a start, above which a row of rest is added to the training rows
_MOST_HARD_NEGATIVES = 12_000
_HARD_NEGATIVE_WEIGHT = 0.2  # of the weight that a row near an onset has, over all its copies
_CHUNK_TICKS = 4000  # so that memory does not grow with a wait


@dataclass(frozen=True, eq=False)
class LabelledRows:
    columns: Indices
    inputs: Singles
    labels: Floats
    weights: Floats
    since_onset_s: Floats

    def subset(self, rows: Any) -> "LabelledRows":
        parts = self.inputs, self.labels, self.weights, self.since_onset_s
        return LabelledRows(self.columns, *(part[rows] for part in parts))


def sample_rows(
    dataset: Dataset, examples: Examples, rest: Block, features: StartFeatures, seed: int
) -> tuple[LabelledRows, LabelledRows]:
    """Rows for the timing and for the direction. The timing has soft labels: rest, and then each class of start."""
    rng, due, circular = np.random.default_rng(seed), due_s(dataset, TICK_S), start_task(dataset.study).circular
    classes = 1 if circular else len(directions(dataset))
    timing, direction = [], []
    for example in examples:
        if (end := _labelled_ticks(example)) <= example.first:
            continue
        ticks = run_chain((rest,), example.rows[:end])
        rows, times_s = run_chain(features.chain, ticks), example.times_s[:end]
        class_label = np.full((1, classes), 1 / classes)
        if example.direction is not None:
            label = _direction_labels(dataset, [example.direction])
            sampling_rates = _USUAL_SHARE * np.where(times_s < _DIRECTION_EARLY_S, 4 / 3, 2 / 3)
            sampled = (times_s > min(due, _DIRECTION_FROM_S)) & (rng.random(end) < sampling_rates)
            inputs = rows[sampled][:, features.direction].astype(np.float32)
            direction.append((inputs, label.repeat(len(inputs), 0), np.ones(len(inputs)), times_s[sampled]))
            class_label = class_label if circular else label
        far = times_s < -_FAR_S
        sampling_rates = np.where(abs(times_s - due) < _NEAR_S, _NEAR_SHARE, _USUAL_SHARE)
        sampling_rates[far] = min(_FAR_ROWS / max(far.sum(), 1), _USUAL_SHARE)
        sampled = _armed(example, ticks[:, -1]) & (times_s < _TIMING_UNTIL_S) & (rng.random(end) < sampling_rates)
        started = expit((times_s[sampled, None] - due) / _LABEL_BLUR_S)
        inputs, weights = rows[sampled][:, features.timing].astype(np.float32), _NEAR_SHARE / sampling_rates[sampled]
        timing.append(
            (inputs, np.hstack([1 - started, started * class_label]), weights.clip(0, _MAX_WEIGHT), times_s[sampled])
        )
    if not sum(len(inputs) for inputs, *_ in direction):
        raise ForestepError("the trials end too soon after their onsets to learn a direction from.")
    return (
        LabelledRows(features.timing, *map(np.concatenate, zip(*timing, strict=True))),
        LabelledRows(features.direction, *map(np.concatenate, zip(*direction, strict=True))),
    )


def with_hard_negatives(timing: LabelledRows, examples: Examples, features: Chain, scoring: Chain) -> LabelledRows:
    """Adds the rows of the long rests that `scoring` most mistakes for a start. Random rows miss most fidgets."""
    found: list[tuple[Floats, Singles]] = []
    for rows in _long_rest_features(examples, features):
        scores = run_chain(scoring, rows)[:, 0]
        found.append(
            (
                scores[scores > _HARD_NEGATIVE_LOG_ODDS],
                rows[scores > _HARD_NEGATIVE_LOG_ODDS][:, timing.columns].astype(np.float32),
            )
        )
        if sum(len(log_odds) for log_odds, _ in found) > 2 * _MOST_HARD_NEGATIVES:
            found = [_hardest(found)]
    log_odds, inputs = _hardest(found)
    weight = _HARD_NEGATIVE_WEIGHT * _NEAR_SHARE * examples.copies
    return replace(
        timing,
        inputs=np.vstack([timing.inputs, inputs]),
        labels=np.vstack([timing.labels, np.eye(1, timing.labels.shape[1]).repeat(len(log_odds), 0)]),
        weights=np.append(timing.weights, np.full(len(log_odds), weight)),
        since_onset_s=np.append(timing.since_onset_s, np.full(len(log_odds), -np.inf)),
    )


def _hardest(found: list[tuple[Floats, Singles]]) -> tuple[Floats, Singles]:
    log_odds, inputs = map(np.concatenate, zip(*found, strict=True))
    kept = np.argsort(-log_odds)[:_MOST_HARD_NEGATIVES]
    return log_odds[kept], inputs[kept]


def _long_rest_features(examples: Examples, features: Chain) -> Iterator[Rows]:
    for rest in examples.long_rests():
        running = RunningChain(features, rest.shape[1])
        for first in range(0, len(rest), _CHUNK_TICKS):
            ticks = rest[first : first + _CHUNK_TICKS]
            yield running.run(np.zeros(len(ticks)), ticks)[1]


def _armed(example: Example, at_rest: Floats) -> np.ndarray:
    """After a trial that was cut in mid-movement, nothing can start before rest is seen again."""
    ticks, first = np.arange(len(at_rest)), example.first
    if first and not at_rest[first - 1]:
        first += min([*np.flatnonzero(at_rest[first:]), _ARMING_TICKS])
    return ticks >= first


def _labelled_ticks(example: Example) -> int:
    """How many of its first ticks are used for training."""
    return int(np.sum(~(example.times_s > min(example.scored_s, DIRECTION_S))))


def _direction_labels(dataset: Dataset, values: Sequence[Any]) -> Floats:
    """Encodes angles as their cosine and sine, and classes as one-hot rows."""
    if start_task(dataset.study).circular:
        return np.column_stack([np.cos(np.radians(values)), np.sin(np.radians(values))])
    return np.equal.outer(np.array(values, dtype=object), np.array(directions(dataset), dtype=object)).astype(float)
