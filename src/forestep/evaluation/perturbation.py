"""Recordings as a worse sensor would have made them."""

import zlib
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from forestep import readers
from forestep.dataset.dataset import Dataset, Trial
from forestep.loading.binding import find_stream, raw_columns
from forestep.recording import Floats


def spreads(dataset: Dataset) -> dict[str, Floats]:
    """By sensor, each raw column's standard deviation: the root of its mean variance within recordings."""
    found = {}
    for stream, sensors in dataset.sensors.items():
        for sensor in sensors:
            columns = sensor.columns()
            tables = (
                raw_columns(find_stream(t.recording, list(columns), stream), columns).rows for t in dataset.trials
            )
            variances = np.ma.stack([np.ma.masked_invalid(rows).var(0) for rows in tables])
            found[sensor.name] = np.sqrt(variances.mean(0).filled(0))
    return found


def with_sensor_error(dataset: Dataset, trial: Trial, sizes: Mapping[str, Floats], bias: bool, seed: int) -> Trial:
    """White noise with these standard deviations, or a bias of these sizes and either sign. The labels stay."""
    rng, streams = np.random.default_rng([seed, zlib.crc32(trial.name.encode())]), dict(trial.recording.streams)
    for name, size in sizes.items():
        sensor = dataset.study.sensors[name]
        stream = streams[find_stream(trial.recording, list(sensor.columns()), sensor.stream).name]
        columns = [readers.find_channel(stream.channels, column) for column in sensor.columns()]
        values = stream.values.astype(float)
        values[:, np.array(columns)] += size * (
            rng.choice([-1, 1], len(size)) if bias else rng.normal(size=(len(values), len(size)))
        )
        streams[stream.name] = replace(stream, values=values)
    return replace(trial, recording=replace(trial.recording, streams=streams), cache={})
