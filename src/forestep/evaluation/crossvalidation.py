"""Fits models fold by fold, and scores each on recordings that it never saw, by the path that the robot runs."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from forestep.dataset.dataset import Dataset
from forestep.evaluation.variants import on_folds, score_model
from forestep.evaluation.views import views_for
from forestep.evaluation.wearer import score_wearers, summarise_wearers
from forestep.plugins import for_task
from forestep.training.fitting import fit, library_versions
from forestep.training.splits import Fold, Split

Scores = dict[str, dict[str, Any]]  # by view, then by recording


@dataclass(frozen=True)
class _Case:
    model: str
    seed: int
    new_wearer: bool  # also score disturbed sensors, and the gain from personal data


def _fit_and_score(dataset: Dataset, job: tuple[_Case, Fold]) -> Scores:
    case, fold = job
    testing, model = fold.testing(dataset), fit(fold.training(dataset), case.model, case.seed)
    scores = score_model(testing, model)
    if case.new_wearer:
        scores["wearer"] = score_wearers(testing, model, case.seed)
    return scores


def summarise(dataset: Dataset, folds: Sequence[Scores]) -> dict[str, Any]:
    """By view."""
    found = {
        name: view.summarise(dataset, {trial: score for scores in folds for trial, score in scores[name].items()})
        for name, view in views_for(dataset).items()
    }
    if "wearer" in folds[0]:
        found["wearer"] = summarise_wearers(dataset, [scores["wearer"] for scores in folds])
    return found


def cross_validate(
    dataset: Dataset, models: Sequence[str], split: Split, seed: int, new_wearer: bool = False
) -> dict[str, Any]:
    """What results.json holds."""
    cases = [_Case(name, seed, new_wearer and name == models[0]) for name in models]
    scored = on_folds(_fit_and_score, dataset, cases, split.folds)
    summaries = {name: summarise(dataset, folds) for name, folds in zip(models, scored, strict=True)}
    return plain(described(dataset, split, seed) | {"models": summaries})


def described(dataset: Dataset, split: Split, seed: int) -> dict[str, Any]:
    """The data and the split, which every report states."""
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
        "recordings": len(dataset.trials),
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
