"""Labels for the start task."""

import math
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from forestep import readers
from forestep.dataset import headers
from forestep.dataset.dataset import Dataset, Trial
from forestep.dataset.start_events import onset_by_rule_s, plate_events
from forestep.dataset.track import MAX_CLASSES
from forestep.errors import ForestepError, about, listed
from forestep.progress import tracked
from forestep.recording import Floats
from forestep.study.study import Study
from forestep.study.tasks.start import StartTask

_MOST_LISTED = 20


@dataclass(frozen=True)
class StartLabels:
    onset_s: float  # infinite in a null trial
    direction: str | float | None  # degrees from 0 to under 360, or a class; None in a null trial
    end_s: float = math.inf  # nothing is scored after it
    toe_offs_s: tuple[float, ...] = ()

    @property
    def null(self) -> bool:
        return self.direction is None


class _LeftOutError(Exception):
    """Why a trial cannot be used, worded to follow "with"."""


def start_task(study: Study) -> StartTask:
    if not isinstance(study.task, StartTask):
        raise ForestepError(f"{study.name}: this needs a study of the start task.")
    return study.task


def directions(dataset: Dataset) -> list:
    """The classes or angles that occur, in order."""
    if not (found := sorted({trial.labels.direction for trial in dataset.trials} - {None})):
        raise ForestepError("no trial to train on has a movement in it.")
    return found


def angle_error_deg(first_deg: ArrayLike, second_deg: ArrayLike) -> Floats:
    """The shorter way round."""
    return np.abs((np.subtract(first_deg, second_deg) + 180) % 360 - 180)


def labelled(dataset: Dataset) -> Dataset:
    task = start_task(dataset.study)
    path = dataset.folder / task.trials
    table = _read_trials(path, task)
    trials, left_out, users = [], defaultdict(list), dict[str, str]()
    for trial in tracked(dataset.trials, "Labelling"):
        key = next((name for name in _spellings(trial) if name in table), "")
        # One order of cues may serve everyone, but a time belongs to one recording.
        if key and users.setdefault(key, trial.name) != trial.name and _has_times(task, table[key]):
            raise ForestepError(
                f'{path.name}: the row "{key}" fits both {users[key]} and {trial.name}. Name each with its folder.'
            )
        try:
            if not key:
                raise _LeftOutError(f"no row in {path.name}")
            with about(trial.name):
                trials.append(replace(trial, labels=_checked(dataset, trial, table[key])))
        except _LeftOutError as reason:
            left_out[str(reason)].append(trial.name)
    notes = [
        f"Left out {len(names)} of {len(dataset.trials)} recordings, with {reason}: {listed(names, _MOST_LISTED)}."
        for reason, names in left_out.items()
    ]
    if all(trial.labels.null for trial in trials):
        raise ForestepError(" ".join(["no trial with a movement is left.", *notes]))
    if unused := table.keys() - users:
        rows = listed(sorted(unused), _MOST_LISTED)
        notes.append(f"{len(unused)} rows of {path.name} name no recording in use: {rows}.")
    return replace(dataset, trials=tuple(trials), notes=(*dataset.notes, *notes))


def _spellings(trial: Trial) -> list[str]:
    """A table may name a recording with or without its folder and suffix."""
    suffix = trial.path.suffix if trial.path and trial.path.is_file() else ""
    return [name.casefold() for stem in (trial.name, Path(trial.name).name) for name in (stem, stem + suffix)]


def _has_times(task: StartTask, row: StartLabels) -> bool:
    return not row.null and (task.onset is None or math.isfinite(row.end_s))


def _checked(dataset: Dataset, trial: Trial, given: StartLabels) -> StartLabels:
    task, sensors = start_task(dataset.study), dataset.study.sensors
    if given.null:
        return replace(given, onset_s=math.inf)
    if given.direction == "":
        raise _LeftOutError(f'a blank direction (write "{next(iter(task.null), "none")}" for a trial with no movement)')
    onset_s = onset_by_rule_s(trial.recording, task.onset, sensors) if task.onset else given.onset_s
    if math.isnan(onset_s):
        raise _LeftOutError("no onset that the rule can find" if task.onset else "a blank onset")
    spans_s = [(times_s[0], times_s[-1]) for times_s, _ in dataset.raw(trial).values()]
    if not all(first_s < onset_s < last_s for first_s, last_s in spans_s):
        raise _LeftOutError("an onset outside the recording")
    if given.end_s <= onset_s:
        raise _LeftOutError("an end before the onset")
    off_plates_s, toe_offs_s = plate_events(trial.recording, onset_s, sensors)
    return StartLabels(onset_s, given.direction, min(given.end_s, off_plates_s), toe_offs_s)


def _read_trials(path: Path, task: StartTask) -> dict[str, StartLabels]:
    if not path.is_file():
        raise ForestepError(f"the trials table {path} does not exist. Set task.trials.")
    sheet = readers.read_sheet(path)
    with about(path.name):
        names, words = headers.words(sheet, "recording"), headers.words(sheet, "direction")
        names = names.str.replace("\\", "/").str.casefold()
        for name in names[names.duplicated() & (names != "")]:
            raise ForestepError(f'"{name}" has more than one row. A recording holds one trial.')
        blank = np.full(len(sheet), np.nan)
        onsets_s = headers.seconds(sheet, "onset") if headers.has_column(sheet, "onset") or not task.onset else blank
        ends_s = np.nan_to_num(headers.seconds(sheet, "end") if headers.has_column(sheet, "end") else blank, nan=np.inf)
        null = words.str.casefold().isin([word.casefold() for word in task.null])
        found: dict[int, str | float | None] = dict.fromkeys(sheet.index[null])
        moving = ~null & (words != "")
        if task.circular:
            with about('for task.direction = "degrees"'):
                degrees = readers.numbers(sheet[moving], headers.header(sheet, "direction")) % 360
            found |= pd.Series(degrees, sheet.index[moving]).dropna().to_dict()
        else:
            spelled = {word.casefold(): word for word in sorted(words[moving])}  # one class, whatever its letter case
            if len(spelled) > MAX_CLASSES:
                raise ForestepError(f"it has {len(spelled)} directions; there may be {MAX_CLASSES} classes.")
            found |= {line: spelled[word.casefold()] for line, word in words[moving].items()}
    return {
        name: StartLabels(float(onset_s), found.get(line, ""), float(end_s))
        for line, name, onset_s, end_s in zip(sheet.index, names, onsets_s, ends_s, strict=True)
        if name
    }
