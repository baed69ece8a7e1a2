"""Fits the head of `trees` for the state task.

A phase is decided in three steps. A ridge regression forecasts each joint's rate, which trees do poorly. Trees then
refine the forecast ahead, since a rate teaches more than its class. Other trees turn all this into classes. The two
legs share their trees, one seeing the other's mirror image. Any other target has the last step alone, averaged
with a small perceptron, which carries over to new people better than either does alone.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt
from scipy import special

from forestep.errors import ForestepError
from forestep.recording import Floats
from forestep.runtime.model import Output
from forestep.signals.block import Block, Chain, Indices
from forestep.signals.chain import RunningChain, run_chain
from forestep.signals.heads.branches import Branches
from forestep.signals.heads.forest import MAX_DEPTH
from forestep.signals.heads.linear import Linear
from forestep.signals.heads.perceptron import Perceptron
from forestep.signals.inputs.affine import Affine
from forestep.study.schema import Table
from forestep.training.boosting import Boosted, boost, to_forest
from forestep.training.executor import side_by_side
from forestep.training.features import FeatureRows, FeatureSet
from forestep.training.perceptron import fit_perceptron
from forestep.training.state.sampling import Mask, Sample

_SQUASH_DEG_S = 50.0  # the rate matters near the thresholds, and little far beyond them
_TURNING_DEG_S = 70.0  # below this a joint is within about a horizon of turning
_STILL_WEIGHT = 1.6  # outside the assisted activity, a false movement costs more than a missed one
_PIECE_ROWS = 4096
_RIDGE = 2e-4  # of each feature's variance
_PERCEPTRON_WEIGHT = 2.0  # against the trees
_PERCEPTRON_STEPS = 500  # for each round of the trees


class StateTreeSettings(Table):
    rounds: PositiveInt = 30  # each adds a tree for every class, and four for a forecast
    depth: int = Field(6, ge=1, le=MAX_DEPTH)
    learning_rate: PositiveFloat = 0.3
    minimum_gain: float = Field(0.0, ge=0)
    most_rows: int = Field(150_000, ge=100)  # drawn at random from a larger dataset
    mirror: bool = True  # turn off where the legs differ, as with a prosthesis


@dataclass(frozen=True, eq=False)
class _View:
    """A way of reading rows: straight, or as a mirrored wearer's."""

    output: Output
    columns: Indices
    signs: Floats

    def read(self, rows: FeatureRows, chosen: Mask) -> FeatureRows:
        read = rows[chosen].take(self.columns, axis=1)
        read *= self.signs.astype(np.float32)
        return read


