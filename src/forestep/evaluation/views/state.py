"""The state task's figures: how often a decision is right, and what a controller would feel."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from forestep.dataset.dataset import Dataset, Trial
from forestep.dataset.state import state_task
from forestep.dataset.track import Track
from forestep.evaluation import continuous
from forestep.evaluation.metrics import Counts, class_scores, confusion, in_force, match_changes, over_people, percent
from forestep.recording import Floats
from forestep.runtime.model import Model, Output
from forestep.runtime.replay import DecisionTable
from forestep.study.tasks.state import PHASES
from forestep.training.state.targets import truth

PHASE_MATCH_S = 0.25  # a change later than this belongs to another part of the stride
OTHER_MATCH_S = 2.0
DURING = "during "  # begins the scope of a number or cycle in one mode

_OF_A_JOINT = {"class": "phase", "cycle": "stride"}  # by the kind of output
_FLEXION, _EXTENSION = PHASES.index("flexion"), PHASES.index("extension")


@dataclass(frozen=True)
class Tally:
    output: Output
    counts: Counts
    delays_s: Floats  # one for each true change; NaN if it was missed
    changes: Counts  # the class before and after each, as rows
    spurious: int
    minutes: float


Scored = dict[tuple[str, str], Any]  # by output and scope: a Tally, or the Errors of a number or cycle


def applies(dataset: Dataset) -> bool:
    return dataset.study.task.kind == "state"


def studied(model: Model) -> list[Output]:
    """The outputs that the study asked for, and not the rates that come with them."""
    return [output for output in model.outputs if output.quantity != "rate"]


def score(dataset: Dataset, trial: Trial, model: Model, decisions: DecisionTable) -> Scored:
    """Every labelled row is scored against the decision in force."""
    task, labels = state_task(dataset.study), trial.labels
    scored: Scored = {}
    for output in studied(model):
        times_s = (labels.tracks if output.classes else labels.series)[output.target].times_s
        scopes = {"all": np.ones(len(times_s), dtype=bool)}
        if labels.activity is not None and task.focus and task.focus.target != output.target:
            scopes["focus"] = labels.in_focus(times_s)
        if output.classes:
            found: dict[str, Any] = _tallies(trial, output, decisions, model.decision_rate_hz, scopes)
        else:
            if (modes := labels.tracks.get("mode") or labels.activity) is not None:
                codes = modes.at(times_s)
                scopes |= {f"{DURING}{name}": codes == code for code, name in enumerate(modes.classes)}
            is_stride = task.targets[output.target].is_stride
            found = continuous.score(trial, output, decisions, model.decision_rate_hz, scopes, is_stride)
        scored |= {(output.key, scope): one for scope, one in found.items()}
    return scored


def _tallies(
    trial: Trial, output: Output, decisions: DecisionTable, rate_hz: float, scopes: dict[str, np.ndarray]
) -> dict[str, Tally]:
    track: Track = trial.labels.tracks[output.target]
    true = truth(trial, output, track.times_s, rate_hz)
    decided = in_force(decisions["time_s"], decisions[output.key], track.times_s)
    within_s = PHASE_MATCH_S if output.joint else OTHER_MATCH_S
    changes, delays_s, spurious = match_changes(track.times_s, true, decided, within_s)
    pairs, tallies = np.column_stack([true[changes - 1], true[changes]]), {}
    for scope, rows in scopes.items():
        counts, kept = confusion(true[rows], decided[rows], len(output.classes)), rows[changes]
        minutes = counts.sum() / track.rate_hz / 60
        tallies[scope] = Tally(output, counts, delays_s[kept], pairs[kept], int(rows[spurious].sum()), minutes)
    return tallies


def summarise(dataset: Dataset, scores: dict[str, Scored]) -> dict[str, Any]:
    """By output, then scope: figures for each person, their mean and spread, and all rows pooled."""
    grouped: dict[tuple[str, str], dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))
    for trial in dataset.trials:
        for place, tally in scores.get(trial.name, {}).items():
            grouped[place][trial.subject].append(tally)
    summary: dict[str, Any] = {}
    for (key, scope), by_person in grouped.items():
        everyone = [tally for tallies in by_person.values() for tally in tallies]
        output, target = everyone[0].output, state_task(dataset.study).targets[everyone[0].output.target]
        people = {person: figures(tallies) for person, tallies in sorted(by_person.items())}
        found: dict[str, Any] = {"over_people": over_people(people), "pooled": figures(everyone), "people": people}
        if output.classes:
            found["confusion"] = np.sum([tally.counts for tally in everyone], axis=0).tolist()
            found |= _commonest(by_person, output) | {"changes": _changes(everyone)}
        unit = "% of a stride" if target.is_stride else target.unit
        described = {"target": output.target, "kind": output.kind, "horizon_ms": output.horizon_ms, "unit": unit}
        described |= {"joint": output.joint, "classes": output.classes, "scopes": {}}
        summary.setdefault(key, described)["scopes"][scope] = found
    return summary


def leading(output: dict[str, Any], scope: str = "focus") -> dict[str, Any]:
    """An output's summary on the rows that matter most."""
    return output["scopes"].get(scope, output["scopes"]["all"])


