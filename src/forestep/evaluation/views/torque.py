"""What the Controller would command on test recordings, held against each joint's own motion when the motor answers."""

from collections import defaultdict
from typing import Any

import numpy as np

from forestep.control.effort import Effort
from forestep.control.law import MODE_TARGET, TorqueLaw
from forestep.control.settings import ControlSettings
from forestep.dataset.dataset import Dataset, Trial
from forestep.dataset.state import horizon_s, state_task
from forestep.evaluation.metrics import busiest, percent
from forestep.loading.binding import bind
from forestep.runtime.intent import Legend
from forestep.runtime.model import Model
from forestep.runtime.pipeline import Raw
from forestep.runtime.replay import DecisionTable
from forestep.signals.block import Rows
from forestep.study.tasks.state import PHASES

PEAK_NM, SLEW_NM_PER_S = 10.0, 200.0
HELPS_NM, OPPOSES_NM = PEAK_NM / 2, 1.0
ALL_MODES = "all"
_STRETCH_S = 8.0
_SIGNS = np.array([*({"flexion": 1, "extension": -1}.get(phase, 0) for phase in PHASES), 0])


def applies(dataset: Dataset) -> bool:
    if dataset.study.task.kind != "state":
        return False
    joints = [target.joint for target in state_task(dataset.study).targets.values() if target.joint]
    return 0 < len(joints) == len(set(joints))


def torques(model: Model, raw: Raw, decisions: DecisionTable, law: TorqueLaw, settings: ControlSettings) -> Rows:
    """The Controller's torque at each decision, by its own kernels. It is taken to be armed again after any fault."""
    times_s = decisions["time_s"]
    scores = np.zeros((len(times_s), max(output.span.stop for output in model.outputs)))
    for key, column in Legend(model.outputs, {}).probability_columns.items():
        scores[:, column] = decisions[key]
    engaged = []
    for name, stream in model.streams.items():
        if (effort := Effort(stream, settings.engage_after_s)).watches:
            stamps_s, rows = np.array(raw[name].times_s, np.float64), np.array(raw[name].rows, np.float64, order="C")
            engaged.append(effort.run(stamps_s, rows)[np.searchsorted(stamps_s, times_s, "right") - 1])
    allowed = decisions["settled"] & decisions.get("confirmed", True) & (decisions["health"] == "ok")
    allowed &= np.any(engaged, axis=0) if engaged else True
    return law.run(times_s, scores, allowed)


def score(dataset: Dataset, trial: Trial, model: Model, decisions: DecisionTable) -> dict[str, Any] | None:
    if (settings := _settings(dataset, model)) is None:
        return None
    law = TorqueLaw(model.outputs, settings)
    times_s = decisions["time_s"]
    torque_nm = torques(model, bind(trial.recording, model.streams), decisions, law, settings)
    modes = trial.labels.tracks.get(MODE_TARGET) or trial.labels.activity
    names, codes = (modes.classes, modes.at(times_s)) if modes else ((ALL_MODES,), np.zeros(len(times_s)))

    # The stretch to draw is chosen by its labels, never by how well it went.
    interest = np.zeros(len(times_s))
    counts, lines = {}, {}
    for joint, output in law.outputs.items():
        track, own_nm = trial.labels.tracks[output.target], torque_nm[:, law.joints.index(joint)]
        later_s = times_s + horizon_s(output.horizon_ms, model.decision_rate_hz)
        phase = track.at(later_s)
        along_nm = own_nm * _SIGNS[phase]
        helpable = _SIGNS[phase] < 0 if "knee" in joint else _SIGNS[phase] != 0
        tests = phase >= 0, helpable, helpable & (along_nm >= HELPS_NM), along_nm <= -OPPOSES_NM, own_nm != 0
        for code, name in enumerate(names):
            counts[joint, name] = np.array([np.count_nonzero(test & (codes == code) & (phase >= 0)) for test in tests])
        interest += helpable * (0.1 + trial.labels.in_focus(times_s))
        lines[joint] = {"torque_nm": own_nm, "phase": phase}
    part, worth = busiest(interest, round(_STRETCH_S * model.decision_rate_hz))
    joints = {joint: {key: values[part].round(2) for key, values in own.items()} for joint, own in lines.items()}
    stretch = {"recording": trial.name, "times_s": times_s[part].round(3), "joints": joints}
    return {"settings": settings, "counts": counts, "interest": worth, "stretch": stretch}


def summarise(dataset: Dataset, scores: dict[str, dict[str, Any] | None]) -> dict[str, Any] | None:
    if not (scored := [own for own in scores.values() if own]):
        return None
    totals: dict[tuple[str, str], Any] = defaultdict(int)
    for own in scored:
        for place, counts in own["counts"].items():
            totals[place] += counts
    joints: dict[str, dict[str, Any]] = defaultdict(dict)
    for (joint, mode), counts in totals.items():
        rows, helpable, helped, opposed, driven = counts.tolist()
        if rows:
            shares = {
                "helps": percent(helped, helpable),
                "opposes": percent(opposed, rows),
                "any": percent(driven, rows),
            }
            joints[joint][mode] = {"rows": rows, **shares}
    settings = scored[0]["settings"]
    return {
        "peak_nm": PEAK_NM,
        "slew_nm_per_s": SLEW_NM_PER_S,
        "motor_delay_ms": round(1000 * settings.motor_delay_s),
        "assisted_modes": settings.modes or ALL_MODES,
        "joints": joints,
        "stretch": max(scored, key=lambda own: own["interest"])["stretch"],
    }


def _settings(dataset: Dataset, model: Model) -> ControlSettings | None:
    """The Controller's defaults, assisting the study's focus where the model can tell that mode."""
    if not (horizons_ms := [output.horizon_ms for output in model.outputs if output.joint]):
        return None
    delay_ms = min(horizons_ms, key=lambda horizon_ms: abs(horizon_ms - 1000 * ControlSettings.motor_delay_s))
    known = {
        name.casefold(): name for output in model.outputs if output.target == MODE_TARGET for name in output.classes
    }
    focus = state_task(dataset.study).focus
    modes = tuple(known[name.casefold()] for name in (focus.classes if focus else ()) if name.casefold() in known)
    return ControlSettings(PEAK_NM, SLEW_NM_PER_S, modes or None, motor_delay_s=min(delay_ms / 1000, 2))
