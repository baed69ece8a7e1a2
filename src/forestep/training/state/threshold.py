"""`threshold`: the plain gyro rule, on the newest sample, for every horizon."""

import numpy as np

from forestep.dataset.dataset import Dataset
from forestep.dataset.phase_rule import rate_sources
from forestep.dataset.state import state_task
from forestep.errors import ForestepError
from forestep.runtime.model import Model
from forestep.signals.chain import run_chain
from forestep.signals.inputs.affine import Affine
from forestep.study.schema import Table
from forestep.training.features import FeatureSet, stream_plans
from forestep.training.learner import Learner
from forestep.training.state.features import add_rates
from forestep.training.state.targets import decision_rate_hz, softmax, state_outputs, truth
from forestep.training.temperature import fit_temperature

_SCALE_DEG_S = 20.0
_CALIBRATION_ROWS = 20_000


def fit(dataset: Dataset, settings: Table, seed: int) -> Model:
    """A target with no sensor at its joint gets the commonest class."""
    plans = stream_plans(dataset)
    rates: dict[str, str] = {}
    for plan in plans.values():
        rates |= (added := add_rates(plan))
        plan.read(list(added.values()))
    features = FeatureSet(plans, decision_rate_hz(dataset))
    outputs, targets = state_outputs(dataset), state_task(dataset.study).targets
    sensors = {name: sensor for name, sensor in dataset.study.sensors.items() if name in rates}
    matrix, offset = np.zeros((outputs[-1].span.stop, len(features.features))), np.zeros(outputs[-1].span.stop)
    for output in outputs:
        target = targets[output.target]
        try:
            for sensor, sign in rate_sources(target, sensors):
                matrix[output.span, features.newest(rates[sensor.name])] = np.array([0, sign, -sign]) / _SCALE_DEG_S
            offset[output.span] = np.array([0, -target.flexion_deg_s, -target.extension_deg_s]) / _SCALE_DEG_S
        except ForestepError:
            codes = np.concatenate([trial.labels.tracks[output.target].codes for trial in dataset.trials])
            offset[output.span] = np.log(np.bincount(codes[codes >= 0], minlength=len(output.classes)) + 1)
    rule = Affine(matrix, offset)

    # The rule is not fitted to anyone, so all people can set its temperatures.
    tables = [features.table(dataset, trial) for trial in dataset.trials]
    every = 1 + sum(len(times) for times, _ in tables) // _CALIBRATION_ROWS
    rows = np.concatenate([rows[::every] for _, rows in tables], dtype=float)
    scores = run_chain((rule,), rows)
    temperatures = []
    for output in outputs:
        truths = [
            truth(trial, output, times[::every], features.decision_rate_hz)
            for trial, (times, _) in zip(dataset.trials, tables, strict=True)
        ]
        temperatures.append(fit_temperature(scores[:, output.span], np.concatenate(truths), widest=20))
    return Model("state", features.decision_rate_hz, features.streams, (rule, softmax(outputs, temperatures)), outputs)


LEARNERS = (Learner("state", "threshold", Table, fit, baseline=True),)
