"""What scoring needs to know of each kind of task. Each module here has:

errors(summary): each measure of error, for each person, from the summary of the task's own view
trial_figures(dataset, trial, score): one tested trial's row of trial-results.csv
claims(dataset, trial, model, decisions): by output, the probabilities that were given and whether each came true
lessons(person, model, amounts), LESSON_UNIT: ways to adapt to a wearer with so much of their data
split_notes(dataset, split): what a reader should know about the folds
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from forestep.dataset.dataset import Dataset
from forestep.recording import Floats
from forestep.runtime.model import Model, Output
from forestep.runtime.replay import DecisionTable

Claims = dict[str, tuple[Floats, np.ndarray]]
# An amount of data, the call that adapts to it, and the recordings that are left to score on.
Lessons = Iterator[tuple[int, Callable[[], tuple[Model, dict[str, Any]]], Dataset]]


def confidence(decisions: DecisionTable, output: Output) -> Floats:
    return np.max([decisions[f"p_{output.key}_{name}"] for name in output.classes], axis=0)
