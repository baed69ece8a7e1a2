"""The state task's figures: how often a decision is right, and what a controller would feel."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from forestep.dataset.dataset import Dataset, Trial
from forestep.dataset.state import state_task
from forestep.dataset.track import Track
from forestep.evaluation.metrics import Counts, class_scores, confusion, in_force, match_changes, over_people, percent
from forestep.recording import Floats
from forestep.runtime.model import Model, Output
from forestep.runtime.replay import DecisionTable
from forestep.study.tasks.state import PHASES
from forestep.training.state.targets import truth

PHASE_MATCH_S = 0.25  # a change later than this belongs to another part of the stride
OTHER_MATCH_S = 2.0

_FLEXION, _EXTENSION = PHASES.index("flexion"), PHASES.index("extension")


@dataclass(frozen=True)
class Tally:
    output: Output
    counts: Counts
    delays_s: Floats  # one for each true change; NaN if it was missed
    spurious: int
    minutes: float


def applies(dataset: Dataset) -> bool:
    return dataset.study.task.kind == "state"


def score(dataset: Dataset, trial: Trial, model: Model, decisions: DecisionTable) -> dict[tuple[str, str], Tally]:
    """By output and scope. Every labelled row is scored against the decision in force."""
    tallies = {}
    for output in model.outputs:
        track: Track = trial.labels.tracks[output.target]
        times_s, true = track.times_s, truth(trial, output, track.times_s, model.decision_rate_hz)
        decided = in_force(decisions["time_s"], decisions[output.key], times_s)
        changes, delays_s, spurious = match_changes(
            times_s, true, decided, PHASE_MATCH_S if output.joint else OTHER_MATCH_S
        )
        scopes = {"all": np.ones(len(times_s), dtype=bool)}
        focus = state_task(dataset.study).focus
        if trial.labels.activity is not None and focus and focus.target != output.target:
            scopes["focus"] = trial.labels.in_focus(times_s)
        for scope, rows in scopes.items():
            counts = confusion(true[rows], decided[rows], len(output.classes))
            minutes = counts.sum() / track.rate_hz / 60
            tallies[output.key, scope] = Tally(
                output, counts, delays_s[rows[changes]], int(rows[spurious].sum()), minutes
            )
    return tallies


def summarise(dataset: Dataset, scores: dict[str, dict[tuple[str, str], Tally]]) -> dict[str, Any]:
    """By output, then scope: figures for each person, their mean and spread, and all rows pooled."""
    grouped: dict[tuple[str, str], dict[str, list[Tally]]] = defaultdict(lambda: defaultdict(list))
    for trial in dataset.trials:
        for place, tally in scores.get(trial.name, {}).items():
            grouped[place][trial.subject].append(tally)
    summary: dict[str, Any] = {}
    for (key, scope), by_person in grouped.items():
        everyone = [tally for tallies in by_person.values() for tally in tallies]
        output = everyone[0].output
        people = {person: _figures(tallies) for person, tallies in sorted(by_person.items())}
        described = {"target": output.target, "horizon_ms": output.horizon_ms, "joint": output.joint}
        summary.setdefault(key, described | {"classes": output.classes, "scopes": {}})["scopes"][scope] = {
            "over_people": over_people(people),
            "pooled": _figures(everyone),
            "people": people,
            "confusion": np.sum([tally.counts for tally in everyone], axis=0).tolist(),
        }
    return summary


def leading(output: dict[str, Any], scope: str = "focus") -> dict[str, Any]:
    """An output's summary on the rows that matter most."""
    return output["scopes"].get(scope, output["scopes"]["all"])


def _figures(tallies: list[Tally]) -> dict[str, float | None]:
    output, counts = tallies[0].output, np.sum([tally.counts for tally in tallies], axis=0)
    delays_s, minutes = np.concatenate([tally.delays_s for tally in tallies]), sum(tally.minutes for tally in tallies)
    followed_s = delays_s[np.isfinite(delays_s)]
    figures = class_scores(counts, output.classes) | {
        "delay_ms": 1000 * float(followed_s.mean()) if len(followed_s) else None,
        "delay_p90_ms": 1000 * float(np.quantile(followed_s, 0.9)) if len(followed_s) else None,
        "missed_changes": percent(len(delays_s) - len(followed_s), len(delays_s)),
        "spurious_per_minute": sum(tally.spurious for tally in tallies) / minutes if minutes else None,
        "minutes": minutes,
    }
    if output.joint:
        figures["opposed"] = percent(counts[_FLEXION, _EXTENSION] + counts[_EXTENSION, _FLEXION], counts.sum())
    return figures
