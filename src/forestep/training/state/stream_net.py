"""`stream-net`: a small LSTM that carries its state from sample to sample.

Where the sensors are alike on both legs, it reads the wearer and their mirror image, and averages the two outputs.
"""

from dataclasses import replace
from functools import partial

import numpy as np
from pydantic import Field
from scipy.ndimage import maximum_filter1d

from forestep.calibration.motion import Mask
from forestep.dataset.dataset import Dataset
from forestep.dataset.track import UNLABELLED, Codes
from forestep.recording import Floats
from forestep.runtime.model import Model, Output
from forestep.signals.block import Chain, Indices
from forestep.signals.chain import run_chain
from forestep.signals.features.scale import Scale
from forestep.signals.heads.branches import Branches
from forestep.signals.heads.recurrent import Recurrent
from forestep.study.schema import TomlTable
from forestep.training.features import FeatureRows, FeatureSet, stream_plans
from forestep.training.learner import Learner
from forestep.training.networks import require_torch, seeded_device
from forestep.training.networks.lanes import Lanes
from forestep.training.networks.signals import (
    SignalTable,
    complete_runs,
    is_complete,
    moments,
    network_signals,
    read_newest,
)
from forestep.training.state.augmentation import HEALTHY, IMPAIRED, Recorded
from forestep.training.state.batches import Inputs, StateBatches
from forestep.training.state.features import add_habits, add_levels, add_rises, add_swings, read_levels
from forestep.training.state.rows import copies, labels_of, sources_of
from forestep.training.state.sampling import OUT_OF_FOCUS
from forestep.training.state.source import CopySource
from forestep.training.state.specs import (
    RATE_SCALE_DEG_S,
    ClassTarget,
    CyclicTarget,
    HeldOutScores,
    NumberTarget,
    RateTarget,
    TargetSpec,
    decoding,
    own_encoders,
    spans_of,
    target_specs,
)
from forestep.training.state.targets import all_outputs, decision_rate_hz

_STEP_HZ = 50.0  # the network steps about this often, so that a chunk of training holds a stride
_SETTLE_S = 0.5
_FEWEST_STEPS, _MOST_STEPS, _TICKS_A_STEP = 400, 6500, 130
_FOCUS_SHARE = 0.6  # of the jumps, at least
_STILL_WEIGHT, _STILL_S = 0.3, 2.0  # where no phase changes for this long there is little to learn
_IMPAIRED_WEIGHT = 0.4  # those copies are longer, and most wearers are not like them
_VALIDATION_SHARE = 0.15  # of the people, held out to calibrate the temperatures
_CALIBRATED_AT = 0.6  # of the training. The held-out people then join it, unless a split forbids that
_CALIBRATION_TICKS = 100_000
_MOST_CHANGE_GAIN = 50.0
_LEAST_SHARE = 1e-4  # added to each class's share, as one may be absent


class StateNetSettings(TomlTable):
    steps: int | None = Field(None, ge=1, le=1_000_000)  # of 4096 samples each; by default from the amount of data
    units: int = Field(96, ge=4, le=512)
    layers: int = Field(2, ge=1, le=4)
    mirror: bool = True  # turn off where the legs differ, as with a prosthesis
    # Multiplies the odds of a transition ahead. It is brief, so it is seldom the likeliest class, and it asks for no
    # torque: near ties should go to it.
    caution: float = Field(1.25, ge=1, le=10)


