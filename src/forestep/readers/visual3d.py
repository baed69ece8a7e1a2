"""Visual3D text: five header rows (file, signal, type, folder, component). It states no rate and no units."""

import numpy as np

from forestep.readers.columns import table_stream
from forestep.readers.names import numbered, padded
from forestep.readers.rows import RowParser
from forestep.readers.streams import TABLE, recording_of
from forestep.readers.text import Text
from forestep.recording import Recording

_ANALOG_TYPES = ("ANALOG", "FORCE", "COFP", "FREEMOMENT")


def _header(text: Text) -> int:
    return text.find(r'ITEM"?\s*[\t,;]', within=12) or 0


def matches(text: Text) -> bool:
    header = _header(text)
    return header >= 4 and [text.row(line)[0] for line in text.filled_above(header, 4)] == [""] * 4


def read(text: Text, rate_hz: float | None) -> Recording:
    header = _header(text)
    text.separate_like(header)
    top: list[list[str]] = [[]] * 5
    top += [text.row(line) for line in text.filled_above(header + 1, 5)]
    width = max(map(len, top))
    files, signals, types, _, parts = (padded(row, width) for row in top[-5:])
    names = [
        "time_s" if signal.upper() == "TIME" else signal if part in ("", "0") else f"{signal}/{part}"
        for signal, part in zip(signals, parts, strict=True)
    ]
    columns = RowParser(text, header + 1, names, numbers_only=True, short_rows=True).parse()
    # Trials stand side by side, and analog signals are packed from the top at their own rate.
    groups: dict[tuple[str, bool], list[int]] = {}
    for index in range(1, width):
        groups.setdefault((files[index], types[index].upper() in _ANALOG_TYPES), []).append(index)
    trials = list(dict.fromkeys(file for file, _ in groups))
    streams = []
    for (file, analog), members in groups.items():
        filled = np.flatnonzero(np.logical_or.reduce([np.isfinite(columns[index]) for index in members]))
        rows = len(columns[0]) if len(groups) == 1 or not len(filled) else filled[-1] + 1
        beside_points = analog and (file, False) in groups
        # A trial's file name often holds the person's, so trials are numbered.
        name = f"trial {trials.index(file) + 1} " * (len(trials) > 1) + "analog" * beside_points
        streams.append(
            table_stream(
                ["item", *numbered(names[index] for index in members)],
                [columns[index][:rows] for index in (0, *members)],
                None if beside_points else rate_hz,
                name=name.strip() or TABLE,
            )
        )
    return recording_of("Visual3D", streams)
