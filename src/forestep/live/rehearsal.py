"""Gets the processor ready for the next sample.

Between samples the caches lose the loop's code and the model, and a cold answer takes three times as long as a warm
one. So just before a sample is due, the real loop's state is read once, and a twin of the loop answers the previous
sample again. The twin shares only the model with the real loop, and its commands go nowhere.
"""

import gc
import math
import select
import time
from collections.abc import Sequence

import numpy as np

from forestep.control.command import Command
from forestep.control.controller import Controller
from forestep.live.loop import Loop
from forestep.live.outputs import Outputs
from forestep.live.sink import Sink
from forestep.live.source import Packet, Source
from forestep.live.wiring import Wiring
from forestep.runtime.model import Model

_LEAST_MARGIN_S = 0.0002  # a timer wakes late
_LARGEST_ERROR_S = 0.001
_ANSWERS = 2  # the second teaches the branch predictor
_MOST_OBJECTS, _LARGEST_ARRAY_BYTES = 2000, 2**16
_FIND_STATE_EVERY = 256  # rehearsals; a calibration or a restart replaces it
_MOST_SHARE = 0.2  # of the time between samples; above it, the caches stay warm or the model is too slow to repeat


class _Again(Source):
    def __init__(self, real: Sequence[Source]) -> None:
        self._real = real
        self.packets: list[Packet] = []

    def receive(self, now_s: float) -> list[Packet]:
        for source in self._real:
            source.rehearse()
        return self.packets


class _Nowhere(Sink):
    def __init__(self, real: Sequence[Sink]) -> None:
        self._real = real

    def send(self, command: Command) -> None:
        for sink in self._real:
            sink.rehearse(command)


class _Beat:
    """When the next input is due, and how far off that usually is."""

    def __init__(self) -> None:
        self.came_s, self.interval_s, self.error_s = -math.inf, 0.0, 0.0

    def hear(self, came_s: float) -> None:
        # In bounded steps, so that one pause does not lose the beat.
        error_s = min(max(came_s - self.came_s - self.interval_s, -_LARGEST_ERROR_S), _LARGEST_ERROR_S)
        self.came_s = came_s
        self.interval_s += error_s / 4
        self.error_s += (abs(error_s) - self.error_s) / 8


class _State:
    """The objects that some of ours hold, to be read and never changed."""

    def __init__(self, *roots: object) -> None:
        found: dict[int, object] = {}
        waiting = list(roots)
        while waiting and len(found) < _MOST_OBJECTS:
            if id(item := waiting.pop()) not in found and not isinstance(item, Model):
                found[id(item)] = item
                if isinstance(item, list | tuple | dict) or type(item).__module__.startswith("forestep."):
                    waiting += gc.get_referents(item)
        self._objects = [item for item in found.values() if not isinstance(item, type)]
        self._arrays = [a for a in self._objects if isinstance(a, np.ndarray) and a.nbytes <= _LARGEST_ARRAY_BYTES]

    def read(self) -> None:
        gc.get_referents(*self._objects)
        for array in self._arrays:
            array.tobytes()


class Rehearsal:
    """For `Loop.run`, with a model of one stream. It does nothing unless input comes on a steady beat."""

    def __init__(
        self, controller: Controller, wiring: Wiring, sources: Sequence[Source], sinks: Sequence[Sink]
    ) -> None:
        self._wakers = [source.waker for source in sources if source.waker is not None]
        self._feed, self._beat = wiring.feed, _Beat()
        self._again, twin = _Again(sources), controller.twin()
        outputs = Outputs([_Nowhere(sinks)], twin.command, twin.settings.slew_nm_per_s)
        self.twin = Loop(twin, wiring.twin(twin), [self._again], outputs)
        (self._period_s,) = (1 / intake.rate_hz for intake in wiring.streams.values())
        self._twin_s = self._takes_s = 0.0
        self._roots, self._state, self._count = (*sinks, *sources, wiring, controller), _State(), 0

    def __call__(self, until_s: float) -> None:
        beat, packet = self._beat, self._feed.newest
        if packet is None or self._feed.newest_came_s == beat.came_s:
            return
        beat.hear(self._feed.newest_came_s)
        due_s, margin_s = beat.came_s + beat.interval_s, _LEAST_MARGIN_S + 2 * beat.error_s
        if due_s > until_s or self._takes_s + 2 * margin_s > _MOST_SHARE * beat.interval_s:
            self._takes_s *= 0.99  # so that one slow rehearsal is not the last
            return
        if self._count % _FIND_STATE_EVERY == 0:
            self._state = _State(*self._roots)
        self._count += 1
        if not self._input_by(due_s - margin_s - self._takes_s):
            self._answer(packet)
            while time.monotonic() < min(due_s + margin_s, until_s) and not self._input_by(0.0):
                pass  # a sleep would cool the caches again

    def _input_by(self, time_s: float) -> bool:
        return bool(select.select(self._wakers, (), (), max(time_s - time.monotonic(), 0.0))[0])

    def _answer(self, packet: Packet) -> None:
        """One row, on a clock of the twin's own, so that the work is the same whatever the real input does."""
        began_s = time.monotonic()
        self._state.read()
        for _ in range(_ANSWERS):
            self._twin_s += self._period_s
            self._again.packets = [Packet(packet.layout, (self._twin_s,), packet.rows[-1:])]
            self.twin.cycle(self._twin_s)
        self._takes_s += (time.monotonic() - began_s - self._takes_s) / 8
