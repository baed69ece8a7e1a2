"""Writes the study."""

import os
import re
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from forestep import readers
from forestep.errors import ForestepError, listed, printable
from forestep.files import PathLike, atomic
from forestep.intake.checks.finding import literal, toml_value
from forestep.intake.drafting.imu_settings import describe_imus
from forestep.intake.drafting.layout import FolderLayout, folder_layout, subject_pattern
from forestep.intake.drafting.spotting import Spotted, label_columns, spotted
from forestep.intake.drafting.vocabulary import identifier
from forestep.loading.assembly import streams_of
from forestep.readers.folder import combined
from forestep.readers.formats import read_path
from forestep.recording import Recording
from forestep.study.study import UNANSWERED, unanswered

_SAMPLED = 12  # recordings whose signals are looked at
_JOINTS = ("left_hip", "right_hip", "left_knee", "right_knee")


@dataclass(frozen=True)
class Draft:
    text: str
    recordings: list[str]
    sensors: list[str]
    questions: list[str]  # the keys that the user must fill in


def init(folder: PathLike, *, out: PathLike | None = None, rate_hz: float | None = None) -> Draft:
    """Draft a study of the recordings in `folder`. With `out`, write it there; an existing file is never replaced."""
    folder = Path(folder)
    if out is not None and Path(out).exists():
        raise ForestepError(f"{out} exists already, and may hold your answers. Choose another --out, or delete it.")
    layout = folder_layout(folder)
    unplaced = {name for stream in layout.streams for name in layout.unplaced(stream)}
    sampled = [files for name, files in layout.recordings.items() if name not in unplaced]
    recordings: list[Recording] = []
    for files in sampled[:: 1 + (len(sampled) - 1) // _SAMPLED]:
        parts = {stream: read_path(folder / file.path, rate_hz) for stream, file in files.items()}
        recordings.append(parts[""] if "" in parts else combined(parts))
    sensors = spotted(recordings, layout.streams)
    describe_imus([sensor for sensor in sensors if sensor.kind == "imu"], recordings, bool(unplaced))
    trials = next((name for name in layout.unused if Path(name).with_suffix("").as_posix().lower() == "trials"), None)
    used = _chosen(sensors, for_starts=trials is not None)
    labels = label_columns(recordings)
    needed = _needed_streams(layout, recordings[0], used, labels)
    home = Path(out).absolute().parent if out else Path()
    lines = [
        '# Drafted by `forestep init`. Replace each "?" with your answer, look over what is marked as likely,',
        "# and run `forestep check`. docs/study.md explains every key.",
        _line("title", folder.resolve().name),
        *_recordings(layout, _relative(folder, home), rate_hz),
        *_streams(layout, needed or layout.streams, rate_hz),
        *_sensors(sensors, used, recordings[0]),
        *(_start_task(folder, trials) if trials else _state_task(used, labels)),
    ]
    text = "".join(f"{printable(line)}\n" for line in lines)
    questions = list(unanswered(tomllib.loads(text)))
    if out is not None:
        with atomic(out) as scratch:
            scratch.write_text(text, encoding="utf-8")
    return Draft(text, list(layout.recordings), [sensor.name for sensor in used], questions)


def _needed_streams(
    layout: FolderLayout, recording: Recording, used: Sequence[Spotted], labels: dict[str, list[str]]
) -> list[str]:
    """Those that hold a sensor in use or a label."""
    places = (sensor.found_in(recording, next(iter(sensor.columns))) for sensor in used)
    holders = {place[0].name for place in places if place}
    holders |= {held.name for held in recording.streams.values() if labels.keys() & {*held.channels, *held.text}}
    return [stream for stream in layout.streams if any(held.name in holders for held in streams_of(recording, stream))]


def _relative(folder: Path, home: Path) -> str:
    with suppress(ValueError):  # another drive
        if not (relative := Path(os.path.relpath(folder.resolve(), home.resolve())).as_posix()).startswith("../../.."):
            return relative
    return folder.resolve().as_posix()


def _line(key: str, value: Any, comment: str = "") -> str:
    return f"{key} = {toml_value(value)}" + f"  # {comment}" * bool(comment)


def _recordings(layout: FolderLayout, folder: str, rate_hz: float | None) -> Iterator[str]:
    names = list(layout.recordings)
    files = [file for parts in layout.recordings.values() for file in parts.values()]
    formats = ", ".join(dict.fromkeys(file.format for file in files))
    yield from ("", f"[recordings]  # {len(names)} found ({formats}): {listed(names, 2)}", _line("folder", folder))
    if not layout.streams:
        patterns = sorted({"*/" * file.path.count("/") + f"*{Path(file.path).suffix.lower()}" for file in files})
        patterns = [f"{pattern}/" if pattern.endswith("*") else pattern for pattern in patterns]  # ROS 2 bags
        yield _line("files", patterns)
        caught = [path for path in layout.unused if any(Path(path.lower()).match(pattern) for pattern in patterns)]
        if strays := [literal(Path(path).with_suffix("").as_posix()) for path in caught]:
            yield _line("exclude", strays)
    for path, reason in list(layout.unused.items())[:10]:
        yield f"# Not used as a recording: {path}: {reason}"
    pattern, shown = subject_pattern(names)
    if shown:
        yield _line("subject", pattern, f"likely: where the person stands in a name such as {names[0]}")
    else:
        guess = f"{toml_value(pattern)} if that part of each name is the person, or " if pattern else ""
        yield _line("subject", UNANSWERED, f'whose recordings these are: {guess}"s01" for one person')
    if not any(file.timed for file in files) or (not layout.streams and not all(file.timed for file in files)):
        yield _line("rate_hz", rate_hz or UNANSWERED, "samples a second; the files have no clock and state no rate")


def _streams(layout: FolderLayout, needed: Sequence[str], rate_hz: float | None) -> Iterator[str]:
    for stream in layout.streams:
        lines = _stream(layout, stream, needed[0], rate_hz)
        yield ""
        yield from lines if stream in needed else (f"# {line}" for line in lines)


def _stream(layout: FolderLayout, stream: str, reference: str, rate_hz: float | None) -> Iterator[str]:
    first = next(iter(layout.recordings.values()))
    file = first[stream]
    yield f"[streams.{stream}]  # {file.format}"
    if isinstance(pattern := layout.file_of(stream), str):
        yield _line("file", pattern)
    for name, path in pattern.items() if isinstance(pattern, dict) else ():
        choices = " or ".join(part.path for part in layout.recordings[name].values() if part.sensor)
        comment = f"which sat where {file.sensor} did: {choices}" * (path == UNANSWERED)
        yield _line(f"file.{toml_value(name)}", path, comment)
    if not file.timed and any(other.timed for other in first.values()):
        yield _line("rate_hz", rate_hz or UNANSWERED, "samples a second; these files have no clock")
    if stream != reference and file.clock != first[reference].clock:
        yield "# Unless the two began at the same instant, also give offset_s, trigger or motion: docs/checking.md."
        yield _line("align_to", UNANSWERED, f'"{reference}", whose clock these files do not share')


def _chosen(sensors: Sequence[Spotted], for_starts: bool) -> list[Spotted]:
    """The start task takes all. Leg phase needs only the legs, and every further sensor must be worn in use too."""
    legs = [sensor for sensor in sensors if sensor.kind == "imu" and sensor.name.endswith(("thigh", "shank"))]
    imus = legs or [sensor for sensor in sensors if sensor.kind == "imu"]
    angles = [sensor for sensor in sensors if sensor.kind == "angle" and not sensor.name[-1].isdigit()]
    return list(sensors) if for_starts else imus or angles or list(sensors)


def _sensors(sensors: Sequence[Spotted], used: Sequence[Spotted], recording: Recording) -> Iterator[str]:
    for kind in dict.fromkeys(sensor.kind for sensor in used):
        alike = [sensor for sensor in used if sensor.kind == kind]
        # What all of a kind share is said, and asked, once.
        shared = {
            key: entry
            for key, entry in alike[0].keys.items()
            if all(sensor.keys.get(key, (None,))[0] == entry[0] for sensor in alike)
            and (entry[0] != UNANSWERED or all(sensor.keys[key] == entry for sensor in alike) or "counts" in key)
            and len(alike) > 1
        }
        if shared:
            yield from ("", f"[{kind}]", *(_line(key, *entry) for key, entry in shared.items()))
        for sensor in alike:
            yield from ("", *_table(sensor, shared))
    if spare := [sensor for sensor in sensors if sensor not in used]:
        yield from ("", "# Also in the files. Remove the # to use one; labels_only = true keeps it out of the model.")
        for sensor in spare[:24]:
            yield from (f"# {line}" for line in _table(sensor, {}))
    if not used:
        columns = [channel for stream in recording.streams.values() for channel in stream.channels]
        yield from ("", f"[signal.input]  # no sensor was recognised among: {listed(columns, 20)}")
        yield _line("column", UNANSWERED, "used as it is; for an IMU, an angle, EMG or force, see docs/study.md")


def _table(sensor: Spotted, shared: dict[str, Any]) -> Iterator[str]:
    yield f"[{sensor.kind}.{sensor.name}]"
    if sensor.stream and "stream" not in sensor.keys:
        yield _line("stream", sensor.stream)
    yield from (_line(key, *entry) for key, entry in sensor.keys.items() if key not in shared)


def _start_task(folder: Path, trials: str) -> Iterator[str]:
    direction = UNANSWERED
    with suppress(ForestepError):
        sheet = readers.read_sheet(folder / trials)
        if "direction" in sheet:
            words = [word for word in sheet["direction"] if word.lower() not in ("", "none", "null")]
            direction = "degrees" if all(re.fullmatch(r"[-+\d.,]+", word) for word in words) else "class"
    yield from ("", "[task]", _line("kind", "start", "from rest: when a movement starts, and which way"))
    yield _line("trials", trials, "recording, onset_s, direction")
    yield _line("direction", direction, '"degrees" or "class"')


def _state_task(used: Sequence[Spotted], labels: dict[str, list[str]]) -> Iterator[str]:
    yield from ("", "[task]", _line("kind", "state", "a class at every instant"))
    yield from (_line("horizons_ms", [100], "and this far ahead"), "", "[task.targets]")
    names = {sensor.name for sensor in used if sensor.kind == "angle" or "gyro" in sensor.columns}
    rules, spare = [], []
    for joint in _JOINTS:
        side, kind = joint.split("_")
        line = f'{joint}_phase = {{ joint = "{joint}" }}'
        if joint in names or (kind == "hip" and f"{side}_thigh" in names):
            rules.append(f"{line}  # flexion, extension or transition, by rule")
        elif kind == "knee" and {f"{side}_thigh", f"{side}_shank"} <= names:
            spare.append(line)
    columns = [
        f"{identifier(name) or 'label'} = {{ column = {toml_value(name)} }}  # {listed(classes, 6)}"
        for name, classes in labels.items()
    ]
    if not rules and not columns:
        rules = list(_open_targets(used))
    yield from rules or columns
    yield from (f"# {line}" for line in (spare + columns if rules else spare))


def _open_targets(used: Sequence[Spotted]) -> Iterator[str]:
    angles = [sensor.name for sensor in used if sensor.kind == "angle"]
    gyros = [sensor.name for sensor in used if "gyro" in sensor.columns and {"sagittal", "align"} & set(sensor.keys)]
    if angles:
        yield f'phase = {{ joint = "?", angle = "{angles[0]}" }}  # the joint: {", ".join(_JOINTS)}'
    elif len(gyros) > 2:
        yield "# Or rename the sensors left_thigh, left_shank and so on, which also lets a model mirror the legs."
        for joint in _JOINTS[:2]:
            yield f'{joint}_phase = {{ joint = "{joint}", thigh = "?" }}  # which is on that thigh: {listed(gyros, 8)}'
    elif "thigh" in gyros:
        yield 'phase = { joint = "?", thigh = "thigh" }  # "left_hip" or "right_hip"'
    elif gyros:
        comment = f'"left_hip" or "right_hip", and the sensor on that thigh: {listed(gyros)}'
        yield f'phase = {{ joint = "?", thigh = "?" }}  # {comment}'
    else:
        yield 'label = { intervals = "?" }  # a file of recording, start, end and label; or column = "..."'
