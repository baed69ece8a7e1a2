"""Writing that loses nothing: whole files or none, and never over an input."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from forestep.errors import ForestepError

PathLike = str | os.PathLike[str]


def refuse_overwrite(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Stop if an output is one of the inputs, or would land inside a folder that is one."""
    taken = set(map(_identity, inputs))
    for output in outputs:
        if taken.intersection(map(_identity, [output, *output.resolve().parents])):
            raise ForestepError(f"{output} would be written over or into an input. Choose another --out.")


def _identity(path: Path) -> object:
    """The same under any of a file's names: on a Mac, walk.csv is also WALK.CSV."""
    status = path.stat() if path.exists() else None
    return (status.st_dev, status.st_ino) if status and status.st_ino else path.resolve()


@contextmanager
def staged(folder: PathLike) -> Iterator[Path]:
    """A scratch folder whose files move into `folder` only if the block ends well."""
    folder = Path(folder).absolute()
    # On the same file system, so that each move is atomic.
    nearest = next(path for path in (folder, *folder.parents) if path.exists())
    if not nearest.is_dir():
        raise ForestepError(f"{nearest} is a file, but a folder is needed there.")
    scratch = Path(tempfile.mkdtemp(prefix=".forestep-", dir=nearest))
    try:
        yield scratch
        for path in sorted(path for path in scratch.rglob("*") if path.is_file()):
            target = folder / path.relative_to(scratch)
            target.parent.mkdir(parents=True, exist_ok=True)
            path.replace(target)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def atomic(path: PathLike) -> Iterator[Path]:
    """A scratch path that becomes `path` only if the block ends well."""
    path = Path(path)
    if path.is_dir():
        raise ForestepError(f"{path} is a folder. Give a file name.")
    with staged(path.parent) as scratch:
        yield scratch / path.name


def spreadsheet_text(text: str) -> str:
    """Keep a spreadsheet from running a user's text as a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) and not _is_number(text) else text


def _is_number(text: str) -> bool:
    return text.lstrip("+-").replace(".", "", 1).isdigit()
