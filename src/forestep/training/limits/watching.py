"""A stream's inputs, with limits for its sensors' health and mounting. Every model of the same data shares them."""

from forestep.calibration.inputs import with_block
from forestep.dataset.dataset import Dataset
from forestep.loading.binding import bind
from forestep.signals.block import Chain
from forestep.training.limits.health import fit_health, health_extremes
from forestep.training.limits.mounting import fit_mounting
from forestep.training.limits.sides import fit_sides


def watched_inputs(dataset: Dataset, name: str) -> tuple[Chain, list[str]]:
    """The blocks, and notes for the user."""
    cache = dataset.trials[0].cache
    key = "watched", _described(dataset, name), tuple(trial.name for trial in dataset.trials)
    if key not in cache:
        cache[key] = _fit(dataset, name)
    return cache[key]


def _described(dataset: Dataset, name: str) -> str:
    return repr((dataset.sensors[name], dataset.rates_hz[name]))


def _fit(dataset: Dataset, name: str) -> tuple[Chain, list[str]]:
    stream, key = dataset.streams[name], ("health extremes", _described(dataset, name))
    recordings = [bind(trial.recording, {name: stream})[name] for trial in dataset.trials]
    for trial, recording in zip(dataset.trials, recordings, strict=True):
        if key not in trial.cache:
            trial.cache[key] = health_extremes(stream.health, recording)
    health = fit_health(stream.health, (trial.cache[key] for trial in dataset.trials))
    sensors, has_strides = dataset.sensors[name], not dataset.study.task.from_rest
    stream, notes = fit_mounting(with_block(stream, health), sensors, recordings, direction=has_strides)
    if has_strides:
        stream = fit_sides(stream, sensors, recordings, dataset.people)
    return stream.inputs, notes
