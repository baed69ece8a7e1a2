"""`personalise`: a model and a little of one wearer's data in, a model for that wearer out."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from forestep.calibration.device import device_study
from forestep.calibration.inputs import signal_columns, signals
from forestep.dataset import start
from forestep.dataset.dataset import Dataset, Trial
from forestep.dataset.phase_rule import phase_track
from forestep.dataset.state import state_task
from forestep.dataset.track import Track
from forestep.errors import ForestepError, about
from forestep.files import PathLike, refuse_overwrite
from forestep.prediction import ModelLike, input_paths, prepared, recording_name, require_calibration
from forestep.recording import Recording, Stream
from forestep.runtime.model import Model
from forestep.runtime.pipeline import Raw
from forestep.study.binding import RecordingLike
from forestep.study.sensors import Sensor
from forestep.study.sensors.angle import Angle
from forestep.study.sensors.imu import Imu
from forestep.study.study import Study, StudyLike, read_study
from forestep.training import personal_start, personal_state


@dataclass(frozen=True, eq=False)
class Personalisation:
    """The new model, and how its check went. `str` gives the lines that the command prints."""

    model: Model

    @property
    def found(self) -> dict[str, Any]:
        return self.model.about["personalisation"]

    @property
    def kept(self) -> bool:
        """False where the general model did better in every check, and is unchanged."""
        return any(check["kept"] for check in self.found["checks"])

    def __str__(self) -> str:
        found = self.found
        amount = f"{found['seconds']:.0f} s" if "seconds" in found else f"{found['trials']} trials"
        lines = [f"From {amount}, each part scored with the rest to learn from:"] + [
            f"{own['what']}: {own['general']:.1f}{own['unit']} before, {own['personal']:.1f}{own['unit']} after: "
            + ("kept" if own["kept"] else "not kept")
            for own in found["checks"]
        ]
        return "\n".join(lines + ["The general model did as well, and is unchanged."] * (not self.kept))


def personalise(
    model: ModelLike,
    recordings: RecordingLike | Iterable[RecordingLike],
    *,
    trials: PathLike | None = None,
    study: StudyLike | None = None,
    rate_hz: float | None = None,
    out: PathLike | None = None,
) -> Personalisation:
    """Adapt to one wearer, and save to `out` if given. `recordings` is one, or several; `study` is as for `predict`.

    A state model takes about a minute of the activity, and labels it by its study's rule. A start model takes files
    of a few trials, which the table `trials` labels; by default that is the study's own, beside the files.
    """
    sources = list(recordings) if isinstance(recordings, list | tuple | set | Iterator) else [recordings]
    if not sources:
        raise ForestepError("give at least one recording of the wearer.")
    if out is not None:
        refuse_overwrite([Path(out)], input_paths(model, sources, study) + ([Path(trials)] if trials else []))
    models, raws = zip(*(prepared(model, source, study, rate_hz) for source in sources), strict=True)
    require_calibration(general := models[0])
    if "personalisation" in general.about:
        raise ForestepError("this model is a wearer's own already. Start from the general one.")
    if general.task == "state":
        if trials is not None:
            raise ForestepError("a table of trials is for a model of starts. Phases are labelled by rule.")
        with about(recording_name(sources[0]) if len(sources) == 1 else "the recordings"):
            personal, found = personal_state.adapted(general, [(raw, _by_rule(general, raw)) for raw in raws])
    else:
        personal, found = personal_start.adapted(general, _labelled_trials(general, sources, raws, trials))
    personal = replace(personal, about=general.about | {"personalisation": found})
    if out is not None:
        personal.save(out)
    return Personalisation(personal)


def _by_rule(model: Model, raw: Raw) -> dict[str, Track]:
    """From the signals as the model sees them, so that a calibration counts for the labels too."""
    study, streams = read_study(model.about["study"]), {}
    sensors: dict[str, Sensor] = {}
    for name, stream in model.streams.items():
        streams[name] = _as_stream(name, stream.signals, *signals(stream, raw[name]))
        for sensor in (study.sensors[own] for own in stream.sensors):
            name_and_delay: dict[str, Any] = {"name": sensor.name, "delay_ms": sensor.delay_ms}
            if isinstance(sensor, Angle):
                sensors[sensor.name] = Angle(column="{sensor}.angle", unit="deg", flexion="positive", **name_and_delay)
            elif isinstance(sensor, Imu) and sensor.oriented and len(signal_columns(stream, f"{sensor.name}.gyro_")):
                gyro = "{sensor}.gyro_{axis}"
                sensors[sensor.name] = Imu(gyro=gyro, gyro_unit="deg/s", sagittal="z", up="y", **name_and_delay)
    tracks = {}
    for name, target in state_task(study).targets.items():
        if target.joint:
            with about(f"target {name}"):
                # The wearer's recording need not begin at rest, as those of the study did.
                tracks[name] = phase_track(Recording("", streams), target.model_copy(update={"rest_s": None}), sensors)
    return tracks


def _as_stream(name: str, channels: tuple[str, ...], times_s: np.ndarray, rows: np.ndarray) -> Stream:
    return Stream(name, channels, rows[:, : len(channels)], (None,) * len(channels), times_s, None)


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
        streams = {name: _as_stream(name, model.streams[name].channels, *own) for name, own in raw.items()}
        trials.append(Trial(path.name if path.is_dir() else path.stem, "wearer", Recording(path.name, streams), path))
    sensors = {name: tuple(study.sensors[own] for own in stream.sensors) for name, stream in model.streams.items()}
    rates_hz = {name: stream.clock.rate_hz for name, stream in model.streams.items()}
    dataset = start.labelled(Dataset(study, table.parent, tuple(trials), sensors, rates_hz))
    if len(dataset.trials) < len(trials):
        raise ForestepError(dataset.notes[0])
    return dataset
