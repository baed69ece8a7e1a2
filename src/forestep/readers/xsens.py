"""Xsens MT Manager text and Movella DOT CSV, which share their columns. Neither states units."""

import re
from dataclasses import replace

import numpy as np

from forestep.errors import ForestepError
from forestep.readers import limits, timing
from forestep.readers.cells import blank, stated_number
from forestep.readers.columns import is_time_name
from forestep.readers.names import all_numbered
from forestep.readers.rows import RowParser
from forestep.readers.streams import left_out_note, recording_of, stream_of
from forestep.readers.text import Text
from forestep.recording import Floats, Origin, Recording

_FINE = r"sample ?time ?fine"
_CLOCK = re.compile(rf"(?:packet ?)?counter|{_FINE}", re.IGNORECASE)
# A user may have moved the clocks from the first columns, or respelled them.
_HEADER = rf'(?:(?:packet)?counter|sampletimefine)\b|(?:[^/#]*[\t,;])?[" ]*{_FINE}[" ]*(?:[\t,;]|$)'
_RATE = re.compile(r"(?:Update Rate|Sample rate|Output ?Rate)[\s\":,;]*(\d+(?:[.,]\d+)?)", re.IGNORECASE)
_CALENDAR = re.compile(r"(?:utc[_ ])?(?:year|month|day|hour|minute|second|nano|valid)|sampletimecoarse")
_COUNTER_WRAP, _FINE_WRAP = 2.0**16, 2.0**32
_DAY_WRAP = 864e6  # the MTi-10 and MTi-100 start SampleTimeFine again after a day


def matches(text: Text) -> bool:
    header = text.find(_HEADER)
    if header is None:
        return False
    names = re.split(r'[\s",;]+', re.sub(_FINE, "sampletimefine", text.lines[header][:4000].lower()))
    is_xsens = "sampletimefine" in names or text.find("//", within=header) is not None
    return is_xsens and not any(is_time_name(name) for name in names if not _CALENDAR.fullmatch(name))


def read(text: Text, rate_hz: float | None) -> Recording:
    header = text.find(_HEADER) or 0
    text.separate_like(header)
    preamble = "\n".join(text.lines[:header])
    is_mt = text.find("//", within=header) is not None
    names = all_numbered(text.row(header))
    parser = RowParser(text, header + 1, names, short_rows=not is_mt)
    columns = dict(zip(names, parser.parse(), strict=True))
    if names[:1] == [""]:  # the row numbers that pandas writes
        del columns[""]
    clocks = {name.lower().replace(" ", ""): columns.pop(name) for name in list(columns) if _CLOCK.fullmatch(name)}
    partial = [name for name, column in clocks.items() if not blank(column).all()]
    clocks = {name: column for name, column in clocks.items() if column.dtype != object and np.isfinite(column).all()}
    if partial and not clocks:
        raise ForestepError("some rows have no packet counter or sample time, so they cannot be placed. Delete them.")
    stated = _RATE.search(preamble)
    stated_hz = limits.checked_rate(stated_number(stated[1], "the rate")) if stated else None
    fine, counter = clocks.get("sampletimefine"), clocks.get("packetcounter", clocks.get("counter"))
    times_s, origin, notes = None, None, []
    if fine is not None and fine[-1] != fine[0]:
        times_s, origin, rate_hz = _from_fine(fine, stated_hz, is_mt)
    elif (rate_hz := stated_hz or rate_hz) and counter is not None:
        counts = timing.unwrapped(counter, (_COUNTER_WRAP, _FINE_WRAP))
        times_s, origin = timing.from_counts(counts, rate_hz, "PacketCounter", _COUNTER_WRAP)
    if origin and re.search(r"un-?synced", preamble, re.IGNORECASE):
        origin = replace(origin, clock=f"its own, from {origin.start_s}")
        notes.append("The sensor was not synchronised, so its clock says nothing of other sensors.")
    kept = {name: column for name, column in columns.items() if not _CALENDAR.fullmatch(name.lower())}
    kept = {name: column for name, column in kept.items() if not blank(column).all()}
    notes += left_out_note("they are blank, or give the date", [name for name in columns if name not in kept and name])
    words = {name: kept.pop(name) for name in list(kept) if kept[name].dtype == object}
    values = list(kept.values()) or np.empty((len(next(iter(clocks.values()), [])), 0))
    stream = stream_of("imu", list(kept), values, times_s=times_s, rate_hz=rate_hz, text=words, origin=origin)
    return recording_of("Xsens MT" if is_mt else "Movella DOT", [stream], notes=notes)


def _from_fine(fine: Floats, stated_hz: float | None, is_mt: bool) -> tuple[Floats, Origin, float | None]:
    """SampleTimeFine counts tenths of a millisecond on an MT and in some DOT logs, and microseconds in DOT's app."""
    wrap = _DAY_WRAP if fine.max() < _DAY_WRAP and (fine[1:] < fine[:-1]).any() else _FINE_WRAP
    fine = timing.unwrapped(fine, (wrap,))
    timing.refuse_backwards(fine, "SampleTimeFine")
    step = timing.typical_step(fine)
    ticks_per_s = 1e6 if (step * stated_hz > 1e5 if stated_hz else step > 4000 and not is_mt) else 1e4
    agrees = stated_hz and abs(step * stated_hz / ticks_per_s - 1) < 0.01
    origin = Origin("SampleTimeFine", fine[0] / ticks_per_s, wrap / ticks_per_s)
    return (fine - fine[0]) / ticks_per_s, origin, stated_hz if agrees else None
