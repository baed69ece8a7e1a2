"""Plain text tables as people and loggers save them, including x-IMU3, Shimmer, Noraxon and Dephy."""

import re
from collections import Counter
from dataclasses import replace

from forestep.errors import ForestepError
from forestep.readers.cells import is_word, stated_number, word_places
from forestep.readers.columns import MOMENT, first_column_name, is_time_name, table_stream
from forestep.readers.names import filled_forward, is_unit, padded
from forestep.readers.rows import RowParser
from forestep.readers.streams import FileRecording, quoting_mean_rate, recording_of
from forestep.readers.text import NO_NUMBERS, NO_ROWS, Text, is_comment, split

_RATE_KEY = r"(?:(?:sampl(?:e|ing)|update|data|output|frame)[ _]?(?:rate|freq(?:uency)?)|fs|rate(?:_hz)?|frequency)"
_STATED_RATE = re.compile(rf"[#/%\s]*{_RATE_KEY}\s*(?:[(\[]hz[)\]])?[\s:=]+([\d.,]+)\s*(?:hz)?", re.IGNORECASE)
_MAX_LINES_ABOVE = 500


def read(text: Text, rate_hz: float | None) -> FileRecording:
    start, word_columns = _first_data_line(text)
    header, names, units = _header(text, start)
    width = max(len(names), *(len(text.row(index)) for index in [start, *text.last_lines] if index >= start), 0)
    if header is not None and len(names) < width:
        width = max(len(names), len(split(text.lines[header], text.separator)))
    names = padded(names, width)
    word_columns = {index for index in word_columns if index < width}
    parser = RowParser(text, start, names if any(names) else ["?"] * width, word_columns)
    columns = parser.parse()
    notes = []
    if header is None:
        names = [first_column_name(columns[0]), *(f"column_{index + 1}" for index in range(1, width))]
        notes.append("The file has no header: columns are named by their position, and units are unknown.")
    stated_rate_hz = _stated_rate(text, start if header is None else header)
    stream = table_stream(names, columns, rate_hz, units=padded(units, width), stated_rate_hz=stated_rate_hz)
    if (
        parser.first_empty_row
        and stream.origin is None
        and len(stream.channels) + len(stream.text) == sum(map(bool, names))
    ):
        raise ForestepError(
            f"there is an empty row after data row {parser.first_empty_row}, and no clock to say whether a sample was "
            "lost there. Delete the row, or write NaN in it for a lost sample."
        )
    format = _format(names)
    if format == "x-IMU3" and stream.channels == ("W", "X", "Y", "Z"):
        stream = replace(stream, units=("1",) * 4)
    return recording_of(format, [quoting_mean_rate(stream) if format in ("x-IMU3", "Shimmer") else stream], notes=notes)


def _format(names: list[str]) -> str:
    first = names[0].casefold()
    if first == "timestamp (us)":
        return "x-IMU3"
    if re.fullmatch(r".+_timestamp\w*_cal", first):
        return "Shimmer"
    return "Dephy" if "state_time" in names else "table"


def _is_label(cell: str) -> bool:
    return is_word(cell) and not MOMENT.match(cell)


