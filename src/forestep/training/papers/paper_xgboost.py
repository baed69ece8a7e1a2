"""`paper-xgboost`: the second paper's recipe as written. XGBoost on window features, each window decided alone.

The text gives no settings, so they are XGBoost's own. The state task has the same recipe, for the same analyses.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xgboost
from numpy.typing import NDArray
from pydantic import Field, PositiveFloat, PositiveInt

from forestep.dataset.dataset import Dataset
from forestep.dataset.start import angle_error_deg, directions, start_task
from forestep.errors import ForestepError, did_you_mean
from forestep.recording import Floats
from forestep.runtime.model import Model
from forestep.signals.block import Indices
from forestep.signals.heads.forest import MAX_DEPTH
from forestep.signals.heads.trigger import Trigger
from forestep.study.schema import Table
from forestep.training.boosting import Boosted, boost, to_forest
from forestep.training.executor import side_by_side
from forestep.training.features import FeatureRows, FeatureSet
from forestep.training.learner import Learner
from forestep.training.start.head import due_s, start_outputs
from forestep.training.state.sampling import draw
from forestep.training.state.targets import softmax, state_outputs
from forestep.training.window_features import Group, columns_of_groups, is_impulse, window_features

_AFTER_S = 1.0  # how much of a movement is learnt from
_NULL_ROWS = 100
_STATE_ROWS = 40_000


class RecipeSettings(Table):
    window_ms: int = Field(default=200, ge=10, le=5000)
    step_ms: int = Field(default=20, ge=5, le=500)
    before_ms: int = Field(default=1000, ge=100)  # of a start, how much of the time before its onset is learnt from
    rounds: PositiveInt = 100
    depth: int = Field(default=6, ge=1, le=MAX_DEPTH)
    learning_rate: PositiveFloat = 0.3
    minimum_gain: float = Field(default=0.0, ge=0)
    groups: tuple[Group, ...] = ()  # of signals to use; all by default
    features: dict[str, tuple[str, ...]] = Field(default_factory=dict)  # by question, as selection names them


@dataclass(frozen=True, eq=False)
class Question:
    """One classifier's rows: timing, direction, or an output of the state task."""

    rows: FeatureRows
    columns: Indices  # those that it may read
    codes: Indices
    trials: NDArray[np.str_]  # each row's
    classes: int
    angles_deg: Floats | None = None  # of the classes, where they are directions

    def among(self, chosen: Any) -> "Question":
        own = self.rows[chosen], self.columns, self.codes[chosen], self.trials[chosen]
        return Question(*own, self.classes, self.angles_deg)

    def errors(self, decided: Indices) -> Floats:
        """For each row, in degrees or in percent."""
        if self.angles_deg is None:
            return 100.0 * (decided != self.codes)
        return angle_error_deg(self.angles_deg[np.minimum(decided, self.classes - 1)], self.angles_deg[self.codes])

    def boost(self, columns: Indices, settings: RecipeSettings, seed: int) -> xgboost.Booster:
        """With two classes or fewer it has one margin, for the second."""
        parameters: dict[str, Any] = {"objective": "binary:logistic", "base_score": 0.5, "max_bin": 64, "seed": seed}
        parameters |= {"max_depth": settings.depth, "eta": settings.learning_rate, "gamma": settings.minimum_gain}
        if self.classes > 2:
            parameters |= {"objective": "multi:softprob", "num_class": self.classes}
        return boost(parameters, self.rows[:, columns], self.codes, settings.rounds)


def questions(dataset: Dataset, settings: RecipeSettings, seed: int) -> tuple[FeatureSet, dict[str, Question]]:
    features = window_features(dataset, settings.window_ms / 1000, settings.step_ms / 1000)
    columns = columns_of_groups(features, settings.groups)
    if dataset.study.task.kind == "start":
        asked = _start_questions(dataset, features, columns, settings.before_ms / 1000)
    else:
        sample = draw(dataset, features, _STATE_ROWS, seed)
        trials = np.repeat([trial.name for trial in sample.trials], [len(times_s) for times_s in sample.times_s])
        asked = {}
        for output in state_outputs(dataset):
            codes = sample.codes(output).astype(np.int64)
            drawn = (codes >= 0) & (sample.focused if output.joint else sample.even)
            asked[output.key] = Question(sample.rows, columns, codes, trials, len(output.classes)).among(drawn)
    for name, question in asked.items():
        if not len(question.codes):
            raise ForestepError(f"{name}: too few labelled rows to train on.")
    return features, asked


