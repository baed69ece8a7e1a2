"""What the page knows of the loop: the last half minute, thinned for drawing, in memory that does not grow."""

import math
import time
from collections import deque
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from forestep.errors import printable
from forestep.live.source import as_number
from forestep.page.messages import LOST_AFTER_S, Decision, Device, Frame, Samples, Setup, Step, Tuning
from forestep.recording import Floats

KEPT_S = 30.0  # several strides, also of the slowest gait
_POINT_S = 0.02  # the spacing of points on a chart
_MOST_SKIPPED = 5  # samples for each point. Faster signals, such as EMG, are drawn as their lowest and highest values.
_GAP_S = 0.3  # a line breaks where nothing came for this long
_MOST_SENDERS, _MOST_CHANNELS = 32, 256  # that are drawn
_LATENCY_FRAMES = 200  # about ten seconds
_UNDECIDED = Decision(None, None, None)


class Trace:
    """Named lines over time."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = tuple(names)
        self.times_s: Floats = np.empty(0)
        self.values: Floats = np.empty((0, len(names)))

    def add(self, stamps_s: ArrayLike, rows: Floats | Sequence[Sequence[float | None]], now_s: float) -> None:
        times_s, values = np.asarray(stamps_s, float), np.asarray(rows, float)
        after_s = self.times_s[-1] if len(self.times_s) else now_s - KEPT_S
        # Stamps may be anything. Only those that go forward, and do not lie in the future, can be drawn.
        times_s = np.where(times_s < now_s + _GAP_S, times_s, np.nan)
        forward = times_s > np.fmax.accumulate(np.r_[after_s, times_s])[:-1]
        if forward.any():
            times_s, values = _thinned(times_s[forward], values[forward], after_s)
            gaps = np.flatnonzero(np.diff(times_s, prepend=after_s) > _GAP_S)
            times_s, values = np.insert(times_s, gaps, times_s[gaps]), np.insert(values, gaps, np.nan, axis=0)
            old_times_s, old_values = self.since(now_s - KEPT_S)
            self.times_s, self.values = np.r_[old_times_s, times_s], np.r_[old_values, values]

    def since(self, time_s: float) -> tuple[Floats, Floats]:
        first = self.times_s.searchsorted(time_s)
        return self.times_s[first:], self.values[first:]


def _thinned(times_s: Floats, values: Floats, after_s: float) -> tuple[Floats, Floats]:
    if len(times_s) > _MOST_SKIPPED * (1 + (times_s[-1] - times_s[0]) / _POINT_S):
        firsts = np.flatnonzero(np.diff(times_s // (2 * _POINT_S), prepend=-math.inf))
        ends = np.stack([np.fmin.reduceat(values, firsts), np.fmax.reduceat(values, firsts)], axis=1)
        return times_s[firsts].repeat(2), ends.reshape(-1, values.shape[1])
    firsts = np.flatnonzero(np.diff(np.r_[after_s, times_s] // _POINT_S))
    return times_s[firsts], values[firsts]


class History:
    def __init__(self, setup: Setup) -> None:
        self.setup, self.device = setup, setup.device
        self.frame: Frame | None = None
        self.step: Step | None = None
        self.tuning: Tuning | None = None
        self.ended = False
        self.signals: dict[tuple[str, tuple[str, ...]], Trace] = {}
        self.torques = Trace(self.device.joints if self.device else ())
        self.strides = Trace(list(self.device.strides) if self.device else ())
        # The index of each decision's class.
        self.classes = Trace([output.target for output in self.device.decisions] if self.device else ())
        self.latencies_s: deque[list[float]] = deque(maxlen=_LATENCY_FRAMES)
        self.refusals: deque[tuple[float, str]] = deque(maxlen=5)  # each with its time
        self.last_fault: Step | None = None
        self.first_sample_s: float | None = None
        self._decided_s = -math.inf

    @property
    def age_s(self) -> float:
        """Of the newest word from the loop."""
        return math.inf if self.frame is None else time.perf_counter() - self.frame.time_s

    @property
    def live(self) -> bool:
        return self.age_s < LOST_AFTER_S and not self.ended

    @property
    def deciding(self) -> bool:
        """Whether the newest decision is a fresh one. The loop keeps its last while no samples come."""
        return self.frame is not None and self.frame.time_s - self._decided_s < _GAP_S

    @property
    def decisions(self) -> list[Decision]:
        return self.frame.decisions if self.frame and self.deciding else [_UNDECIDED] * len(self.classes.names)

    @property
    def channels(self) -> dict[str, tuple[Trace, int]]:
        """Each one's trace, and its column there."""
        return {name: (trace, column) for trace in self.signals.values() for column, name in enumerate(trace.names)}

    def add(self, frame: Frame) -> None:
        self.frame, self.tuning = frame, frame.tuning or self.tuning
        self.latencies_s.append(frame.latencies_s)
        self.refusals.extend((frame.time_s, refusal) for refusal in frame.refusals)
        self._add_samples(frame.samples, frame.time_s)
        if self.device is not None:
            self._add_steps(self.device, frame.steps, frame.time_s)

    def _add_samples(self, samples: list[Samples], now_s: float) -> None:
        for key in [key for key, trace in self.signals.items() if not len(trace.since(now_s - KEPT_S)[0])]:
            del self.signals[key]
        parts: dict[tuple[str, tuple[str, ...]], list[Samples]] = {}
        for part in samples:
            if len(part.stamps_s) and part.channels:
                parts.setdefault((part.sender, part.channels), []).append(part)
        for key, sent in parts.items():
            if key not in self.signals and len(self.signals) < _MOST_SENDERS:
                self.signals[key] = Trace([printable(str(name)) for name in key[1][:_MOST_CHANNELS]])
            if (trace := self.signals.get(key)) is not None:
                rows = [[as_number(value) for value in row[:_MOST_CHANNELS]] for part in sent for row in part.rows]
                values = np.nan_to_num(rows, nan=np.nan, posinf=np.nan, neginf=np.nan)
                trace.add(np.concatenate([_times_s(part) for part in sent]), values, now_s)
                self.first_sample_s = self.first_sample_s or now_s

    def _add_steps(self, device: Device, steps: list[Step], now_s: float) -> None:
        decided = [step for last, step in pairwise([self.step, *steps]) if step and _decides(last, step)]
        self.step = steps[-1]
        self.last_fault = next((step for step in reversed(steps) if step.state == "fault"), self.last_fault)
        self.torques.add([step.time_s for step in steps], [step.torques_nm for step in steps], now_s)
        if decided and device.strides:
            self.strides.add([step.time_s for step in decided], [step.strides for step in decided], now_s)
        if decided:
            self._decided_s = decided[-1].time_s
            codes = [
                output.classes.index(decision.value) if decision.value in output.classes else math.nan
                for output, decision in zip(device.decisions, self.decisions, strict=True)
            ]
            self.classes.add([now_s], [codes], now_s)


def _decides(last: Step | None, step: Step) -> bool:
    return step.decision_s is not None and (last is None or step.decision_s != last.decision_s)


def _times_s(samples: Samples) -> Floats:
    stamps_s = np.array(samples.stamps_s, float)
    return stamps_s if samples.arrived_s is None else stamps_s + (samples.arrived_s - stamps_s[-1])
