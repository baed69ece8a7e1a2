"""A stream's inputs, with limits for its sensors' health and mounting. Every model of the same data shares them."""

from dataclasses import replace
from typing import cast

from forestep.dataset.dataset import Dataset
from forestep.loading.binding import bind
from forestep.signals.block import Chain
from forestep.signals.inputs.health import Health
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
    health = cast(Health, stream.inputs[0])
    recordings = [bind(trial.recording, {name: stream})[name] for trial in dataset.trials]
    for trial, recording in zip(dataset.trials, recordings, strict=True):
        if key not in trial.cache:
            trial.cache[key] = health_extremes(health, recording)
    health = fit_health(health, (trial.cache[key] for trial in dataset.trials))
    stream = replace(stream, inputs=(health, *stream.inputs[1:]))
    stream, notes = fit_mounting(stream, dataset.sensors[name], recordings, not dataset.study.task.from_rest)
    if not dataset.study.task.from_rest:
        stream = fit_sides(stream, dataset.sensors[name], recordings, dataset.people)
    return stream.inputs, notes
