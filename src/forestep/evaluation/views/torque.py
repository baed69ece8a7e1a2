"""What the wearer would feel: a default Controller's own commands on the test recordings."""

import re
from collections import defaultdict
from contextlib import suppress
from typing import Any

import numpy as np
from scipy.integrate import cumulative_trapezoid

from forestep.control.controller import Controller
from forestep.control.profile import ALL_MODES
from forestep.control.replay import replay
from forestep.control.settings import ControlSettings, nearest_horizon_ms
from forestep.control.sources import MODE_TARGET, is_descent, side_of
from forestep.dataset.dataset import Dataset, Trial
from forestep.dataset.state import horizon_s, state_task
from forestep.dataset.strides import strides_by_rule
from forestep.dataset.track import Series
from forestep.errors import ForestepError
from forestep.evaluation.metrics import busiest, percent
from forestep.evaluation.torque_scores import FELT_NM, JointTorque, TorqueSums, under_way
from forestep.loading.binding import bind
from forestep.recording import Floats
from forestep.runtime.model import Model
from forestep.runtime.recognizer import Recognizer
from forestep.runtime.replay import DecisionTable
from forestep.study.tasks.state import PHASES, Target

PEAK_NM, SLEW_NM_PER_S = 10.0, 200.0
_PERCENTS = np.arange(1.0, 100, 2)
_STRETCH_S = 8.0
_NOMINAL_DEG_S = 100.0  # stands for the rate of a joint that has phase labels and no sensor
# Where a study has no focus, the names of its modes say which of them a lab would leave alone.
_AT_REST = re.compile("stand|sit|lie|lying|rest", re.IGNORECASE)


def applies(dataset: Dataset) -> bool:
    return dataset.study.task.kind == "state" and any(
        target.joint for target in state_task(dataset.study).targets.values()
    )


def score(dataset: Dataset, trial: Trial, model: Model, decisions: DecisionTable) -> dict[str, Any] | None:
    if (controller := _controller(dataset, model)) is None:
        return None
    settings, rate_hz = controller.settings, next(iter(model.streams.values())).clock.rate_hz
    times_s, torques, _ = replay(controller, bind(trial.recording, model.streams), attended=True)
    delay_ms = round(1000 * settings.motor_delay_s)
    later_s = times_s + horizon_s(delay_ms, model.decision_rate_hz)
    track = trial.labels.tracks.get(MODE_TARGET) or trial.labels.activity
    modes, codes = (track.classes, track.at(times_s)) if track else ((ALL_MODES,), np.zeros(len(times_s), int))
    meant = modes if settings.modes is None else settings.modes
    assisted = np.isin(codes, [code for code, name in enumerate(modes) if name in meant])
    counted = under_way(assisted | (codes == (modes.index("walk") if "walk" in modes else -2)), rate_hz)

    # The stretch to draw is chosen by its labels, never by how well it went.
    interest = np.zeros(len(times_s))
    sums: dict[tuple[str, str], TorqueSums] = defaultdict(TorqueSums)
    strides: dict[tuple[str, str], list[Any]] = defaultdict(list)
    lines = {}
    for joint in controller.assisted_joints:
        if (later_deg_s := _rate_deg_s(dataset, trial, joint, later_s)) is None:
            continue
        torque_nm, kind = torques[:, controller.joints.index(joint)], joint.partition("_")[2]
        compared = JointTorque(times_s, rate_hz, torque_nm, later_deg_s, PEAK_NM, may_flex=kind != "knee")
        for code, mode in enumerate(modes):
            sums[kind, mode] += compared.sums((codes == code) & (counted | ~assisted))
        for rows, percents in _strides(dataset, trial, joint, later_s):
            if codes[rows.start] == codes[rows.stop - 1] >= 0 and (counted | ~assisted)[rows.start]:
                curves = _curves(later_s[rows], percents, torque_nm[rows], later_deg_s[rows])
                strides[kind, modes[codes[rows.start]]] += [curves] if np.isfinite(curves).all() else []
        interest += np.nan_to_num(np.abs(later_deg_s)).clip(max=_NOMINAL_DEG_S) * (0.1 + (assisted & counted))
        lines[joint] = {"torque_nm": torque_nm, "rate_deg_s": later_deg_s}
    if not lines:
        return None
    descending = np.isin(codes, [code for code, name in enumerate(modes) if is_descent(name)]) & ~assisted
    part, worth = busiest(interest, round(_STRETCH_S * rate_hz))
    joints = {joint: {key: values[part].round(2) for key, values in line.items()} for joint, line in lines.items()}
    return {
        "delay_ms": delay_ms,
        "modes": settings.modes or ALL_MODES,
        "assisted": meant,
        "sums": dict(sums),
        "descents": np.array([np.sum(descending & (np.abs(torques) >= FELT_NM).any(1)), np.sum(descending)]),
        "strides": {
            place: (len(found), np.sum(found, 0), np.sum(np.square(found), 0)) for place, found in strides.items()
        },
        "interest": worth,
        "stretch": {"recording": trial.name, "times_s": times_s[part].round(3), "joints": joints},
    }


