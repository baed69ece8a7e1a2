"""Several chains side by side."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from forestep.signals.block import Chain, Rows, State, Times, require
from forestep.signals.chain import RunningChain


@dataclass(frozen=True, eq=False)
class Branches:
    """Each chain reads the same rows and must give one row for each. An empty chain passes the rows on."""

    kind: ClassVar[str] = "branches"
    chains: tuple[Chain, ...]

    def width(self, columns_in: int) -> int:
        require(len(self.chains), "no branches")
        return sum(chain.width for chain in self.new_state(columns_in))

    def new_state(self, columns_in: int) -> State:
        return [RunningChain(chain, columns_in) for chain in self.chains]

    def run(self, state: State, times: Times, rows: Rows) -> tuple[Times, Rows]:
        return times, np.concatenate([chain.run(times, rows)[1] for chain in state], axis=1)
