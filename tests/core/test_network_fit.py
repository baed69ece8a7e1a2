import numpy as np
import pandas as pd

from forestep.signals.chain import run_chain
from forestep.training.network import Hyperparameters, TrainingSet, fit_network, group_offsets


def test_offsets_have_the_covariance_of_the_groups_means_within_each_class():
    rng = np.random.default_rng(0)
    groups, classes = rng.integers(7, size=900), rng.integers(3, size=900)
    inputs = (rng.normal(size=(900, 4)) + rng.normal(size=(7, 4))[groups] + 5 * classes[:, None]).astype(np.float32)
    inputs[600:] = np.nan  # rows that are not asked for must not count
    offsets = group_offsets(inputs, np.arange(600), groups, classes)

    table, keys = pd.DataFrame(inputs[:600]), [classes[:600], groups[:600]]
    shifts = table.groupby(keys).transform("mean") - table.groupby(keys[0]).transform("mean")
    np.testing.assert_allclose(offsets.T @ offsets, shifts.cov(ddof=0), atol=1e-4)


def test_a_network_learns_to_ignore_a_shift_along_the_offsets():
    rng = np.random.default_rng(0)
    truth = rng.normal(size=(2000, 1)).astype(np.float32)
    inputs = truth * [1, 0] + rng.normal(0, [0.05, 1], (2000, 2))
    data = TrainingSet(inputs.astype(np.float32), truth, np.ones(2000), np.asarray, offsets=np.float32([[1, 3]]))

    def error_when_shifted(offset_noise):
        settings = Hyperparameters((16, 8), steps=200, noise=0, decay=0, offset_noise=offset_noise)
        block = fit_network(data, np.arange(2), settings, seed=0)
        return np.sqrt(np.mean((run_chain((block,), inputs + np.array([1, 3]))[:, -1:] - truth) ** 2))

    assert error_when_shifted(1) < 0.5 < 0.8 < error_when_shifted(0)
