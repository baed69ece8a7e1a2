"""Carries a signal over a short dropout, and flags a long one."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from forestep.kernels import bare_kernel
from forestep.signals.block import Call, Indices, Rows, RowWise, Times, pass_on, require, require_columns
from forestep.signals.faults import Fault
from forestep.structs import Struct, Structs

_MISSING, _SETTLING = int(Fault.MISSING), int(Fault.SETTLING)


class BridgeLimits(Struct):
    hold_samples: int
    settle_samples: int


class BridgeState(Struct):
    """Of one signal."""

    last: float = np.nan
    held_samples: int
    unsettled_samples: int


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
        limits = BridgeLimits.one(hold_samples=self.hold_samples, settle_samples=self.settle_samples)
        signals = BridgeState.many(len(self.mask_columns), unsettled_samples=self.settle_samples)
        return Call(_bridge, self.width(columns_in), constants=(limits, self.mask_columns), state=(signals,))


@bare_kernel
def _bridge(
    times: Times, rows: Rows, out: Rows, limits: BridgeLimits, mask_columns: Indices, signals: Structs[BridgeState]
) -> None:
    for i in range(len(rows)):
        pass_on(rows[i], out[i])
        for column in range(len(signals)):
            signal, mask = signals[column], mask_columns[column]
            if not np.isnan(rows[i, column]):
                signal.last, signal.held_samples = rows[i, column], 0
            elif signal.held_samples < limits.hold_samples:
                signal.held_samples += 1
                out[i, column] = signal.last
            if np.isnan(out[i, column]):
                signal.unsettled_samples = limits.settle_samples
                out[i, mask] = int(out[i, mask]) | _MISSING | _SETTLING
            elif signal.unsettled_samples > 0:
                signal.unsettled_samples -= 1
                out[i, mask] = int(out[i, mask]) | _SETTLING
