"""`export`: a model in; C for a microcontroller, or ONNX, out."""

import os
from pathlib import Path
from typing import Any

from forestep.calibration.preparing import bound
from forestep.errors import ForestepError, did_you_mean
from forestep.exporting.c.project import DESCRIPTION, write_project
from forestep.exporting.c.self_test import LONGEST_S
from forestep.exporting.vectors import beginning, made_up
from forestep.files import PathLike, refuse_overwrite, staged
from forestep.loading.opening import RecordingLike
from forestep.runtime.recognizer import ModelLike, as_model

_FORMATS = ("onnx", "c")


def export(
    model: ModelLike, out: PathLike, *, format: str = "onnx", recording: RecordingLike | None = None, **options: Any
) -> Path:
    """Write a model for a controller that does not run Python, and give the path of the JSON file that describes it.

    `model`: a model file, a `Model` or a `Recognizer`.
    `out`: the folder to write.
    `format`: "onnx" for the fitted part alone, or "c" for all from the raw sample to the torque.
    `recording`: its first seconds become the test vectors. Without it they are simulated, and hold nobody's data.
    `options`: for "c", those of a `Controller`, such as `peak_nm`. Without any, the C is a recogniser alone.
    """
    if format not in _FORMATS:
        raise ForestepError(f'there is no format "{format}". {did_you_mean(str(format), _FORMATS)}')
    if format == "onnx":
        if options:
            raise ForestepError(f"ONNX holds no Controller, so {next(iter(options))} would be lost. Use --format c.")
        from forestep.exporting.onnx import bundle  # slow to import

        return bundle.export(model, out, recording=recording)
    sources = [
        Path(source) for source in (model, recording, options.get("law")) if isinstance(source, str | os.PathLike)
    ]
    model = as_model(model)
    raw = made_up(model, LONGEST_S) if recording is None else beginning(bound(model, recording), LONGEST_S)
    with staged(out, "export", whole=True) as folder:
        write_project(model, options, raw, recording is None, folder)
        refuse_overwrite([Path(out) / path.relative_to(folder) for path in folder.rglob("*.*")], sources)
    return Path(out) / DESCRIPTION
