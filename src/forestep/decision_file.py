"""Decisions as CSV. Arrow makes the text, as pandas would take longer than the decisions did."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from forestep.files import spreadsheet_text

_TIME_DECIMALS = 9  # also for angles
_PROBABILITY_DECIMALS = 4
_PROBABILITY_STEPS = 10**_PROBABILITY_DECIMALS


def write_decisions(frames: Iterable[pd.DataFrame], path: Path) -> None:
    """The frames follow each other under one header."""
    with path.open("wb") as file:
        for frame in frames:
            if not file.tell():
                file.write(f"{','.join(map(_quoted, frame.columns))}\n".encode())
            if len(frame):
                cells = [_cells(values) for _, values in frame.items()]
                lines = pc.binary_join_element_wise(*cells, ",", null_handling="replace")
                text = pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")
                file.writelines([text[0].as_buffer(), b"\n"])


def _cells(values: pd.Series) -> pa.Array:
    if values.dtype.kind in "bi":
        return pa.array(values.to_numpy(np.int8)).cast(pa.string())
    if values.dtype.kind != "f":
        codes, words = pd.factorize(values)
        texts = pa.array([*(_quoted(spreadsheet_text(word)) for word in words), ""], pa.string())
        return texts.take(np.where(codes < 0, len(words), codes))
    numbers = values.to_numpy()
    if numbers.dtype == np.float32 and numbers.min() >= 0 and numbers.max() <= 1:
        return _every_probability().take(np.rint(numbers * _PROBABILITY_STEPS).astype(np.int32))
    decimals = _PROBABILITY_DECIMALS if numbers.dtype == np.float32 else _TIME_DECIMALS
    return pa.array(numbers.round(decimals), from_pandas=True).cast(pa.string())


@cache
def _every_probability() -> pa.Array:
    """Looking one up is several times quicker than writing it out."""
    return pa.array(np.arange(_PROBABILITY_STEPS + 1) / _PROBABILITY_STEPS).cast(pa.string())


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'