def summarise(dataset: Dataset, scores: dict[str, dict[str, Any] | None]) -> dict[str, Any] | None:
    if not (scored := [trial for trial in scores.values() if trial]):
        return None
    by_mode: dict[tuple[str, str], TorqueSums] = defaultdict(TorqueSums)
    assisted: dict[str, TorqueSums] = defaultdict(TorqueSums)
    moments: dict[tuple[str, str], list[Any]] = defaultdict(list)
    for trial in scored:
        for (kind, mode), sums in trial["sums"].items():
            by_mode[kind, mode] += sums
            assisted[kind] += sums if mode in trial["assisted"] else TorqueSums()
        for place, found in trial["strides"].items():
            moments[place] += [found] if found[0] else []
    joints: dict[str, dict[str, Any]] = defaultdict(dict)
    for (kind, mode), sums in by_mode.items():
        if sums.rows:
            joints[kind][mode] = {"rows": round(sums.rows), **sums.scores(), "stride": _spread(moments[kind, mode])}
    return {
        "peak_nm": PEAK_NM,
        "slew_nm_per_s": SLEW_NM_PER_S,
        "motor_delay_ms": scored[0]["delay_ms"],
        "assisted_modes": scored[0]["modes"],
        "assisted": {kind: sums.scores() for kind, sums in assisted.items()},
        "descents": percent(*np.sum([trial["descents"] for trial in scored], axis=0)),
        "joints": joints,
        "stretch": max(scored, key=lambda trial: trial["interest"])["stretch"],
    }


def _controller(dataset: Dataset, model: Model) -> Controller | None:
    """With the defaults, assisting the study's focus, or else every mode that is neither a rest nor a descent."""
    delay_ms = nearest_horizon_ms(model.outputs, ControlSettings.motor_delay_s) or 0
    try:
        controller = Controller(
            Recognizer(model), peak_nm=PEAK_NM, slew_nm_per_s=SLEW_NM_PER_S, modes="all", motor_delay_s=delay_ms / 1000
        )
    except ForestepError:  # this model gives no torque under the default law
        return None
    if focus := state_task(dataset.study).focus:
        modes = [name for name in controller.mode_names if name.casefold() in map(str.casefold, focus.classes)]
    else:
        modes = [name for name in controller.mode_names if not (is_descent(name) or _AT_REST.search(name))]
    controller.adjust(modes=modes or ALL_MODES)
    controller.reset()
    controller.confirm_sides()  # the study says which leg is which
    return controller


def _rate_deg_s(dataset: Dataset, trial: Trial, joint: str, times_s: Floats) -> Floats | None:
    """By the joint's sensors, or else by its phase labels alone."""
    if joint in trial.labels.rates:
        return trial.labels.rates[joint].at(times_s)
    for name, target in state_task(dataset.study).targets.items():
        if target.is_phase and target.joint == joint:
            signs = [*({"flexion": 1, "extension": -1}.get(phase, 0) for phase in PHASES), np.nan]
            return _NOMINAL_DEG_S * np.array(signs)[trial.labels.tracks[name].at(times_s)]
    return None


def _strides(dataset: Dataset, trial: Trial, joint: str, times_s: Floats) -> list[tuple[slice, Floats]]:
    """The rows and the percents of each whole stride of the joint's leg."""
    if (series := _stride_labels(dataset, trial, joint)) is None:
        return []
    percents = series.at(times_s)
    edges = np.flatnonzero(~(np.diff(percents, prepend=np.nan, append=np.nan) >= 0))
    whole = (percents[edges[:-1]] < 5) & (percents[edges[1:] - 1] > 95)
    return [(slice(*ends), percents[slice(*ends)]) for ends in zip(edges[:-1][whole], edges[1:][whole], strict=True)]


def _stride_labels(dataset: Dataset, trial: Trial, joint: str) -> Series | None:
    """The study's, or else by rule from the hip's peak extension, or from the joint's."""
    for name, target in state_task(dataset.study).targets.items():
        if target.is_stride and side_of(target.joint or name) == side_of(joint):
            return trial.labels.series[name]
    for by in (f"{side_of(joint)}_hip", joint):
        with suppress(ForestepError):
            rule = Target.model_validate({"kind": "cycle", "joint": by})
            return strides_by_rule(trial.recording, rule, dataset.study.sensors)
    return None


def _curves(times_s: Floats, percents: Floats, torque_nm: Floats, deg_s: Floats) -> Floats:
    """One stride's torque, angle and power. The angle is from its mean, as neither a gyro nor an encoder has a zero."""
    angle_deg = cumulative_trapezoid(deg_s - deg_s.mean(), times_s, initial=0)
    columns = torque_nm, angle_deg - angle_deg.mean(), torque_nm * np.radians(deg_s)
    return np.array([np.interp(_PERCENTS, percents, values) for values in columns])


def _spread(moments: list[tuple[int, Floats, Floats]]) -> dict[str, Any] | None:
    if not moments:
        return None
    count, total, squares = (np.sum(part, axis=0) for part in zip(*moments, strict=True))
    mean = total / count
    deviation = np.sqrt(np.maximum(squares / count - mean**2, 0))
    names = "torque_nm", "angle_deg", "power_w"
    curves = {name: {"mean": mean[row].round(2), "sd": deviation[row].round(2)} for row, name in enumerate(names)}
    return {"strides": count, "percent": _PERCENTS, **curves}
