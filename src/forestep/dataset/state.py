"""Labels for the state task."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from forestep import readers
from forestep.dataset.dataset import Dataset, Trial
from forestep.dataset.label_files import corrected_files, interval_track, labels_folder, read_intervals
from forestep.dataset.phase_rule import phase_track
from forestep.dataset.track import MAX_CLASSES, UNLABELLED, Track
from forestep.errors import ForestepError, about, did_you_mean
from forestep.loading.binding import clock_of, find_stream
from forestep.progress import tracked
from forestep.recording import Floats, Recording
from forestep.study.study import Study
from forestep.study.tasks.state import PHASES, StateTask, Target


@dataclass(frozen=True, eq=False)
class StateLabels:
    tracks: dict[str, Track]  # by target; a target's classes are the same in every trial
    activity: Track | None = None  # what the study's focus is read from
    focus_codes: tuple[int, ...] = ()

    def in_focus(self, times_s: Floats) -> NDArray[np.bool_]:
        """Everywhere, in a study with no focus."""
        if self.activity is None:
            return np.ones(len(times_s), dtype=bool)
        return np.isin(self.activity.at(times_s), self.focus_codes)


def state_task(study: Study) -> StateTask:
    if not isinstance(study.task, StateTask):
        raise ForestepError(f"{study.name}: this needs a study of the state task.")
    return study.task


def horizon_s(horizon_ms: int, rate_hz: float) -> float:
    """The nearest whole number of samples."""
    return round(horizon_ms / 1000 * rate_hz) / rate_hz


def labelled(dataset: Dataset) -> Dataset:
    task, trials, notes = state_task(dataset.study), dataset.trials, list(dataset.notes)
    folder = labels_folder(dataset.study)
    corrected = corrected_files(folder, [trial.name for trial in trials]) if folder else {}
    if corrected:
        notes.append(f"Labels corrected in {cast(Path, folder).name} are used for: {', '.join(corrected)}.")
    source = _Source(dataset)
    found = [source.tracks(trial, corrected.get(trial.name)) for trial in tracked(trials, "Labelling")]
    tracks = {}
    for name, target in task.targets.items():
        with about(f"target {name}"):
            tracks[name] = _with_common_classes(
                [by_target[name] for by_target in found], PHASES if target.joint else None
            )
        if bare := [t.name for t, track in zip(trials, tracks[name], strict=True) if track.codes.max() == UNLABELLED]:
            notes.append(f"{len(bare)} recordings have no label for {name}: {', '.join(bare)}.")
    activities, focus_codes = _activities(dataset, tracks, notes)
    labels = [
        StateLabels({name: by_trial[i] for name, by_trial in tracks.items()}, activities[i], focus_codes)
        for i in range(len(trials))
    ]
    trials = tuple(replace(trial, labels=made) for trial, made in zip(trials, labels, strict=True))
    return replace(dataset, trials=trials, notes=tuple(notes))


class _Source:
    """Makes each trial's tracks, reading a shared interval file once."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset, self._targets = dataset, state_task(dataset.study).targets
        self._read = cache(read_intervals)

    def tracks(self, trial: Trial, corrections: Path | None) -> dict[str, Track]:
        tracks = {}
        for name, target in self._targets.items():
            with about(f"target {name}: {trial.name}"):
                tracks[name] = self._track(trial, name, target)
        if corrections is None:
            return tracks
        intervals = read_intervals(corrections)
        with about(corrections.name):
            if "target" not in intervals:
                raise ForestepError('no column "target".')
            known = {name.casefold(): name for name in tracks}
            for typed, rows in intervals.groupby(intervals.target.str.casefold()):
                if (name := known.get(str(typed), "")) not in tracks:
                    raise ForestepError(f'the study has no target "{typed}". {did_you_mean(str(typed), tracks)}')
                track = interval_track(rows, tracks[name].times_s, tracks[name].rate_hz)
                tracks[name] = replace(track, motion_deg_s=tracks[name].motion_deg_s)
        return tracks

    def _track(self, trial: Trial, name: str, target: Target) -> Track:
        sensors = self._dataset.study.sensors
        if target.by_rule:
            return phase_track(trial.recording, target, sensors)
        track = column_track(trial.recording, target.column) if target.column else self._intervals(trial, name, target)
        if target.classes is not None:
            renamed = {key.casefold(): value for key, value in target.classes.items()}
            track = replace(track, classes=tuple(renamed.get(key.casefold(), key) for key in track.classes))
        with suppress(ForestepError):  # given labels need no sensor at the joint
            motion_deg_s = phase_track(trial.recording, target, sensors).motion_at(track.times_s)
            track = replace(track, motion_deg_s=motion_deg_s)
        return track

    def _intervals(self, trial: Trial, name: str, target: Target) -> Track:
        pattern = cast(str, target.intervals)
        intervals = self._read(self._dataset.folder / pattern.replace("{recording}", trial.name))
        if "recording" not in intervals and "{recording}" not in pattern and len(self._dataset.trials) > 1:
            raise ForestepError(f'{pattern} needs a column "recording", or {{recording}} in its name.')
        for column, wanted in (("recording", trial.name), ("target", name)):
            if column in intervals:
                intervals = intervals[intervals[column].str.casefold() == wanted.casefold()]
        stream, sensors = next(iter(self._dataset.sensors.items()))
        return interval_track(intervals, *clock_of(find_stream(trial.recording, list(sensors[0].columns()), stream)))


