"""Temperatures for a start model's probabilities, from people kept aside. They change no decision."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, cast

import numpy as np
from scipy.special import logit

from forestep.dataset.dataset import Dataset
from forestep.dataset.start import start_task
from forestep.errors import ForestepError
from forestep.runtime.model import Model
from forestep.runtime.replay import decide
from forestep.signals.heads.trigger import Trigger
from forestep.training.splits import kept_aside
from forestep.training.temperature import fit_temperature

AFTER_ONSET_S = 0.5  # how long a start is asked for

_FEWEST_TRIALS = 4  # kept aside
_WIDEST = 2.5  # a few trials, all of them right, would ask for certainty
_CERTAIN = 1e-6


def with_temperatures(fit: Callable[[Dataset, Any, int], Model], dataset: Dataset, settings: Any, seed: int) -> Model:
    """`fit` on all of the data. A second fit, on fewer copies of fewer people's trials, meets the others."""
    model, (fitted, aside) = fit(dataset, settings, seed), kept_aside(dataset, seed)
    if len(aside.trials) < _FEWEST_TRIALS:
        return model
    try:
        probe = fit(fitted, settings.model_copy(update={"examples": max(settings.examples // 3, 1)}), seed)
    except ForestepError:  # too little is left to fit on
        return model
    classes, lead_s = probe.outputs[1].classes, start_task(dataset.study).lead_ms / 1000
    starts, due, directions, given = [], [], [np.empty((0, len(classes)))], []
    for trial in aside.trials:
        decisions = decide(probe, dataset.raw(trial))
        since_s = decisions["time_s"] - trial.labels.onset_s
        rows = ~(since_s > AFTER_ONSET_S) & (decisions["time_s"] <= trial.labels.end_s)
        starts.append(logit(decisions["p_start"][rows].clip(_CERTAIN, 1 - _CERTAIN)))
        due.append(since_s[rows] >= -lead_s)
        if trial.labels.direction in classes:
            rows &= (since_s >= 0) & (decisions["started"] == 1)
            directions.append(np.column_stack([decisions[f"p_direction_{name}"][rows] for name in classes]))
            given += [classes.index(trial.labels.direction)] * int(rows.sum())
    trigger = replace(
        cast(Trigger, model.head[-1]),
        start_temperature=fit_temperature(np.outer(np.concatenate(starts), [0, 1]), np.concatenate(due) * 1, _WIDEST),
        direction_temperature=fit_temperature(
            np.log(np.concatenate(directions) + _CERTAIN), np.array(given, dtype=np.int64), _WIDEST
        ),
    )
    return replace(model, head=(*model.head[:-1], trigger))
