"""A study's [[corrections]], applied to a recording's raw columns."""

from dataclasses import replace

from forestep.errors import ForestepError, did_you_mean
from forestep.loading.assembly import matching_columns, streams_of
from forestep.recording import Recording
from forestep.study.schema import matches_any
from forestep.study.study import Correction, Study


def corrected(study: Study, recording: Recording, name: str) -> Recording:
    """With each correction that names this recording, in the order written."""
    for correction in study.corrections:
        if matches_any(name, correction.recordings):
            recording = _corrected(recording, correction)
    return recording


def _corrected(recording: Recording, correction: Correction) -> Recording:
    streams = streams_of(recording, correction.stream) if correction.stream else list(recording.streams.values())
    if not streams:
        hint = did_you_mean(str(correction.stream), recording.streams)
        raise ForestepError(f'a correction names no stream "{correction.stream}". {hint}')
    channels = [channel for stream in streams for channel in stream.channels]
    for pattern in (*correction.columns, *correction.swap_with):
        if not any(matching_columns(stream.channels, pattern) for stream in streams):
            raise ForestepError(f'a correction names no column "{pattern}". {did_you_mean(pattern, channels)}')
    changed = {}
    for stream in streams:
        chosen, others = (
            list(dict.fromkeys(index for pattern in patterns for index in matching_columns(stream.channels, pattern)))
            for patterns in (correction.columns, correction.swap_with)
        )
        if correction.swap_with and (len(others) != len(chosen) or set(others) & set(chosen)):
            raise ForestepError("a correction's swap_with must name as many other columns, of the same stream.")
        if chosen:
            values = stream.values.astype(float)
            if others:
                values[:, chosen + others] = values[:, others + chosen]
            values[:, chosen] = values[:, chosen] * correction.scale + correction.offset
            changed[stream.name] = replace(stream, values=values)
    return replace(recording, streams=recording.streams | changed)
