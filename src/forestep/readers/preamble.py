"""What the lines above a table say of it: a rate, and the names and units of its columns."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from forestep.readers.cells import stated_number
from forestep.readers.names import folded, is_unit, padded, tidy
from forestep.readers.text import Text, split

_RATE_KEY = (
    r"(?:(?:sampl(?:e|ing)|update|data|output|(?:export )?frame|point|precise)[ _]?(?:rate|freq(?:uency)?)|fs|"
    r"rate(?:_hz)?|frequency)\s*(?:[(\[]hz[)\]]|_hz)?"
)
_STATED_RATE = re.compile(rf"[#/%\s]*{_RATE_KEY}[\s:=]+([\d.,]+)\s*(?:hz)?", re.IGNORECASE)
_SETTING = re.compile(r'[#/%\s"]*([A-Za-z][\w ()\[\]]{0,40}?)\s*(?::=|[:=\t,;])\s*(.*)')
_NAME_KEYS = re.compile(r"(?:column|channel)?_?(?:labels?|names)|columns?|channels|fields|header")
_FORMAT_FIELD = re.compile(r"%\w+\(([^()]+)\)")  # such as %float(RawGyroX)
_LENGTHS = {"meters": "m", "centimeters": "cm", "millimeters": "mm"}


@dataclass(frozen=True)
class Preamble:
    """The first `lines` lines of a text."""

    text: Text
    lines: int

    def rate_hz(self) -> float | None:
        for index in range(self.lines):
            row = self.text.row(index)
            if match := _STATED_RATE.fullmatch(" ".join(row)[:200]):
                return _rate(match[1])
            if len(row) > 2 and "frequency" in row and index + 1 < self.lines:  # a row of keys, then a row of values
                values = padded(self.text.row(index + 1), len(row))
                return stated_number(values[row.index("frequency")], "the frequency")
        stated = (_STATED_RATE.fullmatch(f"{key} {value}"[:200]) for key, value in self._pairs())
        rates_hz = {_rate(match[1]) for match in stated if match}
        return rates_hz.pop() if len(rates_hz) == 1 else None

    def names(self, width: int) -> list[str] | None:
        """Only a list that has a name for every column counts."""
        for line in self.text.lines[: self.lines]:
            cells = line.rstrip('"\t,; ').split(self.text.separator)
            if len(cells) == width and _FORMAT_FIELD.search(cells[0]):
                fields = (_FORMAT_FIELD.findall(cell) or [tidy(cell)] for cell in cells)
                return [found[0] if len(found) == 1 else "time" for found in fields]  # a date has several parts
        for key, words in self._lists().items():
            if key == "marker_names" and width - 3 * len(words) in (0, 2):
                axes = [f"{marker}.{axis}" for marker in words for axis in "xyz"]
                return ["Frame", "Time"][: width - len(axes)] + axes
            if _NAME_KEYS.fullmatch(key) and len(words) == width and not any(map(str.isdigit, words)):
                return words
        return None

    def units(self, names: list[str]) -> list[str]:
        """One for each column, or one for them all. A unit of length is that of the positions."""
        lists = self._lists()
        stated = lists.get("units", lists.get("unit", []))
        if len(stated) in (1, len(names)) and any(map(is_unit, stated)):
            return stated * (len(names) // len(stated))
        length = next((str(value) for key, value in self._pairs() if folded(key) == "length_units"), "")
        return [_LENGTHS.get(length.lower(), length) * ("/Position/" in f"/{name}") for name in names]

    def _lists(self) -> dict[str, list[str]]:
        """By key. Where several devices each have a list, their columns follow one another."""
        found: dict[str, list[str]] = {}
        for index, line in enumerate(self.text.lines[: self.lines]):
            settings = [(key, value) for key, value in _in_json(line) if isinstance(value, list)]
            if "{" not in line and (match := _SETTING.fullmatch(self.text.separator.join(self.text.row(index)))):
                separator = next((mark for mark in "\t;," if mark in match[2].strip("\t;, ")), " ")
                settings = [(match[1], list(filter(None, split(match[2].strip("[]"), separator))))]
            for key, words in settings:
                found.setdefault(folded(key), []).extend(tidy(str(word)) for word in words)
        return found

    def _pairs(self) -> Iterator[tuple[str, Any]]:
        """Keys and their values: from JSON, or from cells that stand side by side."""
        for index in range(self.lines):
            row = self.text.row(index)
            yield from _in_json(self.text.lines[index])
            yield from pairwise(row)


def _rate(written: str) -> float | None:
    """1,000 Hz is hardly 1 Hz, but nothing here says so."""
    return None if re.fullmatch(r"[1-9][.,]\d{3}", written) else stated_number(written, "the rate")


def _in_json(line: str) -> list[tuple[str, Any]]:
    """Every key and value of the JSON in a line, however deep."""
    pairs: list[tuple[str, Any]] = []
    if "{" in line:
        line = line.replace('""', '"') if line.startswith('"') else line  # a spreadsheet has quoted it
        with suppress(ValueError, RecursionError):
            json.loads(line[line.index("{") : line.rindex("}") + 1], object_pairs_hook=pairs.extend)
    return pairs
