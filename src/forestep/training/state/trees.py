"""`trees` for the state task: boosted trees for classes, and small networks for what must be smooth.

A phase is decided by trees. Any other class is the mean of trees and a network, which carries over to new people better
than either does alone. Rates, cycles and numbers come from networks. Smaller fits that leave some people out then
find how sure each may claim to be.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from forestep.dataset.dataset import Dataset
from forestep.errors import ForestepError
from forestep.recording import Floats
from forestep.runtime.model import Model
from forestep.signals.block import Chain, Indices, Rows, Singles
from forestep.signals.chain import RunningChain
from forestep.signals.heads.network import Network
from forestep.training.executor import side_by_side
from forestep.training.features import FeatureSet, stream_plans
from forestep.training.learner import Learner
from forestep.training.splits import kept_aside
from forestep.training.state import kinds
from forestep.training.state.features import read_features, read_levels
from forestep.training.state.head import HeadFitter, StateTreeSettings, run_in_pieces
from forestep.training.state.kinds import Classes, Number, Question, Rate, Tried, Turn, spans_of
from forestep.training.state.network import Design, Lesson, fit_network
from forestep.training.state.practice import practice
from forestep.training.state.sampling import OUT_OF_FOCUS, Mask, draw
from forestep.training.state.targets import all_outputs, decision_rate_hz
from forestep.training.state.variation import HEALTHY, IMPAIRED, REFITTED, Variety

_SETTLE_S = 1.0  # the lags that a phase reads are filled by then
_PROBE_SHARE = 0.4  # of the rows and steps, for a fit that only finds how sure to be
_NUMBER_FOLDS = 4  # a number errs by person, so everyone is left out once
_PRACTICE_ROWS = 1.5  # for each of `most_rows`
_TREES_SHARE = 0.35  # of an activity's scores
_CHANGE_WEIGHT = 2.0  # of the rows near a change of activity, where most errors are made
_RARE_POWER = 0.35  # a class is drawn more often by its rarity to this power

# Steps are for each round of the trees.
_DESIGNS = {
    Rate: Design((48, 32), 100, noise=0.03, decay=5e-4),
    Turn: Design((96, 64), 100, noise=0.1, decay=1e-3),
    Classes: Design((96, 48), 40, noise=0.35, decay=2e-3),
    Number: Design((48, 32), 30, noise=0.3, decay=2e-3),
}


@dataclass(frozen=True, eq=False)
class _Network:
    """One network, before it is fitted."""

    places: list[int]  # of its questions
    columns: Indices
    design: Design
    chances: Floats  # for each row of the practice


def fit(dataset: Dataset, settings: StateTreeSettings, seed: int) -> Model:
    fitter = _Fitter(dataset, settings, seed)
    aside = {trial.name for trial in kept_aside(dataset, seed)[1].trials}
    # The final fit learns from the people kept aside too, unless the split forbids it.
    chain, scores = final = fitter.fit(aside if dataset.validation else set())
    questions = list(fitter.questions)
    if aside and fitter.can_leave_out(aside):
        questions = fitter.calibrated(aside, final if dataset.validation else fitter.fit(aside, _PROBE_SHARE))
    rate_hz = fitter.features.decision_rate_hz
    head = *chain, *kinds.decoding(questions, scores, np.zeros(len(scores)), rate_hz)
    return Model("state", rate_hz, fitter.features.streams, head, tuple(question.output for question in questions))


class _Fitter:
    def __init__(self, dataset: Dataset, settings: StateTreeSettings, seed: int) -> None:
        self.dataset, self.seed = dataset, seed
        outputs, plans = all_outputs(dataset), stream_plans(dataset)
        horizons_s = sorted({output.horizon_ms / 1000 for output in outputs if output.quantity != "rate"})
        gait = any(output.kind == "cycle" for output in outputs)
        activity = any(output.interval_columns or (output.classes and not output.joint) for output in outputs)
        readings = [read_features(plan, horizons_s, gait, activity) for plan in plans.values()]
        for plan in plans.values() if kinds.own_encoders(dataset) else ():
            read_levels(plan)
        self.features = features = FeatureSet(plans, decision_rate_hz(dataset), _SETTLE_S)
        motion, of_gait, of_activity = (
            np.flatnonzero([any(one in getattr(reading, part) for reading in readings) for one in features.features])
            for part in ("motion", "gait", "activity")
        )
        self.questions = kinds.questions_of(dataset, outputs, settings.mirror and bool(features.mirror), features)
        self.spans = spans_of(self.questions)
        self.trees: HeadFitter | None = None
        if partners := {one.output: one.partner for one in self.questions if isinstance(one, Classes)}:
            sample = draw(dataset, features, settings.most_rows, seed)
            self.trees = HeadFitter(sample, features, motion, of_activity, partners, settings, seed)

        self.varieties: list[Variety] = [HEALTHY] * 2 if partners or gait else []
        self.varieties += [IMPAIRED] * (2 * any(isinstance(one, Turn) and one.is_stride for one in self.questions))
        self.varieties += [REFITTED] * (2 * any(isinstance(one, Number) for one in self.questions))
        most_rows = round(_PRACTICE_ROWS * settings.most_rows)
        self.practice = practice(dataset, features, self.questions, self.varieties, most_rows, seed)
        self.networks = []
        for kind, columns in {Rate: motion, Turn: of_gait, Classes: of_activity, Number: of_activity}.items():
            places = [i for i, one in enumerate(self.questions) if isinstance(one, kind)]
            if places := [i for i in places if not (kind is Classes and outputs[i].joint)]:
                design = replace(_DESIGNS[kind], steps=_DESIGNS[kind].steps * settings.rounds)
                self.networks.append(_Network(places, columns, design, self._chances(places, columns)))

    def fit(self, left_out: set[str], share: float = 1.0) -> tuple[Chain, Rows]:
        """Blocks, and the matrix from the rows that they give to the questions' scores."""
        fitted = side_by_side(lambda network: self._network(network, left_out, share), self.networks)
        pairs = list(zip(self.networks, fitted, strict=True))
        rates = [(network, block) for network, block in pairs if isinstance(self.questions[network.places[0]], Rate)]
        chain: Chain = ()
        if self.trees is not None:
            sample = self.trees.sample
            allowed = ~sample.from_trials(self._only(left_out))
            allowed &= np.random.default_rng(self.seed).random(len(allowed)) < share
            forecast = [self.questions[place].output for network, _ in rates for place in network.places]
            chain = self.trees.head(allowed, rates[0][1] if rates else None, forecast)
        width, by_trees = len(self.features.features), sum(len(one.output.classes) for one in self.questions)
        firsts = {network: width for network, _ in rates}
        width = trees_end = RunningChain(chain, width).width
        for network, block in pairs:
            if network not in firsts:
                firsts[network], chain, width = width, (*chain, block), block.width(width)
        scores = np.zeros((self.spans[-1].stop, width))
        scores[:by_trees, trees_end - by_trees : trees_end] = np.eye(by_trees)
        for network, first in firsts.items():
            rows = np.r_[tuple(self.spans[place] for place in network.places)]
            scores[rows] *= _TREES_SHARE
            scores[rows, first + np.arange(len(rows))] = 1 - scores[rows].sum(1)
        return chain, scores

    def can_leave_out(self, names: set[str]) -> bool:
        others = ~self._rows_of(names)
        taught = all(network.chances[others].any() for network in self.networks)
        return taught and bool(self.practice.weights[others].any(0).all())

    def calibrated(self, aside: set[str], probe: tuple[Chain, Rows]) -> list[Question]:
        """The questions, with what the probe's errors on the recordings kept aside say of each."""
        table, rng = self.practice, np.random.default_rng(self.seed)
        rows = self._rows_of(aside) & ((table.varieties == 0) | table.stopped)
        scores = np.full(table.answers.shape, np.nan, np.float32)
        scores[rows] = np.nan_to_num(given := run_in_pieces(probe[0], table.rows[rows])) @ probe[1].T
        scores[np.flatnonzero(rows)[np.isnan(given).any(1)]] = np.nan
        subjects = np.unique([trial.subject for trial in self.dataset.trials], return_inverse=True)[1]
        for network in self.networks:
            if isinstance(self.questions[network.places[0]], Number) and not self.dataset.validation:
                self._cross_fit(network, subjects if subjects.max() else np.arange(len(subjects)), scores)
        favoured = table.in_focus | (rng.random(len(rows)) < OUT_OF_FOCUS)
        questions = []
        for place, (question, span) in enumerate(zip(self.questions, self.spans, strict=True)):
            weights = table.weights[:, place] * (favoured if question.output.classes and question.output.joint else 1)
            tried = Tried(scores[:, span], table.answers[:, span], weights, subjects[table.trials], table.rate_hz)
            questions.append(question.calibrated(tried))
        return questions

    def _cross_fit(self, network: _Network, groups: Indices, scores: Singles) -> None:
        """Fills in the network's scores for every recording, from a fit that left its group out."""
        names = np.array([trial.name for trial in self.dataset.trials])
        folds = [set(names[groups % _NUMBER_FOLDS == fold]) for fold in range(_NUMBER_FOLDS)]
        folds = [fold for fold in folds if fold and network.chances[~self._rows_of(fold)].any()]
        columns = np.r_[tuple(self.spans[place] for place in network.places)]
        for fold, block in zip(folds, side_by_side(lambda out: self._network(network, out, 1), folds), strict=True):
            rows = self._rows_of(fold) & (self.practice.varieties == 0)
            scores[np.ix_(rows, columns)] = run_in_pieces((block,), self.practice.rows[rows])[:, -len(columns) :]

    def _chances(self, places: list[int], columns: Indices) -> Floats:
        table, question = self.practice, self.questions[places[0]]
        wanted = {HEALTHY: 1.0, IMPAIRED: 0.5, REFITTED: 1.0}
        if isinstance(question, Number):
            wanted = {REFITTED: 1.0}
        elif isinstance(question, Turn):
            wanted[IMPAIRED] = 1.0
        chances = np.array([1.0, *(wanted.get(variety, 0) for variety in self.varieties)])[table.varieties]
        chances *= table.weights[:, places].any(1) & np.isfinite(table.rows.take(columns, axis=1).sum(1))
        if isinstance(question, Rate):
            chances[~table.in_focus] *= OUT_OF_FOCUS
        elif isinstance(question, Classes):
            answers = table.answers[:, self.spans[places[0]]]
            chances *= answers @ (1 + chances @ answers) ** -_RARE_POWER * np.where(table.changing, _CHANGE_WEIGHT, 1)
        return chances

    def _network(self, network: _Network, left_out: set[str], share: float) -> Network:
        table, questions = self.practice, [self.questions[place] for place in network.places]
        chances = network.chances * ~self._rows_of(left_out)
        if not (kept := chances > 0).any():
            raise ForestepError(f"target {questions[0].output.key}: too few labelled rows to train on.")
        columns = np.r_[tuple(self.spans[place] for place in network.places)]
        weights = np.repeat(table.weights[kept][:, network.places], [one.scores for one in questions], axis=1)
        inputs, answers = table.rows[np.ix_(kept, network.columns)], table.answers[np.ix_(kept, columns)]
        lesson = Lesson(inputs, answers, weights, chances[kept], lambda scores: _linked(questions, scores))
        design = replace(network.design, steps=round(share * network.design.steps))
        return fit_network(lesson, network.columns, design, self.seed)

    def _only(self, names: set[str]) -> Dataset:
        return self.dataset.with_trials(trial for trial in self.dataset.trials if trial.name in names)

    def _rows_of(self, names: set[str]) -> Mask:
        return np.array([trial.name in names for trial in self.dataset.trials])[self.practice.trials]


def _linked(questions: Sequence[Question], scores: Singles) -> Singles:
    if not isinstance(questions[0], Classes):
        return questions[0].link(scores)
    return np.hstack([one.link(scores[:, span]) for one, span in zip(questions, spans_of(questions), strict=True)])


LEARNERS = (Learner("state", "trees", StateTreeSettings, fit),)
