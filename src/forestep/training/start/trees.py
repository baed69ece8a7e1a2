"""`trees` for the start task, and the `impulse` baseline.

A judge of rest comes first, so that each start is measured from the rest before it. Timing and direction are then
each the mean of boosted trees and a small perceptron, fitted on varied copies of the trials. A trigger ends the head.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt
from scipy.special import expit, softmax

from forestep.dataset.dataset import Dataset
from forestep.dataset.start import start_task
from forestep.errors import ForestepError
from forestep.recording import Floats
from forestep.runtime.model import Model
from forestep.signals.block import Chain, Indices
from forestep.signals.chain import run_chain
from forestep.signals.heads.branches import Branches
from forestep.signals.heads.forest import MAX_DEPTH
from forestep.signals.heads.perceptron import Perceptron, Singles
from forestep.signals.inputs.affine import Affine
from forestep.study.schema import Table
from forestep.training.boosting import Boosted, to_forest
from forestep.training.executor import side_by_side
from forestep.training.learner import Learner
from forestep.training.perceptron import fit_perceptron
from forestep.training.start.examples import Example, Examples
from forestep.training.start.features import REST_TICKS, TICK_S, Reading, read_start, shear_columns, tick_features
from forestep.training.start.head import (
    DIRECTION_S,
    boost_sparsely,
    direction_answers,
    due_s,
    fit_rest,
    picking,
    start_outputs,
    stream_trigger,
)
from forestep.training.start.probabilities import with_temperatures
from forestep.training.window_features import Group, columns_of_groups

_LABEL_BLUR_S = 0.03  # no onset is known better, and a soft label teaches more than a hard one
_TIMING_UNTIL_S = 0.55
_CAUTION = 0.3  # log odds; a start that is called too soon is held, and so costs more than one tick
_FAR_ROWS = 20  # drawn from an example's earlier rest, however long that is


class StartTreeSettings(Table):
    rounds: PositiveInt = 200  # trees for the timing; the direction has a third as many for each class
    depth: int = Field(default=5, ge=1, le=MAX_DEPTH)
    learning_rate: PositiveFloat = 0.07
    minimum_gain: float = Field(default=0.0, ge=0)
    examples: int = Field(default=900, ge=1, le=20_000)  # each trial is varied until there are about this many
    mirror: bool = True  # turn off where the sides differ, as with a prosthesis
    groups: tuple[Group, ...] = ()  # of signals to use; all by default
    evidence_ms: int = Field(default=50, ge=20, le=500)  # a start must have been possible for this long
    anchor_deg: float = Field(default=6.0, ge=0)  # an angle about this near a trained direction is drawn to it


@dataclass(frozen=True, eq=False)
class _Lesson:
    """Rows to learn from."""

    columns: Indices
    inputs: Singles
    answers: Floats
    weights: Floats


def fit(dataset: Dataset, settings: StartTreeSettings, seed: int) -> Model:
    features, circular = tick_features(dataset), start_task(dataset.study).circular
    columns = columns_of_groups(features, settings.groups)
    examples = Examples(dataset, features, settings.examples, settings.mirror, seed)
    rest = Branches(((), fit_rest(examples, features, columns, seed)))
    reading = read_start(features, columns, examples.spread)
    timing, direction = _lessons(dataset, examples, (rest,), reading, seed)

    scores = direction.answers.shape[1]
    objective: dict[str, Any] = {"objective": "reg:squarederror"}
    link: Callable[[Singles], Singles] = np.asarray
    if not circular and scores > 1:
        objective = {"objective": "multi:softprob", "num_class": scores}
        link = partial(softmax, axis=1)
    plans: list[tuple[_Lesson, dict[str, Any], Callable, int]] = [
        (timing, {"objective": "binary:logistic"}, expit, settings.rounds),
        (direction, objective | {"eta": 2 * settings.learning_rate}, link, max(settings.rounds // 3, 1)),
    ]
    trees, perceptrons = zip(*side_by_side(lambda plan: _learn(*plan, settings, seed), plans), strict=True)

    # Out of the branches come the trees' timing and direction, the perceptrons', and rest.
    models = (*reading.chain, Branches(((to_forest(trees),), *((perceptron,) for perceptron in perceptrons))))
    at_rest = picking([len(features.features)], len(features.features) + 1)
    halves = np.eye(1 + scores) / 2
    mean = np.insert(np.hstack([halves, halves, np.zeros((1 + scores, 1))]), 1, np.eye(2 * scores + 3)[-1], axis=0)
    trigger = stream_trigger(dataset, settings.evidence_ms / 1000, settings.anchor_deg)
    head = (rest, Branches((models, (at_rest,))), Affine(mean, -_CAUTION * np.eye(len(mean))[0]), trigger)
    return Model("start", 1 / TICK_S, features.streams, head, start_outputs(dataset))


def fit_impulse(dataset: Dataset, settings: StartTreeSettings, seed: int) -> Model:
    """The timing of `trees`; the direction is atan2 of the shear impulse since the detected start."""
    features = tick_features(dataset)
    if not start_task(dataset.study).circular or not (shear := shear_columns(features)):
        raise ForestepError("impulse needs a [force] or [plates] sensor, and directions in degrees.")
    model = fit(dataset, settings, seed)
    timing = (*model.head[:-1], picking([0, 1], 4))
    trigger = replace(stream_trigger(dataset, settings.evidence_ms / 1000, anchor_deg=0), memory=1.0)
    return replace(model, head=(Branches((timing, (picking(shear, len(features.features)),))), trigger))


def _lessons(dataset: Dataset, examples: Examples, rest: Chain, reading: Reading, seed: int) -> tuple[_Lesson, _Lesson]:
    rng, due = np.random.default_rng(seed), due_s(dataset, TICK_S)
    timing_inputs, late_s, weights, direction_inputs, given = [], [], [], [], []
    for example in examples:
        end = int(np.sum(~(example.times_s > min(example.scored_s, DIRECTION_S))))
        if end <= example.first:
            continue
        ticks = run_chain(rest, example.rows[:end])
        rows, times_s = run_chain(reading.chain, ticks), example.times_s[:end]
        armed = _armed(example, ticks[:, -1]) & (times_s < _TIMING_UNTIL_S)
        far = times_s < -1.2
        shares = np.where(far, min(_FAR_ROWS / max(far.sum(), 1), 0.25), np.where(abs(times_s - due) < 0.25, 0.6, 0.25))
        drawn = armed & (rng.random(end) < shares)
        timing_inputs.append(rows[drawn][:, reading.timing].astype(np.float32))
        late_s.append(times_s[drawn] - due)
        weights.append(np.minimum(0.6 / shares[drawn], 8))
        if example.direction is not None:
            drawn = (times_s > min(due, -0.1)) & (rng.random(end) < 0.25)
            direction_inputs.append(rows[drawn][:, reading.direction].astype(np.float32))
            given += [example.direction] * drawn.sum()
    if not given:
        raise ForestepError("the trials end too soon after their onsets to learn a direction from.")
    started = expit(np.concatenate(late_s) / _LABEL_BLUR_S)[:, None]
    return (
        _Lesson(reading.timing, np.concatenate(timing_inputs), started, np.concatenate(weights)),
        _Lesson(
            reading.direction, np.concatenate(direction_inputs), direction_answers(dataset, given), np.ones(len(given))
        ),
    )


def _armed(example: Example, at_rest: Floats) -> np.ndarray:
    """After a trial that was cut in mid-movement, nothing can start before rest is seen again."""
    ticks, first = np.arange(len(at_rest)), example.first
    if first and not at_rest[first - 1]:
        first += min([*np.flatnonzero(at_rest[first:]), 3 * REST_TICKS])
    return ticks >= first


def _learn(
    lesson: _Lesson, objective: dict[str, Any], link: Callable, rounds: int, settings: StartTreeSettings, seed: int
) -> tuple[Boosted, Perceptron]:
    parameters = {"max_depth": settings.depth, "eta": settings.learning_rate, "gamma": settings.minimum_gain}
    answers = lesson.answers.argmax(1) if "num_class" in objective else lesson.answers
    booster = boost_sparsely(lesson.inputs, answers, lesson.weights, parameters | objective, rounds, seed)
    perceptron = fit_perceptron(lesson.inputs, lesson.columns, lesson.answers, lesson.weights, link, seed)
    return Boosted(booster, lesson.columns), perceptron


LEARNERS = (
    Learner("start", "trees", StartTreeSettings, partial(with_temperatures, fit)),
    Learner("start", "impulse", StartTreeSettings, fit_impulse),
)
