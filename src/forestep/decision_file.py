"""Decisions as CSV. pandas would take longer to write them than the model took to make them."""

from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from forestep.files import spreadsheet_text
from forestep.kernels import bare_kernel

_DECIMALS = 9  # of times and angles
_PROBABILITY_DECIMALS = 4
_PROBABILITY_STEPS = 10**_PROBABILITY_DECIMALS
_COMMA, _LINE_END = b",\n"


def write_decisions(tables: Iterable[pd.DataFrame | Mapping[str, Any]], path: Path) -> None:
    """The tables follow each other under one header. Their columns are those of `predict`."""
    with path.open("wb") as file:
        for table in tables:
            if not file.tell():
                file.write(f"{','.join(map(_quoted, table))}\n".encode())
            if len(table["time_s"]):
                file.write(_lines([_coded(table[key]) for key in table]).data)


def _coded(values: Any) -> tuple[pa.Array, NDArray[np.integer]]:
    """A column as the texts that it may hold, and the position of each row's."""
    if values.dtype.kind in "bi":
        codes, numbers = pd.factorize(np.asarray(values, np.int8))
        return pa.array(numbers).cast(pa.string()), codes
    if values.dtype.kind != "f":
        codes, words = pd.factorize(values)
        return pa.array(["", *(_quoted(spreadsheet_text(word)) for word in words)]), codes + 1
    numbers = np.asarray(values)
    if numbers.dtype == np.float32 and numbers.min() >= 0 and numbers.max() <= 1:
        return _every_probability(), np.rint(numbers * _PROBABILITY_STEPS).astype(np.int32)
    rounded = numbers.round(_PROBABILITY_DECIMALS if numbers.dtype == np.float32 else _DECIMALS)
    return pa.array(rounded, from_pandas=True).cast(pa.string()).fill_null(""), np.arange(len(numbers))


@cache
def _every_probability() -> pa.Array:
    return pa.array(np.arange(_PROBABILITY_STEPS + 1) / _PROBABILITY_STEPS).cast(pa.string())


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def _lines(columns: list[tuple[pa.Array, NDArray[np.integer]]]) -> NDArray[np.uint8]:
    _, offsets, characters = pa.concat_arrays([texts for texts, _ in columns]).buffers()
    firsts = np.cumsum([0, *(len(texts) for texts, _ in columns)])
    cells = np.array([codes + first for (_, codes), first in zip(columns, firsts, strict=False)], np.uint32)
    starts = np.frombuffer(offsets, np.uint32, firsts[-1] + 1).copy()
    lines = np.empty(int(np.diff(starts).take(cells).sum()) + cells.size, np.uint8)
    _join(cells, starts, np.frombuffer(characters, np.uint8).copy(), lines)
    return lines


@bare_kernel
def _join(
    cells: NDArray[np.uint32], starts: NDArray[np.uint32], characters: NDArray[np.uint8], lines: NDArray[np.uint8]
) -> None:
    """`cells` (columns, rows) holds positions in `starts`, which are where each text begins in `characters`."""
    at = 0
    for row in range(cells.shape[1]):
        for cell in cells[:, row]:
            place = np.int64(starts[cell])
            while place < starts[cell + 1]:
                lines[np.uint64(at)] = characters[np.uint64(place)]
                at, place = at + 1, place + 1
            lines[np.uint64(at)] = _COMMA
            at += 1
        lines[at - 1] = _LINE_END
