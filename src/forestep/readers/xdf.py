"""XDF (Lab Streaming Layer) through pyxdf, on the recorder's clock and with dropouts left visible."""

import io
import logging
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyxdf

from forestep.errors import ForestepError, about
from forestep.readers import limits, timing
from forestep.readers.names import tidy
from forestep.readers.streams import recording_of, stream_of
from forestep.recording import Event, Floats, Origin, Recording, Stream

RECORDED_FORMAT = "XDF from forestep"
LOOP_STREAMS = ("forestep-decisions", "forestep-commands", "forestep-states", "forestep-notes")  # these hold no sensor
_HELD_STREAMS = ("forestep-marks", "forestep-text-")  # each word holds until the next
_RECORDED = "forestep"  # the type of the streams that `record` writes


class _Damage(logging.Handler):
    """pyxdf logs a damaged chunk and reads on."""

    found = False

    def emit(self, record: logging.LogRecord) -> None:
        self.found |= record.levelno >= logging.ERROR


def read(path: Path, rate_hz: float | None) -> Recording:
    logger, damage = logging.getLogger("pyxdf"), _Damage()
    logger.addHandler(damage)
    try:
        with path.open("rb") as file:  # pyxdf's own dejittering would close gaps of up to 500 samples
            whole_bytes = _whole_chunks(file) if _RECORDED.encode() in file.peek(4096) else None
            file.seek(0)
            source = file if whole_bytes is None else io.BytesIO(file.read(whole_bytes))
            loaded, _ = pyxdf.load_xdf(source, dejitter_timestamps=False)
    finally:
        logger.removeHandler(damage)
    if damage.found:
        raise ForestepError("this XDF file is cut off or damaged. pyxdf can recover the part before the damage.")
    start_s = min((float(entry["time_stamps"][0]) for entry in loaded if len(entry["time_stamps"])), default=0.0)
    streams = [_stream(entry, start_s) for entry in loaded]
    events = [
        Event(word, float(time_s))
        for stream in streams
        if stream.rate_hz is None and stream.times_s is not None
        for column in stream.text.values()
        for word, time_s in zip(column, stream.times_s, strict=True)
        if word
    ]
    notes = [
        f"{stream.name} is declared as {stream.quoted_rate_hz:g} Hz, but its stamps show {stream.rate_hz:.4g} Hz."
        for stream in streams
        if stream.quoted_rate_hz
    ]
    doubts = ["The recording was cut off while it was written, so its last moment is lost."] * (whole_bytes is not None)
    if not any(_child(entry["info"], "type") == _RECORDED for entry in loaded):
        return recording_of("XDF", streams, events, notes, doubts)
    return recording_of(RECORDED_FORMAT, _with_held_words(streams), events, notes, doubts)


def _whole_chunks(file: IO[bytes]) -> int | None:
    """Where the last whole chunk ends, if a killed recorder has left half of one after it."""
    size, at = file.seek(0, io.SEEK_END), len(b"XDF:")
    while at < size:
        file.seek(at)
        length_bytes = file.read(1)[0]
        if length_bytes not in (1, 4, 8):
            return None
        end = at + 1 + length_bytes + int.from_bytes(file.read(length_bytes), "little")
        if end > size:
            return at
        at = end
    return None


def _with_held_words(streams: list[Stream]) -> list[Stream]:
    """The marks of activity, and a sender's words, become columns of the first stream that has samples."""
    held = [stream for stream in streams if stream.name.startswith(_HELD_STREAMS)]
    first = next((s for s in streams if s.channels and s.samples and s.name not in LOOP_STREAMS), None)
    if first is None or first.times_s is None:
        return streams
    text = {
        name: np.array([None, *words], object)[np.searchsorted(stream.times_s, first.times_s, "right")]
        for stream in held
        if stream.times_s is not None
        for name, words in stream.text.items()
    }
    return [replace(first, text=text) if stream is first else stream for stream in streams if stream not in held]


def _child(element: Any, *path: str) -> Any:
    for name in path:
        element = next(iter(element.get(name, ())), None) if isinstance(element, dict) else None
    return element


def _stream(entry: dict[str, Any], start_s: float) -> Stream:
    info = entry["info"]
    name = tidy(_child(info, "name") or "stream")
    count = int(_child(info, "channel_count"))
    limits.within(count, limits.MAX_COLUMNS, "channels")
    described = (_child(info, "desc", "channels") or {}).get("channel", [])
    described = described if len(described) == count else [None] * count
    channels = [tidy(_child(item, "label") or f"channel_{index + 1}") for index, item in enumerate(described)]
    units = [_child(item, "unit") for item in described]
    nominal_hz = float(_child(info, "nominal_srate") or 0) or None
    times_s = _rising(entry["time_stamps"] - start_s, nominal_hz)
    values, text = entry["time_series"], {}
    if _child(info, "channel_format") == "string":
        text = {
            channel: np.array([tidy(row[index]) or None for row in values], object)
            for index, channel in enumerate(channels)
        }
        channels, units, values = [], [], np.empty((len(times_s), 0))
    elif values.dtype.kind != "f":
        values = values.astype(float)
    with about(name):
        stream = stream_of(
            name,
            channels,
            values,
            units,
            times_s=times_s,
            rate_hz=timing.confirmed(nominal_hz, times_s),
            irregular=nominal_hz is None and _child(info, "type") != _RECORDED,
            text=text,
            origin=Origin("LSL", start_s),
        )
    return replace(stream, quoted_rate_hz=None if stream.rate_hz == nominal_hz else nominal_hz)


def _rising(times_s: Floats, nominal_hz: float | None) -> Floats:
    """Senders stamp whole chunks, which then overlap. Lay each run between two dropouts on a straight line."""
    steps_s = np.diff(times_s)
    if (steps_s >= 0).all():
        return times_s
    if -steps_s.min() > 1:
        return times_s  # no jitter, so it is reported
    if nominal_hz:
        dropouts = np.flatnonzero(steps_s > 3 / nominal_hz - 2 * steps_s.min()) + 1
        runs = [(np.arange(len(run)), run) for run in np.split(times_s, dropouts)]
        times_s = np.concatenate([np.polyval(np.polyfit(x, run, 1), x) if len(run) > 2 else run for x, run in runs])
    return np.maximum.accumulate(times_s)
