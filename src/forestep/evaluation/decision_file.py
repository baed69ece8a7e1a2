"""Decisions as a DataFrame, and as the CSV file that `predict` writes."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from forestep.files import spreadsheet_text
from forestep.runtime.model import Model
from forestep.runtime.replay import DecisionTable

_DECIMALS = 9  # of times and angles
_PROBABILITY_DECIMALS = 4


def as_frame(model: Model, table: DecisionTable) -> pd.DataFrame:
    classes = {
        output.key: pd.Categorical.from_codes(table[output.key], list(output.classes))
        for output in model.outputs
        if output.classes
    }
    return pd.DataFrame(table | classes, copy=False)


def write_decisions(frames: Iterable[pd.DataFrame], path: Path) -> None:
    """The frames follow each other under one header."""
    with path.open("wb") as file:
        for frame in frames:
            table = pa.table({name: _cells(column) for name, column in frame.items()})
            csv.write_csv(table, file, csv.WriteOptions(include_header=not file.tell()))


def _cells(column: pd.Series) -> pa.Array:
    if column.dtype.kind in "bi":
        return pa.array(column.to_numpy(np.int64))
    if column.dtype.kind == "f":
        decimals = _PROBABILITY_DECIMALS if column.dtype == np.float32 else _DECIMALS
        return pa.array(column.to_numpy(float).round(decimals), from_pandas=True)
    codes, words = pd.factorize(column)
    return pa.array([spreadsheet_text(word) for word in words], pa.string()).take(pa.array(codes, mask=codes < 0))
