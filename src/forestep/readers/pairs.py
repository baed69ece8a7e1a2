"""Serial logs in which every line names its values: `time=0.31 pitch=1.8`, with `=` or `:`."""

import re
from collections import Counter
from dataclasses import replace

import numpy as np

from forestep.errors import ForestepError, listed
from forestep.readers import limits
from forestep.readers.columns import table_stream
from forestep.readers.names import is_unit
from forestep.readers.streams import TABLE, FileRecording, recording_of
from forestep.readers.text import Text

_PAIR = re.compile(
    r"([A-Za-z_][\w ./()\[\]^-]{0,60}+)\"?\s*[=:]\s*([+-]?(?:\d+(?:\.\d*|,\d+)?|\.\d+)(?:e[+-]?\d+)?|nan|-?inf)",
    re.IGNORECASE | re.ASCII,
)
_RAREST_KIND = 0.1  # of the commonest kind of line; rarer lines are messages, or are damaged
_Names = tuple[str, ...]


def matches(text: Text) -> bool:
    lines = [text.lines[index] for index in text.last_lines]
    whole = [line for line in lines if _PAIR.search(line[:400]) and not re.search(r"\d", _PAIR.sub("", line))]
    return len(whole) >= 3 and max(Counter(_names(line) for line in whole).values()) > 1


def read(text: Text, rate_hz: float | None) -> FileRecording:
    """Each kind of line is a stream."""
    kinds: dict[_Names, _Names] = {}  # so that lines share one tuple
    lines: list[tuple[int, _Names, list[float]]] = []
    written = (line for block in text.blocks(0) for line in block.decode().removesuffix("\n").split("\n"))
    for number, line in enumerate(written, 1):
        if line.strip('\r\t ,;"'):
            pairs = _PAIR.findall(line.replace("\xa0", " "))
            names = tuple(name for name, _ in pairs)
            lines.append((number, kinds.setdefault(names, names), [float(v.replace(",", ".")) for _, v in pairs]))
    counts = Counter(names for _, names, _ in lines if names)
    usual = [names for names, count in counts.items() if count > max(1, _RAREST_KIND * max(counts.values()))]
    usual = [names for names in usual if not any(set(names) < set(other) and counts[names] < 4 for other in usual)]
    if not usual:
        raise ForestepError("no two lines name the same values.")
    streams = []
    for kind in usual:
        places = [place for place, (_, names, _) in enumerate(lines) if names == kind]
        limits.check_shape(len(places), len(kind))
        # A damaged line between two whole ones is a lost sample, and must not close up.
        rows = [
            values if names == kind else [np.nan] * len(kind)
            for _, names, values in lines[places[0] : places[-1] + 1]
            if names == kind or (names not in usual and not set(names).isdisjoint(kind))
        ]
        stream = table_stream(list(map(_tidied, kind)), list(np.array(rows).T), rate_hz)
        streams.append(replace(stream, name=TABLE if len(usual) == 1 else (*stream.channels, TABLE)[0]))
    others = [str(number) for number, names, _ in lines if names not in usual]
    notes = [f"These lines are left out, as they are not whole rows of values: {listed(others, 10)}."] * bool(others)
    return recording_of("serial log", streams, notes=notes)


def _names(line: str) -> _Names:
    return tuple(name for name, _ in _PAIR.findall(line))


def _tidied(name: str) -> str:
    """Without the unit of the value before it, as in `ax=0.1 g ay=0.2 g`."""
    first, _, rest = name.strip().partition(" ")
    return rest.strip() if rest and is_unit(first) and not rest.startswith(("(", "[")) else name.strip()
