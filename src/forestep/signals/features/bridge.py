"""Carries a signal over a short dropout, and flags a long one."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from forestep.kernels import bare_kernel
from forestep.signals.block import Call, Indices, Rows, RowWise, Times, require, require_columns
from forestep.signals.faults import Fault

_MISSING, _SETTLING = int(Fault.MISSING), int(Fault.SETTLING)


@dataclass(frozen=True, eq=False)
class Bridge(RowWise):
    """Holds the last value over up to `hold_samples` of NaN. After that the NaN passes and the sensor is missing.

    A sensor is settling for `settle_samples` after its start, and again after it was missing.
    """

    kind: ClassVar[str] = "bridge"
    mask_columns: Indices  # for each signal column, its sensor's column of fault bits
    hold_samples: int
    settle_samples: int

    def width(self, columns_in: int) -> int:
        require(len(self.mask_columns) <= columns_in, "more signals than columns")
        require_columns(self.mask_columns, columns_in)
        return columns_in

    def new_state(self, columns_in: int) -> Call:
        # Last value, samples since it came, and samples until settled.
        arguments = (
            self.mask_columns,
            np.tile([np.nan, 0.0, self.settle_samples], (len(self.mask_columns), 1)),
            self.hold_samples,
            self.settle_samples,
        )
        return Call(_bridge, self.width(columns_in), arguments)


@bare_kernel
def _bridge(
    times: Times, rows: Rows, out: Rows, mask_columns: Indices, state: Rows, hold_samples: int, settle_samples: int
) -> None:
    for i in range(len(rows)):
        for column in range(rows.shape[1]):
            out[i, column] = rows[i, column]
        for column, mask in enumerate(mask_columns):
            if np.isnan(rows[i, column]):
                state[column, 1] += 1
                if state[column, 1] <= hold_samples:
                    out[i, column] = state[column, 0]
            else:
                state[column, 0], state[column, 1] = rows[i, column], 0
            if np.isnan(out[i, column]):
                state[column, 2] = settle_samples
                out[i, mask] = int(out[i, mask]) | _MISSING | _SETTLING
            elif state[column, 2] > 0:
                state[column, 2] -= 1
                out[i, mask] = int(out[i, mask]) | _SETTLING
