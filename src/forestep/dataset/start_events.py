"""Instants of a start that are read from its signals, offline."""

import math
from collections.abc import Mapping
from fnmatch import fnmatchcase

import numpy as np
from numpy.typing import NDArray

from forestep.calibration.motion import runs
from forestep.dataset.offline import sensor_signals, zero_phase
from forestep.errors import ForestepError, did_you_mean
from forestep.recording import Floats, Recording
from forestep.study.sensors import Sensor
from forestep.study.sensors.plates import Plates
from forestep.study.tasks.start import OnsetRule

_ON_PLATES, _OFF_PLATES = 0.9, 0.2  # shares of the wearer's weight
_LONGEST_FLIGHT_S = 0.25
_FOOT_OFF = 0.05  # of the weight
_FOOT_OFF_S = 0.05


def onset_by_rule_s(recording: Recording, rule: OnsetRule, sensors: Mapping[str, Sensor]) -> float:
    """NaN where the threshold is never held. EMG is rectified first."""
    known = [f"{sensor.name}.{signal}" for sensor in sensors.values() for signal in sensor.signals()]
    for pattern in rule.signals:
        if not any(fnmatchcase(name, pattern) for name in known):
            raise ForestepError(f'task.onset names no signal "{pattern}". {did_you_mean(pattern, known)}')
    chosen = [name.split(".") for name in known if any(fnmatchcase(name, pattern) for pattern in rule.signals)]
    read = {sensor: sensor_signals(recording, sensors[sensor]) for sensor, _ in chosen}
    grid_s = read[chosen[0][0]][0]
    squares = np.zeros(len(grid_s))
    for sensor, signal in chosen:
        times_s, rate_hz, signals = read[sensor]
        values = np.abs(signals[signal] - _median(signals[signal])) if signal == "emg" else signals[signal]
        smooth = zero_phase(times_s, values, rate_hz, rule.cutoff_hz, derivative=rule.speed)
        squares += np.interp(grid_s, times_s, smooth - _median(smooth[times_s < times_s[0] + rule.rest_s])) ** 2
    return _first_held_s(grid_s, squares > rule.above**2, rule.for_s)


def plate_events(
    recording: Recording, onset_s: float, sensors: Mapping[str, Sensor]
) -> tuple[float, tuple[float, ...]]:
    """When a foot lands off the plates (infinite if none does), and when each foot leaves its own, in order.

    Plates cannot see that landing. It is taken as the last time that they bear the wearer before they empty.
    """
    plates = next((sensor for sensor in sensors.values() if isinstance(sensor, Plates)), None)
    if plates is None:
        return math.inf, ()
    times_s, _, signals = sensor_signals(recording, plates)
    before, after = times_s < onset_s, times_s >= onset_s
    weight_n = _median(signals["force_z"][before])
    if weight_n < -plates.loaded_n:
        raise ForestepError(f"sensor {plates.name}: the wearer weighs {weight_n:.0f} N. Check up and force_sign.")
    empty_s = _first_held_s(times_s, after & (signals["force_z"] < _OFF_PLATES * weight_n), _LONGEST_FLIGHT_S)
    borne_s = times_s[after & (times_s < empty_s) & (signals["force_z"] > _ON_PLATES * weight_n)]
    feet_n = [signals[name] for name in ("left_force_z", "right_force_z") if name in signals]
    near = times_s > onset_s - 0.5
    toe_offs_s = [_first_held_s(times_s, near & (foot_n < _FOOT_OFF * weight_n), _FOOT_OFF_S) for foot_n in feet_n]
    return float(borne_s[-1]) if len(borne_s) else math.inf, tuple(sorted(filter(math.isfinite, toe_offs_s)))


def _first_held_s(times_s: Floats, true: NDArray[np.bool_], for_s: float) -> float:
    firsts, ends = runs(true).T
    held = firsts[times_s[np.minimum(ends, len(times_s) - 1)] - times_s[firsts] >= for_s - 1e-9]
    return float(times_s[held[0]]) if len(held) else math.nan


def _median(values: Floats) -> float:
    return float(np.median(kept)) if len(kept := values[np.isfinite(values)]) else math.nan
