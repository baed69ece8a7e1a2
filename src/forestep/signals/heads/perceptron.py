"""One hidden layer beside the trees. It is smooth where they are not, which counts when trials are few."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from forestep.kernels import bare_kernel
from forestep.signals.block import Call, Indices, Rows, RowWise, Singles, Times, Vector, require, require_columns

LIMIT = 4.0  # standard deviations


@dataclass(frozen=True, eq=False)
class Perceptron(RowWise):
    """Z-scores within `LIMIT`, a layer of rectified units, and a linear layer. A NaN counts as the mean."""

    kind: ClassVar[str] = "perceptron"
    columns: Indices
    mean: Vector
    spread: Vector
    hidden: Singles  # (columns + 1, units); the last row is the bias
    output: Singles  # (units + 1, outputs)

    def width(self, columns_in: int) -> int:
        require_columns(self.columns, columns_in)
        require(self.columns.shape == self.mean.shape == self.spread.shape == (len(self.hidden) - 1,), "a bad input")
        require(self.output.ndim == 2 and self.hidden.shape[1:] == (len(self.output) - 1,), "the layers do not fit")
        return self.output.shape[1]

    def new_state(self, columns_in: int) -> Call:
        constants = self.columns, self.mean, 1 / self.spread, self.hidden, self.output
        units = np.zeros(self.hidden.shape[1], np.float32)
        return Call(_perceptron, self.width(columns_in), constants, scratch=(units,))


@bare_kernel
def _perceptron(
    times: Times, rows: Rows, out: Rows, columns: Indices, mean: Vector, gain: Vector, hidden: Singles, output: Singles,
    units: Singles,
) -> None:  # fmt: skip
    for i in range(len(rows)):
        for unit in range(len(units)):
            units[unit] = hidden[-1, unit]
        for j in range(len(columns)):
            score = (rows[i, columns[j]] - mean[j]) * gain[j]
            value = np.float32(0.0 if np.isnan(score) else min(max(score, -LIMIT), LIMIT))
            for unit in range(len(units)):
                units[unit] += value * hidden[j, unit]
        for k in range(output.shape[1]):
            out[i, k] = output[-1, k]
            for unit in range(len(units)):
                out[i, k] += max(units[unit], 0.0) * output[unit, k]
