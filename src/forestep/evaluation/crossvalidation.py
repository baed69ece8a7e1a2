"""Fits models fold by fold, and scores each on recordings that it never saw, by the path that the robot runs."""

import json
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import groupby
from typing import Any

import numpy as np

from forestep.dataset.dataset import Dataset
from forestep.evaluation.variants import on_folds, score_model, summarise_view, trial_rows
from forestep.evaluation.views import views_for
from forestep.evaluation.wearer import score_wearers, summarise_wearers
from forestep.plugins import for_task
from forestep.training.fitting import fit, library_versions
from forestep.training.learners import learner
from forestep.training.splits import Fold, Split
from forestep.training.window_features import frame_free


@dataclass(frozen=True)
class _Case:
    model: str
    seed: int
    new_wearer: bool  # also score disturbed sensors, and the gain from personal data


def _fit_and_score(dataset: Dataset, job: tuple[_Case, Fold]) -> dict[str, Any]:
    """The scores by view, beside the `inputs` that the model reads and its scores on a new `wearer`."""
    case, fold = job
    testing, model = fold.testing(dataset), fit(fold.training(dataset), case.model, case.seed)
    found = {"inputs": model.about.get("inputs"), **score_model(testing, model)}
    if case.new_wearer:
        found["wearer"] = score_wearers(testing, model, case.seed)
    return found


def _summarise(dataset: Dataset, folds: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """By view."""
    found = {view: summarise_view(dataset, view, [scores[view] for scores in folds]) for view in views_for(dataset)}
    if "wearer" in folds[0]:
        found["wearer"] = summarise_wearers(dataset, [scores["wearer"] for scores in folds])
    return found


def cross_validate(
    dataset: Dataset, models: Sequence[str], split: Split, seed: int, new_wearer: bool = False
) -> dict[str, Any]:
    """What results.json holds."""
    cases = [_Case(name, seed, new_wearer and name == models[0]) for name in models]
    # The first fit of a batch decides whether the rest are worth more processes, and each process takes gigabytes.
    # A baseline may be far quicker than the other models, so it is a batch of its own.
    batches = groupby(cases, lambda case: learner(dataset.study.task.kind, case.model).baseline)
    scored = (folds for _, batch in batches for folds in on_folds(_fit_and_score, dataset, list(batch), split.folds))
    summaries, trials, inputs = {}, {}, {}
    for name, folds in zip(models, scored, strict=True):
        summaries[name], inputs[name] = _summarise(dataset, folds), folds[0]["inputs"]
        trials[name] = trial_rows(dataset, [scores[dataset.study.task.kind] for scores in folds])
    return plain(described(dataset, split, seed, inputs[models[0]]) | {"models": summaries, "trials": trials})


def described(dataset: Dataset, split: Split, seed: int, signals: Sequence[str] | None = None) -> dict[str, Any]:
    """The data and the split, which every report states. `signals` are the model's, if it does not read them all."""
    inputs = defaultdict(list)
    for signal in signals or frame_free([name for stream in dataset.streams.values() for name in stream.signals]):
        inputs[signal.partition(".")[0]].append(signal.partition(".")[2])
    study, subjects = dataset.study, {trial.name: trial.subject for trial in dataset.trials}
    folds = [
        {side: sorted({subjects[name] for name in names}) for side, names in asdict(fold).items()}
        | {"test_recordings": fold.test}
        for fold in split.folds
    ]
    return {
        "title": study.title,
        "task": study.task.kind,
        "simulated": study.recordings.simulated,
        "credit": study.recordings.credit,
        "study": study.written,
        "subjects": dataset.subjects,
        "recordings": len({trial.path or trial.name.partition("#")[0] for trial in dataset.trials}),
        "inputs": inputs,
        "unused_sensors": [name for name in study.sensors if name not in inputs],
        "rates_hz": dataset.rates_hz,
        "seed": seed,
        "versions": library_versions(),
        "split": {
            "kind": split.kind,
            "description": split.description,
            "unseen_people": split.unseen_people,
            "folds": folds,
        },
        "notes": [*dataset.notes, *for_task("evaluation.tasks", study.task.kind).split_notes(dataset, split)],
    }


def plain(value: Any) -> Any:
    """As strict JSON would give it back: lists for arrays, None for NaN."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def as_json(results: Mapping[str, Any]) -> str:
    return json.dumps(results, indent=1, allow_nan=False)
