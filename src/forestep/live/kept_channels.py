"""Lays senders' channels out as XDF streams, as they turn up."""

import math
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import count, groupby
from typing import Any

import numpy as np

from forestep.live.source import Layout, Packet, as_number
from forestep.live.xdf import XdfChunks

MOST_CHANNELS = 1024  # in a recording; a sender that invents names must not fill the memory


@dataclass
class _Sender:
    streams: dict[str, list[str]] = field(default_factory=dict)  # the channels of each stream of numbers
    words: dict[str, str] = field(default_factory=dict)  # the stream of each channel of text
    last_words: dict[str, str] = field(default_factory=dict)
    known: set[str] = field(default_factory=set)


class KeptChannels:
    """A sender's numbers are one stream, and channels that it adds later are another. Text is kept as it changes."""

    def __init__(self, chunks: XdfChunks, kept_elsewhere: Collection[str]) -> None:
        self._chunks, self._kept_elsewhere = chunks, frozenset(kept_elsewhere)
        self._senders: dict[str, _Sender] = {}
        self._room = MOST_CHANNELS
        self.overflowed = False

    def add(self, packets: Sequence[Packet]) -> None:
        by_sender = sorted(packets, key=lambda packet: packet.layout.sender)
        for layout, alike in groupby(by_sender, lambda packet: packet.layout):
            if not self._kept_elsewhere.issuperset(layout.channels):
                _, stamps, rows = zip(*alike, strict=True)
                self._add_rows(layout, np.concatenate(stamps), [row for some in rows for row in some])

    def _add_rows(self, layout: Layout, times_s: np.ndarray, rows: list[Sequence[Any]]) -> None:
        sender = self._senders.setdefault(layout.sender, _Sender(known=set(self._kept_elsewhere)))
        columns = dict(zip(layout.channels, zip(*rows, strict=True), strict=True))
        if not sender.known.issuperset(columns):
            self._declare(sender, layout, {name: cells for name, cells in columns.items() if name not in sender.known})
        absent = (math.nan,) * len(rows)
        for stream, channels in sender.streams.items():
            if not columns.keys().isdisjoint(channels):
                self._chunks.add_numbers(stream, times_s, _numbers([columns.get(name, absent) for name in channels]).T)
        for name, stream in sender.words.items():
            for time_s, cell in zip(times_s, columns.get(name, ()), strict=False):
                word = "" if cell is None else str(cell)
                # From a sender of nothing but text, each sample is an event.
                if word != sender.last_words.get(name) or len(columns) == 1:
                    sender.last_words[name] = word
                    self._chunks.add_text(stream, name, time_s, word)

    def _declare(self, sender: _Sender, layout: Layout, new: dict[str, Sequence[Any]]) -> None:
        if len(new) > self._room:
            self.overflowed = True
            return
        self._room -= len(new)
        numeric = [name for name, cells in new.items() if not any(map(_is_text, cells))]
        for name in sorted(new.keys() - numeric):
            sender.words[name] = f"forestep-text-{sum(len(other.words) for other in self._senders.values()) + 1}"
        if numeric:
            wanted = re.sub(r"\W+", "_", layout.sender)
            names = (f"{wanted}_{number}" if number > 1 else wanted for number in count(1))
            stream = next(name for name in names if name not in self._chunks.ids)
            units = dict(zip(layout.channels, layout.units or (), strict=False))
            rate_hz = 0 if sender.streams else layout.rate_hz or 0
            self._chunks.declare(stream, numeric, rate_hz, [units.get(name) for name in numeric])
            sender.streams[stream] = numeric
        sender.known.update(new)


def _is_text(cell: Any) -> bool:
    """Lists and objects are kept as text too."""
    return cell is not None and not isinstance(cell, int | float) and math.isnan(as_number(cell)) and cell != "NaN"


def _numbers(columns: list[Sequence[Any]]) -> np.ndarray:
    return np.array([[as_number(cell) for cell in cells] for cells in columns])
