"""Recordings cut up and joined again, so that a model cannot learn a circuit's order or how long its parts last.

A circuit has a few steps of each ramp and flight, and always begins with standing. A wearer may start anywhere, and
climb for minutes.
"""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from forestep.dataset.dataset import Dataset
from forestep.dataset.state import StateLabels, state_task
from forestep.dataset.strides import peak_extensions, strides_between
from forestep.dataset.track import Series, Track, nearest
from forestep.recording import Floats
from forestep.signals.block import Rows

Signals = dict[str, tuple[Floats, Rows]]  # by stream, what its inputs give: signals, then fault columns
Span = tuple[float, float]

LINGER_S = (5.0, 30.0)  # how much longer an activity goes on

_BLEND_S = 0.15  # in which an angle makes up the step at a joint between two spans


def activities(dataset: Dataset) -> list[str]:
    """The targets that have classes and are no joint's phase."""
    return [name for name, target in state_task(dataset.study).of_kind("class").items() if target.joint is None]


def begun_elsewhere(spans_s: list[Span], rng: np.random.Generator) -> list[Span]:
    """From a random instant to the end, and then from the start to that instant."""
    lengths_s = np.diff(spans_s)[:, 0]
    index = rng.choice(len(spans_s), p=lengths_s / lengths_s.sum())
    (first_s, last_s), cut_s = spans_s[index], rng.uniform(*spans_s[index])
    return [(cut_s, last_s), *spans_s[index + 1 :], *spans_s[:index], (first_s, cut_s)]


def lingering(labels: StateLabels, activity: str, span_s: Span, rng: np.random.Generator) -> list[Span]:
    """The span, with the strides of one of its activities repeated in random order."""
    if not labels.rates:
        return [span_s]
    strides_s = strides_between(peak_extensions(labels.rates[rng.choice(list(labels.rates))]))
    runs = {}
    for start_s, end_s, name in labels.tracks[activity].intervals():
        inside = strides_s[(strides_s[:, 0] > max(start_s, span_s[0])) & (strides_s[:, 1] < min(end_s, span_s[1]))]
        if len(inside) and (name not in runs or rng.random() < 0.5):
            runs[name] = inside[1:-1] if len(inside) > 3 else inside  # the outer ones are half another activity
    if not runs:
        return [span_s]
    inside = runs[rng.choice(list(runs))]
    repeated = inside[rng.integers(len(inside), size=round(rng.uniform(*LINGER_S) / np.diff(inside).mean()))]
    return [(span_s[0], inside[-1, 0]), *map(tuple, repeated), (inside[-1, 0], span_s[1])]


def spliced(
    dataset: Dataset, signals: Signals, labels: StateLabels, spans_s: list[Span]
) -> tuple[Signals, StateLabels]:
    """The spans end to end, on a clock that starts at zero."""
    starts_s, joints_s = np.array(spans_s)[:, 0], np.cumsum([0, *np.diff(spans_s)[:, 0]])

    def clock(rate_hz: float) -> tuple[Floats, Floats]:
        times_s = np.arange(max(int(joints_s[-1] * rate_hz), 2)) / rate_hz
        spans = np.searchsorted(joints_s[1:-1], times_s, "right")
        return times_s, times_s - joints_s[spans] + starts_s[spans]

    made: Signals = {}
    for name, (recorded_s, recorded) in signals.items():
        stream = dataset.streams[name]
        times_s, source_s = clock(stream.clock.rate_hz)
        rows = recorded[nearest(recorded_s, stream.clock.rate_hz, source_s)[0]]
        angles = [column for column, signal in enumerate(stream.signals) if signal.endswith((".angle", ".tilt"))]
        for first, end in pairwise(np.searchsorted(times_s, joints_s[1:])):
            if 0 < first < end:
                step = np.nan_to_num(rows[first - 1, angles] - rows[first, angles])
                rows[first:end, angles] += np.exp((times_s[first] - times_s[first:end, None]) / _BLEND_S) * step
        made[name] = times_s, rows

    def track(old: Track) -> Track:
        times_s, source_s = clock(old.rate_hz)
        return Track(times_s, old.rate_hz, old.classes, old.at(source_s))

    def series(old: Series) -> Series:
        times_s, source_s = clock(old.rate_hz)
        return replace(old, times_s=times_s, values=old.at(source_s))

    return made, StateLabels(
        {name: track(old) for name, old in labels.tracks.items()},
        labels.activity and track(labels.activity),
        labels.focus_codes,
        {name: series(old) for name, old in labels.series.items()},
        {name: series(old) for name, old in labels.rates.items()},
    )
