"""A recording, played in real time."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from forestep.errors import about
from forestep.files import PathLike
from forestep.live.source import Layout, Packet, Source
from forestep.runtime.pipeline import RawStream


class ReplaySource(Source):
    """Each row comes when it is due, with its own stamp moved to the present."""

    name = "replay"

    def __init__(self, streams: Mapping[tuple[str, ...], RawStream]) -> None:
        """`streams` has the rows of each set of channels."""
        first_s = min(stream.times_s[0] for stream in streams.values())
        self._parts = [
            (Layout(self.name, channels, exact=True), times_s - first_s, np.fmax.accumulate(times_s - first_s), rows)
            for channels, (times_s, rows) in streams.items()
        ]
        self._done = [0] * len(streams)
        self._start_s = math.nan
        self.due_s = -math.inf

    def receive(self, now_s: float) -> list[Packet]:
        if math.isnan(self._start_s):
            self._start_s = now_s
        packets, next_s = [], math.inf
        for index, (layout, stamps_s, due_s, rows) in enumerate(self._parts):
            piece = slice(self._done[index], int(due_s.searchsorted(now_s - self._start_s + 1e-9, "right")))
            if piece.stop > piece.start:
                packets.append(Packet(layout, (stamps_s[piece] + self._start_s).tolist(), rows[piece].tolist()))
                self._done[index] = piece.stop
            if self._done[index] < len(due_s):
                next_s = min(next_s, due_s[self._done[index]])
        self.due_s, self.finished = self._start_s + next_s, next_s == math.inf
        return packets


def replay_file(
    path: PathLike, wanted: Sequence[tuple[str, Mapping[str, str | None]]], rate_hz: float | None, study: Any
) -> ReplaySource:
    """`wanted` has each stream's name and its columns with their units, and `study` is the model's, as written."""
    from forestep.loading.binding import as_recording, find_stream, raw_columns

    if rate_hz is None and study:
        rate_hz = study.get("recordings", {}).get("rate_hz")
    recording = as_recording(path, "", (), rate_hz, study)
    streams: dict[tuple[str, ...], RawStream] = {}
    with about(path):
        for name, columns in wanted:
            if not any(set(columns) <= set(channels) for channels in streams):
                streams[tuple(columns)] = raw_columns(find_stream(recording, list(columns), name), columns)
    return ReplaySource(streams)