def _start_questions(dataset: Dataset, features: FeatureSet, columns: Indices, before_s: float) -> dict[str, Question]:
    before_s = max(before_s, 2 * start_task(dataset.study).lead_ms / 1000)
    known, parts, times, names, given = directions(dataset), [], [], [], []
    for trial in dataset.trials:
        times_s, rows = features.table(dataset, trial)
        labels = trial.labels
        offsets_s, scored = times_s - labels.onset_s, times_s <= labels.end_s
        kept = np.flatnonzero(scored & (labels.null | (offsets_s >= -before_s) & (offsets_s <= _AFTER_S)))
        kept = kept[:: 1 + len(kept) // _NULL_ROWS] if labels.null else kept
        parts.append(rows[kept])
        times.append(offsets_s[kept])
        names += [trial.name] * len(kept)
        given += [-1 if labels.null else known.index(labels.direction)] * len(kept)
    rows, offsets_s, trials = np.concatenate(parts), np.concatenate(times), np.array(names)
    started = (offsets_s > due_s(dataset, 1 / features.decision_rate_hz)).astype(np.int64)
    without_impulse = np.array([column for column in columns if not is_impulse(features.features[column])])
    angles_deg = np.array(known) if start_task(dataset.study).circular else None
    return {
        "timing": Question(rows, without_impulse, started, trials, 2),
        "direction": Question(rows, columns, np.array(given), trials, len(known), angles_deg).among(offsets_s >= 0),
    }


def fit(dataset: Dataset, settings: RecipeSettings, seed: int) -> Model:
    features, asked = questions(dataset, settings, seed)
    for name in settings.features.keys() - asked.keys():
        raise ForestepError(f'features names no question "{name}". {did_you_mean(name, asked)}')

    def boosted(name: str) -> Boosted:
        question, chosen = asked[name], settings.features.get(name)
        columns = _named(features, question, chosen) if chosen else question.columns
        return Boosted(question.boost(columns, settings, seed), columns)

    starting, parts = dataset.study.task.kind == "start", side_by_side(boosted, list(asked))
    places: list[int] = []  # of each margin, among the scores of all classes
    width = 0
    for name, question in asked.items():
        # One of two classes has no trees, and scores zero. The trigger reads the timing's margin first.
        own = range(width, width := width + question.classes)
        places += own if question.classes > 2 else [own[0 if starting and name == "timing" else -1]]
    # With a signal missing it decides nothing, rather than guess.
    required = {features.features[column].signal: int(column) for part in parts for column in part.columns}
    forest = to_forest(parts, list(required.values()))
    base = np.zeros(width)
    base[places] = forest.base
    forest = replace(forest, outputs=np.array(places)[forest.outputs], base=base)
    outputs = start_outputs(dataset) if starting else state_outputs(dataset)
    ending = _trigger(asked["direction"].angles_deg) if starting else softmax(outputs, [1.0] * len(outputs))
    return Model(dataset.study.task.kind, features.decision_rate_hz, features.streams, (forest, ending), outputs)


def _trigger(angles_deg: Floats | None) -> Trigger:
    if angles_deg is None:
        return Trigger(circular=False)
    return Trigger(circular=True, anchors_deg=angles_deg, anchor_spread_deg=0.0)


def _named(features: FeatureSet, question: Question, names: tuple[str, ...]) -> Indices:
    known = {features.features[column].name: column for column in question.columns}
    for name in names:
        if name not in known:
            raise ForestepError(f'no feature "{name}". {did_you_mean(name, known)}')
    return np.array([known[name] for name in names])


LEARNERS = (
    Learner("start", "paper-xgboost", RecipeSettings, fit, baseline=True),
    Learner("state", "paper-xgboost", RecipeSettings, fit),
)
