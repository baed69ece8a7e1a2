"""Finds the files that a study's [streams] name."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from forestep.errors import ForestepError
from forestep.readers.folder import is_hidden
from forestep.study.parts import RECORDING, Part
from forestep.study.study import read_study


def grouped_recordings(parts: Mapping[str, Part], folder: Path) -> dict[str, Path]:
    """One file of each recording that the patterns name; the others are found from it."""
    found: dict[str, Path] = {}
    for part in parts.values():
        for path in _files_in(part, folder, None) if part.names_recordings else ():
            if belonging := _recording_of(part, path):
                found.setdefault(belonging[0], path)
        for name, file in part.file.items() if isinstance(part.file, dict) else ():
            if not _files_in(part, folder, name):
                raise ForestepError(f'{folder} has no file "{file}".')
    return dict(sorted(found.items()))


def locate(parts: Mapping[str, Part], source: Path) -> tuple[str, dict[str, Path]]:
    """The name and files of the recording given by its folder, or by any one of its files."""
    source = source.absolute()
    if not source.exists():
        raise ForestepError(f"{source}: there is no such file or folder.")
    belonging = next(filter(None, (_recording_of(part, source) for part in parts.values())), None)
    if belonging is None and not source.is_dir():
        raise ForestepError(f"{source.name} fits the `file` of no stream: {', '.join(parts)}.")
    name, folder = belonging or (source.resolve().name, source)
    files: dict[str, Path] = {}
    for stream, part in parts.items():
        found = _files_in(part, folder, name if belonging else None)
        if len(found) > 1:
            raise ForestepError(f"{name}: both {found[0].name} and {found[1].name} fit streams.{stream}.file.")
        if found and (taken := next((other for other in files if files[other] == found[0]), None)):
            raise ForestepError(f"{name}: {found[0].name} fits both streams.{taken} and streams.{stream}.")
        if found:
            files[stream] = found[0]
    if not files:
        raise ForestepError(f"nothing in {source} fits the `file` of a stream: {', '.join(parts)}.")
    return name, files


def input_files(source: Path, written: Mapping[str, Any] | None) -> list[Path]:
    """Every file that is read for this recording, so that no output replaces one."""
    if not written or not written.get("streams"):
        return [source]
    return [source, *locate(read_study(written).streams, source)[1].values()]


def _recording_of(part: Part, path: Path) -> tuple[str, Path] | None:
    """The recording that a file belongs to, and the folder that the pattern starts from."""
    for name, pattern in (part.file if isinstance(part.file, dict) else {"": part.file}).items():
        depth = len(Path(pattern).parts)
        match = _expression(pattern).fullmatch("/".join(path.parts[-depth:]))
        if match and depth <= len(path.parents):
            return name or match.groupdict().get("recording") or path.parent.name, path.parents[depth - 1]
    return None


def _files_in(part: Part, folder: Path, recording: str | None) -> list[Path]:
    """Those of one recording, or with None of all."""
    if isinstance(part.file, dict):
        patterns = [pattern for name, pattern in part.file.items() if recording in (name, None)]
    else:
        patterns = [part.file]
    found = []
    for pattern in patterns:
        expression = _expression(pattern if recording is None else pattern.replace(RECORDING, recording))
        for path in folder.glob("/".join("*" * len(Path(pattern).parts))):
            if expression.fullmatch(path.relative_to(folder).as_posix()) and not is_hidden(path):
                found.append(path)
    return sorted(found)


def _expression(pattern: str) -> re.Pattern[str]:
    expression = re.escape(Path(re.sub(r"\*+", "*", pattern)).as_posix()).replace(r"\*", "[^/]*").replace(r"\?", "[^/]")
    placeholder = re.escape(RECORDING)
    expression = expression.replace(placeholder, "(?P<recording>[^/]+)", 1).replace(placeholder, "(?P=recording)")
    return re.compile(expression, re.IGNORECASE)
