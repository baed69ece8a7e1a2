"""Lays senders' channels out as XDF streams, as they turn up."""

import math
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import count, groupby
from typing import Any

import numpy as np

from forestep.live.source import Layout, Packet, as_number
from forestep.live.xdf import XdfChunks

MOST_CHANNELS = 1024  # in a recording; a sender that invents names must not fill the memory


@dataclass
class _Kept:
    """What the file holds of one sender."""

    streams: dict[str, list[str]] = field(default_factory=dict)  # the channels of each stream of numbers
    worded: set[str] = field(default_factory=set)  # the channels of text
    words: dict[str, str] = field(default_factory=dict)  # their streams, by label
    last_words: dict[str, str] = field(default_factory=dict)
    known: set[str] = field(default_factory=set)


class KeptChannels:
    """A sender's numbers are one stream, and channels that it adds later are another. Text is kept as it changes."""

    def __init__(self, chunks: XdfChunks, kept_elsewhere: Collection[str]) -> None:
        self._chunks, self._kept_elsewhere = chunks, frozenset(kept_elsewhere)
        self._senders: dict[str, _Kept] = {}
        self._room, self._text_numbers = MOST_CHANNELS, count(1)
        self.overflowed = False

    def add(self, packets: Sequence[Packet]) -> None:
        by_sender = sorted(packets, key=lambda packet: packet.layout.sender)
        for layout, alike in groupby(by_sender, lambda packet: packet.layout):
            if not self._kept_elsewhere.issuperset(layout.channels):
                _, stamps, rows = zip(*alike, strict=True)
                self._add_rows(layout, np.concatenate(stamps), [row for some in rows for row in some])

    def _add_rows(self, layout: Layout, times_s: np.ndarray, rows: list[Sequence[Any]]) -> None:
        sender = self._senders.setdefault(layout.sender, _Kept(known=set(self._kept_elsewhere)))
        columns = dict(zip(layout.channels, zip(*rows, strict=True), strict=True))
        if not sender.known.issuperset(columns):
            self._declare(sender, layout, {name: cells for name, cells in columns.items() if name not in sender.known})
        absent = (math.nan,) * len(rows)
        for stream, channels in sender.streams.items():
            if not columns.keys().isdisjoint(channels):
                table = [columns.get(name, absent) for name in channels]
                try:
                    numbers = np.array(table, float, ndmin=2).reshape(len(channels), len(rows))
                except (TypeError, ValueError, OverflowError):
                    numbers = np.array([[as_number(cell) for cell in cells] for cells in table])
                    self._add_text_among_numbers(sender, times_s, zip(channels, table, strict=True))
                self._chunks.add_numbers(stream, times_s, numbers.T)
        for name in sender.worded & columns.keys():
            for time_s, cell in zip(times_s, columns[name], strict=True):
                # From a sender of nothing but text, each sample is an event.
                self._add_word(sender, name, time_s, "" if cell is None else str(cell), again=len(columns) == 1)

    def _add_text_among_numbers(
        self, sender: _Kept, times_s: np.ndarray, columns: Iterable[tuple[str, Sequence[Any]]]
    ) -> None:
        """As from a channel of text that began with null."""
        for name, cells in columns:
            for time_s, cell in zip(times_s, cells, strict=True):
                if _is_text(cell):
                    self._add_word(sender, f"{name}_text", time_s, str(cell), again=False)

    def _add_word(self, sender: _Kept, label: str, time_s: float, word: str, again: bool) -> None:
        if label not in sender.words:
            sender.words[label] = f"forestep-text-{next(self._text_numbers)}"
        if again or word != sender.last_words.get(label):
            sender.last_words[label] = word
            self._chunks.add_text(sender.words[label], label, time_s, word)

    def _declare(self, sender: _Kept, layout: Layout, new: dict[str, Sequence[Any]]) -> None:
        if len(new) > self._room:
            self.overflowed = True
            return
        self._room -= len(new)
        numeric = [name for name, cells in new.items() if not any(map(_is_text, cells))]
        sender.worded |= new.keys() - numeric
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
    return cell is not None and math.isnan(as_number(cell)) and str(cell).lower() != "nan"
