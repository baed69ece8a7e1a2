"""The contract of a block."""

from collections.abc import Callable
from typing import Annotated, Any, ClassVar, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from forestep.kernels import bare_kernel

Times = Annotated[NDArray[np.float64], "instants"]  # (n,), in seconds
Vector = NDArray[np.float64]  # (n,), of anything but instants
Rows = NDArray[np.float64]  # (n, columns), contiguous and writable: anything else starts a compile
Indices = NDArray[np.int64]
Narrow = NDArray[np.unsignedinteger]  # indices in as few bits as they need, to save a microcontroller's flash
Singles = NDArray[np.float32]
State = Any


class Block(Protocol):
    """A frozen dataclass of numbers, strings, bytes and arrays, saved under `kind`.

    A whole file, ragged chunks and single rows give the same output. `run` never changes its input.
    """

    kind: ClassVar[str]

    def width(self, columns_in: int) -> int:
        """How many columns come out. Raises ValueError if the block does not fit: kernels check no bounds."""

    def new_state(self, columns_in: int) -> State: ...

    def run(self, state: State, times: Times, rows: Rows) -> tuple[Times, Rows]:
        """One or more rows in, zero or more out."""


Chain = tuple[Block, ...]


class Call(NamedTuple):
    """A running block, as a kernel and what it is called with."""

    kernel: Callable[..., Any]
    width: int
    constants: tuple[Any, ...] = ()  # never written, so a microcontroller keeps them in flash
    state: tuple[Any, ...] = ()  # carried from one call to the next
    scratch: tuple[Any, ...] = ()  # holds nothing between calls

    @property
    def arguments(self) -> tuple[Any, ...]:
        return *self.constants, *self.state, *self.scratch


class RowWise:
    """A block that gives one row for each row: `kernel(times, rows, out, *arguments)` fills every cell of `out`.

    Allocation is left to the caller, as handing a new array back from numba costs more than most blocks' work.
    """

    def run(self, state: Call, times: Times, rows: Rows) -> tuple[Times, Rows]:
        state.kernel(times, rows, out := np.empty((len(rows), state.width)), *state.arguments)
        return times, out


class Resampling:
    """A block that may give more or fewer rows than it takes. Its state is a `Call` whose
    `kernel(times, rows, out_times, out, *arguments)` returns how many rows it made; or, before it changes anything,
    minus the room that it needs."""

    keeps_count: ClassVar[bool] = False  # whether it usually gives about as many rows as it takes

    @property
    def most_rows_a_row(self) -> int:
        """The room that a microcontroller keeps for what one row gives."""
        return 1

    def run(self, state: Call, times: Times, rows: Rows) -> tuple[Times, Rows]:
        return self.resample(state.kernel, state.width, state.arguments, times, rows)

    def resample(
        self, function: Callable[..., int], width: int, arguments: tuple[Any, ...], times: Times, rows: Rows
    ) -> tuple[Times, Rows]:
        made = -(len(times) + len(times) // 4 + 2) if len(times) > 1 and self.keeps_count else -1
        while made < 0:
            out_times, out = np.empty(-made), np.empty((-made, width))
            made = function(times, rows, out_times, out, *arguments)
        return (out_times, out) if made == len(out) else (out_times[:made], out[:made])


def require(condition: object, what: str) -> None:
    """For `Block.width`."""
    if not condition:
        raise ValueError(what)


def require_columns(indices: NDArray[np.integer], columns: int) -> None:
    require(indices.dtype.kind in "iu" and np.all((indices >= 0) & (indices < columns)), "a column is out of range")


@bare_kernel
def pass_on(row: Vector, out: Vector) -> None:
    """Copies a row to the first columns of `out`."""
    for column in range(len(row)):
        out[column] = row[column]
