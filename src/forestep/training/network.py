"""Fits the small networks of `trees`, for both tasks. It is written out, since `trees` must not need PyTorch."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from forestep.recording import Floats
from forestep.signals.block import Indices, Singles
from forestep.signals.heads import network, perceptron

_WARMING_STEPS, _COOLING_SHARE = 20, 0.7
_MOMENTUM, _SQUARES_MOMENTUM = 0.9, 0.99
_BANK_BATCHES = 8  # of noise, which is drawn once since that costs more than a step


@dataclass(frozen=True)
class Hyperparameters:
    units: tuple[int, ...]
    steps: int
    noise: float  # added to each z-score, against overfitting the few people of a study
    decay: float  # of the weights, at each step
    sensor_dropout: float = 0.0  # the chance that a row hides a sensor, so that no one sensor's fit decides
    offset_noise: float = 0.0  # how far each row is shifted along the `offsets`, in their standard deviations
    batch: int = 512
    learning_rate: float = 0.02
    # Muon (Jordan et al., 2024) makes each update orthogonal, and needs few steps. A few dozen trials it overfits.
    optimiser: Literal["muon", "adam"] = "muon"


class MirrorImage(NamedTuple):
    """What the same rows teach of a mirrored wearer, whose inputs are `inputs[:, columns] * signs`."""

    columns: Indices
    signs: Singles
    labels: Singles
    weights: Singles


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """The network learns to make `link(outputs)` equal `labels`, by the loss whose gradient is their difference."""

    inputs: Singles
    labels: Singles
    draw_weights: Floats  # how often each row is drawn
    link: Callable[[Singles], Singles]
    weights: Singles | None = None  # of each label
    sensors: Indices | None = None  # a number for each input, which is the same for those of one sensor
    mirror: MirrorImage | None = None
    noise_scales: Singles | float = 1.0  # of each input
    offsets: Singles | None = None  # as `group_offsets` gives them


def group_offsets(inputs: Singles, rows: Indices, groups: Indices, classes: Indices) -> Singles:
    """How each group's mean inputs in each class differ from everyone's, weighted by its share of these rows.

    Normal noise times this matrix differs from row to row as the groups do, in many inputs at once.
    """
    cells, cell_of_row, counts = np.unique(
        [classes[rows], groups[rows]], axis=1, return_inverse=True, return_counts=True
    )
    members = csr_array((np.ones(len(rows), np.float32), (cell_of_row.ravel(), rows)), (len(counts), len(inputs)))
    means = members @ inputs / counts[:, None]
    for own in (cells[0] == code for code in np.unique(cells[0])):
        means[own] -= np.average(means[own], 0, counts[own])
    return (means * np.sqrt(counts / len(rows))[:, None]).astype(np.float32)


def fit_network(
    data: TrainingSet, columns: Indices, settings: Hyperparameters, seed: int, start: network.Network | None = None
) -> network.Network:
    """With two hidden layers. `data.inputs` holds the `columns` alone. Training may go on from `start`."""
    begun = (start.mean, start.spread, start.first.copy(), start.second.copy(), start.last.copy()) if start else None
    return network.Network(columns, *_fit(data, settings, network.LIMIT, seed, begun))


def fit_perceptron(data: TrainingSet, columns: Indices, settings: Hyperparameters, seed: int) -> perceptron.Perceptron:
    """With one hidden layer."""
    return perceptron.Perceptron(columns, *_fit(data, settings, perceptron.LIMIT, seed))


def _fit(
    data: TrainingSet, settings: Hyperparameters, limit: float, seed: int, start: tuple[np.ndarray, ...] | None = None
) -> tuple[np.ndarray, ...]:
    """The inputs' means and spreads, and then each layer's matrix, whose last row is its bias."""
    rng, size, totals = np.random.default_rng(seed), settings.batch, np.cumsum(data.draw_weights)
    drawn = np.searchsorted(totals, np.sort(rng.random(max(settings.steps, 20) * size)) * totals[-1], "right")
    batches = rng.permutation(drawn).reshape(-1, size)
    mean, spread, *layers = start or _initial(data, batches[:20].ravel(), settings.units, rng)
    shift, gain = mean.astype(np.float32), (1 / spread).astype(np.float32)
    noise = settings.noise * data.noise_scales * rng.standard_normal((_BANK_BATCHES * size, len(mean)), np.float32)
    if data.offsets is not None:
        mixes = rng.standard_normal((len(noise), len(data.offsets)), np.float32)
        noise += mixes @ (settings.offset_noise * data.offsets * gain)
    gains = np.broadcast_to(gain, noise.shape)
    if settings.sensor_dropout and data.sensors is not None and data.sensors.any():
        shown = rng.random((len(noise), data.sensors.max() + 1)) > settings.sensor_dropout
        gains = np.ascontiguousarray(gains * shown[:, data.sensors])
    momenta, squares = ([np.zeros_like(layer) for layer in layers] for _ in range(2))
    for step, batch in enumerate(batches[: settings.steps]):
        scores, labels, weights = _batch(data, batch)
        at_gains, at_noise = rng.integers(len(noise) - size, size=2)
        scores -= shift
        scores *= gains[at_gains : at_gains + size]
        scores.clip(-limit, limit, out=scores)
        scores += noise[at_noise : at_noise + size]
        read = [scores]
        for layer in layers[:-1]:
            read.append(np.maximum(read[-1] @ layer[:-1] + layer[-1], 0))
        errors = (data.link(read[-1] @ layers[-1][:-1] + layers[-1][-1]) - labels) * weights
        rate = min((step + 1) / _WARMING_STEPS, (1 - step / settings.steps) / _COOLING_SHARE, 1)
        for index in reversed(range(len(layers))):
            layer, momentum, square = layers[index], momenta[index], squares[index]
            gradient = np.vstack([read[index].T @ errors, errors.sum(0)])
            if index:
                errors = errors @ layer[:-1].T * (read[index] > 0)
            momentum += (1 - _MOMENTUM) * (gradient - momentum)
            if settings.optimiser == "muon":
                update = _orthogonal(_MOMENTUM * momentum + (1 - _MOMENTUM) * gradient)
            else:
                square += (1 - _SQUARES_MOMENTUM) * (gradient**2 - square)
                update = momentum / (np.sqrt(square / (1 - _SQUARES_MOMENTUM ** (step + 1))) + 1e-6)
            layer -= settings.learning_rate * rate * update
            layer[:-1] *= 1 - settings.decay * rate
    return mean, spread, *layers


def _initial(
    data: TrainingSet, rows: Indices, units: tuple[int, ...], rng: np.random.Generator
) -> tuple[np.ndarray, ...]:
    inputs = _batch(data, rows)[0]
    mean, spread = inputs.mean(0, dtype=float), inputs.std(0, dtype=float)
    spread[spread <= 1e-6 * np.abs(mean)] = 1
    sizes = len(mean), *units
    hidden = [rng.standard_normal((a + 1, b), np.float32) / np.float32(a**0.5) for a, b in pairwise(sizes)]
    return mean, spread, *hidden, np.zeros((sizes[-1] + 1, data.labels.shape[1]), np.float32)


def _batch(data: TrainingSet, rows: Indices) -> tuple[Singles, Singles, Singles]:
    """Inputs, labels and weights. The second half is mirrored, where it can be."""
    inputs, labels = data.inputs.take(rows, 0), data.labels.take(rows, 0)
    weights = np.ones_like(labels) if data.weights is None else data.weights.take(rows, 0)
    if mirror := data.mirror:
        half = slice(len(rows) // 2, None)
        inputs[half] = inputs[half].take(mirror.columns, 1) * mirror.signs
        labels[half], weights[half] = mirror.labels.take(rows[half], 0), mirror.weights.take(rows[half], 0)
    return inputs, labels, weights


def _orthogonal(matrix: Singles) -> Singles:
    """Brings the singular values near 1, by Newton-Schulz steps."""
    tall = matrix.shape[0] > matrix.shape[1]
    wide = (matrix.T if tall else matrix) / (np.linalg.norm(matrix) + 1e-12)
    for _ in range(4):
        gram = wide @ wide.T
        wide = 3.4445 * wide + (2.0315 * gram @ gram - 4.775 * gram) @ wide
    return wide.T if tall else wide
