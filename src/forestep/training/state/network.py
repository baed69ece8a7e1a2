"""Fits a Network block with NumPy alone, since `trees` must not need PyTorch."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from forestep.recording import Floats
from forestep.signals.block import Indices, Singles
from forestep.signals.heads.network import LIMIT, Network

_BATCH = 512
_MATRIX_RATE, _OTHER_RATE = 0.02, 0.004
_WARMING_STEPS, _COOLING_SHARE = 20, 0.7


@dataclass(frozen=True)
class Design:
    units: tuple[int, int]
    steps: int
    noise: float  # added to each z-score, against overfitting the few people of a study
    decay: float  # of the weights, at each step
    absences: float = 0.0  # the chance that a row hides a sensor, so that no one sensor's fit on the wearer decides


@dataclass(frozen=True, eq=False)
class Lesson:
    """The network learns to make `link(outputs)` equal `answers`, by the loss whose gradient is their difference."""

    inputs: Singles
    answers: Singles
    weights: Singles  # of each answer
    chances: Floats  # how often each row is drawn
    link: Callable[[Singles], Singles]
    sensors: Indices  # a number for each input, which is the same for those of one sensor


def fit_network(lesson: Lesson, columns: Indices, design: Design, seed: int) -> Network:
    """The hidden layers follow Muon (Jordan et al., 2024), whose updates are orthogonal, and the rest Adam."""
    rng = np.random.default_rng(seed)
    batches = rng.choice(len(lesson.inputs), (design.steps, _BATCH), p=lesson.chances / lesson.chances.sum())
    some = lesson.inputs[batches[:40].ravel()]
    mean, spread = some.mean(0), some.std(0)
    spread[spread <= 1e-6 * np.abs(mean)] = 1
    noise = design.noise * rng.standard_normal((16 * _BATCH, len(columns)), np.float32)
    sizes = len(columns), *design.units, lesson.answers.shape[1]
    layers = [rng.standard_normal((a + 1, b), np.float32) / np.float32(a**0.5) for a, b in pairwise(sizes)]
    layers[-1][:] = 0
    momenta, squares = [np.zeros_like(layer) for layer in layers], [np.zeros_like(layer) for layer in layers]
    for step, batch in enumerate(batches):
        first = rng.integers(len(noise) - _BATCH)
        scores = ((lesson.inputs[batch] - mean) / spread).clip(-LIMIT, LIMIT)
        if design.absences and lesson.sensors.any():
            scores *= (rng.random((_BATCH, lesson.sensors.max() + 1)) > design.absences)[:, lesson.sensors]
        read = [scores + noise[first : first + _BATCH]]
        for layer in layers[:-1]:
            read.append(np.maximum(read[-1] @ layer[:-1] + layer[-1], 0))
        outputs = read[-1] @ layers[-1][:-1] + layers[-1][-1]
        blame = (lesson.link(outputs) - lesson.answers[batch]) * lesson.weights[batch]
        rate = min((step + 1) / _WARMING_STEPS, (1 - step / design.steps) / _COOLING_SHARE, 1)
        for index in reversed(range(len(layers))):
            layer, momentum, square = layers[index], momenta[index], squares[index]
            gradient = np.vstack([read[index].T @ blame, blame.sum(0)])
            if index:
                blame = blame @ layer[:-1].T * (read[index] > 0)
            momentum += 0.1 * (gradient - momentum)
            by_adam = slice(None) if layer is layers[-1] else slice(-1, None)
            square[by_adam] += 0.01 * (gradient[by_adam] ** 2 - square[by_adam])
            typical = np.sqrt(square[by_adam] / (1 - 0.99 ** (step + 1))) + 1e-8
            layer[by_adam] -= _OTHER_RATE * rate * momentum[by_adam] / typical
            if layer is not layers[-1]:
                layer[:-1] -= _MATRIX_RATE * rate * _orthogonal(0.9 * momentum[:-1] + 0.1 * gradient[:-1])
            layer[:-1] *= 1 - design.decay * rate
    return Network(columns, mean.astype(float), spread.astype(float), *layers)


def _orthogonal(matrix: Singles) -> Singles:
    """Brings the singular values near 1, by Newton-Schulz steps."""
    tall = matrix.shape[0] > matrix.shape[1]
    wide = (matrix.T if tall else matrix) / (np.linalg.norm(matrix) + 1e-12)
    for _ in range(4):
        gram = wide @ wide.T
        wide = 3.4445 * wide + (2.0315 * gram @ gram - 4.775 * gram) @ wide
    return wide.T if tall else wide
