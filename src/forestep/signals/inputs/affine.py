"""A matrix and an offset: units, mounting, or a choice of columns."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from forestep.kernels import bare_kernel
from forestep.signals.block import Call, Indices, Rows, RowWise, Times, Vector, require

ABSURD = 1e15  # no sensor reads this, and its square still fits a float32


@dataclass(frozen=True, eq=False)
class Affine(RowWise):
    """`matrix @ row + offset`. Zeros are skipped, so one sensor's NaN stays with that sensor; infinity becomes NaN."""

    kind: ClassVar[str] = "affine"
    matrix: Rows  # (columns out, columns in)
    offset: Vector

    def width(self, columns_in: int) -> int:
        require(self.matrix.shape == (len(self.offset), columns_in), "the matrix does not fit")
        return len(self.offset)

    def new_state(self, columns_in: int) -> Call:
        constants = np.ascontiguousarray(np.argwhere(self.matrix)), self.matrix[self.matrix != 0], self.offset
        return Call(_multiply, self.width(columns_in), constants)


@bare_kernel
def _multiply(times: Times, rows: Rows, out: Rows, places: Indices, weights: Vector, offset: Vector) -> None:
    for i in range(len(rows)):
        for column in range(len(offset)):
            out[i, column] = offset[column]
        for j in range(len(weights)):
            value = rows[i, places[j, 1]]
            out[i, places[j, 0]] += weights[j] * value if abs(value) < ABSURD else np.nan
