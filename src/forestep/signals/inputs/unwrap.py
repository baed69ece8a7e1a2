"""Takes the jumps of a whole turn out of angles."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from forestep.kernels import bare_kernel
from forestep.signals.block import Call, Indices, Rows, RowWise, Times, Vector, pass_on, require, require_columns

WILDEST_DEG = 1e6  # a larger angle is corrupt, and float32 could not take whole turns off it


@dataclass(frozen=True, eq=False)
class Unwrap(RowWise):
    """Angles in degrees, made continuous from a start within half a turn of the usual.

    Goes before any interpolation.
    """

    kind: ClassVar[str] = "unwrap"
    columns: Indices
    usual_deg: Vector | None = None  # zero if not given

    def width(self, columns_in: int) -> int:
        require(self.usual_deg is None or self.usual_deg.shape == self.columns.shape, "each angle needs a usual one")
        require_columns(self.columns, columns_in)
        return columns_in

    def new_state(self, columns_in: int) -> Call:
        last_deg = np.zeros(len(self.columns)) if self.usual_deg is None else self.usual_deg.astype(float)
        return Call(_unwrap, self.width(columns_in), (self.columns,), (last_deg,))


@bare_kernel
def _unwrap(times: Times, rows: Rows, out: Rows, columns: Indices, last_deg: Vector) -> None:
    for i in range(len(rows)):
        pass_on(rows[i], out[i])
        for j in range(len(columns)):
            angle_deg = rows[i, columns[j]]
            if abs(angle_deg) < WILDEST_DEG:
                last_deg[j] = angle_deg - 360 * np.rint((angle_deg - last_deg[j]) / 360)
                out[i, columns[j]] = last_deg[j]
            else:
                out[i, columns[j]] = np.nan
