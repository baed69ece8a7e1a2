"""Lines up the features of streams that arrive at their own rates and in any order."""

import numpy as np

from forestep.runtime.model import ModelStream
from forestep.signals.block import Rows, Times
from forestep.signals.chain import RunningChain

WAIT_S = 0.25  # a stream that is this far behind another counts as silent
RESTART_S = 5.0  # stamps that jump by more than this belong to a new recording


class RunningStream:
    """One stream's chains, and the features that wait for the other streams."""

    def __init__(self, stream: ModelStream) -> None:
        self.clock = stream.clock
        self.chain = RunningChain((*stream.inputs, *stream.features), len(stream.channels))
        self._after_clock = len(stream.inputs)
        self.clock_state = self.chain.states[self._after_clock - 1]
        self.newest_s = -np.inf
        self.waiting: list[tuple[Times, Rows]] = []

    def queue(self, times: Times, rows: Rows, first_block: int = 0) -> None:
        if len((features := self.chain.run(times, rows, first_block))[0]):
            self.waiting.append(features)

    def give_up_until(self, time_s: float) -> None:
        self.queue(*self.clock.give_up_until(self.clock_state, time_s), self._after_clock)


class Join:
    """All streams count ticks from one origin, so their n-th rows belong together."""

    def __init__(self, streams: dict[str, RunningStream]) -> None:
        self._streams = streams
        self._before_origin: dict[str, list[tuple[Times, Rows]]] | None = {}
        self._nothing = np.empty(0), np.empty((0, sum(stream.chain.width for stream in streams.values())))

    def push(self, name: str, times: Times, rows: Rows) -> tuple[Times, Rows]:
        """Silence is judged at a push's first stamp, so one long push makes no other stream silent."""
        if self._before_origin is None:
            self._streams[name].queue(times, rows)
        elif not self._start(self._before_origin, name, times, rows):
            return self._nothing
        return self.catch_up(times.item(0))

    def catch_up(self, now_s: float) -> tuple[Times, Rows]:
        """Give up on the streams that are silent at `now_s`, and take the ticks that all streams have."""
        ready, silent_s = True, now_s - WAIT_S
        for stream in self._streams.values():
            if stream.newest_s < silent_s and self._before_origin is None:
                stream.give_up_until(silent_s)
            if not stream.waiting:
                ready = False
        if not ready:
            return self._nothing
        parts = [_concatenated(stream.waiting) for stream in self._streams.values()]
        counts = [len(times) for times, _ in parts]
        if max(counts) == 1:  # as when live
            for stream in self._streams.values():
                stream.waiting = []
            stamps, features = zip(*parts, strict=True)
            return max(stamps, key=np.ndarray.item), np.concatenate(features, axis=1)
        ticks = min(counts)
        newest = parts[0][0][:ticks]
        for stream, (times, rows) in zip(self._streams.values(), parts, strict=True):
            stream.waiting = [(times[ticks:], rows[ticks:])] if len(times) > ticks else []
            newest = np.maximum(newest, times[:ticks])
        return newest, np.concatenate([rows[:ticks] for _, rows in parts], axis=1)

    def _start(self, held: dict[str, list[tuple[Times, Rows]]], name: str, times: Times, rows: Rows) -> bool:
        """Hold rows back until the origin is known: the latest start among streams that start together."""
        if times[-1] > (held[name][-1][0][-1] if name in held else -np.inf):
            held.setdefault(name, []).append((times, rows))
        firsts_s = [float(pushes[0][0][np.isfinite(pushes[0][0])][0]) for pushes in held.values()]
        if not held or (len(held) < len(self._streams) and times[0] <= min(firsts_s) + WAIT_S):
            return False
        earliest_s = min(first for first in firsts_s if first >= max(firsts_s) - RESTART_S)
        origin_s = max(first for first in firsts_s if first <= earliest_s + WAIT_S)
        self._before_origin = None
        for other, stream in self._streams.items():
            stream.clock.share_origin(stream.clock_state, origin_s)
            for push in held.get(other, ()):
                stream.queue(*push)
        return True


def _concatenated(parts: list[tuple[Times, Rows]]) -> tuple[Times, Rows]:
    if len(parts) == 1:
        return parts[0]
    return np.concatenate([times for times, _ in parts]), np.concatenate([rows for _, rows in parts])
