"""A small network with two hidden layers, for what must be smooth: rates, strides and other numbers."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from forestep.kernels import bare_kernel
from forestep.signals.block import Call, Indices, Rows, RowWise, Singles, Times, Vector, require, require_columns

LIMIT = 6.0  # standard deviations


@dataclass(frozen=True, eq=False)
class Network(RowWise):
    """Appends the outputs of two layers of rectified units and a linear layer, which read z-scores within `LIMIT`.

    Any NaN that it reads makes all its outputs NaN.
    """

    kind: ClassVar[str] = "network"
    columns: Indices
    mean: Vector
    spread: Vector
    # Each matrix is (inputs + 1, outputs), with the bias as its last row.
    first: Singles
    second: Singles
    last: Singles

    def width(self, columns_in: int) -> int:
        require_columns(self.columns, columns_in)
        require(self.columns.shape == self.mean.shape == self.spread.shape == (len(self.first) - 1,), "a bad input")
        fitting = (self.first.shape[1:], self.second.shape[1:]) == ((len(self.second) - 1,), (len(self.last) - 1,))
        require(fitting and self.last.ndim == 2, "the layers do not fit")
        return columns_in + self.last.shape[1]

    def new_state(self, columns_in: int) -> Call:
        constants = self.columns, self.mean, 1 / self.spread, self.first, self.second, self.last
        most = max(*self.first.shape, *self.second.shape, *self.last.shape)
        scratch = np.empty(most, np.float32), np.empty(most, np.float32)
        return Call(_network, self.width(columns_in), constants=constants, scratch=scratch)


@bare_kernel
def _network(
    times: Times, rows: Rows, out: Rows, columns: Indices, mean: Vector, gain: Vector, first: Singles, second: Singles,
    last: Singles, below: Singles, above: Singles,
) -> None:  # fmt: skip
    width = rows.shape[1]
    for i in range(len(rows)):
        for column in range(width):
            out[i, column] = rows[i, column]
        missing = False
        for j in range(len(columns)):
            score = (rows[i, columns[j]] - mean[j]) * gain[j]
            missing = missing or np.isnan(score)
            below[j] = min(max(score, -LIMIT), LIMIT)
        _layer(below, first, above, 0.0)
        _layer(above, second, below, 0.0)
        _layer(below, last, above, -np.inf)
        for j in range(last.shape[1]):
            out[i, width + j] = np.nan if missing else above[j]


@bare_kernel
def _layer(inputs: Singles, matrix: Singles, units: Singles, floor: float) -> None:
    """Four inputs at a time, so that each unit is loaded and stored a quarter as often."""
    count, width = matrix.shape[0] - 1, matrix.shape[1]
    for unit in range(width):
        units[unit] = matrix[count, unit]
    for four in range(count // 4):
        j = 4 * four
        a, b, c, d = inputs[j], inputs[j + 1], inputs[j + 2], inputs[j + 3]
        row_a, row_b, row_c, row_d = matrix[j], matrix[j + 1], matrix[j + 2], matrix[j + 3]
        for unit in range(width):
            units[unit] += a * row_a[unit] + b * row_b[unit] + c * row_c[unit] + d * row_d[unit]
    for j in range(count - count % 4, count):
        for unit in range(width):
            units[unit] += inputs[j] * matrix[j, unit]
    for unit in range(width):
        if units[unit] < floor:
            units[unit] = floor
