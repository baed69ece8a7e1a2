"""`personalise` and `label` for the start task."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from forestep.calibration.device import device_study
from forestep.dataset import start
from forestep.dataset.dataset import Dataset, Trial
from forestep.errors import ForestepError
from forestep.files import PathLike
from forestep.loading.binding import RecordingLike
from forestep.recording import Recording
from forestep.runtime.model import Model
from forestep.runtime.pipeline import Raw
from forestep.study.study import Study, read_study
from forestep.training.start import personal as personal_start
from forestep.workflows.tasks import Adapted, as_stream


def adapted(model: Model, sources: list[RecordingLike], raws: Iterable[Raw], trials: PathLike | None) -> Adapted:
    return personal_start.adapted(model, _labelled_trials(model, sources, raws, trials))


def _labelled_trials(
    model: Model, sources: list[RecordingLike], raws: Iterable[Raw], table: PathLike | None
) -> Dataset:
    if not all(isinstance(source, str | os.PathLike) for source in sources):
        raise ForestepError("give a start model's trials as files or folders, named as in their table.")
    paths, task = [Path(source).absolute() for source in sources], start.start_task(read_study(model.about["study"]))
    table = paths[0].parent / Path(task.trials).name if table is None else Path(table).absolute()
    if not table.is_file():
        raise ForestepError(f"{table} does not exist. Give the table of recording, onset_s and direction as --trials.")
    study: Study = replace(read_study(device_study(model)), task=task.model_copy(update={"trials": str(table)}))
    trials = []
    for path, raw in zip(paths, raws, strict=True):
        streams = {name: as_stream(name, model.streams[name].channels, *samples) for name, samples in raw.items()}
        trials.append(Trial(path.name if path.is_dir() else path.stem, "wearer", Recording(path.name, streams), path))
    sensors = {
        name: tuple(study.sensors[sensor] for sensor in stream.sensors) for name, stream in model.streams.items()
    }
    rates_hz = {name: stream.clock.rate_hz for name, stream in model.streams.items()}
    dataset = start.labelled(Dataset(study, table.parent, tuple(trials), sensors, rates_hz))
    if len(dataset.trials) < len(trials):
        raise ForestepError(dataset.notes[0])
    return dataset
