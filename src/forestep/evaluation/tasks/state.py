"""Scoring the state task."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from forestep.dataset.dataset import Dataset, Trial
from forestep.dataset.state import state_task
from forestep.evaluation.continuous import true_values
from forestep.evaluation.tasks import Claims, Lessons, confidence
from forestep.evaluation.views.state import Scored, figures, furthest, leading
from forestep.runtime.model import Model
from forestep.runtime.pipeline import RawStream
from forestep.runtime.replay import DecisionTable
from forestep.signals.heads.cycle import NEAR
from forestep.training.splits import Split
from forestep.training.state import personal
from forestep.training.state.targets import truth

PERSONAL_S = (15, 30, 60, 120)
LESSON_UNIT = "s"
_LEAD_IN_S = 5.0  # of a lesson, before its focus begins


def errors(summary: dict[str, Any]) -> dict[str, np.ndarray]:
    """At each target's furthest horizon."""
    return state_errors(list(furthest(summary).values()))


def state_errors(outputs: Sequence[dict[str, Any]]) -> dict[str, np.ndarray]:
    """The share of wrong classes; or, in a study that has no classes, the root mean square error."""

    def mean(figure: str, chosen: Sequence[dict[str, Any]]) -> np.ndarray:
        by_output = [[person[figure] for person in leading(output)["people"].values()] for output in chosen]
        return np.array(by_output, float).mean(0)

    classed = [output for output in outputs if output["classes"]]
    return {"error": 100 - mean("accuracy", classed) if classed else mean("rmse", outputs)}


def trial_figures(dataset: Dataset, trial: Trial, score: Scored) -> dict[str, float | str | None]:
    wanted = "accuracy", "macro_f1", "opposed", "spurious_per_minute", "rmse", "median_error", "inside", "minutes"
    found = {key: figures([tally]) for (key, scope), tally in score.items() if scope == "all"}
    return {f"{key} {name}": one[name] for key, one in found.items() for name in wanted if name in one}


def claims(dataset: Dataset, trial: Trial, model: Model, decisions: DecisionTable) -> Claims:
    times_s, rate_hz = decisions["time_s"], model.decision_rate_hz
    found, focus = {}, state_task(dataset.study).focus
    for output in model.outputs:
        if output.classes:
            true = truth(trial, output, times_s, rate_hz)
            rows = true >= 0
            if focus and output.joint:  # the rows that a phase is trained for, and that lead the report
                rows &= trial.labels.in_focus(times_s)
            found[output.key] = (confidence(decisions, output)[rows], (decisions[output.key] == true)[rows])
        elif output.kind == "cycle":
            series = trial.labels.series[output.target]
            apart = abs(series.error(decisions[output.key], true_values(trial, output, times_s, rate_hz)))
            rows = np.isfinite(apart)
            found[output.key] = decisions[f"{output.key}_confidence"][rows], apart[rows] < NEAR * series.period
    return found


def lessons(person: Dataset, model: Model, amounts: Sequence[int]) -> Lessons:
    """The first seconds of the recordings that hold the study's focus, each from just before that begins."""
    spans = {}
    for trial in person.trials:
        times_s = trial.labels.first.times_s
        if (in_focus := trial.labels.in_focus(times_s)).any():
            spans[trial] = max(times_s[in_focus][0] - _LEAD_IN_S, times_s[0]), times_s[-1]
    for amount_s in amounts or PERSONAL_S:
        taught, left_s, unused = [], float(amount_s), list(spans)
        while left_s > 0 and len(unused) > 1:
            first_s, last_s = spans[trial := unused.pop(0)]
            raw = {
                name: RawStream(times_s[kept], rows[kept])
                for name, (times_s, rows) in person.raw(trial).items()
                if (kept := (times_s >= first_s) & (times_s <= first_s + left_s)).any()
            }
            taught.append((raw, trial.labels.tracks | trial.labels.series))
            left_s -= last_s - first_s
        if left_s <= 0:
            yield amount_s, partial(personal.adapted, model, taught), person.with_trials(unused)


def split_notes(dataset: Dataset, split: Split) -> list[str]:
    notes = []
    for target, first in dataset.trials[0].labels.tracks.items():
        present = {trial.name: set(np.unique(trial.labels.tracks[target].codes)) for trial in dataset.trials}
        for code, name in enumerate(first.classes):
            for side, effect in (("train", "so it is never decided there"), ("test", "so their means leave it out")):
                lacking = [
                    str(number)
                    for number, fold in enumerate(split.folds, 1)
                    if not any(code in present[trial] for trial in getattr(fold, side))
                ]
                if lacking:
                    data = "training" if side == "train" else "test"
                    notes.append(
                        f'{target}: the rare class "{name}" is missing from the {data} data of fold '
                        f"{', '.join(lacking)}, {effect}."
                    )
    return notes
