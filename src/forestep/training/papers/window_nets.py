"""`cnn-bilstm-attention`, and the networks that its paper compares it with."""

from functools import partial

from forestep.dataset.dataset import Dataset
from forestep.runtime.model import Model
from forestep.training.learner import Learner
from forestep.training.networks import require_torch
from forestep.training.papers.designs import DESIGNS, Design, NetworkSettings
from forestep.training.papers.windows import WindowTask


def fit(design: Design, dataset: Dataset, settings: NetworkSettings, seed: int) -> Model:
    require_torch()
    from forestep.training.papers.window_fit import cost, fit_window_net, to_onnx

    task = WindowTask(dataset, settings, seed)
    net, record = fit_window_net(task, design, settings, seed)
    return task.model(to_onnx(net), {"training": record, "cost": cost(net)})


LEARNERS = tuple(Learner("state", name, NetworkSettings, partial(fit, design)) for name, design in DESIGNS.items())
