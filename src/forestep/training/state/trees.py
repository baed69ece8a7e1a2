"""`trees` for the state task: its features, its head, and temperatures from people kept aside."""

import numpy as np

from forestep.dataset.dataset import Dataset
from forestep.runtime.model import Model
from forestep.training.executor import side_by_side
from forestep.training.features import Feature, FeatureSet, stream_plans
from forestep.training.learner import Learner
from forestep.training.splits import kept_aside
from forestep.training.state.features import read_activity, read_motion
from forestep.training.state.head import HeadFitter, StateTreeSettings, run_in_pieces
from forestep.training.state.sampling import draw
from forestep.training.state.targets import decision_rate_hz, mirror_partner, softmax, state_outputs
from forestep.training.temperature import fit_temperature

_PROBE_SHARE = 0.5  # of the rows, for the fit that only finds the temperatures
_SETTLE_S = 1.0  # the lags that a phase reads are filled by then


def fit(dataset: Dataset, settings: StateTreeSettings, seed: int) -> Model:
    outputs, plans = state_outputs(dataset), stream_plans(dataset)
    motion: set[Feature] = set()
    activity: set[Feature] = set()
    for plan in plans.values():
        read_motion(plan, sorted({output.horizon_ms / 1000 for output in outputs}))
        motion.update(plan.features)
        if any(output.joint is None for output in outputs):
            activity.update(read_activity(plan))
    features = FeatureSet(plans, decision_rate_hz(dataset), _SETTLE_S)
    sample = draw(dataset, features, settings.most_rows, seed)
    mirror = features.mirror if settings.mirror else None
    partners = {output: mirror_partner(dataset, output, outputs) if mirror else None for output in outputs}
    columns = [np.flatnonzero([feature in wanted for feature in features.features]) for wanted in (motion, activity)]
    fitter = HeadFitter(sample, features, columns[0], columns[1], partners, settings, seed)

    # The temperatures come from people that the trees have not seen. The final trees then learn from them too,
    # unless the split forbids it.
    aside = sample.from_trials(kept_aside(dataset, seed)[1])
    calibrated = aside.any() and all(np.any(sample.codes(output)[~aside] >= 0) for output in outputs)
    allowed = [~aside if dataset.validation else np.ones(len(aside), dtype=bool)]
    if calibrated and not dataset.validation:
        allowed.append(~aside & (np.random.default_rng(seed).random(len(aside)) < _PROBE_SHARE))
    head, *probes = side_by_side(fitter.head, allowed)
    temperatures = [1.0] * len(outputs)
    if calibrated:
        scores = run_in_pieces(probes[0] if probes else head, sample.rows[aside])
        for index, output in enumerate(outputs):
            drawn = (sample.focused if output.joint else sample.even)[aside]
            temperatures[index] = fit_temperature(scores[drawn, output.span], sample.codes(output)[aside][drawn])
    return Model("state", features.decision_rate_hz, features.streams, (*head, softmax(outputs, temperatures)), outputs)


LEARNERS = (Learner("state", "trees", StateTreeSettings, fit),)
