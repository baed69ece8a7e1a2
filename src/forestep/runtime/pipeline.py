"""The one path from raw rows to the head's output. Training, `predict` and `step` all go through it."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from forestep.kernels import kernel
from forestep.runtime.join import RESTART_S, Join, RunningStream
from forestep.runtime.model import ModelStream
from forestep.signals.block import Chain, Rows, Times, require
from forestep.signals.chain import RunningChain

_REPLAY_ROWS = 2048
_LARGEST_STAMP_S = 1e11  # beyond it a float cannot count ticks


class RawStream(NamedTuple):
    """A stream's columns in the model's order, scaled as in the user's files."""

    times_s: Times
    rows: NDArray[np.floating]


Raw = Mapping[str, RawStream]
Decisions = tuple[Times, Rows, Rows]  # times, the joined features, the head's rows


class Pipeline:
    """Owns all state. Stamps that jump by more than `RESTART_S` start it afresh."""

    def __init__(self, streams: dict[str, ModelStream], head: Chain = ()) -> None:
        self._model_streams, self._head_chain = streams, head
        self.reset()
        self.width = self._head.width
        self._no_outputs = np.empty((0, self.width))
        self.fault_columns: dict[str, int] = {}  # by sensor, in the joined features
        end = 0
        for name, stream in streams.items():
            width = self._streams[name].chain.width
            require(width >= len(stream.sensors), "a stream lacks its fault columns")
            end += width
            self.fault_columns |= dict(zip(stream.sensors, range(end - len(stream.sensors), end), strict=True))

    def reset(self) -> None:
        self._streams = {name: RunningStream(stream) for name, stream in self._model_streams.items()}
        self._join = Join(self._streams) if len(self._streams) > 1 else None
        self._head = RunningChain(self._head_chain, sum(stream.chain.width for stream in self._streams.values()))

    def newest_s(self, name: str) -> float:
        return self._streams[name].newest_s

    def push(self, name: str, times: Times, rows: Rows) -> Decisions:
        """At least one row, as contiguous float64. Absurd stamps are turned to NaN in place."""
        first_s = last_s = times.item(0)
        sound = len(times) == 1 and abs(first_s) < _LARGEST_STAMP_S
        if not sound:
            first_s, last_s, jumped, sound = _scan_stamps(times, RESTART_S)
            if jumped:
                finite = np.flatnonzero(np.isfinite(times))
                jumps = finite[1:][np.abs(np.diff(times[finite])) > RESTART_S]
                pieces = zip(np.split(times, jumps), np.split(rows, jumps), strict=True)
                done_times, features, outputs = zip(*(self.push(name, *piece) for piece in pieces), strict=True)
                return np.concatenate(done_times), np.concatenate(features), np.concatenate(outputs)
        stream = self._streams[name]
        if abs(first_s - stream.newest_s) > RESTART_S and self._starts_anew(stream, first_s):
            self.reset()
            stream = self._streams[name]
        if stream.newest_s < last_s:
            stream.newest_s = last_s
        if self._join is not None:
            return self._decide(*self._join.push(name, times if sound else np.nan_to_num(times, nan=-np.inf), rows))
        times, rows = stream.chain.run(times, rows)
        return self._decide(times, rows)

    def replay(self, raw: Raw) -> Iterator[Decisions]:
        """A whole recording from a fresh start, a piece at a time, so that memory stays flat."""
        self.reset()
        done = dict.fromkeys(self._streams, 0)
        while next_s := {name: raw[name].times_s[at] for name, at in done.items() if at < len(raw[name].times_s)}:
            until_s = min(next_s.values()) + 0.8 * RESTART_S
            for name in sorted(next_s, key=next_s.__getitem__):
                times, rows = raw[name]
                end = done[name] + _REPLAY_ROWS if self._join is None else int(np.searchsorted(times, until_s, "right"))
                piece, done[name] = slice(done[name], end), end
                if piece.stop > piece.start:
                    yield self.push(name, np.array(times[piece], float), np.array(rows[piece], float, order="C"))
        if self._join is not None:
            yield self._decide(*self._join.catch_up(max(stream.newest_s for stream in self._streams.values())))

    def _starts_anew(self, stream: RunningStream, first_s: float) -> bool:
        newest_s = max(other.newest_s for other in self._streams.values())
        return bool(np.isfinite(first_s + newest_s)) and (first_s < stream.newest_s or first_s > newest_s + RESTART_S)

    def _decide(self, times: Times, features: Rows) -> Decisions:
        if not len(times):
            return times, features, self._no_outputs
        decided, outputs = self._head.run(times, features)
        if len(decided) < len(times):  # a head may decide on only some ticks
            features = features[np.searchsorted(times, decided, "right") - 1]
        return decided, features, outputs


@kernel
def _scan_stamps(times: Times, restart_s: float) -> tuple[float, float, bool, bool]:
    """Turns absurd stamps to NaN. Gives the first and newest of the others, if they jump, and if all were sound."""
    first_s = newest_s = before_s = np.nan
    jumped, sound = False, True
    for i in range(len(times)):
        if not abs(times[i]) < _LARGEST_STAMP_S:
            times[i], sound = np.nan, False
            continue
        if np.isnan(first_s):
            first_s = newest_s = times[i]
        jumped |= abs(times[i] - before_s) > restart_s
        newest_s, before_s = max(newest_s, times[i]), times[i]
    return first_s, newest_s, jumped, sound
