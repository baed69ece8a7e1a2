"""Columns of a table that people type, found by the first word of their header: `onset_ms`, `Start time (s)`."""

import pandas as pd

from forestep import readers
from forestep.errors import ForestepError, about, did_you_mean
from forestep.recording import Floats
from forestep.units import factor


def has_column(sheet: pd.DataFrame, wanted: str) -> bool:
    return bool(_headers(sheet, wanted))


def header(sheet: pd.DataFrame, wanted: str) -> str:
    if len(found := [wanted] if wanted in sheet.columns else _headers(sheet, wanted)) > 1:
        raise ForestepError(f'it has more than one "{wanted}" column: {", ".join(found)}.')
    if not found:
        raise ForestepError(f'no column "{wanted}". {did_you_mean(wanted, sheet.columns)}')
    return found[0]


def words(sheet: pd.DataFrame, wanted: str) -> pd.Series:
    return sheet[header(sheet, wanted)].fillna("").str.strip()


def seconds(sheet: pd.DataFrame, wanted: str, default_unit: str | None = None) -> Floats:
    """NaN for a blank. With no `default_unit`, the header must end in its own."""
    name = header(sheet, wanted)
    unit = _split(name)[-1]
    if unit in (wanted, "time"):
        if default_unit is None:
            raise ForestepError(f'the column "{name}" states no unit. Call it {wanted}_s or {wanted}_ms.')
        unit = default_unit
    with about(f'column "{name}"'):
        seconds_per_unit = factor(unit, "time")
    return readers.numbers(sheet, name) * seconds_per_unit


def _headers(sheet: pd.DataFrame, wanted: str) -> list[str]:
    return [name for name in sheet.columns if _split(name)[0] == wanted]


def _split(name: str) -> list[str]:
    return name.translate(str.maketrans("()[]_", "     ")).split() or [""]
