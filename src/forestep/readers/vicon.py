"""Vicon Nexus CSV: sections (Devices, Joints, Model Outputs, Segments, Trajectories, Events), each at its own rate."""

import re
from itertools import pairwise

import numpy as np

from forestep.errors import ForestepError, about
from forestep.readers import limits
from forestep.readers.cells import stated_number
from forestep.readers.markers import hide_unseen_markers
from forestep.readers.names import filled_forward, padded, without_people
from forestep.readers.rows import RowParser
from forestep.readers.streams import left_out_note, recording_of, stream_of
from forestep.readers.text import Text
from forestep.recording import Event, Recording, Stream

_TITLE = r"(?:Devices|Joints|Model Outputs|Segments|Trajectories|Events|Gait Cycle Parameters)\"?[\",;\t\r ]*"
_SECTION = re.compile(rf'\n[" ]*{_TITLE}(?=\n)'.encode(), re.IGNORECASE)
_FRAME_ROW = r'Frame[" ]*[,;\t][" ]*Sub ?Frame'


def matches(text: Text) -> bool:
    return text.find(rf"{_TITLE}$", within=20) is not None and (
        text.find(_FRAME_ROW) is not None or text.find(r"Subject\W+Context") is not None
    )


def read(text: Text, rate_hz: float | None) -> Recording:
    whole = b"".join([b"\n", *text.blocks(0)])  # so that every title follows a line end
    starts = [title.start() + 1 for title in _SECTION.finditer(whole)]
    limits.within(len(starts), 100, "sections")
    streams, events, left_out = [], [], []
    for start, end in pairwise([*starts, len(whole)]):
        section = Text.of(whole[start:end])
        header = section.find(_FRAME_ROW, within=10)
        section.separate_like(section.find(r"Subject\W+Context", within=10) or 0 if header is None else header)
        title = section.row(0)[0].title()
        with about(f"section {title}"):
            if title == "Events":
                events += _events(section)
            elif header is not None:
                streams.append(_stream(section, title, header, lines_before=whole.count(b"\n", 1, start)))
            elif title != "Gait Cycle Parameters" and len(section.last_lines) > 2:
                raise ForestepError('the row that starts with "Frame, Sub Frame" is missing.')
            else:
                left_out.append(title)
    return recording_of("Vicon Nexus CSV", streams, events, left_out_note("they hold no signals", left_out))


def _stream(section: Text, title: str, header: int, lines_before: int) -> Stream:
    rate_line = section.next_filled(1)
    rate_hz = limits.checked_rate(stated_number(section.row(rate_line)[0], "the rate"))
    above, below = section.filled_above(header, 1)[0], section.next_filled(header + 1)
    groups, components, units = map(section.row, (above, header, below))
    has_units = not (units and units[0][:1].isdigit())
    width = max(len(groups), len(components), len(units))
    groups = filled_forward(groups if above > rate_line else [], width)
    if title != "Devices":
        groups = without_people(groups)
    components = padded(components, width)
    names = [f"{group}/{part}" if group else part for group, part in zip(groups, components, strict=True)]
    parser = RowParser(section, below + has_units, names, numbers_only=True, short_rows=True, lines_before=lines_before)
    frames, sub_frames, *columns = parser.parse()
    sub_frames = np.nan_to_num(sub_frames)
    times_s = ((frames - 1) * (sub_frames.max() + 1) + sub_frames) / rate_hz
    if title == "Trajectories":
        for index in range(2, width - 2):
            if components[index : index + 3] == ["X", "Y", "Z"]:
                hide_unseen_markers(columns[index - 2 : index + 1])
    units = padded(units if has_units else [], width)
    return stream_of(title, names[2:], columns, units[2:], times_s=times_s, rate_hz=rate_hz)


def _events(section: Text) -> list[Event]:
    """Rows of subject, context, name and time. The subject is a person's name, and stays out."""
    header = section.find("Subject", within=10) or len(section.lines)
    rows = (section.row(index) for index in range(header + 1, len(section.lines)))
    return [
        Event(f"{row[1]} {row[2]}".strip(), stated_number(row[3], "an event's time")) for row in rows if len(row) > 3
    ]
