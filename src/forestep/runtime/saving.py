"""Writes the model file: a zip of one JSON document and the arrays that it names."""

import dataclasses
import io
import json
import zipfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from forestep.errors import ForestepError
from forestep.files import PathLike, atomic, refuse_overwrite

FORMAT_VERSION = 1
DOCUMENT = "model.json"


def check_model_target(path: PathLike, inputs: Iterable[Path] = ()) -> None:
    """A model may only replace another, which is no input. A model file tells what it is, so it needs no ledger."""
    refuse_overwrite([path := Path(path)], inputs)
    if path.is_file() and path.stat().st_size:
        with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
            if archive.namelist()[:1] == [DOCUMENT]:
                return
        raise ForestepError(f"{path} will not be replaced, as it is no forestep model. Choose another --out.")


def save_model(model: object, path: PathLike) -> None:
    check_model_target(path)
    members: dict[str, bytes] = {}

    def encode(value: Any) -> Any:
        if dataclasses.is_dataclass(value):
            fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
            return {"block": value.kind, **fields} if hasattr(value, "new_state") else fields  # type: ignore[union-attr]
        if isinstance(value, np.generic):
            return value.item()
        if isinstance(value, bytes):
            name, content = f"{len(members)}.onnx", value
        else:
            np.save(buffer := io.BytesIO(), value, allow_pickle=False)
            name, content = f"{len(members)}.npy", buffer.getvalue()
        members[name] = content
        return {"member": name}

    document = json.dumps({"format_version": FORMAT_VERSION, **encode(model)}, default=encode, indent=1)
    with atomic(path, None) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for name, content in {DOCUMENT: document.encode(), **members}.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)  # undated: equal fits, equal files
