"""A stretch of one test recording: signal, truth and decision. It is chosen by its labels, never by its score."""

from typing import Any

import numpy as np

from forestep.dataset.dataset import Dataset, Trial
from forestep.dataset.phase_rule import shown_signal
from forestep.dataset.state import state_task
from forestep.dataset.track import Track
from forestep.evaluation.metrics import busiest, in_force
from forestep.runtime.model import Model
from forestep.runtime.replay import DecisionTable
from forestep.training.state.targets import truth

_PHASE_S, _OTHER_S = 8.0, 90.0


def applies(dataset: Dataset) -> bool:
    return dataset.study.task.kind == "state"


def score(dataset: Dataset, trial: Trial, model: Model, decisions: DecisionTable) -> dict[str, Any]:
    stretches = {}
    for output in {output.target: output for output in model.outputs}.values():  # each target's furthest horizon
        track: Track = trial.labels.tracks[output.target]
        # For a phase, the most movement within the focus; else the most changes.
        interest = (
            (track.codes > 0) * (0.1 + trial.labels.in_focus(track.times_s))
            if output.joint
            else np.diff(track.codes, prepend=0) != 0
        )
        rows, worth = busiest(interest, round((_PHASE_S if output.joint else _OTHER_S) * track.rate_hz))
        times_s = track.times_s[rows]
        signal_name, signal = shown_signal(dataset, trial, state_task(dataset.study).targets[output.target], times_s)
        stretches[output.key] = worth, {
            "recording": trial.name,
            "horizon_ms": output.horizon_ms,
            "classes": output.classes,
            "signal_name": signal_name,
            "times_s": times_s.round(3),
            "signal": signal.round(2),
            "truth": truth(trial, output, times_s, model.decision_rate_hz),
            "decided": in_force(decisions["time_s"], decisions[output.key], times_s).astype(np.int16),
        }  # fmt: skip
    return stretches


def summarise(dataset: Dataset, scores: dict[str, dict[str, Any]]) -> dict[str, Any]:
    keys = next(iter(scores.values()))
    return {key: max((stretches[key] for stretches in scores.values()), key=lambda found: found[0])[1] for key in keys}
