"""The rows under a header as columns, with an error that names the line for whatever cannot be placed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from forestep.errors import ForestepError, about
from forestep.readers import limits
from forestep.readers.cells import Column, decimal_mark, is_decorated, may_hide_thousands, number, word
from forestep.readers.text import NO_ROWS, Text, split

_SPARE_ROWS = 1.04  # times those expected


@dataclass
class RowParser:
    """Turns a text's rows, from line `start` (0-based) on, into one column for each name."""

    text: Text
    start: int
    names: Sequence[str]
    word_columns: set[int] = field(default_factory=set)
    numbers_only: bool = False  # a word among the numbers is then always an error
    short_rows: bool = False  # whether the format leaves out the blank cells that end a row
    lines_before: int = 0  # in the file, where the text is a part of it
    first_empty_row: int | None = None  # of bare separators, with data above and below: how many rows precede it

    def parse(self, rewritten: Callable[[bytes], bytes] = lambda block: block) -> list[Column]:
        # One array, which the stream can then use as it is.
        self._numbers = np.empty((len(self.names), 0))
        self._words: dict[int, list[Column]] = {index: [] for index in self.word_columns}
        self._rows = 0
        self._line = self.lines_before + self.start + 1  # the number, from 1, of the next line to come
        self._decimal: str | None = None
        for block in map(rewritten, self.text.blocks(self.start)):
            self._decimal = self._decimal or self._first_decimal(block)
            self._add(block)
        if not self._rows:
            raise ForestepError(NO_ROWS)
        if self.first_empty_row in (0, self._rows):
            self.first_empty_row = None
        columns = list(self._numbers[:, : self._rows])
        return [np.concatenate(self._words[i]) if i in self._words else column for i, column in enumerate(columns)]

    def _room_for(self, rows: int) -> NDArray:
        width, room = self._numbers.shape
        if (needed := self._rows + rows) > room:
            if room:  # growing copies all, so it should happen once
                expected = int(_SPARE_ROWS * self.text.expected_lines())
                needed = max(needed, min(expected if expected > needed else 2 * needed, limits.MAX_CELLS // width))
            larger = np.empty((width, needed | 1))  # the odd length keeps the columns from sharing cache lines
            larger[:, : self._rows] = self._numbers[:, : self._rows]
            self._numbers = larger
        return self._numbers

    def _first_decimal(self, block: bytes) -> str | None:
        separator = self.text.separator
        if separator == "," and b'"' not in block:
            return "."
        if b"." not in block and b"," not in block:
            return None
        start = block[:20_000].decode(errors="ignore")
        lines = start.split("\n", 200)[:-1] or [start]
        rows = (split(line.rstrip("\r"), separator) for line in lines if "." in line or "," in line)
        cells = (cell for row in rows for index, cell in enumerate(row) if index not in self.word_columns)
        if (mark := decimal_mark(cells)) or not any("." in line for line in lines):
            return mark
        # Taking the comma as the mark makes each doubtful point an error.
        return "," if may_hide_thousands([split(line.rstrip("\r"), separator) for line in lines]) else None

    def _add(self, block: bytes) -> None:
        from forestep.readers.scan import MARGIN, scan, survey

        ended, width = block.endswith(b"\n"), len(self.names)
        padded = b"".join([bytes(MARGIN), block, b"\n" * (not ended), bytes(MARGIN)])
        lines, is_ascii = survey(data := np.frombuffer(padded, np.uint8))
        if not is_ascii:
            block.decode()  # raises unless it is UTF-8
        limits.within(lines * width, limits.MAX_BLOCK_CELLS, "mostly blank cells")
        limits.check_shape(self._rows + lines, width)
        marks = ord(self.text.separator), ord(self._decimal or ".")
        holds_words = np.zeros(width, bool)
        holds_words[list(self.word_columns)] = True
        values, shapes = self._room_for(lines), np.empty((3, lines), np.int32)
        odd, above = np.empty((min(len(data), width * lines), 4), np.int32), np.empty((width, 2), np.int64)
        rows, odd_cells, unclosed = scan(data, *marks, holds_words, values, self._rows, shapes, odd, above)
        if unclosed >= 0:
            raise ForestepError(f"a quote opens in line {self._line + unclosed} and is never closed.")
        shapes, odd = shapes[:, :rows], odd[:odd_cells]
        self._check_widths(shapes, None if ended else lines - 1)
        values = values[:, self._rows : self._rows + rows]
        words = {}
        for index in {*self.word_columns, *np.bincount(odd[:, 0]).nonzero()[0].tolist()}:
            _, at_rows, starts, ends = odd[odd[:, 0] == index].T
            cells = [padded[start:end] for start, end in zip(starts.tolist(), ends.tolist(), strict=True)]
            if index in self.word_columns:
                words[index] = _words(cells, at_rows, shapes[1] > index)
            elif not self._fill_in(index, values[index], cells, at_rows, self._line + shapes[0, at_rows]):
                self.word_columns.add(index)  # a column of labels may open with blanks or codes
                self._words[index] = [_as_words(self._numbers[index, : self._rows])]
                return self._add(block)
        if not shapes[2].all():
            filled = shapes[2] > 0
            if self.first_empty_row is None:
                self.first_empty_row = self._rows + int(filled.argmin())
            rows = int(filled.sum())
            values[:, :rows] = values[:, filled]
            words = {index: column[filled] for index, column in words.items()}
        for index, column in words.items():
            self._words[index].append(column)
        self._rows += rows
        self._line += lines

    def _check_widths(self, shapes: NDArray[np.int32], unended_line: int | None) -> None:
        lines, cells, filled = shapes
        width = len(self.names)
        if (long := filled > width).any():
            row = long.argmax()
            hint = " Are the commas also decimal marks?" * (self.text.separator == ",")
            raise ForestepError(
                f"line {self._line + lines[row]} has {filled[row]} cells, but the header has {width}.{hint}"
            )
        if len(lines) and lines[-1] == unended_line and filled[-1] and any(self.names[cells[-1] :]):
            shorter_than_above = len(lines) > 1 and 2 < cells[-1] < cells[-2]
            if shorter_than_above or not self.short_rows:
                raise ForestepError(
                    f"the file is cut off in line {self._line + lines[-1]}. Export it again, or delete that line."
                )
        if self.short_rows or cells.min(initial=width) >= width:
            return
        needed = max((i + 1 for i, name in enumerate(self.names) if name and i not in self.word_columns), default=0)
        if (short := (cells < needed) & (filled > 0)).any():
            row = short.argmax()
            raise ForestepError(
                f"line {self._line + lines[row]} has {cells[row]} of the header's {width} cells, so its values cannot "
                "be placed. If the file was cut or a note was typed there, delete the line."
            )

    def _fill_in(self, index: int, column: Column, cells: list[bytes], rows: NDArray, lines: NDArray) -> bool:
        """Convert the cells that the scan could not. False if they show that the column holds words."""
        texts = {cell: cell.decode().strip() for cell in cells}
        decimal = decimal_mark(texts.values()) or self._decimal or ("," if self.text.separator == ";" else ".")
        values: dict[bytes, float | None] = {}
        name, cell = self.names[index] or index + 1, b""
        try:
            for cell, text in texts.items():
                values[cell] = number(text, decimal)
        except ForestepError:
            with about(f'line {lines[cells.index(cell)]}, column "{name}"'):
                raise
        column[rows] = np.array([values[cell] for cell in cells], float)
        strays = [position for position, cell in enumerate(cells) if values[cell] is None]
        if not strays:
            return True
        first = texts[cells[strays[0]]]
        numbers = np.concatenate([self._numbers[index, : self._rows][-1000:], column])
        if self.numbers_only or is_decorated(first) or _is_signal(numbers, len(strays)):
            raise ForestepError(
                f'line {lines[strays[0]]}, column "{name}": "{first[:40]}" is not a number. Correct it, or leave the '
                "cell blank."
            )
        return False


def _words(cells: list[bytes], first_rows: NDArray, present: NDArray[np.bool_]) -> Column:
    """From runs of equal cells. Equal words are one object, which keeps a long column small."""
    known = {cell: word(cell.decode().replace('""', '"').replace("\r", "")) for cell in set(cells)}
    runs = np.array([None, *(known[cell] for cell in cells)], object)
    column = np.repeat(runs, np.diff(np.concatenate([[0], first_rows, [len(present)]])))
    column[~present] = None
    return column


def _is_signal(numbers: Column, strays: int) -> bool:
    """Whether a column that holds some words is measurements with a typo, and not labels or notes."""
    numbers = numbers[np.isfinite(numbers)]
    return len(numbers) > strays and (bool((numbers % 1).any()) or len(np.unique(numbers)) > 12)


def _as_words(numbers: Column) -> Column:
    distinct, positions = np.unique(numbers, return_inverse=True)
    return np.array([word(f"{value:.15g}") for value in distinct], object)[positions]
