"""What people kept aside tell of a start model: the temperatures of its probabilities, and how rough its angles are."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, cast

import numpy as np
from scipy.special import logit

from forestep.dataset.dataset import Dataset
from forestep.dataset.start import angle_error_deg, start_task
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
# Angles that err by this share of the spacing of the trained directions say nothing of what lies between those, and
# the nearest trained direction is then the better answer.
_ROUGH, _NEVER = 1 / 3, 1e-20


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
    errors_deg: list[float] = []
    for trial in aside.trials:
        decisions = decide(probe, dataset.raw(trial))
        since_s = decisions["time_s"] - trial.labels.onset_s
        rows = ~(since_s > AFTER_ONSET_S) & trial.labels.covers(decisions["time_s"])
        starts.append(logit(decisions["p_start"][rows].clip(_CERTAIN, 1 - _CERTAIN)))
        due.append(since_s[rows] >= -lead_s)
        if isinstance(trial.labels.direction, float):
            errors_deg += list(angle_error_deg(decisions["direction"][rows & (since_s >= 0)], trial.labels.direction))
        elif trial.labels.direction in classes:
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
    if len(anchors_deg := trigger.anchors_deg) and np.isfinite(errors_deg).any():
        spacing_deg = np.median(np.diff(anchors_deg, append=anchors_deg[0] + 360))
        if np.nanmean(errors_deg) > _ROUGH * spacing_deg:
            trigger = replace(trigger, off_anchor_share=_NEVER)
    return replace(model, head=(*model.head[:-1], trigger))
