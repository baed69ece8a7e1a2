"""One cell of a table as a number, however a spreadsheet or a person wrote it."""

import math
import re
import unicodedata
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from forestep.errors import ForestepError
from forestep.readers.names import is_unit, tidy

Column = NDArray  # floats with NaN for a blank, or words with None
MISSING = (
    "", "NA", "na", "N/A", "n/a", "#N/A", "null", "NULL", "None", "none", "-", "--", "#DIV/0!", "#VALUE!", "#NUM!",
    "#REF!", "-nan(ind)", "1.#QNAN", "-1.#IND", "1.#IND",
)  # fmt: skip
_WORDS = {**dict.fromkeys((sign.lower() for sign in MISSING), math.nan), "true": 1.0, "false": 0.0}
_PLAIN = re.compile(r"[+-]?(?:(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:e[+-]?\d+)?|nan|inf(?:inity)?)", re.IGNORECASE | re.ASCII)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([., '\u2019])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+)?", re.ASCII)
_DECORATED = re.compile(r"\(\d[\d.,]*\)|\d[\d.,]*-|[+-]?\d+[.,]\d+ ?(\D.{0,12})")
_LEADING = re.compile(r"\s*([+-]?\d+(?:[.,]\d*)?(?:[eE][+-]?\d+)?)", re.ASCII)
_EITHER_WAY = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}", re.ASCII)


def number(cell: str, decimal: str | None = None) -> float | None:
    """NaN for a blank, None for a word. With `decimal` given, 1,234 written with the other mark is an error."""
    if not _PLAIN.fullmatch(cell):
        cell = unicodedata.normalize("NFKC", cell).strip().replace("\u2212", "-").lower()
        if cell in _WORDS:
            return _WORDS[cell]
        if not _PLAIN.fullmatch(cell):
            grouped = _GROUPED.fullmatch(cell)
            return float(cell.replace(grouped[1], "").replace(",", ".")) if grouped else None
    if decimal and decimal not in cell and _EITHER_WAY.fullmatch(cell):
        raise ForestepError(
            f'"{cell}" could have a decimal mark or a thousands separator. Save the numbers with no thousands '
            "separators and one kind of decimal mark."
        )
    return float(cell.replace(",", "."))


def is_plain(cell: str, decimal: str) -> bool:
    """Whether it is a number in ordinary digits, with no mark but this one."""
    return _PLAIN.fullmatch(cell) is not None and ("." if decimal == "," else ",") not in cell


def word(cell: str) -> str | None:
    cell = tidy(cell)
    return None if cell.lower() in ("", "nan") else cell


def blank(column: Column) -> NDArray[np.bool_]:
    return np.equal(column, np.array(None)) if column.dtype == object else np.isnan(column)


def is_word(cell: str) -> bool:
    return number(cell) is None and not is_decorated(cell)


def is_decorated(cell: str) -> bool:
    """A number that is no word, yet unsafe to read: (1.5), 1.5- or 1.5 g."""
    match = _DECORATED.fullmatch(cell)
    return match is not None and (match[1] is None or is_unit(match[1]))


def may_hide_thousands(rows: list[list[str]]) -> bool:
    """Whole counts such as 822 beside 7.956, which a spreadsheet may have written for 7956."""
    dotted = {index for row in rows for index, cell in enumerate(row) if "." in cell and _EITHER_WAY.fullmatch(cell)}
    return len(dotted) > 1 and any(cell.isdigit() and len(cell) > 1 for row in rows for cell in row)


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark of the first number that can be read only one way."""
    for cell in cells:
        marks = [mark for mark in ".," if cell.count(mark) == 1]
        if marks and not _EITHER_WAY.fullmatch(cell) and number(cell) is not None:
            return max(marks, key=cell.index)
    return None


def stated_number(cell: str, what: str) -> float:
    """The number that starts a header's cell, such as `1259,2593 Hz`."""
    match = _LEADING.match(cell)
    if not match or not math.isfinite(value := float(match[1].replace(",", "."))):
        raise ForestepError(f'{what} should be a number, but is "{cell[:40]}".')
    return value
