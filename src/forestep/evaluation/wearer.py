"""A held-out model on a new wearer's bad day: sensors turned, noisy, biased or losing packets; and with their data."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from forestep import readers
from forestep.calibration.remounting import calibrated
from forestep.dataset.dataset import Dataset, Trial
from forestep.errors import ForestepError
from forestep.evaluation.perturbation import spreads, with_sensor_error
from forestep.evaluation.variants import Scores, task_result, task_scores
from forestep.loading.binding import clock_of, find_stream
from forestep.plugins import for_task
from forestep.recording import Floats
from forestep.runtime.model import Model
from forestep.study.sensors import Sensor
from forestep.study.sensors.imu import Imu

TURNS_DEG = (5, 15, 30)
ERROR_SHARES = (0.05, 0.2)  # of each channel's standard deviation
LOSSES = ((0.02, 0.0), (0.1, 0.0), (0.3, 0.0), (0.02, 0.1))  # the share lost, and how long each loss lasts in seconds

CLEAN = ("As recorded", "")

Case = tuple[str, str]  # what is wrong, and how much
Errors = dict[str, float]  # by measure
Change = Callable[[Sensor, Floats, float], None]  # alters a sensor's columns, which come at this rate, in place


def score_wearers(testing: Dataset, model: Model, seed: int) -> dict[str, Any]:
    """By person."""
    sizes, found = spreads(testing), {}
    for person in testing.subjects:
        wearer = testing.with_trials(trial for trial in testing.trials if trial.subject == person)
        rng = np.random.default_rng([seed, zlib.crc32(person.encode())])
        found[person] = {
            "cases": dict(robustness(wearer, model, sizes, rng)),
            "personal": personal_gains(wearer, model),
        }
    return found


def summarise_wearers(dataset: Dataset, folds: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """A person who is tested in several folds, as in a split by trial, counts once for each."""
    people = {
        f"{person}/{number}" if sum(person in other for other in folds) > 1 else person: scored
        for number, fold in enumerate(folds, 1)
        for person, scored in fold.items()
    }
    cases = dict.fromkeys(case for scored in people.values() for case in scored["cases"])
    amounts = sorted({amount for scored in people.values() for amount in scored["personal"]})
    return {
        "robustness": [
            {"fault": case[0], "size": case[1]}
            | {
                "errors": {
                    person: scored["cases"][case] for person, scored in people.items() if case in scored["cases"]
                }
            }
            for case in cases
        ],
        "personal": [
            {"amount": amount, "unit": for_task("evaluation.tasks", dataset.study.task.kind).LESSON_UNIT}
            | {
                "people": {
                    person: scored["personal"][amount]
                    for person, scored in people.items()
                    if amount in scored["personal"]
                }
            }
            for amount in amounts
        ],
    }


def robustness(
    wearer: Dataset, model: Model, sizes: dict[str, Floats], rng: np.random.Generator
) -> Iterator[tuple[Case, Errors]]:
    """Of one person's recordings. The labels stay those of the recordings as they were."""
    yield CLEAN, errors(wearer, model)
    if imus := [sensor for sensors in wearer.sensors.values() for sensor in sensors if isinstance(sensor, Imu)]:
        for turn_deg in TURNS_DEG:
            yield (
                ("Every IMU turned", f"{turn_deg} deg"),
                errors(turned(wearer, random_turns(imus, rng, turn_deg)), model),
            )
        anyhow = turned(wearer, random_turns(imus, rng))
        yield ("Every IMU turned", "any way"), errors(anyhow, model)
        if (remounted := calibrated_on_first(anyhow, model)) is not None:
            yield ("Every IMU turned", "any way, then calibrated"), errors(anyhow, remounted)
    for fault in ("Noise", "Bias"):
        for share in ERROR_SHARES:
            added, seed = {name: share * size for name, size in sizes.items()}, int(rng.integers(2**31))
            trials = (with_sensor_error(wearer, trial, added, fault == "Bias", seed) for trial in wearer.trials)
            yield (fault, f"{share:.0%} of each channel's spread"), errors(wearer.with_trials(trials), model)
    for share, for_s in LOSSES:
        size = f"{share:.0%}, in runs of {1000 * for_s:.0f} ms" if for_s else f"{share:.0%}, one by one"
        yield ("Lost packets", size), errors(_changed(wearer, _losing(share, for_s, rng)), model)


def personal_gains(wearer: Dataset, model: Model, amounts: Sequence[int] = ()) -> dict[int, dict[str, Any]]:
    """By amount of one person's data: the errors without and with it, on their recordings that gave none of it."""
    gains = {}
    for amount, adapt, others in for_task("evaluation.tasks", model.task).lessons(wearer, model, amounts):
        with suppress(ForestepError):  # too little movement, or a model that has nothing to adapt
            personal, found = adapt()
            gains[amount] = {"general": errors(others, model), "personal": errors(others, personal), "found": found}
    return gains


def errors(wearer: Dataset, model: Model) -> Errors:
    scores: Scores = task_scores(wearer, model)
    measures = task_result(wearer, [scores])["errors"].items()
    return {
        name: float(np.ma.masked_invalid(values).mean(keepdims=True).filled(np.nan)[0]) for name, values in measures
    }


def random_turns(imus: Sequence[Sensor], rng: np.random.Generator, angle_deg: float | None = None) -> dict[str, Floats]:
    """For each its own: by this angle about a random axis, or any rotation at all."""
    turns = Rotation.from_quat(rng.normal(size=(len(imus), 4)))
    if angle_deg is not None:
        turns = Rotation.from_rotvec(turns.as_rotvec() / turns.magnitude()[:, None] * angle_deg, degrees=True)
    return {imu.name: matrix for imu, matrix in zip(imus, turns.as_matrix(), strict=True)}


def turned(dataset: Dataset, turns: dict[str, Floats]) -> Dataset:
    def turn(sensor: Sensor, columns: Floats, rate_hz: float) -> None:
        for first in range(0, columns.shape[1] - 2, 3) if sensor.name in turns else ():
            columns[:, first : first + 3] @= turns[sensor.name].T

    return _changed(dataset, turn)


def calibrated_on_first(wearer: Dataset, model: Model) -> Model | None:
    """On the first recording that calibration accepts."""
    for trial in wearer.trials:
        with suppress(ForestepError):
            return calibrated(model, wearer.raw(trial)).model
    return None


def _losing(share: float, for_s: float, rng: np.random.Generator) -> Change:
    def lose(sensor: Sensor, columns: Floats, rate_hz: float) -> None:
        run = max(round(for_s * rate_hz), 1)
        columns[np.repeat(rng.random(len(columns) // run + 1) < share, run)[: len(columns)]] = np.nan

    return lose


def _changed(dataset: Dataset, change: Change) -> Dataset:
    def changed(trial: Trial) -> Trial:
        streams = dict(trial.recording.streams)
        for sensor in (sensor for sensors in dataset.sensors.values() for sensor in sensors):
            stream = streams[find_stream(trial.recording, list(sensor.columns()), sensor.stream).name]
            places = np.array([readers.find_channel(stream.channels, column) for column in sensor.columns()])
            values = stream.values.astype(float)
            change(sensor, columns := values[:, places], clock_of(stream)[1])
            values[:, places] = columns
            streams[stream.name] = replace(stream, values=values)
        return replace(trial, recording=replace(trial.recording, streams=streams), cache={})

    return dataset.with_trials(map(changed, dataset.trials))
