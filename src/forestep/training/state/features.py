"""The features of the state task."""

from collections.abc import Collection, Sequence

import numpy as np

from forestep.signals.features import swings
from forestep.signals.features.echo import Echo
from forestep.signals.features.habit import Habit
from forestep.signals.features.history import Statistic
from forestep.signals.features.level import Level
from forestep.signals.features.rise import Rise
from forestep.study.sensors import Sensor
from forestep.study.sensors.angle import Angle
from forestep.study.sensors.imu import Imu
from forestep.training.features import Feature, StreamPlan, mirrored_signal
from forestep.training.window_features import input_signals

_STEP_S = 0.018  # lags are multiples of this, as a limb's motion holds little above 25 Hz
_STRIDES_S = (0.53, 4.1)  # from a run to a slow climb
_STEPS_S = (0.21, 2.1)  # from one leg to the other
_MATCH_S = 0.25  # how much of the past an echo must match: about a quarter of a stride
_LEVEL_MEMORY_DEG = 3000.0  # some 30 strides of a hip, so that one flight of stairs hardly moves its level
_STRIDE_LAGS_S = (0.1, 0.2, 0.3, 0.45, 0.6, 0.8, 1.0, 1.3, 1.6)  # enough to see a whole slow stride
_SIDEWAYS = ("acc_z", "gyro_x", "gyro_y")


def add_rates(plan: StreamPlan) -> dict[str, str]:
    """By sensor, the signal that is its sagittal rate in deg/s. An angle's is derived here."""
    rates = {s.name: f"{s.name}.gyro_z" for s in plan.sensors if isinstance(s, Imu) and s.oriented and s.gyro}
    angles = [sensor.name for sensor in plan.sensors if isinstance(sensor, Angle)]
    difference = np.array([[plan.rate_hz, -plan.rate_hz, 0, 1, 0, 0]])
    derived = plan.filter([f"{name}.angle" for name in angles], difference, "_rate")
    return rates | dict(zip(angles, derived, strict=True))


def add_levels(plan: StreamPlan) -> None:
    """Takes each encoder's zero off its angle. What was taken off becomes the signal `<sensor>.level`."""
    if names := [sensor.name for sensor in plan.sensors if isinstance(sensor, Angle)]:
        level = Level(plan.columns(f"{name}.angle" for name in names), _LEVEL_MEMORY_DEG)
        plan.derive(level, [f"{name}.level" for name in names])


def read_levels(plan: StreamPlan) -> None:
    plan.read([name for name in plan.names if name.endswith(".level")])


def add_rises(plan: StreamPlan) -> list[str]:
    """The upward speed of each IMU on the trunk or pelvis. A limb turns too fast for its own to be of use."""
    names = [s.name for s in plan.sensors if isinstance(s, Imu) and s.oriented and s.acc and s.gyro and not _on_limb(s)]
    columns = [plan.columns(f"{name}.{part}_{axis}" for part in ("acc", "gyro") for axis in "xyz") for name in names]
    return plan.derive(Rise(np.array(columns), plan.rate_hz), [f"{name}.rise" for name in names])


def add_swings(plan: StreamPlan) -> list[str]:
    """The highs, lows and timers of each joint's angle and each limb's tilt."""
    angles = _swinging(plan)
    names = [f"{angle}_{part}" for part in swings.PARTS for angle in angles]
    return plan.derive(swings.Swings(plan.columns(angles), plan.rate_hz), names)


def add_habits(plan: StreamPlan, signals: list[str]) -> list[str]:
    """How the posture, the swings and the spread of `signals` depart from the wearer's usual. Follows `add_swings`."""
    swinging = _swinging(plan)
    plain = [name for name in _tilts(plan) if name not in swinging]
    plain += [f"{angle}_{part}" for part in ("pace", "low", "high") for angle in swinging]
    paces = plan.columns(f"{angle}_pace" for angle in swinging)
    names = [f"{name}_unusual" for name in plain] + [f"{name}_spread_unusual" for name in signals]
    habit = Habit(plan.columns(plain), plan.columns(signals), paces, plan.rate_hz)
    return plan.derive(habit, names if swinging else [])


def read_features(plan: StreamPlan, horizons_s: Sequence[float], networks: Collection[str]) -> dict[str, set[Feature]]:
    """Plans the features of these networks, and gives those that each reads."""
    signals = input_signals(plan)
    rates = list(add_rates(plan).values())
    add_levels(plan)
    plan.add_tilt()
    tilts, sideways = _tilts(plan), [name for name in _sideways(plan) if name in signals]
    in_plane = [name for name in signals if name not in {*rates, *tilts, *sideways}]
    echoes = _add_echo(plan, rates, horizons_s) if rates and set(networks) != {"number"} else []
    _read_motion(plan, rates, tilts, in_plane, echoes)
    read = {"motion": set(plan.features)}
    if set(networks) != {"motion"}:
        _read_stride(plan, in_plane + rates)
    # A number reads the least, as the rest tells more of the person than of a slope.
    read["number"] = {feature for feature in plan.features if feature.signal not in echoes}
    swung = []
    if {"gait", "activity"} & set(networks):
        plan.read(swung := add_swings(plan))
        for age_s in _STRIDE_LAGS_S:
            plan.read(_swinging(plan) or rates or in_plane, age_s=age_s)
    if "activity" in networks:  # the habits also tell the gait network of a descent, whose strides are unlike others
        plan.read(habits := add_habits(plan, in_plane + rates + tilts))
    read["gait"] = set(plan.features)
    if "activity" in networks:
        _read_statistics(plan, in_plane + rates + tilts, tilts, sideways)
        _read_trends(plan, [name for name in habits if not name.endswith(("pace_unusual", "spread_unusual"))])
    return read | {"activity": {feature for feature in plan.features if feature.signal not in (*echoes, *swung)}}