def furthest(outputs: dict[str, Any]) -> dict[str, Any]:
    """Of outputs' summaries by key, each target's at its furthest horizon."""
    keys = {output["target"]: key for key, output in outputs.items()}
    return {key: outputs[key] for key in keys.values()}


def legs_pooled(outputs: dict[str, Any]) -> dict[tuple[str, str], list[str]]:
    """The keys of outputs by what they decide and when, such as ("phase", "100 ms ahead") for both legs."""
    groups = defaultdict(list)
    for key, output in outputs.items():
        what = _OF_A_JOINT.get(output["kind"]) if output["joint"] else None
        when = f"{output['horizon_ms']} ms ahead" if output["horizon_ms"] else "now"
        groups[what or output["target"], when].append(key)
    return groups


def _commonest(by_person: dict[str, list[Tally]], output: Output) -> dict[str, Any]:
    """The trivial answer, and the figures of always giving it."""
    true = {person: np.sum([tally.counts.sum(1) for tally in tallies], axis=0) for person, tallies in by_person.items()}
    code = int(np.sum(list(true.values()), axis=0).argmax())
    always = np.eye(len(output.classes) + 1, dtype=np.int64)[code]
    people = {person: class_scores(np.outer(counts, always), ()) for person, counts in true.items()}
    return {"commonest": {"class": output.classes[code], "over_people": over_people(people)}}


def _changes(tallies: list[Tally]) -> list[dict[str, Any]]:
    """How late each kind of change is seen."""
    pairs, found = np.concatenate([tally.changes for tally in tallies]), []
    delays_s, classes = np.concatenate([tally.delays_s for tally in tallies]), tallies[0].output.classes
    for before, after in np.unique(pairs, axis=0):
        alike_s = delays_s[(pairs == (before, after)).all(1)]
        seen_ms = 1000 * alike_s[np.isfinite(alike_s)]
        median_ms, p90_ms = np.quantile(seen_ms, [0.5, 0.9]).tolist() if len(seen_ms) else (None, None)
        found.append(
            {"from": classes[before], "to": classes[after], "count": len(alike_s)}
            | {"median_ms": median_ms, "p90_ms": p90_ms, "missed": percent(len(alike_s) - len(seen_ms), len(alike_s))}
        )
    return found


def figures(tallies: list[Any]) -> dict[str, float | None]:
    if not tallies[0].output.classes:
        return continuous.figures(tallies)
    output, counts = tallies[0].output, np.sum([tally.counts for tally in tallies], axis=0)
    delays_s, minutes = np.concatenate([tally.delays_s for tally in tallies]), sum(tally.minutes for tally in tallies)
    followed_s = delays_s[np.isfinite(delays_s)]
    found = class_scores(counts, output.classes) | {
        "delay_ms": 1000 * float(followed_s.mean()) if len(followed_s) else None,
        "delay_p90_ms": 1000 * float(np.quantile(followed_s, 0.9)) if len(followed_s) else None,
        "missed_changes": percent(len(delays_s) - len(followed_s), len(delays_s)),
        "spurious_per_minute": sum(tally.spurious for tally in tallies) / minutes if minutes else None,
        "minutes": minutes,
    }
    if output.joint:
        found["opposed"] = percent(counts[_FLEXION, _EXTENSION] + counts[_EXTENSION, _FLEXION], counts.sum())
    return found
