"""`calibrate`: from a model and a recording to a new model file."""

from forestep.calibration.preparing import input_paths, prepared, recording_name
from forestep.calibration.remounting import Calibration, calibrated
from forestep.errors import about
from forestep.files import PathLike
from forestep.loading.opening import RecordingLike
from forestep.runtime.recognizer import ModelLike
from forestep.runtime.saving import check_model_target
from forestep.study.study import StudyLike


def calibrate(
    model: ModelLike,
    recording: RecordingLike,
    *,
    study: StudyLike | None = None,
    rate_hz: float | None = None,
    out: PathLike | None = None,
) -> Calibration:
    """Find how a wearer's IMUs are mounted. Gives the model for that mounting, and what was found.

    `model`, `rate_hz`: as for `predict`.
    `recording`: 3 s of standing, then 10 s of walking or climbing, in any form that `predict` takes.
    `study`: describes the device that made the recording. The new model then takes that device's columns.
    `out`: a path for the new model. Without it nothing is written.
    """
    if out is not None:
        check_model_target(out, input_paths(model, [recording], study))
    model, raw = prepared(model, recording, study, rate_hz)
    with about(recording_name(recording)):
        calibration = calibrated(model, raw)
    if out is not None:
        calibration.model.save(out)
    return calibration
