"""The start task's figures: when the start was called, how often wrongly, and how far off its direction was."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from forestep.dataset.dataset import Dataset, Trial
from forestep.dataset.start import StartLabels, angle_error_deg, start_task
from forestep.evaluation.metrics import in_force, over_people
from forestep.evaluation.statistics import paired_t, poisson_interval
from forestep.recording import Floats
from forestep.runtime.model import Model
from forestep.runtime.replay import DecisionTable
from forestep.signals.chain import run_chain
from forestep.signals.heads.trigger import Trigger
from forestep.training.start.features import shear_columns, tick_features

STEP_S = 0.02
TIMING_S = np.round(np.arange(-50, 26) * STEP_S, 6)  # from the onset
DIRECTION_S = np.round(np.arange(41) * STEP_S, 6)
SCORED_S = 0.5  # the mean error of direction, and the search for a start, end here
TRANSITION_S = 0.2  # either side of the instant at which the start is due
NO_ANSWER_DEG = 90.0  # as chance

_ROUNDING_S = 6e-4
_SETTLED_S = 0.1


@dataclass(frozen=True, eq=False)
class Tally:
    """Of one trial. Its curves are NaN where it is not scored."""

    labels: StartLabels
    rest_s: float
    false_starts: int
    wrong: Floats  # in percent, at TIMING_S
    lead_s: float  # NaN if the start was missed
    error: Floats  # at DIRECTION_S
    impulse_error: Floats


def applies(dataset: Dataset) -> bool:
    return dataset.study.task.kind == "start"


def too_early_s(lead_ms: int) -> float:
    """A start called longer than this before the onset is a false one."""
    return max(0.5, lead_ms / 1000 + TRANSITION_S)


def score(dataset: Dataset, trial: Trial, model: Model, decisions: DecisionTable) -> Tally:
    task, labels, made_s = start_task(dataset.study), trial.labels, decisions["time_s"]
    first_s = max(times_s[0] for times_s, _ in dataset.raw(trial).values())
    last_s, early_s = min(made_s[-1] + 1 / model.decision_rate_hz, labels.end_s), too_early_s(task.lead_ms)
    rest_end_s = min(labels.onset_s - early_s, last_s)
    calls_s = made_s[np.diff(decisions["started"], prepend=0) > 0]
    rest = labels, max(rest_end_s - first_s, 0.0), int(np.sum(calls_s < rest_end_s - _ROUNDING_S))
    if labels.null:
        return Tally(*rest, TIMING_S * np.nan, np.nan, DIRECTION_S * np.nan, DIRECTION_S * np.nan)

    def scored(values: Floats, offsets_s: Floats) -> Floats:
        times_s = labels.onset_s + offsets_s
        return np.where((times_s >= first_s - _ROUNDING_S) & (times_s <= last_s), values, np.nan)

    started = in_force(made_s, decisions["started"], labels.onset_s + TIMING_S) == 1
    wrong = scored(100.0 * (started != (-task.lead_ms / 1000 <= TIMING_S)), TIMING_S)
    called_s = TIMING_S[started & (-early_s <= TIMING_S) & np.isfinite(wrong)]
    impulse_error = DIRECTION_S * np.nan
    if task.circular:
        error = _off_deg(labels, made_s, decisions["direction"])
        if impulse := _impulse_deg(dataset, trial, decisions):
            impulse_error = scored(_off_deg(labels, *impulse), DIRECTION_S)
    else:
        answers = in_force(made_s, decisions["direction"], labels.onset_s + DIRECTION_S)
        classes = next(output.classes for output in model.outputs if output.target == "direction")
        error = 100.0 * (answers != (classes.index(labels.direction) if labels.direction in classes else np.inf))
    return Tally(*rest, wrong, -called_s[0] if len(called_s) else np.nan, scored(error, DIRECTION_S), impulse_error)


def _off_deg(labels: StartLabels, made_s: Floats, angles_deg: np.ndarray) -> Floats:
    answers_deg = in_force(made_s, angles_deg, labels.onset_s + DIRECTION_S)
    return np.where(answers_deg >= 0, angle_error_deg(answers_deg, cast(float, labels.direction)), NO_ANSWER_DEG)


def _impulse_deg(dataset: Dataset, trial: Trial, decisions: DecisionTable) -> tuple[Floats, Floats] | None:
    """The baseline, from the start that the model itself called, so that only the directions differ."""
    forces = [
        sensor.name for sensors in dataset.sensors.values() for sensor in sensors if sensor.kind in ("force", "plates")
    ]
    if not forces:
        return None
    force_only = dataset.with_sensors(forces[:1])
    features = tick_features(force_only)
    times_s, rows = features.table(force_only, trial)
    started = in_force(decisions["time_s"], decisions["started"], times_s) == 1
    scores = np.column_stack([np.where(started, 20.0, -20.0), ~started, rows[:, shear_columns(features)]])
    return times_s, np.where(started, run_chain((Trigger(circular=True, memory=1.0),), scores)[:, 2], np.nan)


def summarise(dataset: Dataset, scores: dict[str, Tally]) -> dict[str, Any]:
    """Statistics are over people; in a study of one person, over trials."""
    task, by_person = start_task(dataset.study), len(dataset.subjects) > 1
    units: dict[str, list[Tally]] = defaultdict(list)
    for trial in dataset.trials:
        if trial.name in scores:
            units[trial.subject if by_person else trial.name].append(scores[trial.name])
    everyone = [tally for tallies in units.values() for tally in tallies]
    people = {unit: _figures(tallies, task.lead_ms) for unit, tallies in units.items()}
    false_starts, minutes = sum(t.false_starts for t in everyone), sum(t.rest_s for t in everyone) / 60
    error = _curve([tally.error for tally in everyone])
    toe_offs_s = [np.subtract(t.labels.toe_offs_s, t.labels.onset_s) for t in everyone if len(t.labels.toe_offs_s) == 2]
    return {
        "unit": "people" if by_person else "trials",
        "direction_unit": "deg" if task.circular else "%",
        "lead_ms": task.lead_ms,
        "pooled": _figures(everyone, task.lead_ms),
        "over_people": over_people(people),
        "people": people,
        "false_starts": {
            "count": false_starts,
            "rest_s": 60 * minutes,
            "per_minute": false_starts / minutes if minutes else None,
            "interval": poisson_interval(false_starts, minutes),
        },
        "leads_ms": [1000 * tally.lead_s for tally in everyone if np.isfinite(tally.lead_s)],
        "timing_over_time": {"times_s": TIMING_S, "error": _mean([tally.wrong for tally in everyone], axis=0)},
        "direction_over_time": error,
        "impulse_over_time": _curve([tally.impulse_error for tally in everyone]),
        "toe_offs_s": np.median(toe_offs_s, axis=0) if toe_offs_s else [],
        "directions": _by_direction(list(units.values()), error["settled_at_s"], task.circular),
    }


def _figures(tallies: Sequence[Tally], lead_ms: int) -> dict[str, float | None]:
    moving = [tally for tally in tallies if not tally.labels.null]
    wrong, early = np.array([tally.wrong for tally in tallies]), DIRECTION_S <= SCORED_S
    transition = np.abs(TIMING_S + lead_ms / 1000) <= TRANSITION_S + _ROUNDING_S
    leads_s = [tally.lead_s for tally in moving if np.isfinite(tally.lead_s)]
    figures = {
        "trials": len(moving),
        "null_trials": len(tallies) - len(moving),
        "timing_error": _mean(wrong),
        "steady_error": _mean(wrong[:, ~transition]),
        "transition_error": _mean(wrong[:, transition]),
        "median_lead_ms": 1000 * np.median(leads_s) if leads_s else np.nan,
        "missed_starts": len(moving) - len(leads_s),
        "false_start_percent": _mean([100.0 * (tally.false_starts > 0) for tally in tallies]),
        "direction_error": _mean([tally.error[early] for tally in tallies]),
        "impulse_error": _mean([tally.impulse_error[early] for tally in tallies]),
    }
    return {name: float(value) if np.isfinite(value) else None for name, value in figures.items()}


def _curve(errors: Sequence[Floats]) -> dict[str, Any]:
    """While half the trials are still scored. It has settled once it has made 95% of its fall to its last level."""
    counts = np.isfinite(errors).sum(0)
    shown = counts >= max(counts[0] / 2, 1)
    times_s, error = DIRECTION_S[shown], _mean(errors, axis=0)[shown]
    if not len(error):
        return {"times_s": [], "error": [], "settled": None, "settled_at_s": None}
    last = times_s >= times_s[-1] - _SETTLED_S
    settled, worst = error[last].mean(), int(np.where(last, 0, error).argmax())  # a late rise is no part of the fall
    there = error[worst:] <= settled + 0.05 * (error[worst] - settled) + 1e-9
    at_s = times_s[worst:][there.argmax()] if there.any() else times_s[-1]
    return {"times_s": times_s, "error": error, "settled": settled, "settled_at_s": at_s}


def _by_direction(units: list[list[Tally]], at_s: float | None, circular: bool) -> dict[str, Any]:
    """Each unit's error at the instant when the model's has settled, against the baseline's at the same instant."""
    at = round((at_s or 0) / STEP_S)
    known: list[Any] = sorted(
        {t.labels.direction for tallies in units for t in tallies if t.labels.direction is not None}
    )
    sets = {f"{direction:g}°" if circular else direction: [direction] for direction in known}
    if circular:
        if len(known) > 24:  # continuous directions go by sector
            sets = {f"{mid}°": [d for d in known if (d - mid + 22.5) % 360 < 45] for mid in range(0, 360, 45)}
        sets |= {"cardinal": [d for d in known if d % 90 == 0], "diagonal": [d for d in known if d % 90]}
    found = {}
    for name, members in sets.items():
        pairs = [
            [(t.error[at], t.impulse_error[at]) for t in tallies if t.labels.direction in members] for tallies in units
        ]
        if any(pairs):
            model, impulse = np.transpose([_mean(tallies, axis=0) for tallies in pairs if tallies])
            found[name] = {"model": model, "impulse": impulse, "test": asdict(paired_t(model, impulse))}
    return found


def _mean(values: ArrayLike, axis: int | None = None) -> Any:
    """Of what is not NaN."""
    with np.errstate(invalid="ignore"):
        return np.nansum(values, axis) / np.isfinite(values).sum(axis)
