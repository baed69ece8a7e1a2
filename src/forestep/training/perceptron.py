"""Fits a Perceptron block with NumPy alone, since `trees` must not need PyTorch.

scikit-learn's has neither soft labels nor noise on its inputs, and without those it overfits a few dozen trials.
"""

from collections.abc import Callable

import numpy as np

from forestep.recording import Floats
from forestep.signals.block import Indices, Singles
from forestep.signals.heads.perceptron import LIMIT, Perceptron

_UNITS, _STEPS, _BATCH = 48, 700, 128
_LEARNING_RATE = 0.006
_INPUT_NOISE = 0.6  # added to each z-score


def fit_perceptron(
    inputs: Singles, columns: Indices, answers: Floats, weights: Floats, link: Callable[[Singles], Singles], seed: int
) -> Perceptron:
    """`inputs` holds the `columns` alone. `link` is the logistic, softmax or identity, each with its usual loss."""
    rng = np.random.default_rng(seed)
    mean, spread = inputs.mean(0), inputs.std(0) + np.float32(1e-9)
    scores = np.clip((inputs - mean) / spread, -LIMIT, LIMIT)
    noise = _INPUT_NOISE * rng.standard_normal((16 * _BATCH, len(columns)), np.float32)
    targets = answers.astype(np.float32)
    hidden = rng.standard_normal((len(columns) + 1, _UNITS), np.float32) / np.float32(np.sqrt(len(columns)))
    output = np.zeros((_UNITS + 1, answers.shape[1]), np.float32)
    moments = [np.zeros((2, *layer.shape), np.float32) for layer in (hidden, output)]
    for step, batch in enumerate(rng.choice(len(scores), (_STEPS, _BATCH), p=weights / weights.sum())):
        noisy = scores[batch] + noise[rng.integers(len(noise), size=_BATCH)]
        active = np.maximum(noisy @ hidden[:-1] + hidden[-1], 0)
        error = (link(active @ output[:-1] + output[-1]) - targets[batch]) / _BATCH
        unit_error = error @ output[:-1].T * (active > 0)
        for layer, (first, second), read, blame in zip(
            (hidden, output), moments, (noisy, active), (unit_error, error), strict=True
        ):
            # AdamW with a weight decay of 1, slowing linearly.
            gradient = np.vstack([read.T @ blame, blame.sum(0)])
            first += 0.1 * (gradient - first)
            second += 0.01 * (gradient**2 - second)
            change = first / (np.sqrt(second / (1 - 0.99 ** (step + 1))) + 1e-8) + layer
            layer -= _LEARNING_RATE * (1 - step / _STEPS) * change
    return Perceptron(columns, mean.astype(float), spread.astype(float), hidden, output)
