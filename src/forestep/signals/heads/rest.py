"""Whether the wearer is at rest, from evidence summed over time."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from forestep.kernels import bare_kernel
from forestep.signals.block import Call, Rows, RowWise, Times, require

_SUREST = 4.0  # log odds that one tick can add


@dataclass(frozen=True, eq=False)
class Rest(RowWise):
    """Turns one column, the log odds of rest, into 1 or 0. A stream begins at rest.

    Evidence against the present state is summed, and the state changes when the sum is enough: a cumulative-sum test.
    """

    kind: ClassVar[str] = "rest"
    to_rest: float
    to_move: float

    def width(self, columns_in: int) -> int:
        require(columns_in == 1, "rest reads one column")
        return 1

    def new_state(self, columns_in: int) -> Call:
        return Call(_judge, self.width(columns_in), (np.array([1.0, 0.0]), self.to_rest, self.to_move))


@bare_kernel
def _judge(times: Times, rows: Rows, out: Rows, state: Times, to_rest: float, to_move: float) -> None:
    # The state is whether the wearer is at rest, and the evidence against that.
    for i in range(len(rows)):
        odds = 0.0 if np.isnan(rows[i, 0]) else min(max(rows[i, 0], -_SUREST), _SUREST)
        state[1] = max(state[1] + (-odds if state[0] else odds), 0.0)
        if state[1] >= (to_move if state[0] else to_rest):
            state[0], state[1] = 1 - state[0], 0.0
        out[i, 0] = state[0]
