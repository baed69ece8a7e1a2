"""What `stream-net` shares between the two tasks, short of PyTorch."""

from typing import Any

import numpy as np
from pydantic import Field

from forestep.recording import Floats
from forestep.signals.heads.recurrent import Recurrent
from forestep.study.schema import Table
from forestep.training.features import FeatureRows

ASIDE_SHARE = 0.15  # of the people, for the temperatures
# The temperatures are found this far through training. The people kept aside then teach too, unless a split forbids it.
CALIBRATED_AT = 0.6

_MOST_CHANGE_GAIN = 50.0


class StreamSettings(Table):
    steps: int | None = Field(None, ge=1, le=1_000_000)  # of 4096 samples each; by default from the amount of data
    units: int = Field(96, ge=4, le=512)
    layers: int = Field(2, ge=1, le=4)
    mirror: bool = True  # turn off where the legs differ, as with a prosthesis


def change_gain(rows: FeatureRows, spread: Floats, every: int) -> Floats:
    """What gives each z-score's change over `every` ticks a standard deviation of a half."""
    ticks = np.arange(every, len(rows), 1 + len(rows) // 200_000)
    changes = (rows[ticks] - rows[ticks - every]) / spread
    changes = changes[np.isfinite(changes).all(1)]
    return 0.5 / np.maximum(np.sqrt(np.square(changes).sum(0) / max(len(changes), 1)), 0.5 / _MOST_CHANGE_GAIN)


def fit_record(network: Recurrent, device: str, steps: int) -> dict[str, Any]:
    """For `Model.about`."""
    weights = sum(matrix.size for matrix in (network.first, network.lstms, network.hidden, network.last))
    cost = {"weights": weights, "operations": 2 * network.views * weights}
    return {"training": {"device": device, "steps": steps}, "cost": cost}
