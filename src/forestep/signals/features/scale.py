"""The z-score in front of a network."""

from dataclasses import dataclass
from typing import ClassVar

from forestep.kernels import bare_kernel
from forestep.signals.block import Call, Indices, Rows, RowWise, Times, Vector, require, require_columns

LIMIT = 30.0  # standard deviations; far past real motion, and it keeps a wild sample from overflowing a network


@dataclass(frozen=True, eq=False)
class Scale(RowWise):
    """Picks columns and gives `(value - mean) / spread`, kept within -30 and 30. NaN passes."""

    kind: ClassVar[str] = "scale"
    columns: Indices
    mean: Vector
    spread: Vector  # negative where a mirror image flips the signal

    def width(self, columns_in: int) -> int:
        require_columns(self.columns, columns_in)
        require(self.columns.ndim == 1 and self.mean.shape == self.spread.shape == self.columns.shape, "a bad scale")
        return len(self.columns)

    def new_state(self, columns_in: int) -> Call:
        return Call(_scale, self.width(columns_in), (self.columns, self.mean, self.spread))


@bare_kernel
def _scale(times: Times, rows: Rows, out: Rows, columns: Indices, mean: Vector, spread: Vector) -> None:
    for i in range(len(rows)):
        for j in range(len(columns)):
            score = (rows[i, columns[j]] - mean[j]) / spread[j]
            out[i, j] = LIMIT if score > LIMIT else -LIMIT if score < -LIMIT else score
