"""From a lab's file, or folder of files, to a Recording. Libraries load only when a file needs them."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from forestep.errors import about
from forestep.files import PathLike
from forestep.readers import limits
from forestep.readers.names import find_channel
from forestep.readers.summary import describe
from forestep.recording import Floats, Recording

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["describe", "find_channel", "from_frame", "numbers", "read", "read_sheet"]


def read(path: PathLike, *, rate_hz: float | None = None, columns: Sequence[str] = ()) -> Recording:
    """A recording, whose streams keep the file's names and units.

    `path`: a file in any format of docs/formats.md, or a folder of files on one clock.
    `rate_hz`: samples a second, used only for streams that have no clock and state no rate.
    `columns`: a name for each column, used only for a file that has no header.
    """
    from forestep.readers.formats import read_path

    path = Path(path)
    recording = read_path(path, None if rate_hz is None else limits.checked_rate(rate_hz), columns)
    return replace(recording, name=Path(os.path.abspath(path)).name if path.is_dir() else path.stem)  # noqa: PTH100


def from_frame(frame: "pd.DataFrame", name: str, *, rate_hz: float | None = None) -> Recording:
    """A DataFrame as a recording, by the rules for a table in a file. The clock may also be its index."""
    from forestep.readers.arrow import read_frame

    with about(name):
        return replace(read_frame(frame, None if rate_hz is None else limits.checked_rate(rate_hz)), name=name)


def read_sheet(path: PathLike) -> "pd.DataFrame":
    """A small typed table as strings. Headers are lower case with `_` for spaces; the index is the line number."""
    from forestep.readers import formats, sheet

    with formats.reading(path := Path(path)):
        return sheet.read(path, workbook=formats.binary_format(path) == ("workbook", "Excel"))


def numbers(frame: "pd.DataFrame", column: str) -> Floats:
    """A column of `read_sheet`'s table as floats, with NaN for a blank."""
    from forestep.readers import sheet

    return sheet.numbers(frame, column)
