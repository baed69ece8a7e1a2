"""What the verbs need to know of each kind of task. Each module here has:

adapted(model, sources, raws, trials): for `personalise`, the wearer's model and how its checks went
labelled_recordings(study, data): for `label`, the dataset whose labels are written
label_file(dataset, trial), label_figure(dataset, trial): for `label`, a recording's labels as CSV and as a picture
"""

from typing import Any

import numpy as np

from forestep.recording import Stream
from forestep.runtime.model import Model

Adapted = tuple[Model, dict[str, Any]]


def as_stream(name: str, channels: tuple[str, ...], times_s: np.ndarray, rows: np.ndarray) -> Stream:
    return Stream(name, channels, rows[:, : len(channels)], (None,) * len(channels), times_s, None)
