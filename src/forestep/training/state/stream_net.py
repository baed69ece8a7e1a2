"""`stream-net` for the state task: a small LSTM that carries its state from sample to sample.

Where the sensors are alike on both legs, it reads the wearer and their mirror image, and averages the two answers.
"""

from dataclasses import replace
from functools import partial

import numpy as np
from pydantic import Field
from scipy.ndimage import maximum_filter1d

from forestep.dataset.dataset import Dataset
from forestep.recording import Floats
from forestep.runtime.model import Model, Output
from forestep.signals.block import Chain, Indices
from forestep.signals.chain import run_chain
from forestep.signals.features.scale import Scale
from forestep.signals.heads.recurrent import Recurrent
from forestep.signals.inputs.affine import Affine
from forestep.training.features import FeatureSet, stream_plans
from forestep.training.learner import Learner
from forestep.training.networks import require_torch, seeded_device
from forestep.training.networks.lanes import Flags, Lanes
from forestep.training.networks.signals import SignalTable, network_signals, read_newest
from forestep.training.networks.stream_settings import ASIDE_SHARE, CALIBRATED_AT, StreamSettings, change_gain, cost
from forestep.training.splits import kept_aside
from forestep.training.state.batches import Inputs, StateBatches
from forestep.training.state.sampling import OUT_OF_FOCUS
from forestep.training.state.targets import decision_rate_hz, mirror_partner, softmax, state_outputs
from forestep.training.temperature import fit_temperature

_SETTLE_S = 0.5
_FEWEST_STEPS, _MOST_STEPS, _TICKS_A_STEP = 400, 6500, 130
_FOCUS_SHARE = 0.6  # of the jumps, at least
_STILL_WEIGHT, _STILL_S = 0.3, 2.0  # where no phase changes for this long there is little to learn
_CALIBRATION_TICKS = 200_000


class StateNetSettings(StreamSettings):
    # Multiplies the odds of a transition ahead. It is brief, so it is seldom the likeliest class, and it asks for no
    # torque: near ties should go to it.
    caution: float = Field(1.25, ge=1, le=10)


