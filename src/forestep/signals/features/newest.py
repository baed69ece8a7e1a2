"""Spares a costly head the ticks whose decisions nobody would see."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from forestep.signals.block import Rows, State, Times


@dataclass(frozen=True, eq=False)
class Newest:
    """Where a slow sensor's sample makes several ticks, only the last passes. They come together, with one stamp."""

    kind: ClassVar[str] = "newest"

    def width(self, columns_in: int) -> int:
        return columns_in

    def new_state(self, columns_in: int) -> State:
        return None

    def run(self, state: State, times: Times, rows: Rows) -> tuple[Times, Rows]:
        last = np.append(times[1:] > times[:-1], True)
        return times[last], rows[last]
