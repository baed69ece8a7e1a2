"""What the Controller would command on test recordings, held against each joint's own motion when the motor answers."""

from collections import defaultdict
from typing import Any

import numpy as np

from forestep.control.controller import Controller
from forestep.control.replay import replay
from forestep.control.settings import ControlSettings
from forestep.control.sources import MODE_TARGET
from forestep.dataset.dataset import Dataset, Trial
from forestep.dataset.state import horizon_s, state_task
from forestep.evaluation.metrics import busiest, percent
from forestep.loading.binding import bind
from forestep.runtime.model import Model
from forestep.runtime.recognizer import Recognizer
from forestep.runtime.replay import DecisionTable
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


def score(dataset: Dataset, trial: Trial, model: Model, decisions: DecisionTable) -> dict[str, Any] | None:
    if (settings := _settings(dataset, model)) is None:
        return None
    controller = Controller(
        Recognizer(model), peak_nm=PEAK_NM, slew_nm_per_s=SLEW_NM_PER_S, modes=settings.modes or ALL_MODES,
        motor_delay_s=settings.motor_delay_s,
    )  # fmt: skip
    controller.confirm_sides()
    times_s, torque_nm, _ = replay(controller, bind(trial.recording, model.streams), attended=True)
    modes = trial.labels.tracks.get(MODE_TARGET) or trial.labels.activity
    names, codes = (modes.classes, modes.at(times_s)) if modes else ((ALL_MODES,), np.zeros(len(times_s)))

    # The stretch to draw is chosen by its labels, never by how well it went.
    interest = np.zeros(len(times_s))
    counts, lines = {}, {}
    for joint, output in controller._sources.phases.items():
        track, joint_nm = trial.labels.tracks[output.target], torque_nm[:, controller.joints.index(joint)]
        later_s = times_s + horizon_s(output.horizon_ms, model.decision_rate_hz)
        phase = track.at(later_s)
        along_nm = joint_nm * _SIGNS[phase]
        helpable = _SIGNS[phase] < 0 if "knee" in joint else _SIGNS[phase] != 0
        tests = phase >= 0, helpable, helpable & (along_nm >= HELPS_NM), along_nm <= -OPPOSES_NM, joint_nm != 0
        for code, name in enumerate(names):
            counts[joint, name] = np.array([np.count_nonzero(test & (codes == code) & (phase >= 0)) for test in tests])
        interest += helpable * (0.1 + trial.labels.in_focus(times_s))
        lines[joint] = {"torque_nm": joint_nm, "phase": phase}
    part, worth = busiest(interest, round(_STRETCH_S * model.decision_rate_hz))
    joints = {joint: {key: values[part].round(2) for key, values in line.items()} for joint, line in lines.items()}
    stretch = {"recording": trial.name, "times_s": times_s[part].round(3), "joints": joints}
    return {"settings": settings, "counts": counts, "interest": worth, "stretch": stretch}


def summarise(dataset: Dataset, scores: dict[str, dict[str, Any] | None]) -> dict[str, Any] | None:
    if not (scored := [trial for trial in scores.values() if trial]):
        return None
    totals: dict[tuple[str, str], Any] = defaultdict(int)
    for trial in scored:
        for place, counts in trial["counts"].items():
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
        "stretch": max(scored, key=lambda trial: trial["interest"])["stretch"],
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