class HeadFitter:
    def __init__(
        self,
        sample: Sample,
        features: FeatureSet,
        motion: Indices,
        activity: Indices,
        partners: dict[Output, Output | None],
        settings: StateTreeSettings,
        seed: int,
    ) -> None:
        self.sample, self.features, self.motion, self.settings, self.seed = sample, features, motion, settings, seed
        self.activity, self.outputs = activity, list(partners)
        self._whole = np.isfinite(sample.rows).take(motion, axis=1).all(1)
        self.groups: list[list[Output]] = []  # an output, and the one that shares its trees
        for output, partner in partners.items():
            if not any(output in group for group in self.groups):
                self.groups.append([output] if partner is None else [output, partner])

    def _drawn(self, output: Output) -> Mask:
        # Favouring the focus would make an activity's own model see it everywhere.
        return self.sample.focused if output.joint else self.sample.changing | self.sample.even

    def head(self, allowed: Mask) -> Chain:
        """Blocks that give every output's scores."""
        rows = self.sample.rows
        blocks: list[Block] = []
        views = [self._views(group) for group in self.groups]
        phases = [i for i, group in enumerate(self.groups) if all(self._has_motion(out, allowed) for out in group)]

        if phases:
            lines = [line for index in phases for line in self._ridges(views[index], rows, allowed)]
            # A leg reads all of its forecasts, for other joints and horizons too.
            owners = [(index, side) for index in phases for _ in range(2) for side in range(len(views[index]))]
            for column, (index, side) in enumerate(owners, rows.shape[1]):
                for other in phases:
                    if other == index or len(views[other]) == len(views[index]):
                        views[other][side] = _with_column(views[other][side], column)
            blocks.append(Linear(np.column_stack([weights for weights, _ in lines]), np.array([b for _, b in lines])))
            rows = run_in_pieces((blocks[-1],), rows)
        if ahead := [index for index in phases if self.groups[index][0].horizon_ms]:
            boosted = side_by_side(lambda index: self._boost(views[index], rows, allowed, True), ahead)
            blocks.append(to_forest([part for parts in boosted for part in parts], append=True))
            owners = [(index, side) for index in ahead for side in range(len(views[index]))]
            for column, (index, side) in enumerate(owners, rows.shape[1]):
                views[index][side] = _with_column(views[index][side], column)
            rows = run_in_pieces((blocks[-1],), rows)
        by_output: dict[Output, Boosted] = {}
        for group, parts in zip(
            views, side_by_side(lambda group: self._boost(group, rows, allowed, False), views), strict=True
        ):
            for view, part in zip(group, parts, strict=True):
                by_output.setdefault(view.output, part)
        required = [
            i
            for i, feature in enumerate(self.features.features)
            if i in self.motion and feature.samples == 1 and not feature.age
        ]
        forest = to_forest([by_output[output] for output in self.outputs], required)
        if not (activities := [group for group in views if group[0].output.joint is None]):
            return (*blocks, forest)
        perceptrons = side_by_side(lambda group: (self._perceptron(group, rows, allowed),), activities)
        scores = np.eye(len(forest.base))
        blend = np.hstack([scores, *(_PERCEPTRON_WEIGHT * scores[:, group[0].output.span] for group in activities)])
        blend /= blend.sum(1, keepdims=True)
        return (*blocks, Branches(((forest,), *perceptrons)), Affine(blend, np.zeros(len(blend))))

    def _views(self, group: list[Output]) -> list[_View]:
        columns = self.motion if group[0].joint else self.activity
        views = [_View(group[0], columns, np.ones(len(columns)))]
        if len(group) > 1 and self.features.mirror:
            partners, signs = self.features.mirror
            views.append(_View(group[1], partners[columns], signs[columns]))
        return views

    def _has_motion(self, output: Output, allowed: Mask) -> bool:
        return bool(np.any(self._whole & np.isfinite(self._motion(output)) & allowed & self._drawn(output)))

    def _motion(self, output: Output) -> Floats:
        return self.sample.motion_deg_s(output.target, output.horizon_ms)

    def _examples(
        self, views: list[_View], rows: FeatureRows, allowed: Mask, rate: bool
    ) -> tuple[FeatureRows, Any, Mask]:
        inputs, answers, in_focus = [], [], []
        for side, view in enumerate(views):
            answer = self._motion(view.output) if rate else self.sample.codes(view.output)
            chosen = allowed & self._drawn(view.output) & (np.isfinite(answer) if rate else answer >= 0)
            if len(views) > 1 and views[0].output == views[1].output:  # mirrored or not, each row teaches once
                chosen &= np.arange(len(chosen)) % 2 == side
            inputs.append(view.read(rows, chosen))
            answers.append(answer[chosen])
            in_focus.append(self.sample.in_focus[chosen])
        if not sum(map(len, answers)):
            raise ForestepError(f"target {views[0].output.key}: too few labelled rows to train on.")
        return np.concatenate(inputs), np.concatenate(answers), np.concatenate(in_focus)

    def _ridges(self, views: list[_View], rows: FeatureRows, allowed: Mask) -> Iterator[tuple[Floats, float]]:
        """For each view a line through all rows, and then one through the focus where the joint is about to turn."""
        inputs, rates, in_focus = self._examples(views, rows, allowed, True)
        whole = np.isfinite(inputs).all(1)
        overall = _ridge(inputs, rates) if whole.all() else _ridge(inputs[whole], rates[whole])
        turning = in_focus & (np.abs(inputs @ overall[0].astype(np.float32) + overall[1]) < _TURNING_DEG_S)
        enough = turning.sum() > 10 * inputs.shape[1]
        for slopes, bias in (overall, _ridge(inputs[turning], rates[turning]) if enough else overall):
            for view in views:
                weights = np.zeros(self.motion.max() + 1)
                weights[view.columns] = slopes * view.signs
                yield weights, bias

    def _boost(self, views: list[_View], rows: FeatureRows, allowed: Mask, rate: bool) -> list[Boosted]:
        inputs, answers, in_focus = self._examples(views, rows, allowed, rate)
        settings, output = self.settings, views[0].output
        parameters: dict[str, Any] = {
            "max_depth": settings.depth, "gamma": settings.minimum_gain, "max_bin": 64, "colsample_bynode": 0.3,
            "subsample": 0.6, "seed": self.seed,
        }  # fmt: skip
        if rate:
            answers = np.tanh(answers / _SQUASH_DEG_S)
            parameters |= {"eta": settings.learning_rate / 3, "min_child_weight": 20}
        else:
            parameters |= {"eta": settings.learning_rate, "min_child_weight": 3, "base_score": 0.0}
            parameters |= {"objective": "multi:softprob", "num_class": len(output.classes)}
        if not rate and views[0].columns[-1] >= self.sample.rows.shape[1]:
            # The forecasts have done most of the work; what is left is to cut them finely.
            parameters |= {"max_depth": max(1, settings.depth - 1), "colsample_bynode": 0.5, "max_bin": 160}
        weights = np.where(~in_focus & (answers == 0), _STILL_WEIGHT, 1.0) if output.joint and not rate else None
        booster = boost(parameters, inputs, answers, settings.rounds * (4 if rate else 1), weights)
        return [Boosted(booster, view.columns, view.signs) for view in views]

    def _perceptron(self, views: list[_View], rows: FeatureRows, allowed: Mask) -> Perceptron:
        inputs, codes, _ = self._examples(views, rows, allowed, False)
        weights = np.where(np.isfinite(inputs).all(1), 1.0, 1e-9)
        answers = np.eye(len(views[0].output.classes))[codes]
        steps = min(_PERCEPTRON_STEPS * self.settings.rounds, 200 + len(codes) // 10)
        return fit_perceptron(
            np.nan_to_num(inputs), views[0].columns, answers, weights, partial(special.softmax, axis=1), self.seed,
            units=96, steps=steps, learning_rate=0.002, decay=0.05, input_noise=0.5,
        )  # fmt: skip


def _ridge(inputs: FeatureRows, rates: Floats) -> tuple[Floats, float]:
    mean, width = inputs.mean(0, dtype=float), inputs.shape[1]
    gram, moments = np.zeros((width, width)), np.zeros(width)
    for piece in _pieces(len(inputs)):
        centred = inputs[piece] - mean
        gram += centred.T @ centred
        moments += rates[piece] @ centred
    slopes = np.linalg.solve(gram + np.diag(_RIDGE * gram.diagonal() + 1e-9 * len(rates)), moments)
    # Rounded, as the last bits depend on how many threads the sums ran on.
    rounded = slopes.astype(np.float32).astype(float)
    return rounded, float(np.float32(rates.mean() - mean @ rounded))


def _with_column(view: _View, column: int) -> _View:
    return replace(view, columns=np.append(view.columns, column), signs=np.append(view.signs, 1.0))


def run_in_pieces(chain: Chain, rows: FeatureRows) -> FeatureRows:
    """For blocks without state. The rows stay in single precision, but for a piece at a time."""
    out = np.empty((len(rows), RunningChain(chain, rows.shape[1]).width), np.float32)
    for piece in _pieces(len(rows)):
        out[piece] = run_chain(chain, rows[piece].astype(float))
    return out


def _pieces(count: int) -> Iterator[slice]:
    return (slice(first, first + _PIECE_ROWS) for first in range(0, count, _PIECE_ROWS))
