"""`trees` for the state task: boosted trees for classes, and small networks for what must be smooth.

A phase is decided by trees. Any other class is a blend of trees and a network, which carries over to new people better
than either does alone. Rates, cycles and numbers come from networks. Smaller fits that leave some people out find how
sure each output may claim to be.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from forestep.calibration.motion import Mask
from forestep.dataset.dataset import Dataset
from forestep.errors import ForestepError
from forestep.recording import Floats
from forestep.runtime.model import Model, Output
from forestep.signals.block import Chain, Indices, Rows, Singles
from forestep.signals.chain import RunningChain
from forestep.signals.heads.network import Network
from forestep.training.boosting import Boosted
from forestep.training.executor import side_by_side
from forestep.training.features import FeatureSet, stream_plans
from forestep.training.learner import Learner
from forestep.training.splits import kept_aside
from forestep.training.state import kinds
from forestep.training.state.features import read_features, read_levels
from forestep.training.state.head import PhaseFitter, StateTreeSettings, boost_classes, forest, run_in_pieces
from forestep.training.state.kinds import Classes, Number, Question, Rate, Tried, Turn, spans_of
from forestep.training.state.network import Design, Lesson, fit_network
from forestep.training.state.practice import practice
from forestep.training.state.sampling import OUT_OF_FOCUS, draw
from forestep.training.state.targets import all_outputs, decision_rate_hz
from forestep.training.state.variation import HEALTHY, IMPAIRED, RECORDED, REFITTED, Variety

_SETTLE_S = 1.0  # the lags that a phase reads are filled by then
_PROBE_SHARE = 0.4  # of the rows and steps, for a fit that only finds how sure to be
_NUMBER_FOLDS = 4  # a number errs by person, so everyone is left out once
_PRACTICE_ROWS = 1.5  # for each of `most_rows`
_TREES_SHARE = 0.3  # of an activity's scores
_ACTIVITY_FADE_S = 0.04  # takes the flicker out of an activity
_UNITS_A_JOINT = 8  # added to the first layer of the network of rates
_ACTIVITY_ROWS = 0.5  # for an activity's trees, for each of `most_rows`
_CHANGE_WEIGHT = 1.25  # of the rows near a change of activity, where most errors are made
_RARE_POWER = 0.35  # a class is drawn more often by its rarity to this power

# Steps are for each round of the trees.
_DESIGNS = {
    Rate: Design((20, 32), 120, noise=0.03, decay=5e-4),
    Turn: Design((96, 64), 100, noise=0.2, decay=1.5e-3),
    Classes: Design((96, 48), 50, noise=0.25, decay=2e-3, absences=0.1),
    Number: Design((48, 32), 30, noise=0.3, decay=2e-3, absences=0.3),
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
    questions, probe = list(fitter.questions), None
    if aside and fitter.can_leave_out(aside):
        probe = fitter.fit(aside, 1.0 if dataset.validation else _PROBE_SHARE)
        questions = fitter.calibrated(aside, probe)
    # The final fit learns from the people kept aside too, unless the split forbids it.
    chain, scores = probe if probe and dataset.validation else fitter.fit(aside if dataset.validation else set())
    rate_hz = fitter.features.decision_rate_hz
    head = *chain, *kinds.decoding(questions, scores, np.zeros(len(scores)), rate_hz)
    return Model("state", rate_hz, fitter.features.streams, head, tuple(question.output for question in questions))


class _Fitter:
    def __init__(self, dataset: Dataset, settings: StateTreeSettings, seed: int) -> None:
        self.dataset, self.settings, self.seed = dataset, settings, seed
        outputs, plans = all_outputs(dataset), stream_plans(dataset)
        horizons_s = sorted({output.horizon_ms / 1000 for output in outputs if output.quantity != "rate"})
        gait = any(output.kind == "cycle" for output in outputs)
        activity = any(output.interval_columns or (output.classes and not output.joint) for output in outputs)
        uses = [read_features(plan, horizons_s, gait, activity) for plan in plans.values()]
        for plan in plans.values() if kinds.own_encoders(dataset) else ():
            read_levels(plan)
        self.features = features = FeatureSet(plans, decision_rate_hz(dataset), _SETTLE_S)
        motion, of_rates, of_gait, of_activity = (
            np.flatnonzero([any(one in read for read in by_stream) for one in features.features])
            for by_stream in zip(*uses, strict=True)
        )
        self.questions = kinds.questions_of(dataset, outputs, settings.mirror and bool(features.mirror), features)
        activities = [i for i, output in enumerate(outputs) if output.classes and not output.joint]
        for place in activities:
            self.questions[place] = replace(self.questions[place], fade_s=_ACTIVITY_FADE_S)
        self.spans = spans_of(self.questions)
        self.motion, self.phases = motion, None
        if partners := {one.output: one.partner for one in self.questions if one.output.classes and one.output.joint}:
            sample = draw(dataset, features, settings.most_rows, seed)
            self.phases = PhaseFitter(sample, features, motion, partners, settings, seed)

        # Copies in which an activity goes on for longer take a joint's rate, to cut the recordings into strides.
        self.lingers = bool(activities and dataset.trials[0].labels.rates)
        self.varieties: list[Variety] = [HEALTHY] * (4 if self.lingers else 2 if partners or activities or gait else 0)
        self.varieties += [IMPAIRED] * (2 * any(isinstance(one, Turn) and one.is_stride for one in self.questions))
        self.varieties += [REFITTED] * (2 * any(isinstance(one, Number) for one in self.questions))
        most_rows = round(_PRACTICE_ROWS * settings.most_rows)
        self.practice = practice(dataset, features, self.questions, self.varieties, most_rows, seed)
        self.networks: dict[type[Question], _Network] = {}
        for kind, columns in {Rate: of_rates, Turn: of_gait, Classes: of_activity, Number: of_activity}.items():
            places = [i for i, one in enumerate(self.questions) if isinstance(one, kind)]
            if places := [i for i in places if not (kind is Classes and outputs[i].joint)]:
                design = replace(_DESIGNS[kind], steps=_DESIGNS[kind].steps * settings.rounds)
                if kind is Rate:
                    more = _UNITS_A_JOINT * len({outputs[i].joint for i in places})
                    design = replace(design, units=(design.units[0] + more, design.units[1]))
                self.networks[kind] = _Network(places, columns, design, self._chances(places, columns))

    def fit(self, left_out: set[str], share: float = 1.0) -> tuple[Chain, Rows]:
        """Blocks, and the matrix from the rows that they give to the questions' scores."""
        networks = list(self.networks.values())
        fitted = side_by_side(lambda network: self._network(network, left_out, share), networks)
        blocks = dict(zip(self.networks, fitted, strict=True))
        chain: Chain = (blocks[Rate],) if Rate in blocks else ()
        trees: dict[Output, Boosted] = {}
        if self.phases is not None:
            allowed = ~np.isin(self.phases.sample.trial_names, list(left_out))
            allowed &= np.random.default_rng(self.seed).random(len(allowed)) < share
            forecast = [question.output for question in self.questions if isinstance(question, Rate)]
            chain, trees = self.phases.fit(allowed, blocks.get(Rate), forecast)
        jobs = [(one, place) for one in networks for place in one.places if self.questions[place].output.classes]
        boosted = side_by_side(lambda job: self._trees(*job, left_out, share), jobs)
        trees |= {self.questions[place].output: one for (_, place), one in zip(jobs, boosted, strict=True)}
        classed = [place for place, question in enumerate(self.questions) if question.output.classes]
        if classed:
            chain = *chain, forest([trees[self.questions[i].output] for i in classed], self.features, self.motion)
        width = trees_end = RunningChain(chain, len(self.features.features)).width
        firsts = []  # for each network, the column of its first score
        for kind, block in blocks.items():
            firsts.append(len(self.features.features) if kind is Rate else width)
            if kind is not Rate:  # which is in the chain already
                chain, width = (*chain, block), block.width(width)
        scores, rows = np.zeros((self.spans[-1].stop, width)), self._scores_of(classed)
        scores[rows, trees_end - len(rows) + np.arange(len(rows))] = 1
        for network, first in zip(networks, firsts, strict=True):
            scores[rows := self._scores_of(network.places)] *= _TREES_SHARE
            scores[rows, first + np.arange(len(rows))] = 1 - scores[rows].sum(1)
        return chain, scores

    def can_leave_out(self, names: set[str]) -> bool:
        others = ~self._rows_of(names)
        taught = all(network.chances[others].any() for network in self.networks.values())
        return taught and bool(self.practice.weights[others].any(0).all())

    def calibrated(self, aside: set[str], probe: tuple[Chain, Rows]) -> list[Question]:
        """The questions, with what the probe's errors on the recordings kept aside say of each."""
        table, rng = self.practice, np.random.default_rng(self.seed)
        rows = self._rows_of(aside) & ((table.varieties == 0) | table.stopped)
        given, scores = run_in_pieces(probe[0], table.rows[rows]), np.full(table.answers.shape, np.nan, np.float32)
        whole = np.isfinite(given).all(1)
        scores[np.flatnonzero(rows)[whole]] = given[whole] @ probe[1].T
        people = self.dataset.people
        if Number in self.networks and not self.dataset.validation:
            self._cross_fit(self.networks[Number], people if people.max() else np.arange(len(people)), scores)
        favoured = table.in_focus | (rng.random(len(rows)) < OUT_OF_FOCUS)
        questions = []
        for place, (question, span) in enumerate(zip(self.questions, self.spans, strict=True)):
            weights = table.weights[:, place] * (favoured if question.output.classes and question.output.joint else 1)
            tried = Tried(scores[:, span], table.answers[:, span], weights, people[table.trials], table.rate_hz)
            questions.append(question.calibrated(tried))
        return questions

    def _cross_fit(self, network: _Network, groups: Indices, scores: Singles) -> None:
        """Fills in the network's scores for every recording, from a fit that left its group out."""
        names = np.array([trial.name for trial in self.dataset.trials])
        folds = [set(names[groups % _NUMBER_FOLDS == fold]) for fold in range(_NUMBER_FOLDS)]
        folds = [fold for fold in folds if fold and network.chances[~self._rows_of(fold)].any()]
        columns = self._scores_of(network.places)
        for fold, block in zip(folds, side_by_side(lambda out: self._network(network, out, 1), folds), strict=True):
            rows = self._rows_of(fold) & (self.practice.varieties == 0)
            scores[np.ix_(rows, columns)] = run_in_pieces((block,), self.practice.rows[rows])[:, -len(columns) :]

    def _chances(self, places: list[int], columns: Indices) -> Floats:
        table, question = self.practice, self.questions[places[0]]
        wanted = {RECORDED: 1.0, HEALTHY: 1.0, IMPAIRED: 1.0, REFITTED: 1.0}
        if isinstance(question, Number):
            wanted = {RECORDED: 1.0, REFITTED: 1.0}
        elif not isinstance(question, Turn):
            wanted |= {RECORDED: self.varieties.count(HEALTHY), IMPAIRED: 0.4}  # as many real rows as healthy copies
        chances = np.array([wanted.get(variety, 0.0) for variety in (RECORDED, *self.varieties)])[table.varieties]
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
        columns = self._scores_of(network.places)
        weights = np.repeat(table.weights[kept][:, network.places], [one.scores for one in questions], axis=1)
        inputs, answers = table.rows[np.ix_(kept, network.columns)], table.answers[np.ix_(kept, columns)]
        sensors = np.unique([self.features.features[i].sensor for i in network.columns], return_inverse=True)[1]
        lesson = Lesson(inputs, answers, weights, chances[kept], partial(_linked, questions), sensors)
        design = replace(network.design, steps=round(share * network.design.steps))
        return fit_network(lesson, network.columns, design, self.seed)

    def _trees(self, network: _Network, place: int, left_out: set[str], share: float) -> Boosted:
        """An activity's, from rows that are drawn as its network's are."""
        table, output = self.practice, self.questions[place].output
        chances = network.chances * ~self._rows_of(left_out) * table.weights[:, place]
        if not self.lingers:  # trees of the recordings alone err otherwise than the network, which helps the blend
            chances *= table.varieties == 0
        if not chances.any():
            raise ForestepError(f"target {output.key}: too few labelled rows to train on.")
        expected = chances * share * _ACTIVITY_ROWS * self.settings.most_rows / chances.sum()
        rows = np.flatnonzero(np.random.default_rng(self.seed).random(len(chances)) < expected)
        inputs, codes = table.rows[np.ix_(rows, network.columns)], table.answers[rows, self.spans[place]].argmax(1)
        if self.questions[place].partner and (mirror := self.features.mirror):
            columns, signs = mirror[0][network.columns], mirror[1][network.columns]
            inputs[::2] = table.rows[np.ix_(rows[::2], columns)] * signs
        weights = np.maximum(expected[rows], 1)
        booster = boost_classes(output, inputs, codes, self.settings, self.seed, weights / weights.mean())
        return Boosted(booster, network.columns)

    def _scores_of(self, places: list[int]) -> Indices:
        return np.array([i for place in places for i in range(self.spans[place].start, self.spans[place].stop)], int)

    def _rows_of(self, names: set[str]) -> Mask:
        return np.array([trial.name in names for trial in self.dataset.trials])[self.practice.trials]


def _linked(questions: Sequence[Question], scores: Singles) -> Singles:
    if not isinstance(questions[0], Classes):
        return questions[0].link(scores)
    return np.hstack([one.link(scores[:, span]) for one, span in zip(questions, spans_of(questions), strict=True)])


LEARNERS = (Learner("state", "trees", StateTreeSettings, fit),)
