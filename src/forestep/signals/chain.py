"""Runs a chain of blocks. For a few rows, calling a kernel costs more than its work, so the calls are kept bare."""

from collections.abc import Callable
from itertools import zip_longest
from typing import Any, cast

import numba
import numpy as np

from forestep.signals.block import Call, Chain, Resampling, Rows, RowWise, Times

_MOST_SPARE_ROWS = 48
_TIMES, _ROWS = numba.float64[::1], numba.float64[:, ::1]
_compiled: dict[tuple[Any, ...], Callable[..., Any]] = {}


class RunningChain:
    """A chain together with its state."""

    def __init__(self, chain: Chain, columns_in: int) -> None:
        self.states = []
        self._steps: list[tuple[Any, ...]] = []
        typed = False  # whether the rows are known to be contiguous float64
        for block, following in zip_longest(chain, chain[1:]):
            columns_out, state = block.width(columns_in), block.new_state(columns_in)
            self.states.append(state)
            if isinstance(block, RowWise):
                # Small arrays can serve again, by their length, if the next block is sure to copy from them.
                spare: dict[int, Rows] | None = {} if _is_kernel(following) else None
                function = _direct(block, state) if typed else state.kernel
                self._steps.append((function, columns_out, state.arguments, spare))
            else:
                if typed and isinstance(block, Resampling):
                    state = state._replace(kernel=_direct(block, state))
                self._steps.append((block.run, None, state, None))
            columns_in, typed = columns_out, _is_kernel(block)
        self.width = columns_in

    def run(self, times: Times, rows: Rows, first_block: int = 0) -> tuple[Times, Rows]:
        count = len(times)
        if count > 1 and times.strides != (8,):
            times = np.ascontiguousarray(times, np.float64)  # the direct calls check nothing
        for function, width, arguments, spare in self._steps[first_block:] if first_block else self._steps:
            if not count:
                return times, np.empty((0, self.width))
            if width is None:
                times, rows = function(arguments, times, rows)
                count = len(times)
            else:
                if spare is None or count > _MOST_SPARE_ROWS:
                    out = np.empty((count, width))
                elif (out := spare.get(count)) is None:
                    out = spare[count] = np.empty((count, width))
                function(times, rows, out, *arguments)
                rows = out
        return times, rows


def run_chain(chain: Chain, rows: Rows) -> Rows:
    """From a fresh start, for blocks that read no stamps."""
    return RunningChain(chain, rows.shape[1]).run(np.zeros(len(rows)), rows)[1]


def _is_kernel(block: object) -> bool:
    return isinstance(block, RowWise | Resampling)


def _direct(block: object, call: Call) -> Callable[..., Any]:
    """The compiled code itself, without numba's look at each argument's type."""
    kinds = ((a.dtype, a.ndim, a.flags.num) if hasattr(a, "dtype") else type(a) for a in call.arguments)
    if (key := (call.kernel, *kinds)) not in _compiled:  # looking it up in numba would be most of a reset
        outputs = (_ROWS,) if isinstance(block, RowWise) else (_TIMES, _ROWS)
        _compiled[key] = cast(Any, call.kernel).compile((_TIMES, _ROWS, *outputs, *map(numba.typeof, call.arguments)))
    return _compiled[key]
