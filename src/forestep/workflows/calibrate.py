"""`calibrate`: from a model and a recording to a new model file."""

from pathlib import Path

from forestep.calibration.preparing import input_paths, prepared, recording_name
from forestep.calibration.remounting import Calibration, calibrated
from forestep.errors import about
from forestep.files import PathLike, refuse_overwrite
from forestep.loading.binding import RecordingLike
from forestep.runtime.recognizer import ModelLike
from forestep.study.study import StudyLike


def calibrate(
    model: ModelLike,
    recording: RecordingLike,
    *,
    study: StudyLike | None = None,
    rate_hz: float | None = None,
    out: PathLike | None = None,
) -> Calibration:
    """From a recording with some standing and some walking or climbing. Saves the new model to `out` if given.

    The arguments are those of `predict`. With a `study`, the new model takes that device's columns.
    """
    if out is not None:
        refuse_overwrite([Path(out)], input_paths(model, [recording], study))
    model, raw = prepared(model, recording, study, rate_hz)
    with about(recording_name(recording)):
        calibration = calibrated(model, raw)
    if out is not None:
        calibration.model.save(out)
    return calibration