def _read_motion(plan: StreamPlan, rates: list[str], tilts: list[str], in_plane: list[str], echoes: list[str]) -> None:
    """The last half second in detail, most finely for the sagittal rates, and the echo of earlier strides."""
    # In this order each read below is one run of neighbouring columns.
    plan.read(in_plane + rates + tilts + echoes)
    for steps in (1, 2):
        plan.read(in_plane + rates, window_s=_STEP_S, age_s=steps * _STEP_S)
    for steps in (3, 5, 8):
        plan.read(rates or in_plane, window_s=_STEP_S, age_s=steps * _STEP_S)
    plan.read(in_plane + rates, window_s=4 * _STEP_S)
    plan.read(in_plane + rates, window_s=8 * _STEP_S, age_s=4 * _STEP_S)
    plan.read(in_plane + rates, window_s=8 * _STEP_S, age_s=12 * _STEP_S)
    plan.read(rates + tilts or in_plane, window_s=24 * _STEP_S, age_s=32 * _STEP_S)


def _read_stride(plan: StreamPlan, signals: list[str]) -> None:
    """The rest of the last stride, a tenth of a second at a time."""
    for tenth in range(9):
        plan.read(signals, window_s=0.1, age_s=20 * _STEP_S + 0.1 * tenth)


def _read_statistics(plan: StreamPlan, in_plane: list[str], tilts: list[str], sideways: list[str]) -> None:
    """Statistics over whole strides, which tell one activity from another."""
    for window_s in (0.5, 1.0):
        for statistic in (Statistic.MEAN, Statistic.STD, Statistic.MIN, Statistic.MAX):
            plan.read(in_plane, statistic, window_s)
    plan.read(tilts or in_plane, Statistic.STD, 2.0)
    plan.read(sideways, Statistic.STD, 0.5)
    plan.read(sideways, window_s=4 * _STEP_S)
    # The posture of a few seconds ago tells sitting down from standing up.
    plan.read(tilts, Statistic.STD, 0.2)
    for age_s in (0.25, 0.5, 1.0, 2.0):
        plan.read(tilts, age_s=age_s)
    for statistic in (Statistic.STD, Statistic.MIN, Statistic.MAX):
        plan.read(tilts, statistic, 2.0, age_s=2.0)


def _read_trends(plan: StreamPlan, habits: list[str]) -> None:
    """The last few strides' swings and posture, and the trunk's rise, since a mode shows most as it begins."""
    for age_s in (0.6, 1.2, 2.0, 3.0):
        plan.read(habits, age_s=age_s)
    plan.read(rises := add_rises(plan))
    for step in range(6):
        plan.read(rises, window_s=0.55, age_s=0.55 * step)


def _on_limb(sensor: Sensor) -> bool:
    return bool(sensor.side) or sensor.segment not in (None, "trunk")


def _tilts(plan: StreamPlan) -> list[str]:
    return [name for name in plan.signals_of(plan.sensors) if name.endswith((".tilt", ".angle"))]


def _swinging(plan: StreamPlan) -> list[str]:
    of_limbs = plan.signals_of(filter(_on_limb, plan.sensors))
    return [name for name in _tilts(plan) if name.endswith(".angle") or name in of_limbs]


def _sideways(plan: StreamPlan) -> list[str]:
    oriented = [sensor for sensor in plan.sensors if isinstance(sensor, Imu) and sensor.oriented]
    return [name for name in plan.signals_of(oriented) if name.partition(".")[2] in _SIDEWAYS]


def _add_echo(plan: StreamPlan, rates: list[str], horizons_s: Sequence[float]) -> list[str]:
    stride = max(plan.samples(_STEP_S), 1)
    step_s = stride / plan.rate_hz
    offsets_s = [-0.05, 0.0, *(ahead_s + near_s for ahead_s in horizons_s if ahead_s for near_s in (-0.035, 0, 0.07))]
    offsets = sorted({round(offset_s / step_s) for offset_s in offsets_s})
    searches = {"echo": (_STRIDES_S, rates)}
    if (partners := [mirrored_signal(name, plan.sensors) for name in rates]) != rates and set(partners) == set(rates):
        searches["other_echo"] = (_STEPS_S, partners)
    rows, names = [], []
    for kind, ((shortest_s, longest_s), matched) in searches.items():
        shortest = max(round(shortest_s / step_s), offsets[-1])
        rows.append([shortest, shortest + round((longest_s - shortest_s) / step_s), *map(rates.index, matched)])
        names += [f"{rate}_{kind}{offset:+d}" for offset in offsets for rate in rates]
        names.append(f"legs.{kind}_mismatch")
    fade = min(1.0, 1 / (_MATCH_S * plan.rate_hz))
    return plan.derive(Echo(plan.columns(rates), np.array(rows), np.array(offsets), stride, fade), names)
