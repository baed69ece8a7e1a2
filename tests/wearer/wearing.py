"""Simulated climbers, with their sensors worn in other ways."""

import tomllib
from functools import cache

import numpy as np
from scipy.spatial.transform import Rotation

import forestep
from forestep.calibration.inputs import signals
from forestep.calibration.preparing import bound
from forestep.simulation import ladder

SENSORS = ladder.SENSORS
REVERSED, UPSIDE_DOWN = np.diag([-1.0, 1, -1]), np.diag([1.0, -1, -1])
KEYS = ["left_phase@100ms", "right_phase@100ms"]
SETTINGS = {"rounds": 8, "depth": 3, "learning_rate": 0.5, "most_rows": 4000}


def study(**imu):
    written = tomllib.loads(ladder.STUDY)
    written["imu"] = {key: value for key, value in (written["imu"] | imu).items() if value is not None}
    return written


@cache
def climb(person, number=0, duration_s=25):
    climber = ladder.Climber.random(np.random.default_rng(person))
    return ladder.climb(climber, duration_s, np.random.default_rng([person, number]))


def recordings():
    return {f"p{person}_0": climb(person) for person in range(30, 36)}


@cache
def model(name="trees"):
    return forestep.train(study(), recordings(), model=name, settings=SETTINGS if name == "trees" else None)


def columns(sensor, part):
    return [f"{sensor}_{part}_{axis}" for axis in "xyz"]


def turned(frame, turns, bias_deg_s=0.0):
    frame = frame.copy()
    for sensor, turn in turns.items():
        frame[columns(sensor, "acc")] = frame[columns(sensor, "acc")].to_numpy() @ turn.T
        frame[columns(sensor, "gyro")] = frame[columns(sensor, "gyro")].to_numpy() @ turn.T + bias_deg_s
    return frame


def any_turns(seed):
    return dict(
        zip(SENSORS, Rotation.from_quat(np.random.default_rng(seed).normal(size=(4, 4))).as_matrix(), strict=True)
    )


def swapped(frame, first, second):
    names = {name: name.replace(first, "#").replace(second, first).replace("#", second) for name in frame}
    return frame.rename(columns=names)[list(frame)]


def seen(model, frame):
    """The signals that the model's features get."""
    ((name, stream),) = model.streams.items()
    return signals(stream, bound(model, frame)[name])[1][:, : len(stream.signals)]


def agreement(first, second):
    return np.mean([np.mean(first[key].to_numpy() == second[key].to_numpy()) for key in KEYS])


def commands(model, frame):
    controller = forestep.Controller(forestep.load(model), peak_nm=10, slew_nm_per_s=200, modes="all")
    controller.confirm_sides()
    rows = frame[controller.recognizer.channels].to_numpy()
    return [controller.step(row, time_s) for row, time_s in zip(rows, frame.time_s, strict=True)]
