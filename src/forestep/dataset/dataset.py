"""A study's recordings, with their people and labels."""

from collections.abc import Container, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from forestep.loading.binding import bind
from forestep.recording import Recording
from forestep.runtime.model import ModelStream
from forestep.runtime.pipeline import Raw
from forestep.signals.block import Indices
from forestep.study.inputs import model_stream
from forestep.study.sensors import Sensor
from forestep.study.study import Study


@dataclass(frozen=True, eq=False)
class Trial:
    name: str
    subject: str
    recording: Recording  # with the study's corrections
    path: Path | None
    labels: Any = None  # the task's own type
    cache: dict[Any, Any] = field(default_factory=dict)  # features, which folds and candidates share


@dataclass(frozen=True, eq=False)
class Dataset:
    study: Study
    folder: Path  # of the data
    trials: tuple[Trial, ...]
    sensors: dict[str, tuple[Sensor, ...]]  # the model's, by stream
    rates_hz: dict[str, float]  # the model's, by stream
    notes: tuple[str, ...] = ()  # what was left out or looks odd, for the user
    validation: frozenset[str] = frozenset()  # trials that a split has set aside for tuning, and not for fitting

    @property
    def subjects(self) -> list[str]:
        return sorted({trial.subject for trial in self.trials})

    @property
    def people(self) -> Indices:
        """For each trial, its subject's place in `subjects`."""
        return np.searchsorted(self.subjects, [trial.subject for trial in self.trials])

    @property
    def model_sensors(self) -> list[Sensor]:
        """Of all streams, in order."""
        return [sensor for sensors in self.sensors.values() for sensor in sensors]

    @cached_property
    def streams(self) -> dict[str, ModelStream]:
        """The first part of any model of this data: inputs, and no features yet."""
        return {name: model_stream(sensors, self.rates_hz[name]) for name, sensors in self.sensors.items()}

    @property
    def paths(self) -> list[Path]:
        """The inputs, which no output may replace."""
        recorded = (path for trial in self.trials for path in (trial.path, *getattr(trial.recording, "files", ())))
        return [path for path in (self.study.path, *recorded) if path]

    def raw(self, trial: Trial) -> Raw:
        return bind(trial.recording, self.streams)

    def with_trials(self, trials: Iterable[Trial]) -> Self:
        return replace(self, trials=tuple(trials))

    def only(self, names: Container[str]) -> Self:
        """The trials of these names."""
        return self.with_trials(trial for trial in self.trials if trial.name in names)

    def with_sensors(self, names: Iterable[str]) -> Self:
        """The same labels, for a model that has only these sensors."""
        kept = set(names)
        sensors = {stream: tuple(s for s in group if s.name in kept) for stream, group in self.sensors.items()}
        return replace(self, sensors={stream: group for stream, group in sensors.items() if group})
