"""`predict`: a model's decisions on whole recordings."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from forestep.calibration.device import device_study, for_device, regrouped
from forestep.calibration.remounting import calibrated
from forestep.decision_file import write_decisions
from forestep.errors import ForestepError, about
from forestep.files import PathLike, refuse_overwrite, staged
from forestep.progress import tracked
from forestep.runtime.intent import Legend
from forestep.runtime.model import Model
from forestep.runtime.pipeline import Pipeline, Raw
from forestep.runtime.recognizer import Recognizer, as_model
from forestep.study.assembly import input_files
from forestep.study.binding import RecordingLike, as_recording, bind, check_stated_rate, unit_contradictions
from forestep.study.corrections import corrected
from forestep.study.study import Study, StudyLike, read_study

ModelLike = PathLike | Model | Recognizer
DecisionTable = dict[str, NDArray[Any]]  # see `Legend.table`

_PIECE_ROWS = 8192
_HELD_BYTES = 2**22


def decide(model: Model, raw: Raw) -> DecisionTable:
    """Every decision, by the path that `step` takes. Of those made on one sample, the last stands."""
    return _joined(list(_decided_pieces(model, raw)))


def _decided_pieces(model: Model, raw: Raw) -> Iterator[DecisionTable]:
    """At least one, which may be empty."""
    pipeline = Pipeline(model.streams, model.head)
    legend = Legend(model.outputs, pipeline.fault_columns)
    held: list[DecisionTable] = []
    count = 0
    for times, features, rows in pipeline.replay(raw):
        if count >= _PIECE_ROWS and len(times):
            yield _newest(_joined(held), next_s=times[0])
            held, count = [], 0
        held.append(legend.table(times, features[:, legend.fault_columns].astype(np.int64), rows))
        count += len(times)
    yield _newest(_joined(held), next_s=np.inf)


def _newest(table: DecisionTable, next_s: float) -> DecisionTable:
    newest = np.diff(table["time_s"], append=next_s) > 0
    return table if newest.all() else {key: column[newest] for key, column in table.items()}


def _joined(pieces: list[DecisionTable]) -> DecisionTable:
    return {key: np.concatenate([piece.pop(key) for piece in pieces]) for key in list(pieces[0])}


def _joined_afterwards(pieces: Iterator[DecisionTable]) -> DecisionTable:
    """A long table waits in a scratch file until its last piece, by when the recording's memory is free for it."""
    healths = []  # the distinct ones of each piece, and its rows
    with SpooledTemporaryFile(_HELD_BYTES) as waiting:
        for piece in pieces:
            piece["health"], distinct = pd.factorize(piece["health"])
            healths.append((distinct, len(piece["health"])))
            waiting.writelines(column.data for column in piece.values())
        waiting.seek(0)
        total, start = sum(rows for _, rows in healths), 0
        table = {key: np.empty(total, object if key == "health" else column.dtype) for key, column in piece.items()}
        for distinct, rows in healths:
            for key, like in piece.items():
                column = np.frombuffer(waiting.read(rows * like.itemsize), like.dtype)
                table[key][start : start + rows] = distinct[column] if key == "health" else column
            start += rows
    return table


def as_frame(model: Model, table: DecisionTable) -> pd.DataFrame:
    return pd.DataFrame(_with_classes(model, table), copy=False)


def _with_classes(model: Model, table: DecisionTable) -> dict[str, Any]:
    return table | {o.key: pd.Categorical.from_codes(table[o.key], list(o.classes)) for o in model.outputs if o.classes}


def predict(
    model: ModelLike, recording: RecordingLike, *, study: StudyLike | None = None, rate_hz: float | None = None
) -> pd.DataFrame:
    """A row for each decision.

    `recording` is a path, Recording or DataFrame, DataFrames by stream, or an array in the order of the model's
    channels. `study` describes the device that made it, where that is not the model's own. `rate_hz` times a recording
    that has no clock; a bare array is otherwise at the model's rate, as in `step`.
    """
    return as_frame(model := as_model(model), _joined_afterwards(_predicted_pieces(model, recording, study, rate_hz)))


def _predicted_pieces(
    model: Model, recording: RecordingLike, study: StudyLike | None, rate_hz: float | None
) -> Iterator[DecisionTable]:
    if study is None:
        raw = bound(model, recording, rate_hz, only_sliced=True)
    else:
        model, raw = prepared(model, recording, study, rate_hz)
        if _needs_calibration(model):
            with about(recording_name(recording)):
                model = calibrated(model, raw).model
    require_calibration(model)
    yield from _decided_pieces(model, raw)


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
    paths = [Path(given) for given in recordings if isinstance(given, str | os.PathLike)]
    others = [Path(given) for given in (model, study) if isinstance(given, str | os.PathLike)]
    return [file for path in paths for file in input_files(path, written)] + others


def require_calibration(model: Model) -> None:
    if _needs_calibration(model):
        raise ForestepError(
            "the study has `align`, so the model does not know how the sensors are worn. Calibrate it first."
        )


def _needs_calibration(model: Model) -> bool:
    imus = device_study(model).get("imu", {})
    tables = [imus, *(imus.get(sensor, {}) for stream in model.streams.values() for sensor in stream.sensors)]
    return "calibration" not in model.about and any(table.get("align") for table in tables)


def predict_files(
    model: ModelLike,
    recordings: Iterable[PathLike],
    out: PathLike,
    *,
    study: StudyLike | None = None,
    rate_hz: float | None = None,
) -> list[Path]:
    """Write `out/<stem>.csv` for every recording, or nothing if any of them fails."""
    sources: dict[str, Path] = {}
    for path in map(Path, recordings):
        name = f"{path.resolve().name if path.is_dir() else path.stem}.csv"
        if other := next((known for key, known in sources.items() if key.casefold() == name.casefold()), None):
            raise ForestepError(f"{other} and {path} have one stem, and would both be written to {name}.")
        sources[name] = path
    written = [Path(out) / name for name in sources]
    refuse_overwrite(written, input_paths(model, sources.values(), study))
    model, study = as_model(model), None if study is None else read_study(study)
    with staged(out) as scratch:
        for name, path in tracked(sources.items(), "Predicting"):
            pieces = _predicted_pieces(model, path, study, rate_hz)
            write_decisions((_with_classes(model, piece) for piece in pieces), scratch / name)
    return written
