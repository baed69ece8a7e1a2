"""`personalise` and `label` for the start task."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from forestep.dataset import start
from forestep.dataset.dataset import Dataset, Trial
from forestep.dataset.start_table import as_csv
from forestep.errors import ForestepError, about
from forestep.files import PathLike
from forestep.intake.load import DataLike, read_trials
from forestep.loading.opening import RecordingLike
from forestep.recording import Recording
from forestep.report.start_labels import labelled_starts
from forestep.runtime.model import Model, device_study
from forestep.runtime.pipeline import Raw
from forestep.study.study import StudyLike, read_study
from forestep.training.start import personal
from forestep.workflows.tasks import Adapted, as_stream

label_figure = labelled_starts


def adapted(model: Model, sources: list[RecordingLike], raws: Iterable[Raw], trials: PathLike | None) -> Adapted:
    return personal.adapted(model, _labelled_trials(model, sources, raws, trials))


def _labelled_trials(
    model: Model, sources: list[RecordingLike], raws: Iterable[Raw], table: PathLike | None
) -> Dataset:
    if not all(isinstance(source, str | os.PathLike) for source in sources):
        raise ForestepError("give a start model's trials as files or folders, named as in their table.")
    paths, task = [Path(source).absolute() for source in sources], start.start_task(read_study(model.about["study"]))
    table = paths[0].parent / Path(task.trials).name if table is None else Path(table).absolute()
    if task.needs_table and not table.is_file():
        raise ForestepError(f"{table} does not exist. Give the table of recording, onset_s and direction as --trials.")
    study = replace(
        read_study(device_study(model)), task=task.model_copy(update={"trials": str(table), "labels": None})
    )
    trials = []
    for path, raw in zip(paths, raws, strict=True):
        streams = {name: as_stream(name, model.streams[name].channels, *samples) for name, samples in raw.items()}
        trials.append(Trial(path.name if path.is_dir() else path.stem, "wearer", Recording(path.name, streams), path))
    sensors = {
        name: tuple(study.sensors[sensor] for sensor in stream.sensors) for name, stream in model.streams.items()
    }
    rates_hz = {name: stream.clock.rate_hz for name, stream in model.streams.items()}
    dataset = start.labelled(Dataset(study, table.parent, tuple(trials), sensors, rates_hz))
    for note in (note for note in dataset.notes if note.startswith(start.LEFT_OUT)):
        raise ForestepError(note)
    return dataset


def labelled_recordings(study: StudyLike | Dataset, data: DataLike) -> Dataset:
    """Also those that training would leave out, since they need correcting most."""
    if isinstance(study, Dataset):
        wholes = {whole.name: whole for whole in (trial.labels.whole or trial for trial in study.trials)}
        return start.whole_recordings(study.with_trials(wholes.values()))
    study = read_study(study)
    with about(study.name):
        return start.whole_recordings(read_trials(study, data))


def label_file(dataset: Dataset, trial: Trial) -> bytes:
    return as_csv(trial.labels.rows, start.start_task(dataset.study))
