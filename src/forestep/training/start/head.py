"""What every model of the start task shares: its rest detector, its trigger and its outputs."""

from collections.abc import Iterable
from typing import Annotated, Any

import numpy as np
import xgboost
from pydantic import Field

from forestep.dataset.dataset import Dataset
from forestep.dataset.start import MOST_DISTINCT_ANGLES, directions, start_task
from forestep.errors import ForestepError
from forestep.recording import Floats
from forestep.runtime.model import Output
from forestep.signals.block import Indices
from forestep.signals.chain import run_chain
from forestep.signals.heads.branches import Branches
from forestep.signals.heads.rest import RestDetector
from forestep.signals.heads.trigger import Trigger
from forestep.signals.inputs.affine import Affine
from forestep.training.boosting import Boosted, boost, to_forest
from forestep.training.features import FeatureSet
from forestep.training.start.examples import Examples
from forestep.training.start.features import REST_TICKS, TICK_S, rest_features

DIRECTION_S = 0.8  # from the detected start, how long the direction may still change

Threshold = Annotated[float, Field(gt=0, lt=1)]  # a start is called when `p_start` passes it

_RELEASE_S = 0.2  # at rest, a detected start is withdrawn after this long without evidence for it
_GIVE_UP_S = 3.0  # and after this long where rest is never recognised; it is longer than the features look back
_CLASS_MEMORY = 0.88  # the forgetting factor for a tick, so that about 0.15 s of scores decide a class
_REST_ROWS = 12  # sampled from each example's rest, and twice as many from its movement


def start_outputs(dataset: Dataset) -> tuple[Output, ...]:
    """The outputs of a head that ends in a `Trigger`."""
    circular = start_task(dataset.study).circular
    classes = () if circular else tuple(directions(dataset))
    direction = Output("direction", "angle" if circular else "class", 2, classes, gate_column=0)
    return Output("started", "flag", 0), direction, Output("p_start", "number", 1)


def due_s(dataset: Dataset, step_s: float) -> float:
    """From the onset, when `started` should turn on. A decision holds for a step, so that is a step early."""
    return -start_task(dataset.study).lead_ms / 1000 - step_s


def stream_trigger(dataset: Dataset, threshold: float, evidence_s: float, anchor_deg: float) -> Trigger:
    """For ticks of `TICK_S`."""
    circular, anchors_deg = start_task(dataset.study).circular, directions(dataset)
    anchored = circular and anchor_deg > 0 and len(anchors_deg) <= MOST_DISTINCT_ANGLES
    return Trigger(
        circular,
        evidence_ticks=round(evidence_s / TICK_S),
        release_ticks=round(_RELEASE_S / TICK_S),
        give_up_ticks=round(_GIVE_UP_S / TICK_S),
        direction_ticks=round(DIRECTION_S / TICK_S),
        memory=0.0 if circular else _CLASS_MEMORY,
        anchors_deg=np.array(anchors_deg if anchored else [], dtype=float),
        anchor_spread_deg=anchor_deg or 1.0,
        threshold=threshold,
        follows_rest=True,
    )


def fit_rest_detector(examples: Examples, features: FeatureSet, columns: Indices, seed: int) -> Branches:
    """A block that reads `tick_features` and appends one column: 1 at rest, else 0."""
    chain, usable = rest_features(features, columns, examples.spread)
    rng, inputs, labels = np.random.default_rng(seed), [], []
    for example in examples:
        times_s = example.times_s
        own_ticks = np.arange(len(times_s)) >= example.first + REST_TICKS * bool(example.first)
        rows = run_chain(chain, example.rows)
        for at_rest, candidates in (
            (1, own_ticks & (times_s < -0.25)),
            (0, (times_s > 0.1) & (times_s <= example.moving_s)),
        ):
            sampled = rng.permutation(np.flatnonzero(candidates))[: _REST_ROWS * (2 - at_rest)]
            inputs.append(rows[sampled][:, usable].astype(np.float32))
            labels += [at_rest] * len(sampled)
    if len(set(labels)) < 2:
        raise ForestepError("the trials need over 0.25 s of rest before an onset, and over 0.1 s after it.")
    parameters = {"objective": "binary:logistic", "max_depth": 4, "eta": 0.2}
    booster = boost_subsampled(np.concatenate(inputs), np.array(labels), None, parameters, 40, seed)
    return Branches(((), (*chain, to_forest([Boosted(booster, usable)]), RestDetector(to_rest=12.0, to_move=16.0))))


def boost_subsampled(
    inputs: np.ndarray, labels: np.ndarray, weights: Floats | None, parameters: dict[str, Any], rounds: int, seed: int
) -> xgboost.Booster:
    """`boost`, with strong subsampling of rows and of features, many of which are redundant."""
    narrow = inputs.shape[1] < 50
    defaults = {"colsample_bytree": 0.7 if narrow else 0.2, "colsample_bynode": 0.3, "subsample": 0.6, "lambda": 5}
    return boost(
        defaults | {"min_child_weight": 4, "max_bin": 48, "seed": seed} | parameters, inputs, labels, rounds, weights
    )


def column_selector(columns: Iterable[int], width: int) -> Affine:
    """A block that keeps only these columns of rows that wide."""
    matrix = np.eye(width)[list(columns)]
    return Affine(matrix, np.zeros(len(matrix)))
