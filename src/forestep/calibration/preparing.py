"""Brings a model and a recording together, also where another device made the recording."""

import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from forestep.calibration.device import for_device, regrouped
from forestep.errors import ForestepError, about
from forestep.files import paths_among
from forestep.loading.binding import bind, check_stated_rate, unit_contradictions
from forestep.loading.corrections import corrected
from forestep.loading.locating import input_files
from forestep.loading.opening import RecordingLike, as_recording
from forestep.runtime.model import Model, device_study
from forestep.runtime.pipeline import Raw
from forestep.runtime.recognizer import ModelLike, as_model
from forestep.study.study import Study, StudyLike, read_study


def prepared(
    model: ModelLike, source: RecordingLike, study: StudyLike | None = None, rate_hz: float | None = None
) -> tuple[Model, Raw]:
    """The model for the study's device, if one is given, and the recording as that model takes it."""
    if study is None:
        return (model := as_model(model)), bound(model, source, rate_hz)
    model = for_device(model, study := read_study(study))
    return model, bound(model, source, rate_hz, study)


def bound(
    model: Model,
    source: RecordingLike,
    rate_hz: float | None = None,
    corrections: Study | None = None,
    only_sliced: bool = False,
) -> Raw:
    """A recording, read and checked as the model needs it. See `bind` for `only_sliced`."""
    first, written, name = next(iter(model.streams.values())), device_study(model), recording_name(source)
    usual_hz = written.get("recordings", {}).get("rate_hz")
    if "device" in model.about:  # the model's own rate says nothing of another device's
        rate_hz = usual_hz if rate_hz is None else rate_hz
    elif isinstance(source, np.ndarray | list):
        usual_hz = first.clock.rate_hz
    recording = as_recording(source, name, first.channels, usual_hz if rate_hz is None else rate_hz, written)
    with about(name):
        check_stated_rate(recording, rate_hz)
        if corrections is not None:
            recording = corrected(corrections, recording, recording.name)
        if "device" in model.about:
            recording = regrouped(model, read_study(written), recording)
        raw = bind(recording, model.streams, only_sliced)
        # One odd sensor among sound ones is a fault for the health column; all of a kind is the file's unit.
        found = unit_contradictions(raw, model.streams)
        for kind in ("acc_x", "gyro_x"):
            if (reasons := [reason for signal, reason in found.items() if signal.endswith(kind)]) and all(reasons):
                raise ForestepError(str(reasons[0]))
    return raw


def recording_name(source: RecordingLike) -> str:
    return Path(source).name if isinstance(source, str | os.PathLike) else "recording"


def input_paths(model: ModelLike, recordings: Iterable[RecordingLike], study: StudyLike | None) -> list[Path]:
    """Every file that is read, which no output may replace."""
    written = device_study(as_model(model)) if study is None else read_study(study).written
    files = [file for path in paths_among(*recordings) for file in input_files(path, written)]
    return files + paths_among(model, study)


def require_calibration(model: Model) -> None:
    if needs_calibration(model):
        raise ForestepError(
            "the study has `align`, so the model does not know how the sensors are worn. Calibrate it first."
        )


def needs_calibration(model: Model) -> bool:
    imus = device_study(model).get("imu", {})
    tables = [imus, *(imus.get(sensor, {}) for stream in model.streams.values() for sensor in stream.sensors)]
    return "calibration" not in model.about and any(table.get("align") for table in tables)