def fit(dataset: Dataset, settings: StateNetSettings, seed: int) -> Model:
    require_torch()
    from forestep.training.networks.stream_net import StreamNet, Trainer

    outputs, rate_hz, plans = all_outputs(dataset), decision_rate_hz(dataset), stream_plans(dataset)
    every, with_levels = max(round(rate_hz / _STEP_HZ), 1), bool(own_encoders(dataset))
    for plan in plans.values():
        add_levels(plan)
        signals = network_signals(plan)
        if any(not (output.classes and output.joint) and output.quantity != "rate" for output in outputs):
            # These take many strides to find, which is longer than the network is usable to remember.
            signals += add_rises(plan) + add_swings(plan) + add_habits(plan, [])
        read_newest(plan, signals, every / rate_hz)
        if with_levels:
            read_levels(plan)
    features = FeatureSet(plans, rate_hz, _SETTLE_S)
    columns = np.array([i for i in features.usable if not features.features[i].signal.endswith(".level")])
    specs = target_specs(dataset, outputs, True, features)
    classed = tuple(output for output in outputs if output.classes)

    sources, held_out = sources_of(dataset, seed, _VALIDATION_SHARE)
    ticks = _TickTable(sources, features, columns, specs, seed)
    table, fitted = ticks.table, ~held_out[ticks.sources]
    fitted_ticks = int(fitted.sum())
    mirror = settings.mirror and any(spec.partner for spec in specs)
    inputs = _inputs(table.rows[ticks.usable & ticks.recorded & fitted], features, columns, mirror)
    rng, scores = np.random.default_rng(seed), spans_of(specs)[-1].stop
    batches = StateBatches(table, inputs, specs, ticks.labels, rate_hz, every, rng)
    steps = settings.steps or int(np.clip(ticks.recorded.sum() / _TICKS_A_STEP, _FEWEST_STEPS, _MOST_STEPS))
    views = _views(inputs, columns)
    mean = _mean_of_views(specs, len(views.columns) // len(columns))

    def batches_of(allowed: Mask) -> partial:
        draw_weights = _chances(table, ticks.usable & allowed, classed, rate_hz)
        draw_weights[ticks.impaired] *= _IMPAIRED_WEIGHT
        return partial(batches.batch, Lanes(table.runs, draw_weights, rng))

    def scoring(net: StreamNet) -> tuple[Recurrent, Floats]:
        shift = _prior_shift(table.codes[:fitted_ticks], classed, batches.seen)
        return net.block(scores, mean.shape[1] // scores), np.pad(shift, (0, scores - len(shift)))

    with seeded_device(seed) as device:
        gain = _change_gain(table.rows[:fitted_ticks], inputs.spread, every)
        net = StreamNet(gain, settings.units, settings.layers, scores + batches.values).to(device)
        trainer = Trainer(net, [output.span for output in classed], steps)
        refits_on_all = held_out.any() and not dataset.validation
        network, shift = scoring(trainer.run(batches_of(fitted), _CALIBRATED_AT if refits_on_all else 1))
        chosen, rows = ticks.aside(~fitted, every, rng)
        if len(chosen):
            held_out_scores = run_chain((views, network), rows) @ mean.T + shift
            specs = ticks.calibrated(chosen, held_out_scores, rate_hz / every, rng)
        if refits_on_all:
            network, shift = scoring(trainer.run(batches_of(np.ones_like(fitted))))
    for spec in specs:
        if isinstance(spec, ClassTarget) and (output := spec.output).joint and output.horizon_ms:
            shift[output.column + output.classes.index("transition")] += spec.temperature * np.log(settings.caution)
    chain: Chain = views, replace(network, interleaved=every)
    if with_levels:
        chain, mean = (Branches(((), chain)),), np.pad(mean, ((0, 0), (len(features.features), 0)))
    head = *chain, *decoding(specs, mean, shift, rate_hz)
    outputs = tuple(spec.output for spec in specs)
    weights = sum(matrix.size for matrix in (network.first, network.lstms, network.hidden, network.last))
    cost = {"weights": weights, "operations": 2 * network.views * weights}
    about = {"training": {"device": device.type, "steps": steps}, "cost": cost}
    return Model("state", rate_hz, features.streams, head, outputs, about)


class _TickTable:
    """Every tick of the recordings. Where there are strides, varied copies follow each."""

    def __init__(
        self, sources: list[CopySource], features: FeatureSet, columns: Indices, specs: list[TargetSpec], seed: int
    ) -> None:
        self._people = np.unique([source.trial.subject for source in sources], return_inverse=True)[1]
        self._features, self._columns, self._specs = features, columns, specs
        self._present = {one.output.target: one for one in specs if not one.output.horizon_ms}
        strides = any(isinstance(one, CyclicTarget) and one.is_stride for one in specs)
        recorded_s = sum(source.duration_s for source in sources)
        amounts_s = {HEALTHY: recorded_s, IMPAIRED: recorded_s} if strides else {}
        parts = [self._part(index, copy) for index, copy in copies(sources, amounts_s, seed)]
        runs = complete_runs([part[0] for part in parts])
        rows, codes, in_focus, self.sources, self.recorded, self.impaired, *labels = map(
            np.concatenate, zip(*parts, strict=True)
        )
        self.table = SignalTable(rows, codes, in_focus, np.ones(len(rows), bool), runs)
        smooth = [name for name, one in self._present.items() if not isinstance(one, ClassTarget)]
        self.labels = dict(zip(smooth, labels, strict=True))  # as `StateBatches` takes them
        labelled = [(codes >= 0).any(1), *(one[:, -1] > 0 for one in labels)]
        self.usable = is_complete(rows) & np.any(labelled, axis=0)

    def _part(self, source: int, copy: Recorded) -> tuple[np.ndarray, ...]:
        times_s, rows = self._features.of_signals(copy.signals)
        outputs, labels = [one.output for one in self._specs if isinstance(one, ClassTarget)], []
        codes = np.full((len(rows), len(outputs)), UNLABELLED, np.int16)
        for column, output in enumerate(outputs):
            codes[:, column] = copy.codes(output.target, times_s + output.horizon_ms / 1000)
        for spec in (one for one in self._present.values() if not isinstance(one, ClassTarget)):
            answer, weights = labels_of(spec, copy, times_s, rows, self._features.decision_rate_hz)
            if isinstance(spec, RateTarget):
                deg_s = copy.rate_deg_s(str(spec.output.joint), times_s)
                answer = np.nan_to_num(deg_s / RATE_SCALE_DEG_S)
            true_here = not (copy.augmentation and isinstance(spec, NumberTarget))
            labels.append(np.column_stack([answer, weights * true_here]).astype(np.float32))
        marks = (np.full(len(rows), mark) for mark in (source, not copy.augmentation, copy.augmentation is IMPAIRED))
        return rows[:, self._columns], codes, copy.in_focus(times_s), *marks, *labels

    def aside(self, allowed: Mask, every: int, rng: np.random.Generator) -> tuple[Indices, Floats]:
        """Ticks of some recorded runs at the network's own rate, and their features, with a NaN before each run."""
        runs = [np.arange(run[0], run[1], every) for run in rng.permutation(self.table.runs) if allowed[run[0]]]
        runs = [run for run in runs if self.recorded[run[0]]]
        ticks = np.concatenate([np.empty(0, int), *runs])[:_CALIBRATION_TICKS]
        rows = np.zeros((len(ticks), len(self._features.features)))
        rows[:, self._columns] = self.table.rows[ticks]
        rows[np.isin(ticks, self.table.runs[:, 0])] = np.nan
        return ticks, rows

    def calibrated(self, ticks: Indices, scores: Floats, rate_hz: float, rng: np.random.Generator) -> list[TargetSpec]:
        favoured = self.table.in_focus[ticks] | (rng.random(len(ticks)) < OUT_OF_FOCUS)
        people = self._people[self.sources[ticks]]
        specs = []
        for place, (spec, span) in enumerate(zip(self._specs, spans_of(self._specs), strict=True)):
            if isinstance(spec, ClassTarget):
                codes = self.table.codes[ticks, place]
                labels = np.eye(spec.scores)[codes]
                weights = (codes >= 0) * (favoured | (not spec.output.joint))
            else:
                later = ticks + round(spec.output.horizon_ms / 1000 * self._features.decision_rate_hz)
                ends = self.table.run_of(ticks)[:, 1]
                known = self.labels[spec.output.target][np.minimum(later, ends - 1)]
                labels, weights = known[:, :-1], known[:, -1] * (later < ends)
                labels = spec.link(labels)
            specs.append(spec.calibrated(HeldOutScores(scores[:, span], labels, weights, people, rate_hz)))
        return specs


def _inputs(usable: FeatureRows, features: FeatureSet, read: Indices, mirror: bool) -> Inputs:
    inputs = Inputs([features.features[column].signal for column in read], *moments(usable), None)
    if not mirror or features.mirror is None:
        return inputs
    columns, signs = np.searchsorted(read, features.mirror[0][read]), features.mirror[1][read]
    mean = (inputs.mean + inputs.mean[columns] * signs) / 2  # the moments of the wearers and their images together
    variance = inputs.spread**2 + (inputs.mean - mean) ** 2
    return replace(inputs, mean=mean, spread=np.sqrt((variance + variance[columns]) / 2), mirror=(columns, signs))


def _change_gain(rows: FeatureRows, spread: Floats, every: int) -> Floats:
    """What gives each z-score's change over `every` ticks a standard deviation of a half."""
    ticks = np.arange(every, len(rows), 1 + len(rows) // 200_000)
    changes = (rows[ticks] - rows[ticks - every]) / spread
    changes = changes[np.isfinite(changes).all(1)]
    return 0.5 / np.maximum(np.sqrt(np.square(changes).sum(0) / max(len(changes), 1)), 0.5 / _MOST_CHANGE_GAIN)


def _views(inputs: Inputs, read: Indices) -> Scale:
    if inputs.mirror is None:
        return Scale(read, inputs.mean, inputs.spread)
    columns, signs = inputs.mirror
    both = np.append(read, read[columns])
    return Scale(both, np.append(inputs.mean, inputs.mean * signs), np.append(inputs.spread, inputs.spread * signs))


def _mean_of_views(specs: list[TargetSpec], views: int) -> Floats:
    """The image's left leg is the wearer's right."""
    spans = dict(zip((spec.output for spec in specs), spans_of(specs), strict=True))
    scores = sum(spec.scores for spec in specs)
    matrix = np.eye(scores, views * scores)
    for spec in specs:
        if spec.partner is not None and views == 2:
            matrix[spans[spec.output], scores:] = np.eye(scores)[spans[spec.partner]]
    return matrix / matrix.sum(1, keepdims=True)


def _chances(table: SignalTable, allowed: Mask, outputs: tuple[Output, ...], rate_hz: float) -> Floats:
    draw_weights = allowed.astype(float)
    if phases := [index for index, output in enumerate(outputs) if output.joint]:
        changes = np.diff(table.codes[:, phases], axis=0, prepend=-2).any(1)
        draw_weights[~table.in_focus & ~maximum_filter1d(changes, round(_STILL_S * rate_hz) + 1)] *= _STILL_WEIGHT
        inside, outside = draw_weights[table.in_focus].sum(), draw_weights[~table.in_focus].sum()
        if inside:
            draw_weights[table.in_focus] *= max(outside / inside * _FOCUS_SHARE / (1 - _FOCUS_SHARE), 1)
    return draw_weights


def _prior_shift(truths: Codes, outputs: tuple[Output, ...], seen: Floats) -> Floats:
    """Training favoured the focus, which must not make an activity seem more common than it is."""
    shift = np.zeros(len(seen))
    for output, codes in zip(outputs, truths.T, strict=True):
        if output.joint is None and seen[output.span].any():
            real = np.bincount(codes[codes >= 0], minlength=len(output.classes))
            real_shares, seen_shares = real / max(real.sum(), 1), seen[output.span] / seen[output.span].sum()
            shift[output.span] = np.log((real_shares + _LEAST_SHARE) / (seen_shares + _LEAST_SHARE))
    return shift


LEARNERS = (Learner("state", "stream-net", StateNetSettings, fit),)
