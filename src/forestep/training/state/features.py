"""The features of `trees` for the state task."""

from collections.abc import Sequence

import numpy as np

from forestep.signals.features.echo import Echo
from forestep.signals.features.history import Statistic
from forestep.study.sensors import other_side
from forestep.study.sensors.angle import Angle
from forestep.study.sensors.imu import Imu
from forestep.training.features import Feature, StreamPlan

_STEP_S = 0.018  # lags are multiples of this, as a limb's motion holds little above 25 Hz
_STRIDES_S = (0.53, 4.1)  # from a run to a slow climb
_STEPS_S = (0.21, 2.1)  # from one leg to the other
_MATCH_S = 0.25  # how much of the past an echo must match: about a quarter of a stride
_SIDEWAYS = ("acc_z", "gyro_x", "gyro_y")


def add_rates(plan: StreamPlan) -> dict[str, str]:
    """By sensor, the signal that is its sagittal rate in deg/s. An angle's is derived here."""
    rates = {s.name: f"{s.name}.gyro_z" for s in plan.sensors if isinstance(s, Imu) and s.oriented and s.gyro}
    angles = [sensor.name for sensor in plan.sensors if isinstance(sensor, Angle)]
    difference = np.array([[plan.rate_hz, -plan.rate_hz, 0, 1, 0, 0]])
    return rates | dict(
        zip(angles, plan.filter([f"{name}.angle" for name in angles], difference, "_rate"), strict=True)
    )


def read_motion(plan: StreamPlan, horizons_s: Sequence[float]) -> None:
    """The last half second in detail, most finely for the sagittal rates, and the echo of earlier strides."""
    rates = list(add_rates(plan).values())
    plan.add_tilt()
    signals = plan.signals_of(plan.sensors)
    tilts, sideways = _tilts(plan), _sideways(plan)
    in_plane = [name for name in signals if name not in {*rates, *tilts, *sideways}]
    echoes = _add_echo(plan, rates, horizons_s) if rates else []
    # In this order each read below is one run of neighbouring columns.
    plan.read(sideways + in_plane + rates + tilts + echoes)
    for steps in (1, 2):
        plan.read(in_plane + rates, window_s=_STEP_S, age_s=steps * _STEP_S)
    for steps in (3, 5, 8):
        plan.read(rates or in_plane, window_s=_STEP_S, age_s=steps * _STEP_S)
    plan.read(sideways + in_plane + rates, window_s=4 * _STEP_S)
    plan.read(sideways + in_plane + rates, window_s=8 * _STEP_S, age_s=4 * _STEP_S)
    plan.read(in_plane + rates, window_s=8 * _STEP_S, age_s=12 * _STEP_S)
    plan.read(rates + tilts or in_plane, window_s=24 * _STEP_S, age_s=32 * _STEP_S)


def read_activity(plan: StreamPlan) -> list[Feature]:
    """Statistics over whole strides, which tell one activity from another. Comes after `read_motion`.

    Gives all the plan's features that serve an activity. Sideways levels do not: they tell how a sensor is strapped on.
    """
    signals = [name for name in plan.signals_of(plan.sensors) if "echo" not in name.partition(".")[2]]
    tilts, sideways = _tilts(plan), _sideways(plan)
    in_plane = [name for name in signals if name not in {*tilts, *sideways}] + tilts
    for window_s in (0.5, 1.0):
        for statistic in (Statistic.MEAN, Statistic.STD, Statistic.MIN, Statistic.MAX):
            plan.read(in_plane, statistic, window_s)
    plan.read(in_plane, Statistic.STD, 2.0)
    plan.read(sideways, Statistic.STD, 0.5)
    # The posture of a few seconds ago tells sitting down from standing up.
    plan.read(tilts, Statistic.STD, 0.2)
    for age_s in (0.25, 0.5, 1.0, 2.0):
        plan.read(tilts, age_s=age_s)
    for statistic in (Statistic.STD, Statistic.MIN, Statistic.MAX):
        plan.read(tilts, statistic, 2.0, age_s=2.0)
    return [
        feature
        for feature in plan.features
        if feature.signal in in_plane or feature.statistic is Statistic.STD or feature.signal.endswith("mismatch")
    ]


def _tilts(plan: StreamPlan) -> list[str]:
    return [name for name in plan.signals_of(plan.sensors) if name.endswith((".tilt", ".angle"))]


def _sideways(plan: StreamPlan) -> list[str]:
    oriented = [sensor for sensor in plan.sensors if isinstance(sensor, Imu) and sensor.oriented]
    return [name for name in plan.signals_of(oriented) if name.partition(".")[2] in _SIDEWAYS]


def _add_echo(plan: StreamPlan, rates: list[str], horizons_s: Sequence[float]) -> list[str]:
    stride = max(plan.samples(_STEP_S), 1)
    step_s = stride / plan.rate_hz
    offsets_s = [-0.05, 0.0, *(ahead_s + near_s for ahead_s in horizons_s if ahead_s for near_s in (-0.035, 0, 0.07))]
    offsets = sorted({round(offset_s / step_s) for offset_s in offsets_s})
    searches = {"echo": (_STRIDES_S, rates)}
    if (partners := [other_side(name) for name in rates]) != rates and set(partners) == set(rates):
        searches["other_echo"] = (_STEPS_S, partners)
    rows, names = [], []
    for kind, ((shortest_s, longest_s), matched) in searches.items():
        shortest = max(round(shortest_s / step_s), offsets[-1])
        rows.append([shortest, shortest + round((longest_s - shortest_s) / step_s), *map(rates.index, matched)])
        names += [f"{rate}_{kind}{offset:+d}" for offset in offsets for rate in rates]
        names.append(f"legs.{kind}_mismatch")
    fade = min(1.0, 1 / (_MATCH_S * plan.rate_hz))
    plan.add(Echo(plan.columns(rates), np.array(rows), np.array(offsets), stride, fade), names)
    plan.mirror_signs |= dict.fromkeys(names, 1.0)
    return names
