"""The second paper's sensor groups and window features, for either task."""

from collections.abc import Iterable, Sequence
from typing import Literal, get_args

import numpy as np

from forestep.dataset.dataset import Dataset
from forestep.errors import ForestepError
from forestep.signals.block import Indices
from forestep.signals.features.history import Statistic
from forestep.signals.features.zero import Zero
from forestep.training.features import Feature, FeatureSet, StreamPlan, stream_plans

Group = Literal["vertical", "shear", "emg", "kinematic", "other"]
GROUPS: tuple[Group, ...] = get_args(Group)

ZEROED, IMPULSE = "_zeroed", "_impulse"  # the ends of derived signals' names
IMPULSE_S = 0.5

_ZERO_FIRST_S, _DRIFT_N_S, _REZERO_S = 0.1, 0.2, 10.0
_OF_EMG = (
    Statistic.MEAN_ABS, Statistic.RMS, Statistic.WAVEFORM_LENGTH, Statistic.ZERO_CROSSINGS, Statistic.SLOPE_CHANGES
)  # fmt: skip
_OF_OTHERS = (Statistic.MEAN, Statistic.STD, Statistic.MIN, Statistic.MAX)


def quantity(signal: str) -> str:
    """Such as "acc", "force" or "emg": a signal's own name without its side, axis or ending."""
    return signal.partition(".")[2].removeprefix("left_").removeprefix("right_").partition("_")[0]


def group_of(signal: str) -> Group:
    if (kind := quantity(signal)) == "force":
        return "vertical" if "force_z" in signal.partition(".")[2] else "shear"
    groups: dict[str, Group] = {"cop": "vertical", "emg": "emg", "value": "other"}
    return groups.get(kind, "kinematic")


def input_signals(plan: StreamPlan) -> list[str]:
    """Where markers give hip angles, their centre of mass serves the labels only, as in the paper."""
    with_hips = {name.partition(".")[0] for name in plan.stream.signals if quantity(name) == "hip"}
    return [s for s in plan.stream.signals if quantity(s) != "centre" or s.partition(".")[0] not in with_hips]


def groups_in(dataset: Dataset) -> list[Group]:
    present = {group_of(signal) for stream in dataset.streams.values() for signal in stream.signals}
    return [group for group in GROUPS if group in present]


def columns_of_groups(features: FeatureSet, groups: Iterable[str]) -> Indices:
    """Every usable column, if no group is named."""
    wanted = set(groups) or set(GROUPS)
    columns = [column for column in features.usable if group_of(features.features[column].signal) in wanted]
    if not columns:
        raise ForestepError(f"the study has no sensor in the groups {', '.join(sorted(wanted))}.")
    return np.array(columns)


def add_zeroed(plan: StreamPlan) -> list[str]:
    """Each force less its resting level, so that neither an offset nor drift reaches a model."""
    forces = [signal for signal in plan.stream.signals if quantity(signal) == "force"]
    names = [signal + ZEROED for signal in forces]
    if forces:
        first, rezero = max(plan.samples(_ZERO_FIRST_S), 1), plan.samples(_REZERO_S)
        plan.add(Zero(plan.columns(forces), first, _DRIFT_N_S / plan.rate_hz, rezero), names)
        signs = plan.mirror_signs
        signs |= {signal + ZEROED: signs[signal] for signal in forces if signal in signs}
    return names


def window_features(dataset: Dataset, window_s: float, step_s: float) -> FeatureSet:
    plans = stream_plans(dataset)
    for plan in plans.values():
        signals, zeroed = input_signals(plan), add_zeroed(plan)
        muscles = [signal for signal in signals if quantity(signal) == "emg"]
        others = [signal for signal in signals if quantity(signal) not in ("emg", "force")] + zeroed
        for statistic in _OF_EMG:
            plan.read(muscles, statistic, window_s)
        plan.read(others)
        for statistic in _OF_OTHERS:
            plan.read(others, statistic, window_s)
        _read_impulse(plan, [signal for signal in zeroed if group_of(signal) == "shear"])
    return FeatureSet(plans, 1 / step_s, settle_s=window_s)


def is_impulse(feature: Feature) -> bool:
    return feature.signal.endswith(IMPULSE)


def _read_impulse(plan: StreamPlan, shear: Sequence[str]) -> None:
    """In N s over a trailing window: the mean of the force times the window's length."""
    scaled = plan.filter(shear, np.array([[plan.samples(IMPULSE_S) / plan.rate_hz, 0, 0, 1, 0, 0]]), IMPULSE)
    plan.read(scaled, Statistic.MEAN, IMPULSE_S)
