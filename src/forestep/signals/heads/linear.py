"""A fitted linear forecast."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from forestep.kernels import bare_kernel
from forestep.signals.block import Call, Rows, RowWise, Times, Vector, require


@dataclass(frozen=True, eq=False)
class Linear(RowWise):
    """Appends `row @ weights + bias`, where `weights` may stop short of the row's end. Any NaN read makes all NaN."""

    kind: ClassVar[str] = "linear"
    weights: Rows  # (columns read, columns appended)
    bias: Vector

    def width(self, columns_in: int) -> int:
        require(len(self.weights) <= columns_in and self.weights.shape[1:] == self.bias.shape, "the weights do not fit")
        return columns_in + len(self.bias)

    def new_state(self, columns_in: int) -> Call:
        return Call(_linear, self.width(columns_in), (np.ascontiguousarray(self.weights.T), self.bias))


@bare_kernel
def _linear(times: Times, rows: Rows, out: Rows, lines: Rows, bias: Vector) -> None:
    width, read = rows.shape[1], lines.shape[1]
    for i in range(len(rows)):
        for column in range(width):
            out[i, column] = rows[i, column]
        for j in range(len(bias)):
            a, b, c, d = bias[j], 0.0, 0.0, 0.0  # four sums, so that no addition waits for the last
            for four in range(read // 4):
                a += rows[i, 4 * four] * lines[j, 4 * four]
                b += rows[i, 4 * four + 1] * lines[j, 4 * four + 1]
                c += rows[i, 4 * four + 2] * lines[j, 4 * four + 2]
                d += rows[i, 4 * four + 3] * lines[j, 4 * four + 3]
            for column in range(read - read % 4, read):
                a += rows[i, column] * lines[j, column]
            out[i, width + j] = a + b + c + d