def _first_data_line(text: Text) -> tuple[int, set[int]]:
    """Where the rows begin that look like the last ones seen, and which of their columns hold words."""
    last = [(row, word_places(row)) for row in map(text.row, text.last_lines)]
    values = [len(row) - row.count("") - sum(_is_label(row[index]) for index in words) for row, words in last]
    last = [pair for pair, count in zip(last, values, strict=True) if 2 * count >= max(values) > 0]
    if not last:
        raise ForestepError(NO_ROWS if len(text.last_lines) < 3 else NO_NUMBERS)
    body = [row for row, _ in last]
    word_counts = Counter(index for _, words in last for index in words)
    word_columns = {index for index, count in word_counts.items() if 2 * count > len(body)}
    label_columns = {index for row, words in last for index in words if index in word_columns and _is_label(row[index])}
    usual = min(sum(bool(cell) for index, cell in enumerate(row) if index not in label_columns) for row in body)
    last_filled = max(len(row) for row in body)
    under_header = False
    for start in range(min(len(text.lines), _MAX_LINES_ABOVE)):
        row = text.row(start)
        if not row or (is_comment(row[0]) and len(row) < last_filled):
            continue
        cells = [cell for index, cell in enumerate(row[:last_filled]) if cell and index not in label_columns]
        labels = sum(map(_is_label, cells))
        units_row = labels and _are_units(row)
        if any(_is_header(text.row(later), last_filled) for later in range(start + 1, start + 4)):
            continue  # settings above the header can be mostly numbers
        if under_header and len(cells) > 2 * labels and not units_row and not is_time_name(row[0]):
            return start, word_columns
        by_position = len(row) > 2 and row[-3:] == [str(index + len(cells) - 3) for index in range(3)]
        if cells and not labels and 2 * len(cells) > usual and not by_position:
            return start, word_columns
        under_header = len(row) >= last_filled and 2 * labels > len(cells) and (len(row) > 2 or is_time_name(row[0]))
        under_header = under_header and not is_comment(row[0])
    raise ForestepError(f"no rows of numbers were found in the first {_MAX_LINES_ABOVE} lines.")


def _is_header(row: list[str], width: int) -> bool:
    return len(row) >= width and is_time_name(row[0]) and all(map(_is_label, row[:20]))


def _are_units(row: list[str]) -> bool:
    filled = [cell for cell in row if cell]
    return 2 * sum(is_unit(cell) or cell[0] + cell[-1] in ("[]", "()") for cell in filled) >= len(filled)


def _header(text: Text, start: int) -> tuple[int | None, list[str], list[str]]:
    """The header's line, its names and the row of units under it."""
    width = len(text.row(start))
    above = []
    for index in range(start):
        row = text.row(index)
        if row and is_comment(row[0]):
            uncommented = split(text.lines[index].lstrip("#/% "), text.separator)
            if len(row) < width or (text.separator == " " and len(uncommented) != width):
                continue
            row = uncommented if len(uncommented) >= len(row) or text.separator == " " else row
        if row:
            above.append((index, row))
    # A comment is the header, as NumPy writes it, only where no other line can be.
    plain = [(index, row) for index, row in above if not is_comment(text.lines[index])]
    above = plain if plain and len(plain[-1][1]) >= width else above
    units: list[str] = []
    if len(above) > 1 and _are_units(above[-1][1]) and len(above[-2][1]) >= max(len(above[-1][1]), width):
        units = [cell[1:-1] if cell[:1] in ("[", "(") else cell for cell in above.pop()[1]]
        units = ["" if unit == "-" else unit for unit in units]
    if not above or (len(above[-1][1]) == 1 < width and (width > 2 or text.separator != ",")):
        return None, [], []
    index, names = above[-1]
    filled = [name for name in names if name]
    if len(set(filled)) < len(filled) and len(above) > 1 and above[-2][0] == index - 1 and len(above[-2][1]) > 1:
        groups = filled_forward(above[-2][1], len(names))
        names = [
            f"{group}/{name}" if group and name and not is_time_name(name) else name or group
            for group, name in zip(groups, names, strict=True)
        ]
    return index, names, units


def _stated_rate(text: Text, header: int) -> float | None:
    for index in range(header):
        row = text.row(index)
        if match := _STATED_RATE.fullmatch(" ".join(row)[:200]):
            # 1,000 Hz is hardly 1 Hz, but nothing here says so.
            return None if re.fullmatch(r"[1-9][.,]\d{3}", match[1]) else stated_number(match[1], "the rate")
        if len(row) > 2 and "frequency" in row and index + 1 < header:  # Noraxon: a row of keys, a row of values
            return stated_number(padded(text.row(index + 1), len(row))[row.index("frequency")], "the frequency")
    return None
