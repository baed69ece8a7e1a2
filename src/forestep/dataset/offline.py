"""Whole signals, and filters that look ahead. For labels and checks only."""

import math
from collections.abc import Iterator

import numpy as np
from scipy.signal import sosfiltfilt

from forestep.loading.binding import clock_of, raw_columns, sensor_stream
from forestep.recording import Floats, Recording
from forestep.signals.chain import RunningChain
from forestep.signals.features.filter import butterworth
from forestep.study.inputs import conversion_chain
from forestep.study.sensors import Sensor

_LONGEST_BRIDGED_S = 0.1


def sensor_signals(recording: Recording, sensor: Sensor) -> tuple[Floats, float, dict[str, Floats]]:
    """A sensor's stamps, its rate, and its signals in the units and frame used inside."""
    times_s, raw = raw_columns(stream := sensor_stream(recording, sensor), sensor.columns())
    rows = RunningChain(conversion_chain([sensor]), raw.shape[1]).run(times_s, np.array(raw, float, order="C"))[1]
    return times_s - sensor.delay_ms / 1000, clock_of(stream)[1], dict(zip(sensor.signals(), rows.T, strict=True))


def zero_phase(times_s: Floats, values: Floats, rate_hz: float, cutoff_hz: float, derivative: bool = False) -> Floats:
    """Low-passed forward and backward (Butterworth, order 2), or the rate of change of that.

    Each stretch between dropouts is filtered alone. NaN stays NaN, as does a stretch too short to filter.
    """
    sos = butterworth(rate_hz, None, cutoff_hz)
    smooth = np.full(len(values), np.nan)
    for rows in _stretches(times_s, values, rate_hz):
        stretch_s = times_s[rows]
        grid_s, step_s = np.linspace(
            stretch_s[0], stretch_s[-1], round((stretch_s[-1] - stretch_s[0]) * rate_hz) + 1, retstep=True
        )
        if len(grid_s) > 9:  # SciPy's padding
            filtered = sosfiltfilt(sos, np.interp(grid_s, stretch_s, values[rows]))
            smooth[rows] = np.interp(stretch_s, grid_s, np.gradient(filtered, step_s) if derivative else filtered)
    return smooth


def known_median(values: Floats) -> float:
    """Of the finite values. It is NaN, with no warning, where there are none."""
    return float(np.median(known)) if len(known := values[np.isfinite(values)]) else math.nan


def known_medians(rows: Floats) -> Floats:
    """Of each column."""
    return np.array([known_median(column) for column in rows.T])


def _stretches(times_s: Floats, values: Floats, rate_hz: float) -> Iterator[np.ndarray]:
    valid = np.flatnonzero(np.isfinite(values))
    breaks = np.flatnonzero(np.diff(times_s[valid]) > _LONGEST_BRIDGED_S + 1 / rate_hz) + 1
    return filter(len, np.split(valid, breaks))
