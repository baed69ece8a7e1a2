"""Tables of starts: a study's own, and the file for each recording that `forestep label` writes."""

import csv
import io
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from forestep import readers
from forestep.dataset import headers
from forestep.dataset.dataset import Trial
from forestep.errors import ForestepError, about
from forestep.files import spreadsheet_text
from forestep.recording import Floats
from forestep.study.tasks.start import StartTask


@dataclass(frozen=True)
class StartLabels:
    """One trial: a rest, and the start that ends it. Times are on the recording's clock."""

    onset_s: float  # infinite in a wait, and NaN where it is not known
    direction: str | float | None  # degrees from 0 to under 360, or a class; None in a wait, and "" if not known
    end_s: float = math.inf  # nothing is scored after it
    toe_offs_s: tuple[float, ...] = ()
    begin_s: float = -math.inf  # of the rest; nothing is scored before it
    whole: Trial | None = field(default=None, compare=False, repr=False)  # the recording, if it holds other trials

    @property
    def null(self) -> bool:
        return self.direction is None

    def covers(self, times_s: Floats) -> NDArray[np.bool_]:
        return (times_s >= self.begin_s) & (times_s <= self.end_s)


def read_table(path: Path, task: StartTask) -> dict[str, list[StartLabels]]:
    """Each recording's rows, by its name in lower case."""
    if not path.is_file():
        raise ForestepError(f"the trials table {path} does not exist. Set task.trials.")
    sheet, table = readers.read_sheet(path), defaultdict(list)
    with about(path.name):
        names = headers.words(sheet, "recording").str.replace("\\", "/").str.casefold()
        for name, row in zip(names, _rows(sheet, task, needs_onsets=not task.onset), strict=True):
            if name:
                table[name].append(row)
    return dict(table)


def read_label_file(path: Path, task: StartTask) -> list[StartLabels]:
    sheet = readers.read_sheet(path)
    with about(path.name):
        rows = _rows(sheet, task, needs_onsets=True)
    return [row for row in rows if row.direction != "" or not math.isnan(row.onset_s)]


def as_csv(rows: Sequence[StartLabels], task: StartTask) -> bytes:
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow(["begin_s", "onset_s", "end_s", "direction"])
    for row in rows:
        times = [f"{time_s:.5f}" if math.isfinite(time_s) else "" for time_s in (row.begin_s, row.onset_s, row.end_s)]
        direction = task.null_word if row.null else row.direction
        writer.writerow([*times, spreadsheet_text(direction) if isinstance(direction, str) else f"{direction:g}"])
    return text.getvalue().encode()


def _rows(sheet: pd.DataFrame, task: StartTask, needs_onsets: bool) -> list[StartLabels]:
    def times_s(name: str, blank_s: float) -> list[float]:
        given = headers.has_column(sheet, name) or (name == "onset" and needs_onsets)
        values_s = headers.seconds(sheet, name) if given else np.full(len(sheet), np.nan)
        return np.where(np.isnan(values_s), blank_s, values_s).tolist()

    # A leading apostrophe tells a spreadsheet that a cell is no formula.
    words = headers.words(sheet, "direction").str.removeprefix("'")
    null = words.str.casefold().isin([word.casefold() for word in (*task.null, task.null_word)])
    moving = ~null & (words != "")
    directions: dict[int, str | float | None] = dict.fromkeys(sheet.index[null])
    if task.circular:
        with about('for task.direction = "degrees"'):
            degrees = readers.numbers(sheet[moving], headers.header(sheet, "direction")) % 360
        directions |= pd.Series(degrees, sheet.index[moving]).dropna().to_dict()
    else:
        directions |= words[moving].to_dict()
    columns = sheet.index, null, times_s("begin", -np.inf), times_s("onset", np.nan), times_s("end", np.inf)
    return [
        StartLabels(math.inf if waits else onset_s, directions.get(line, ""), end_s, begin_s=begin_s)
        for line, waits, begin_s, onset_s, end_s in zip(*columns, strict=True)
    ]
