"""What a model of the state task decides, and the truth for each decision."""

from collections.abc import Sequence

import numpy as np

from forestep.dataset.dataset import Dataset, Trial
from forestep.dataset.state import horizon_s, state_task
from forestep.dataset.track import Codes
from forestep.errors import ForestepError
from forestep.recording import Floats
from forestep.runtime.model import Output
from forestep.signals.heads.softmax import Softmax
from forestep.study.sensors import other_side

MAX_DECISION_RATE_HZ = 250.0


def decision_rate_hz(dataset: Dataset) -> float:
    """A decision for each sample of the slowest stream, or for every n-th if even that is very fast."""
    slowest_hz = min(dataset.rates_hz.values())
    return float(slowest_hz / np.ceil(slowest_hz / MAX_DECISION_RATE_HZ - 1e-3))


def state_outputs(dataset: Dataset) -> tuple[Output, ...]:
    """Every target at every horizon, with their probabilities side by side."""
    task, outputs, column = state_task(dataset.study), [], 0
    for name, target in task.targets.items():
        tracks = [trial.labels.tracks[name] for trial in dataset.trials]
        if all(track.codes.max() < 0 for track in tracks):
            raise ForestepError(f"target {name}: no training recording has a label for it.")
        for horizon_ms in task.horizons_of(name):
            outputs.append(Output(name, "class", column, tracks[0].classes, horizon_ms, target.joint))
            column += len(tracks[0].classes)
    return tuple(outputs)


def truth(trial: Trial, output: Output, times_s: Floats, rate_hz: float) -> Codes:
    """What decisions at these times, at this decision rate, should be."""
    return trial.labels.tracks[output.target].at(times_s + horizon_s(output.horizon_ms, rate_hz))


def mirror_partner(dataset: Dataset, output: Output, outputs: Sequence[Output]) -> Output | None:
    """The output that a mirrored wearer's rows teach: the other leg's, a symmetric target itself, or none."""
    targets = state_task(dataset.study).targets
    target = targets[output.target]
    if target.joint is None:
        return output if target.symmetric else None
    sides = {"joint", "column", "intervals", "angle", "thigh", "shank"}
    partners = [
        other
        for other in outputs
        if (other.joint, other.horizon_ms) == (other_side(target.joint), output.horizon_ms)
        and targets[other.target].model_dump(exclude=sides) == target.model_dump(exclude=sides)
    ]
    alone = sum((other.joint, other.horizon_ms) == (target.joint, output.horizon_ms) for other in outputs) == 1
    return partners[0] if len(partners) == 1 and alone else None


def softmax(outputs: Sequence[Output], temperatures: Sequence[float]) -> Softmax:
    spans = [(output.span.start, output.span.stop) for output in outputs]
    return Softmax(np.array(spans, dtype=np.int64), np.array(temperatures, dtype=float))
