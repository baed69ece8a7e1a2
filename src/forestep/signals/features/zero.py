"""Takes a force transducer's offset and drift off its signal."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from forestep.kernels import bare_kernel
from forestep.signals.block import Call, Indices, Rows, RowWise, Times, require, require_columns

_LEVEL, _SAMPLES, _RUN, _AWAY = range(4)


@dataclass(frozen=True, eq=False)
class Zero(RowWise):
    """Appends the columns less a resting level, which follows their median too slowly for a push to move it far.

    The level starts as the mean of the first samples. A signal that keeps about as far from it for `rezero_samples`
    has come to rest somewhere else, and is zeroed there.
    """

    kind: ClassVar[str] = "zero"
    columns: Indices
    first_samples: int
    drift_per_sample: float
    rezero_samples: int

    def width(self, columns_in: int) -> int:
        require_columns(self.columns, columns_in)
        require(self.first_samples > 0, "no samples to zero on")
        return columns_in + len(self.columns)

    def new_state(self, columns_in: int) -> Call:
        arguments = (
            self.columns,
            np.zeros((len(self.columns), 4)),
            self.first_samples,
            self.drift_per_sample,
            self.rezero_samples,
        )
        return Call(_zero, self.width(columns_in), arguments)


@bare_kernel
def _zero(
    times: Times,
    rows: Rows,
    out: Rows,
    columns: Indices,
    state: Rows,
    first_samples: int,
    drift: float,
    rezero_samples: int,
) -> None:
    width = rows.shape[1]
    for i in range(len(rows)):
        for column in range(width):
            out[i, column] = rows[i, column]
        for j, column in enumerate(columns):
            error = rows[i, column] - state[j, _LEVEL]
            if np.isnan(error):
                out[i, width + j] = np.nan
                continue
            state[j, _RUN] += 1
            if not 0.5 < error / state[j, _AWAY] < 2:
                state[j, _RUN], state[j, _AWAY] = 0, error
            if state[j, _RUN] > rezero_samples:
                state[j, _SAMPLES] = state[j, _RUN] = 0
            if state[j, _SAMPLES] < first_samples:
                state[j, _SAMPLES] += 1
                state[j, _LEVEL] += error / state[j, _SAMPLES]
            else:
                state[j, _LEVEL] += min(max(error, -drift), drift)
            out[i, width + j] = rows[i, column] - state[j, _LEVEL]