def column_track(recording: Recording, column: str) -> Track:
    stream = find_stream(recording, [column])
    if (index := readers.find_channel(list(stream.text), column)) is not None:
        codes, values = pd.factorize(list(stream.text.values())[index])
        classes = [str(value).strip() for value in values]
    else:
        codes, values = pd.factorize(stream.values[:, readers.find_channel(stream.channels, column)])
        classes = [f"{value:g}" for value in values]
    if len(classes) > MAX_CLASSES:
        raise ForestepError(f'column "{column}" has {len(classes)} values; labels may have {MAX_CLASSES} classes.')
    return Track(*clock_of(stream), tuple(classes), codes.astype(np.int16))


def _with_common_classes(tracks: list[Track], allowed: tuple[str, ...] | None) -> list[Track]:
    """Spellings that differ only in letter case are one class."""
    spelled = {name.casefold(): name for name in allowed or ()}
    for name in sorted({name for track in tracks for name in track.classes if name}, reverse=True):
        if allowed and name.casefold() not in spelled:
            raise ForestepError(f'a joint\'s phase is {", ".join(allowed)}, not "{name}". Rename it under `classes`.')
        spelled.setdefault(name.casefold(), name)
    classes = allowed or tuple(sorted(spelled.values()))
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise ForestepError(f"it has {len(classes)} classes, and needs from 2 to {MAX_CLASSES}.")
    return [
        replace(track, classes=tuple(spelled.get(name.casefold(), "") for name in track.classes)).recoded(classes)
        for track in tracks
    ]


def _activities(
    dataset: Dataset, tracks: dict[str, list[Track]], notes: list[str]
) -> tuple[list[Track] | list[None], tuple[int, ...]]:
    nothing = [None] * len(dataset.trials), ()
    if (focus := state_task(dataset.study).focus) is None:
        return nothing
    if focus.column:
        columns = []
        for trial in dataset.trials:
            with about(f"focus: {trial.name}"):
                columns.append(column_track(trial.recording, focus.column))
        activities = _with_common_classes(columns, None)
    else:
        activities = tracks[cast(str, focus.target)]
    classes = [name.casefold() for name in activities[0].classes]
    for name in focus.classes:
        if name.casefold() not in classes:
            notes.append(f'The focus "{name}" is in no recording. {did_you_mean(name, classes)}')
    codes = tuple(classes.index(name.casefold()) for name in focus.classes if name.casefold() in classes)
    return (activities, codes) if codes else nothing
