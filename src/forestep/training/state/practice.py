"""What the networks of `trees` learn from: the recordings, and varied copies of them, at a bounded number of ticks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from forestep.calibration.motion import Mask
from forestep.dataset.dataset import Dataset, Trial
from forestep.dataset.state import horizon_s
from forestep.progress import tracked
from forestep.recording import Floats
from forestep.signals.block import Indices
from forestep.training.features import FeatureRows, FeatureSet
from forestep.training.state.kinds import Question, Turn, levels_of
from forestep.training.state.sampling import near_change, trial_rng
from forestep.training.state.variation import RECORDED, Copy, Variety, recorded_signals, varied

_TICK_HZ = 20.0  # closer rows teach the same
_MOST_REPEATS = 4  # of the varieties, for a small study
_PIECE_S = 40.0  # a longer recording is cut, and each piece gets another wearer


@dataclass(frozen=True, eq=False)
class Practice:
    rows: FeatureRows
    answers: FeatureRows  # every question's, side by side
    weights: FeatureRows  # a column for each question
    varieties: Indices  # for each row, 0 as recorded, or else 1 more than its variety's place
    trials: Indices
    in_focus: Mask
    changing: Mask  # near a change of activity
    stopped: Mask
    rate_hz: float


def copies(dataset: Dataset, trial: Trial, varieties: Sequence[Variety], seed: int) -> Iterator[tuple[int, Copy]]:
    """Each with its variety's place."""
    rng, signals = trial_rng(trial, seed), recorded_signals(dataset, trial)
    if not all(len(times_s) > 1 for times_s, _ in signals.values()):
        return
    first_s, last_s = max(times_s[0] for times_s, _ in signals.values()), min(t[-1] for t, _ in signals.values())
    for place, variety in enumerate(varieties if last_s > first_s else ()):
        pieces = 1 if variety is RECORDED else int(np.ceil((last_s - first_s) / _PIECE_S))
        for span_s in pairwise(np.linspace(first_s, last_s, pieces + 1)):
            yield place, varied(dataset, trial, signals, span_s, variety, rng)


def practice(
    dataset: Dataset, features: FeatureSet, questions: Sequence[Question], varieties: Sequence[Variety],
    most_rows: int, seed: int,
) -> Practice:  # fmt: skip
    """Half of the varied copies are mirrored, where any question has a partner."""
    recorded_s = sum(np.ptp(trial.labels.first.times_s) for trial in dataset.trials)
    varied_s = recorded_s * sum(1 / np.sqrt(np.prod(variety.paces)) for variety in varieties)
    repeats = int(np.clip(most_rows / (_TICK_HZ * varied_s), 1, _MOST_REPEATS))
    tick_hz = min(_TICK_HZ, most_rows / (recorded_s + repeats * varied_s))
    thinned = features.thinned(max(round(features.decision_rate_hz / tick_hz), 1))
    mirror = features.mirror if any(question.partner for question in questions) else None
    parts = []
    for index, trial in enumerate(tracked(dataset.trials, "Varying")):
        for count, (place, copy) in enumerate(copies(dataset, trial, [RECORDED, *list(varieties) * repeats], seed)):
            times_s, rows = thinned.of_signals(copy.signals)
            rows[:1] = np.nan  # parts this copy from the last
            if mirrored := bool(mirror and place and (index + count) % 2):
                rows = rows[:, mirror[0]] * mirror[1].astype(np.float32)  # type: ignore[index]
            answers, weights = zip(
                *(asked(one, copy, times_s, rows, mirrored, features.decision_rate_hz) for one in questions),
                strict=True,
            )
            parts.append(
                (
                    rows,
                    np.hstack(answers, dtype=np.float32),
                    np.column_stack(weights).astype(np.float32),
                    np.full(len(rows), place and 1 + (place - 1) % len(varieties)),
                    np.full(len(rows), index),
                    copy.labels.in_focus(times_s),
                    near_change(dataset, copy.labels, times_s),
                    copy.stopped.at(times_s) > 0,
                )
            )
    return Practice(*map(np.concatenate, zip(*parts, strict=True)), thinned.decision_rate_hz)  # type: ignore[call-arg, arg-type]


def asked(
    question: Question, copy: Copy, times_s: Floats, rows: FeatureRows, mirrored: bool, rate_hz: float
) -> tuple[Floats, Floats]:
    ahead_s = times_s + horizon_s(question.output.horizon_ms, rate_hz) + question.fade_s  # makes up for its delay
    answers, weights = question.asked(copy.labels, ahead_s, mirrored)
    if isinstance(question, Turn):
        weights[(weights > 0) & (copy.stopped.at(ahead_s) > 0)] = 1
    return np.nan_to_num(answers - levels_of(question, rows)), weights
