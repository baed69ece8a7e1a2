"""A stretch of one test recording: signal, truth and decision. It is chosen by its labels, never by its score."""

from typing import Any

import numpy as np

from forestep.dataset.dataset import Dataset, Trial
from forestep.dataset.phase_rule import shown_signal
from forestep.dataset.state import horizon_s, state_task
from forestep.evaluation.continuous import timer, true_values
from forestep.evaluation.metrics import busiest, in_force, value_in_force
from forestep.evaluation.views.state import studied
from forestep.runtime.model import Model
from forestep.runtime.replay import DecisionTable
from forestep.training.state.targets import truth

_STRIDES_S, _OTHER_S = 8.0, 90.0


def applies(dataset: Dataset) -> bool:
    return dataset.study.task.kind == "state"


def score(dataset: Dataset, trial: Trial, model: Model, decisions: DecisionTable) -> dict[str, Any]:
    stretches, targets, rate_hz = {}, state_task(dataset.study).targets, model.decision_rate_hz
    for output in {output.target: output for output in studied(model)}.values():  # each target's furthest horizon
        labels = (trial.labels.tracks if output.classes else trial.labels.series)[output.target]
        if not output.classes:
            interest = np.nan_to_num(abs(labels.error(labels.values, np.roll(labels.values, 1))))
            interest += 1e-6 * np.isfinite(labels.values)
        elif output.joint:  # the most movement within the focus
            interest = (labels.codes > 0) * (0.1 + trial.labels.in_focus(labels.times_s))
        else:
            interest = np.diff(labels.codes, prepend=0) != 0
        length_s = _STRIDES_S if output.joint or output.kind == "cycle" else _OTHER_S
        rows, worth = busiest(interest, round(length_s * labels.rate_hz))
        times_s = labels.times_s[rows]
        signal_name, signal = shown_signal(dataset, trial, targets[output.target], times_s)
        stretch = {"recording": trial.name, "horizon_ms": output.horizon_ms, "classes": output.classes}
        stretch |= {"signal_name": signal_name, "times_s": times_s.round(3), "signal": signal.round(2)}
        if output.classes:
            stretch["truth"] = truth(trial, output, times_s, rate_hz)
            stretch["decided"] = in_force(decisions["time_s"], decisions[output.key], times_s).astype(np.int16)
        else:
            stretch["truth"] = true_values(trial, output, times_s, rate_hz)
            for name, key in {"decided": output.key, **{key.rpartition("_")[2]: key for key in output.doubts}}.items():
                stretch[name] = value_in_force(decisions["time_s"], decisions[key], times_s)
            if targets[output.target].is_stride:
                stretch["timer"] = timer(labels, horizon_s(output.horizon_ms, rate_hz))[rows]
        stretches[output.key] = worth, stretch
    return stretches


def summarise(dataset: Dataset, scores: dict[str, dict[str, Any]]) -> dict[str, Any]:
    keys = next(iter(scores.values()))
    return {key: max((stretches[key] for stretches in scores.values()), key=lambda found: found[0])[1] for key in keys}
