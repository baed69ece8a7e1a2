"""The trees of `trees`, which turn features and forecasts into classes.

A phase's trees read forecasts of the joints' rates, which trees alone make poorly: those of ridge regressions, and of
a network. The two legs share their trees, one seeing the other's mirror image.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xgboost
from pydantic import Field, PositiveFloat, PositiveInt

from forestep.calibration.motion import Mask
from forestep.errors import ForestepError
from forestep.recording import Floats
from forestep.runtime.model import Output
from forestep.signals.block import Block, Chain, Indices
from forestep.signals.chain import RunningChain, run_chain
from forestep.signals.heads.forest import MAX_DEPTH, Forest
from forestep.signals.heads.linear import Linear
from forestep.signals.heads.network import Network
from forestep.signals.names import other_side
from forestep.study.schema import Table
from forestep.training.boosting import Boosted, boost, to_forest
from forestep.training.executor import side_by_side
from forestep.training.features import FeatureRows, FeatureSet
from forestep.training.state.sampling import Sample

_TURNING_DEG_S = 70.0  # below this a joint is within about a horizon of turning
_STILL_WEIGHT = 1.6  # outside the assisted activity, a false movement costs more than a missed one
_FINE_ROUNDS_SHARE = 0.8  # of the rounds, for trees that read forecasts
_PIECE_ROWS = 4096
_RIDGE = 2e-4  # of each feature's variance


class StateTreeSettings(Table):
    rounds: PositiveInt = 30  # each adds a tree for every class, and more steps of training for each network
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


class PhaseFitter:
    def __init__(
        self,
        sample: Sample,
        features: FeatureSet,
        motion: Indices,
        partners: dict[Output, Output | None],
        settings: StateTreeSettings,
        seed: int,
    ) -> None:
        self.sample, self.features, self.motion, self.settings, self.seed = sample, features, motion, settings, seed
        self._whole = np.isfinite(sample.rows).take(motion, axis=1).all(1)
        self.groups: list[list[Output]] = []  # an output, and the one that shares its trees
        for output, partner in partners.items():
            if not any(output in group for group in self.groups):
                self.groups.append([output] if partner is None else [output, partner])

    def fit(
        self, allowed: Mask, network: Network | None, rates: Sequence[Output]
    ) -> tuple[Chain, dict[Output, Boosted]]:
        """Blocks that append the forecasts, and each output's trees. `network` forecasts the `rates`."""
        rows, allowed = self.sample.rows, allowed & self.sample.focused
        blocks: list[Block] = []
        views = [self._views(group) for group in self.groups]
        phases = [i for i, group in enumerate(self.groups) if all(self._has_motion(out, allowed) for out in group)]
        if network is not None:
            places = {(rate.joint, rate.horizon_ms): column for column, rate in enumerate(rates, rows.shape[1])}
            for group in (views[index] for index in phases):
                # A leg reads the forecasts of all its joints, and of their partners too where both legs have them.
                side = str(group[0].output.joint).partition("_")[0]
                for joint, horizon_ms in (place for place in places if str(place[0]).startswith(side)):
                    read = [(joint, horizon_ms), (other_side(str(joint)), horizon_ms)][: len(group)]
                    if all(place in places for place in read):
                        group[:] = [_with_column(view, places[place]) for view, place in zip(group, read, strict=True)]
            blocks.append(network)
            rows = run_in_pieces((network,), rows)
        if phases:
            lines = [line for index in phases for line in self._ridges(self._views(self.groups[index]), rows, allowed)]
            owners = [(index, side) for index in phases for _ in range(2) for side in range(len(views[index]))]
            for column, (index, place) in enumerate(owners, rows.shape[1]):
                for other in phases:
                    if other == index or len(views[other]) == len(views[index]):
                        views[other][place] = _with_column(views[other][place], column)
            blocks.append(Linear(np.column_stack([weights for weights, _ in lines]), np.array([b for _, b in lines])))
            rows = run_in_pieces((blocks[-1],), rows)
        by_output: dict[Output, Boosted] = {}
        for group, parts in zip(views, side_by_side(lambda one: self._boost(one, rows, allowed), views), strict=True):
            for view, part in zip(group, parts, strict=True):
                by_output.setdefault(view.output, part)
        return tuple(blocks), by_output

    def _views(self, group: list[Output]) -> list[_View]:
        columns = self.motion
        views = [_View(group[0], columns, np.ones(len(columns)))]
        if len(group) > 1 and self.features.mirror:
            partners, signs = self.features.mirror
            views.append(_View(group[1], partners[columns], signs[columns]))
        return views

    def _has_motion(self, output: Output, allowed: Mask) -> bool:
        return bool(np.any(self._whole & np.isfinite(self._motion(output)) & allowed))

    def _motion(self, output: Output) -> Floats:
        return self.sample.motion_deg_s(output.target, output.horizon_ms)

    def _examples(
        self, views: list[_View], rows: FeatureRows, allowed: Mask, rate: bool
    ) -> tuple[FeatureRows, Any, Mask]:
        inputs, answers, in_focus = [], [], []
        for view in views:
            answer = self._motion(view.output) if rate else self.sample.codes(view.output)
            chosen = allowed & (np.isfinite(answer) if rate else answer >= 0)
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

    def _boost(self, views: list[_View], rows: FeatureRows, allowed: Mask) -> list[Boosted]:
        inputs, codes, in_focus = self._examples(views, rows, allowed, False)
        settings, parameters = self.settings, dict[str, Any]()
        if views[0].columns[-1] >= self.sample.rows.shape[1]:
            # The forecasts have done most of the work; what is left is to cut them finely.
            parameters = {"max_depth": max(1, settings.depth - 1), "colsample_bynode": 0.5, "max_bin": 160}
            settings = settings.model_copy(update={"rounds": math.ceil(_FINE_ROUNDS_SHARE * settings.rounds)})
        weights = np.where(~in_focus & (codes == 0), _STILL_WEIGHT, 1.0)
        booster = boost_classes(views[0].output, inputs, codes, settings, self.seed, weights, **parameters)
        return [Boosted(booster, view.columns, view.signs) for view in views]


def boost_classes(
    output: Output, inputs: FeatureRows, codes: Any, settings: StateTreeSettings, seed: int, weights: Any = None,
    **changes: Any,
) -> xgboost.Booster:  # fmt: skip
    parameters = {
        "max_depth": settings.depth, "gamma": settings.minimum_gain, "max_bin": 64, "colsample_bynode": 0.3,
        "subsample": 0.6, "seed": seed, "eta": settings.learning_rate, "min_child_weight": 3, "base_score": 0.0,
        "objective": "multi:softprob", "num_class": len(output.classes),
    }  # fmt: skip
    return boost(parameters | changes, inputs, codes, settings.rounds, weights)


def forest(trees: Sequence[Boosted], features: FeatureSet, motion: Indices) -> Forest:
    """It appends the trees' sums, which are NaN while a sensor is missing."""
    newest = [i for i, feature in enumerate(features.features) if feature.samples == 1 and not feature.age]
    return to_forest(trees, np.intersect1d(newest, motion), append=True)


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
