"""What the Python path gives for a few seconds of input, for a board to check itself against."""

from typing import NamedTuple

import numpy as np

from forestep.control.controller import Controller
from forestep.control.reasons import State
from forestep.errors import ForestepError
from forestep.runtime.pipeline import Raw
from forestep.runtime.recognizer import Recognizer

_MOST_VALUES = 32_000  # of input, which is 128 kB of flash
_CHECKS = 100
_FIRST_CHECKED = 1 / 3  # of the input; until the history is full, its spreads are rounding noise in older models


class Vectors(NamedTuple):
    streams: list[int]  # of each sample, in the order of time
    times_us: list[int]
    values: list[float]  # the samples, end to end
    checked: list[int]  # the samples after which the following hold
    states: list[int]
    torques: list[float]
    scores: list[float]


def record_vectors(raw: Raw, recognizer: Recognizer, controller: Controller | None) -> Vectors:
    """Leaves the two used. The stamps begin a second before the microsecond counter wraps."""
    names = list(raw)
    order = sorted(
        (float(time_s), place, row) for place, name in enumerate(names) for row, time_s in enumerate(raw[name].times_s)
    )
    order = order[
        : np.searchsorted(np.cumsum([raw[names[place]].rows.shape[1] for _, place, _ in order]), _MOST_VALUES)
    ]
    wanted = set(np.linspace(_FIRST_CHECKED * len(order), len(order) - 1, _CHECKS).astype(int).tolist())
    vectors = Vectors([], [], [], [], [], [], [])
    if controller:
        controller.confirm_sides()
    for number, (time_s, place, row) in enumerate(order):
        time_us, sample = round((time_s - order[0][0]) * 1e6), raw[names[place]].rows[row].astype(np.float32)
        (controller or recognizer).push(names[place], sample[None], time_us / 1e6)
        vectors.streams.append(place)
        vectors.times_us.append((time_us - 1_000_000) % 2**32)
        vectors.values.extend(sample.tolist())
        if number in wanted and (scores := recognizer.intent.scores) is not None:
            vectors.checked.append(number)
            vectors.scores.extend(scores.tolist())
            if controller:
                vectors.states.append(State[controller.command.state.upper()].value)
                vectors.torques.extend(controller.command.torques)
    if not vectors.checked:
        raise ForestepError("the recording is too short to give a decision.")
    return vectors
