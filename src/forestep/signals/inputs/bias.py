"""Takes a gyro's bias off, as found in the first rest."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from forestep.kernels import bare_kernel
from forestep.signals.block import Call, Indices, Rows, RowWise, Times, require, require_columns

_AT_REST_DEG_S = 20.0  # from the mean so far
_LARGEST_BIAS_DEG_S = 45.0
_BEGAN_S, _COUNT, _FOUND, _MEAN = range(4)


@dataclass(frozen=True, eq=False)
class Bias(RowWise):
    """Subtracts each gyro's mean over its first `rest_s` without movement, and until then the mean so far.

    A stream that begins in movement passes unchanged until it rests for that long.
    """

    kind: ClassVar[str] = "bias"
    gyros: Indices  # the first of each one's three columns
    rest_s: Times

    def width(self, columns_in: int) -> int:
        require(self.gyros.ndim == 1 and self.gyros.shape == self.rest_s.shape, "a rest is needed for each gyro")
        require_columns(self.gyros, columns_in - 2)
        return columns_in

    def new_state(self, columns_in: int) -> Call:
        state = np.zeros((len(self.gyros), _MEAN + 3)), np.ones(len(self.gyros), dtype=np.bool_)
        return Call(_subtract, self.width(columns_in), (self.gyros, self.rest_s, *state))


@bare_kernel
def _subtract(
    times: Times, rows: Rows, out: Rows, gyros: Indices, rest_s: Times, state: Rows, trusted: np.ndarray
) -> None:
    for i in range(len(rows)):
        for column in range(rows.shape[1]):
            out[i, column] = rows[i, column]
        for g, first in enumerate(gyros):
            if not state[g, _FOUND] and np.isfinite(
                times[i] + rows[i, first] + rows[i, first + 1] + rows[i, first + 2]
            ):
                size = away = 0.0
                for axis in range(3):
                    size = max(size, abs(rows[i, first + axis]))
                    away = max(away, abs(rows[i, first + axis] - state[g, _MEAN + axis]))
                if size > _LARGEST_BIAS_DEG_S or (size > 0 and state[g, _COUNT] and away > _AT_REST_DEG_S):
                    state[g], trusted[g] = 0, False
                elif size > 0:  # some devices send zeros while they start
                    if not state[g, _COUNT]:
                        state[g, _BEGAN_S] = times[i]
                    state[g, _COUNT] += 1
                    for axis in range(3):
                        state[g, _MEAN + axis] += (rows[i, first + axis] - state[g, _MEAN + axis]) / state[g, _COUNT]
                    state[g, _FOUND] = times[i] - state[g, _BEGAN_S] >= rest_s[g]
            if state[g, _FOUND] or trusted[g]:
                for axis in range(3):
                    out[i, first + axis] -= state[g, _MEAN + axis]
