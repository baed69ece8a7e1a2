"""Features of several columns at once, which do not depend on which way a movement goes, or on how hard."""

from dataclasses import dataclass
from enum import IntEnum
from typing import ClassVar

import numpy as np

from forestep.kernels import bare_kernel
from forestep.signals.block import Call, Indices, Rows, RowWise, Times, Vector, pass_on, require, require_columns


class Pooling(IntEnum):
    LOG_SIZE = 0  # log(norm + floor)
    MEAN = 1
    MAX = 2
    STD = 3
    UNIT = 4  # each member / (norm + floor): a column for each
    LOG_SUM_EXP = 5  # the log odds of any of some classes, from those of each


_LOG_SIZE, _MEAN, _MAX, _STD, _UNIT, _LOG_SUM_EXP = (int(pooling) for pooling in Pooling)


@dataclass(frozen=True, eq=False)
class Pool(RowWise):
    """Appends its features to the row."""

    kind: ClassVar[str] = "pool"
    pools: Indices  # rows of: pooling, first member, member after the last
    members: Indices  # columns
    floors: Vector  # one for each pool

    def width(self, columns_in: int) -> int:
        require(self.pools.shape == (len(self.floors), 3), "a pool needs three numbers")
        pooling, first, end = self.pools.T
        require_columns(pooling, len(Pooling))
        require_columns(self.pools[:, 1:], len(self.members) + 1)
        require_columns(self.members, columns_in)
        require(np.all(end > first), "an empty pool")
        return columns_in + int(np.where(pooling == _UNIT, end - first, 1).sum())

    def new_state(self, columns_in: int) -> Call:
        return Call(_pool, self.width(columns_in), (self.pools, self.members, self.floors))


@bare_kernel
def _pool(times: Times, rows: Rows, out: Rows, pools: Indices, members: Indices, floors: Vector) -> None:
    for i in range(len(rows)):
        at = rows.shape[1]
        pass_on(rows[i], out[i])
        for p in range(len(pools)):
            pooling, first, end = pools[p, 0], pools[p, 1], pools[p, 2]
            total, squares, top = 0.0, 0.0, -np.inf
            for m in range(first, end):
                value = rows[i, members[m]]
                total, squares, top = total + value, squares + value * value, max(top, value)
            mean = total / (end - first)
            if pooling == _UNIT:
                size = np.sqrt(squares) + floors[p]
                for m in range(first, end):
                    out[i, at + m - first] = rows[i, members[m]] / size
            elif pooling == _LOG_SIZE:
                out[i, at] = np.log(np.sqrt(squares) + floors[p])
            elif pooling == _STD:
                out[i, at] = np.sqrt(max(squares / (end - first) - mean * mean, 0.0))
            elif pooling == _LOG_SUM_EXP:
                total = 0.0
                for m in range(first, end):
                    total += np.exp(rows[i, members[m]] - top)
                out[i, at] = top + np.log(total)
            else:
                out[i, at] = mean if pooling == _MEAN else top
            at += end - first if pooling == _UNIT else 1
