"""A recording, played in real time."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from forestep.errors import ForestepError, about
from forestep.files import PathLike
from forestep.live.source import Layout, Packet, Source
from forestep.runtime.pipeline import RawStream


class ReplaySource(Source):
    """Each row comes when it is due, with its own stamp moved to the present."""

    def __init__(
        self,
        streams: Mapping[tuple[str, ...], RawStream],
        units: Mapping[str, str | None] | None = None,
        name: str = "replay",
    ) -> None:
        """`streams` has the rows of each set of channels, and `units` those channels' that may need converting."""
        self.name = name
        first_s, unit_of = min(stream.times_s[0] for stream in streams.values()), (units or {}).get
        self._parts = [
            (
                Layout(self.name, channels, tuple(map(unit_of, channels)), exact=True),
                times_s - first_s,
                np.fmax.accumulate(times_s - first_s),
                rows,
            )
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
    path: PathLike,
    wanted: Sequence[tuple[str, Mapping[str, str | None]]],
    rate_hz: float | None,
    study: Any,
    everything: bool = False,
    file_names: Mapping[str, str] | None = None,
) -> ReplaySource:
    """`wanted` has each stream's name and its columns with their units, and `study` is the model's, as written.

    A column whose unit is None comes with the file's. With `everything`, so do all the columns that are not wanted.
    `file_names` has what the file calls a wanted column, where that differs.
    """
    from forestep.loading.binding import RATE_TOLERANCE, clock_of, find_stream, raw_columns
    from forestep.loading.opening import as_recording
    from forestep.readers import find_channel

    studied_hz = (study or {}).get("recordings", {}).get("rate_hz")
    recording = as_recording(path, "", (), rate_hz or studied_hz, study)
    streams: dict[tuple[str, ...], RawStream] = {}
    units: dict[str, str | None] = {}
    taken: set[tuple[str, int | None]] = set()
    with about(path):
        rates_hz = [stream.rate_hz for stream in recording.streams.values() if stream.rate_hz]
        if rate_hz and rates_hz and not np.isclose(rates_hz, rate_hz, rtol=RATE_TOLERANCE).any():
            raise ForestepError(f"its clock shows {rates_hz[0]:.4g} Hz. --rate-hz is for a file that has no clock.")
        for name, columns in wanted:
            if not any(set(columns) <= set(channels) for channels in streams):
                in_file = {(file_names or {}).get(column, column): unit for column, unit in columns.items()}
                stream = find_stream(recording, list(in_file), name)
                streams[tuple(columns)] = raw_columns(stream, in_file)
                for column, (file_name, unit) in zip(columns, in_file.items(), strict=True):
                    index = find_channel(stream.channels, file_name)
                    if file_name != column and (stream.name, index) in taken:
                        raise ForestepError(f'its one column "{file_name}" cannot stand for two channels.')
                    taken.add((stream.name, index))
                    units[column] = stream.units[index or 0] if unit is None else None
        for stream in recording.streams.values() if everything else ():
            if stream.name.startswith("forestep-") or (wanted and stream.times_s is None) or stream.samples < 2:
                continue
            # Two streams may call a channel alike, and one name must not have two senders.
            others = {name: i for i, name in enumerate(stream.channels) if (stream.name, i) not in taken}
            others = {f"{stream.name}.{name}" if name in units else name: i for name, i in others.items()}
            if others or stream.text:
                words = [np.array([cell or "" for cell in cells], object) for cells in stream.text.values()]
                rows = np.column_stack([stream.values[:, list(others.values())], *words])
                streams[(*others, *stream.text)] = RawStream(clock_of(stream)[0], rows)
                units |= {name: stream.units[index] for name, index in others.items()}
        if not streams:
            raise ForestepError("it holds nothing to replay.")
    return ReplaySource(streams, units, f"replay:{path}")
