"""`trees` for the state task: small networks, and boosted trees that cut the forecast rates into phases.

There is a network for each kind of target that the study has. The first part of each one's training leaves some people
out, and its errors on them set how sure each output may claim to be.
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
from forestep.signals.block import Indices, Singles
from forestep.signals.faults import Fault
from forestep.signals.heads.network import Network
from forestep.training.executor import map_on_threads
from forestep.training.features import FeatureSet, stream_plans
from forestep.training.learner import Learner
from forestep.training.network import Hyperparameters, MirrorImage, TrainingSet, fit_network, group_offsets
from forestep.training.state.augmentation import HEALTHY, IMPAIRED, REFITTED, Augmentation
from forestep.training.state.features import read_features, read_levels
from forestep.training.state.head import HeadPlan, scores_of
from forestep.training.state.phases import StateTreeSettings, add_phases, follows_rate, measured_rates
from forestep.training.state.rows import augmented_rows, sources_of
from forestep.training.state.sampling import OUT_OF_FOCUS
from forestep.training.state.specs import (
    ClassTarget,
    CyclicTarget,
    HeldOutScores,
    TargetSpec,
    decoding,
    own_encoders,
    spans_of,
    target_specs,
)
from forestep.training.state.targets import all_outputs, decision_rate_hz
from forestep.training.window_features import quantity

_SETTLE_S = 1.0  # the lags that a phase reads are filled by then
_HELD_OUT_SHARE = 0.3  # of the steps, for which some people are left out
_STOPPED_SHARE = 0.05  # of the held-out rows, at most
_NUMBER_FOLDS = 4  # a number errs by person, so everyone is left out once
_ACTIVITY_FADE_S = 0.04  # takes the flicker out of an activity
_POSTURE_NOISE = 4.0  # times the usual, for rates: another device or activity changes accelerations and tilts most
_UNITS_A_JOINT = 8  # added to the first layer of the network of rates
_CHANGE_WEIGHT = 1.25  # of the rows near a change of activity, where most errors are made
_RARE_POWER = 0.35  # a class is drawn more often by its rarity to this power


@dataclass(frozen=True)
class Recipe:
    """How one network is fitted."""

    settings: Hyperparameters  # its steps are for each round
    mix: dict[Augmentation | None, float]  # how much it sees of each; None is the recordings


# Each reads the features that `read_features` gives under its name.
RECIPES = {
    "motion": Recipe(Hyperparameters((40, 24), 120, 0.06, 5e-4), {None: 2.5, HEALTHY: 1, IMPAIRED: 0.4}),
    "gait": Recipe(Hyperparameters((96, 64), 70, 0.2, 2e-3, offset_noise=1.25), {None: 2, HEALTHY: 1, IMPAIRED: 0.7}),
    "activity": Recipe(
        Hyperparameters((128, 48), 120, 0.25, 3e-3, offset_noise=1.25), {None: 1, HEALTHY: 0.7, IMPAIRED: 0.15}
    ),
    "number": Recipe(Hyperparameters((48, 32), 25, 0.0, 3e-3, 0.3), {None: 1, REFITTED: 2}),
}
COPY_SHARES = {HEALTHY: 0.7, IMPAIRED: 0.3, REFITTED: 0.5}  # of the copies' rows; only a number needs the last


def fit(dataset: Dataset, settings: StateTreeSettings, seed: int) -> Model:
    fitter = StateFitter(dataset, settings, seed)
    everyone, held_out = np.ones_like(fitter.held_out), fitter.held_out
    if not (held_out.any() and fitter.can_learn_from(~held_out)):
        specs, head = fitter.specs, fitter.head(fitter.networks(everyone), everyone)
    else:
        head = fitter.head(first := fitter.networks(~held_out, 1 if dataset.validation else _HELD_OUT_SHARE), ~held_out)
        specs = fitter.calibrated(head)
        if not dataset.validation:  # which a split forbids learning from
            head = fitter.head(fitter.networks(everyone, 1 - _HELD_OUT_SHARE, first), everyone)
    rate_hz, scores = fitter.features.decision_rate_hz, head.column_selector(scores_of(specs))
    blocks = *head.blocks, *decoding(specs, scores, np.zeros(len(scores)), rate_hz)
    return Model("state", rate_hz, fitter.features.streams, blocks, tuple(spec.output for spec in specs))


def _network_of(output: Output) -> str:
    if output.classes:
        return "motion" if output.joint else "activity"
    return "gait" if output.kind == "cycle" else "motion" if output.quantity == "rate" else "number"


class StateFitter:
    """Its masks say which rows of `table` to learn from."""

    def __init__(self, dataset: Dataset, settings: StateTreeSettings, seed: int) -> None:
        self.dataset, self.settings, self.seed = dataset, settings, seed
        outputs, plans = all_outputs(dataset), stream_plans(dataset)
        horizons_s = sorted({output.horizon_ms / 1000 for output in outputs if output.quantity != "rate"})
        uses = [read_features(plan, horizons_s, set(map(_network_of, outputs))) for plan in plans.values()]
        for plan in plans.values() if own_encoders(dataset) else ():
            read_levels(plan)
        self.features = features = FeatureSet(plans, decision_rate_hz(dataset), _SETTLE_S)
        self.columns = {
            name: np.flatnonzero([any(feature in use[name] for use in uses) for feature in features.features])
            for name in RECIPES
        }
        specs = target_specs(dataset, outputs, settings.mirror and bool(features.mirror), features)
        self.specs = [
            replace(one, fade_s=_ACTIVITY_FADE_S) if _network_of(one.output) == "activity" else one for one in specs
        ]
        self.phases = [spec for spec in self.specs if follows_rate(dataset, spec)]
        self.learned: dict[str, list[TargetSpec]] = {}  # by network
        for spec in (spec for spec in self.specs if spec not in self.phases):
            self.learned.setdefault(_network_of(spec.output), []).append(spec)

        wanted = {augmentation for name in self.learned for augmentation in RECIPES[name].mix}
        if all(sensor.built_in for sensor in dataset.model_sensors):  # they sit alike on every wearer
            wanted.discard(REFITTED)
        self.shares = {augmentation: share for augmentation, share in COPY_SHARES.items() if augmentation in wanted}
        sources, held_out = sources_of(dataset, seed)
        self.table = table = augmented_rows(sources, features, self.specs, self.shares, settings.most_rows, seed)
        self.people = np.unique([source.trial.subject for source in sources], return_inverse=True)[1][table.sources]
        self.held_out: Mask = held_out[table.sources]
        self.training_sets = {name: self.training_set(name) for name in self.learned}

    def can_learn_from(self, rows: Mask) -> bool:
        drawn = all(data.draw_weights[rows].any() for data in self.training_sets.values())
        return drawn and bool(self.table.weights[rows].any(0).all())

    def networks(self, rows: Mask, share: float = 1.0, starts: dict[str, Network] | None = None) -> dict[str, Network]:
        """After this share of the steps, from `starts` or else from nothing."""
        fitted = map_on_threads(lambda name: self.network(name, rows, share, (starts or {}).get(name)), [*self.learned])
        return dict(zip(self.learned, fitted, strict=True))

    def head(self, networks: dict[str, Network], rows: Mask) -> HeadPlan:
        head = HeadPlan(self.features)
        for name in sorted(networks, key=list(RECIPES).index):
            head.add(networks[name], scores_of(self.learned[name]))
            if name == "motion" and self.phases:
                draw_weights = self.training_sets[name].draw_weights * rows
                read = [self.features.features[column] for column in self.columns[name]]
                phases = {spec: measured_rates(self.dataset, read, str(spec.output.joint)) for spec in self.phases}
                add_phases(head, phases, self.table, draw_weights, self.settings, self.seed)
        return head

    def calibrated(self, head: HeadPlan) -> list[TargetSpec]:
        """The specs, with what the errors of a head that never saw the held-out rows say of each."""
        table, recorded = self.table, self.table.augmentations == 0
        # A stride's confidence must see stops too, but a small study has far more of them in its copies than a day has.
        stops, rows = np.flatnonzero(self.held_out & table.stopped), self.held_out & recorded
        rows[stops[:: 1 + int(len(stops) / (_STOPPED_SHARE * rows.sum()))]] = True
        scores = np.full(table.labels.shape, np.nan, np.float32)
        scores[rows] = head.run(table.rows[rows], scores_of(self.specs))
        if "number" in self.learned and not self.dataset.validation:
            self._cross_fit("number", self.people if self.people.any() else table.sources, scores)
        faults = np.delete(table.rows, self.features.usable, axis=1)
        specs, settled = [], ~np.any(np.nan_to_num(faults).astype(int) & Fault.SETTLING.value, axis=1)
        for spec, span in zip(self.specs, spans_of(self.specs), strict=True):
            weights = table.weights_of([spec])[:, 0] * (recorded | isinstance(spec, CyclicTarget)) * settled
            if spec.output.classes and spec.output.joint:
                weights *= np.random.default_rng(self.seed).random(len(rows)) < self._focus_draw_weights()
            known = HeldOutScores(scores[:, span], table.labels[:, span], weights, self.people, table.recorded_hz)
            specs.append(spec.calibrated(known))
        return specs

    def _cross_fit(self, name: str, groups: Indices, scores: Singles) -> None:
        """Fills in a network's scores for every recording, from a fit that left its group out."""
        folds = [groups % _NUMBER_FOLDS == fold for fold in range(_NUMBER_FOLDS)]
        folds = [fold for fold in folds if fold.any() and self.training_sets[name].draw_weights[~fold].any()]
        own = scores_of(self.learned[name])
        for fold, network in zip(folds, map_on_threads(lambda out: self.network(name, ~out), folds), strict=True):
            head, rows = HeadPlan(self.features), fold & (self.table.augmentations == 0)
            head.add(network, own)
            scores[np.ix_(rows, self.table.columns_of(self.learned[name]))] = head.run(self.table.rows[rows], own)

    def network(self, name: str, rows: Mask, share: float = 1.0, start: Network | None = None) -> Network:
        data, specs, settings = self.training_sets[name], self.learned[name], RECIPES[name].settings
        if not (draw_weights := data.draw_weights * rows).any():
            raise ForestepError(f"target {specs[0].output.key}: too few labelled rows to train on.")
        more_units = _UNITS_A_JOINT * len({spec.output.joint for spec in specs}) * (name == "motion")
        units, steps = (settings.units[0] + more_units, settings.units[1]), settings.steps * self.settings.rounds
        settings = replace(settings, units=units, steps=round(share * steps))
        data = replace(data, draw_weights=draw_weights)
        if settings.offset_noise and len(recorded := np.flatnonzero(draw_weights * (self.table.augmentations == 0))):
            classes = data.labels[:, : specs[0].scores].argmax(1) * isinstance(specs[0], ClassTarget)
            data = replace(data, offsets=group_offsets(data.inputs, recorded, self.table.sources, classes))
        return fit_network(data, self.columns[name], settings, self.seed, start)

    def training_set(self, name: str) -> TrainingSet:
        table, specs, columns = self.table, self.learned[name], self.columns[name]
        inputs, labels, weights = table.rows.take(columns, axis=1), table.labels_of(specs), table.weights_of(specs)
        draw_weights = 1.0 * (weights.any(1) & np.isfinite(inputs.sum(1)))
        if name == "motion":
            draw_weights *= self._focus_draw_weights()
        elif name == "activity":
            draw_weights /= table.kept_shares
        mix = np.array([RECIPES[name].mix.get(augmentation, 0) for augmentation in (None, *self.shares)])
        draw_weights *= (mix / np.maximum(np.bincount(table.augmentations, draw_weights, len(mix)), 1))[
            table.augmentations
        ]
        if name == "activity":
            classes = labels[:, : specs[0].scores]
            draw_weights *= (
                classes @ (1e-3 + draw_weights @ classes) ** -_RARE_POWER * np.where(table.changing, _CHANGE_WEIGHT, 1)
            )
        read = [self.features.features[column] for column in columns]
        sensors = np.unique([feature.sensor for feature in read], return_inverse=True)[1]
        posture = [name == "motion" and quantity(feature.signal) in ("acc", "tilt") for feature in read]
        link, noise_scales = partial(_linked, specs), np.where(posture, _POSTURE_NOISE, 1).astype(np.float32)
        return TrainingSet(inputs, labels, draw_weights, link, weights, sensors, self._mirror(name), noise_scales)

    def _focus_draw_weights(self) -> Floats:
        return np.where(self.table.in_focus, 1, OUT_OF_FOCUS) / self.table.kept_shares

    def _mirror(self, name: str) -> MirrorImage | None:
        """A mirrored row teaches nothing of a target that has no partner."""
        specs, columns = self.learned[name], self.columns[name]
        if not (any(spec.partner for spec in specs) and (mirror := self.features.mirror)):
            return None
        by_output = {spec.output: spec for spec in self.specs}
        partners = [by_output[spec.partner or spec.output] for spec in specs]
        has_partner = np.repeat([bool(spec.partner) for spec in specs], [spec.scores for spec in specs])
        inputs, signs = np.searchsorted(columns, mirror[0][columns]), mirror[1][columns].astype(np.float32)
        return MirrorImage(inputs, signs, self.table.labels_of(partners), self.table.weights_of(partners) * has_partner)


def _linked(specs: Sequence[TargetSpec], scores: Singles) -> Singles:
    if not any(isinstance(spec, ClassTarget) for spec in specs):
        return specs[0].link(scores)  # it treats each score alone
    return np.hstack([spec.link(scores[:, span]) for spec, span in zip(specs, spans_of(specs), strict=True)])


LEARNERS = (Learner("state", "trees", StateTreeSettings, fit),)