def fit(dataset: Dataset, settings: StateNetSettings, seed: int) -> Model:
    require_torch()
    from forestep.training.networks.stream_net import StreamNet, Trainer

    outputs, rate_hz, plans = state_outputs(dataset), decision_rate_hz(dataset), stream_plans(dataset)
    for plan in plans.values():
        read_newest(plan, network_signals(plan), 1 / rate_hz)
    features = FeatureSet(plans, rate_hz, _SETTLE_S)
    partners = [mirror_partner(dataset, output, outputs) for output in outputs]

    # Those kept aside come last in the table.
    fitting, aside = kept_aside(dataset, seed, ASIDE_SHARE)
    table = SignalTable.of(dataset.with_trials([*fitting.trials, *aside.trials]), features, outputs)
    fitted_ticks = sum(len(features.table(dataset, trial)[0]) for trial in fitting.trials)
    fitted = np.arange(len(table.rows)) < fitted_ticks
    inputs = _inputs(table.until(fitted_ticks), features, settings.mirror and any(partners))
    gain = change_gain(table.rows[:fitted_ticks], inputs.spread)
    rng, scores = np.random.default_rng(seed), outputs[-1].span.stop
    batches = StateBatches(table, inputs, outputs, partners, rate_hz, rng)
    steps = settings.steps or int(np.clip(len(table.rows) / _TICKS_A_STEP, _FEWEST_STEPS, _MOST_STEPS))

    def teaching(allowed: Flags) -> partial:
        return partial(batches.batch, Lanes(table.runs, _chances(table, allowed, outputs, rate_hz), rng))

    def head(net: StreamNet) -> tuple[Scale, Recurrent, Affine]:
        views = _views(inputs, features)
        network = net.block(scores, len(views.columns) // len(inputs.signals))
        mean = _mean_of_views(outputs, partners, network.views)
        return views, network, Affine(mean, _prior_shift(table.until(fitted_ticks), outputs, batches.seen))

    with seeded_device(seed) as device:
        net = StreamNet(gain, settings.units, settings.layers, scores + batches.values).to(device)
        trainer = Trainer(net, [output.span for output in outputs], steps)
        everyone_teaches = bool(aside.trials) and not dataset.validation
        chain = head(trainer.run(teaching(fitted), CALIBRATED_AT if everyone_teaches else 1))
        temperatures = _temperatures(chain, features, table, fitted_ticks, outputs, rng)
        if everyone_teaches:
            chain = head(trainer.run(teaching(np.ones_like(fitted))))
    _, network, last = chain
    for output, temperature in zip(outputs, temperatures, strict=True):
        if output.joint and output.horizon_ms:
            last.offset[output.column + output.classes.index("transition")] += temperature * np.log(settings.caution)
    about = {"training": {"device": device.type, "steps": steps}, "cost": cost(network)}
    return Model("state", rate_hz, features.streams, (*chain, softmax(outputs, temperatures)), outputs, about)


def _inputs(table: SignalTable, features: FeatureSet, mirror: bool) -> Inputs:
    usable = features.usable
    inputs = Inputs([features.features[column].signal for column in usable], *table.moments(), None)
    if not mirror or features.mirror is None:
        return inputs
    columns, signs = np.searchsorted(usable, features.mirror[0][usable]), features.mirror[1][usable]
    mean = (inputs.mean + inputs.mean[columns] * signs) / 2  # the moments of the wearers and their images together
    variance = inputs.spread**2 + (inputs.mean - mean) ** 2
    return replace(inputs, mean=mean, spread=np.sqrt((variance + variance[columns]) / 2), mirror=(columns, signs))


def _views(inputs: Inputs, features: FeatureSet) -> Scale:
    if inputs.mirror is None:
        return Scale(features.usable, inputs.mean, inputs.spread)
    columns, signs = inputs.mirror
    both = np.append(features.usable, features.usable[columns])
    return Scale(both, np.append(inputs.mean, inputs.mean * signs), np.append(inputs.spread, inputs.spread * signs))


def _mean_of_views(outputs: tuple[Output, ...], partners: list[Output | None], views: int) -> Floats:
    """The image's left leg is the wearer's right."""
    scores = outputs[-1].span.stop
    matrix = np.eye(scores, views * scores)
    for output, partner in zip(outputs, partners, strict=True):
        if partner is not None and views == 2:
            matrix[output.span, scores:] = np.eye(scores)[partner.span]
    return matrix / matrix.sum(1, keepdims=True)


def _chances(table: SignalTable, allowed: Flags, outputs: tuple[Output, ...], rate_hz: float) -> Floats:
    chances = np.zeros(len(table.rows))
    chances[table.labelled()] = 1
    chances *= allowed
    if phases := [index for index, output in enumerate(outputs) if output.joint]:
        changes = np.diff(table.codes[:, phases], axis=0, prepend=-2).any(1)
        chances[~table.in_focus & ~maximum_filter1d(changes, round(_STILL_S * rate_hz) + 1)] *= _STILL_WEIGHT
        inside, outside = chances[table.in_focus].sum(), chances[~table.in_focus].sum()
        if inside:
            chances[table.in_focus] *= max(outside / inside * _FOCUS_SHARE / (1 - _FOCUS_SHARE), 1)
    return chances


def _prior_shift(table: SignalTable, outputs: tuple[Output, ...], seen: Floats) -> Floats:
    """Training favoured the focus, which must not make an activity seem more common than it is."""
    shift = np.zeros(len(seen))
    for output, codes in zip(outputs, table.codes.T, strict=True):
        if output.joint is None and seen[output.span].any():
            real = np.bincount(codes[codes >= 0], minlength=len(output.classes))
            shift[output.span] = np.log(
                (real / max(real.sum(), 1) + 1e-4) / (seen[output.span] / seen[output.span].sum() + 1e-4)
            )
    return shift


def _temperatures(
    chain: Chain,
    features: FeatureSet,
    table: SignalTable,
    first: int,
    outputs: tuple[Output, ...],
    rng: np.random.Generator,
) -> list[float]:
    """From the table's runs that begin at `first` or later."""
    ticks: list[Indices] = []
    scores = []
    for start, end in rng.permutation(table.runs[table.runs[:, 0] >= first]):
        if (room := _CALIBRATION_TICKS - sum(map(len, ticks))) > 0:
            ticks.append(np.arange(start, min(end, start + room)))
            rows = np.zeros((len(ticks[-1]), len(features.features)))
            rows[:, features.usable] = table.rows[ticks[-1]]
            scores.append(run_chain(chain, rows))
    if not ticks:
        return [1.0] * len(outputs)
    at, joined = np.concatenate(ticks), np.concatenate(scores)
    favoured = table.in_focus[at] | (rng.random(len(at)) < OUT_OF_FOCUS)
    return [
        fit_temperature(joined[:, output.span], np.where(favoured | (output.joint is None), codes, -1))
        for output, codes in zip(outputs, table.codes[at].T, strict=True)
    ]


LEARNERS = (Learner("state", "stream-net", StateNetSettings, fit),)
