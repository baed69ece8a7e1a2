from functools import cache

import pytest

import forestep
from forestep.simulation import dash
from forestep.training.learners import learner
from forestep.training.papers.designs import DESIGNS

# Whichever of these a model has, so that it fits in a moment.
QUICK = {
    "epochs": 1, "windows_per_epoch": 64, "most_windows": 300, "steps": 90, "units": 20, "rounds": 4, "depth": 3,
    "examples": 30,
}  # fmt: skip


@pytest.fixture(scope="session")
def dash_trials(tmp_path_factory):
    return forestep.load_dataset(dash.write_study(tmp_path_factory.mktemp("dash"), people=2, longest_wait_s=1.5))


@pytest.fixture(scope="session")
def fitted(request):
    """A tiny model by task and name, with the dataset that it was fitted on."""

    @cache
    def fit(task, name):
        if name in (*DESIGNS, "stream-net"):
            pytest.importorskip("torch")
        dataset = request.getfixturevalue("ladder" if task == "state" else "dash_trials")
        known = learner(task, name).settings.model_fields
        settings = {key: value for key, value in QUICK.items() if key in known}
        return forestep.train(dataset, model=name, settings=settings), dataset

    return fit
