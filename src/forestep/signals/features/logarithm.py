"""The logarithm of an amplitude, which turns an electrode's gain into an offset."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from forestep.kernels import bare_kernel
from forestep.signals.block import Call, Indices, Rows, RowWise, Times, pass_on, require_columns

_SILENT = 1e-10  # below any amplifier's noise, even in volts


@dataclass(frozen=True, eq=False)
class Logarithm(RowWise):
    """Silence, as in a filter's first sample or the zeros of a device that is starting, becomes NaN."""

    kind: ClassVar[str] = "logarithm"
    columns: Indices

    def width(self, columns_in: int) -> int:
        require_columns(self.columns, columns_in)
        return columns_in

    def new_state(self, columns_in: int) -> Call:
        return Call(_logarithm, self.width(columns_in), (self.columns,))


@bare_kernel
def _logarithm(times: Times, rows: Rows, out: Rows, columns: Indices) -> None:
    for i in range(len(rows)):
        pass_on(rows[i], out[i])
        for column in columns:
            out[i, column] = np.log(rows[i, column]) if rows[i, column] > _SILENT else np.nan
