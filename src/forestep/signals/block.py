"""The contract of a block, and chains of them."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from itertools import zip_longest
from typing import Any, ClassVar, NamedTuple, Protocol, TypeVar, cast

import numba
import numpy as np
from numba.core import serialize
from numba.core.caching import CompileResultCacheImpl, FunctionCache
from numpy.typing import NDArray

Times = NDArray[np.float64]  # (n,), seconds
Rows = NDArray[np.float64]  # (n, columns), contiguous and writable: anything else starts a compile
Indices = NDArray[np.int64]
State = Any

_MOST_SPARE_ROWS = 48
_TIMES, _ROWS = numba.float64[::1], numba.float64[:, ::1]
_Function = TypeVar("_Function", bound=Callable[..., Any])
_compiled: dict[tuple[Any, ...], Callable[..., Any]] = {}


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
    """A block's state, as a kernel and what it is called with."""

    kernel: Callable[..., Any]
    width: int
    arguments: tuple[Any, ...]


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

    def run(self, state: Call, times: Times, rows: Rows) -> tuple[Times, Rows]:
        function, width, arguments = state
        made = -(len(times) + len(times) // 4 + 2) if len(times) > 1 and self.keeps_count else -1
        while made < 0:
            out_times, out = np.empty(-made), np.empty((-made, width))
            made = function(times, rows, out_times, out, *arguments)
        return (out_times, out) if made == len(out) else (out_times[:made], out[:made])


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
                spare: dict[int, Rows] | None = {} if isinstance(following, RowWise | Resampling) else None
                function = _direct(state, _ROWS) if typed else state.kernel
                self._steps.append((function, columns_out, state.arguments, spare))
            else:
                if typed and isinstance(block, Resampling):
                    state = state._replace(kernel=_direct(state, _TIMES, _ROWS))
                self._steps.append((block.run, None, state, None))
            columns_in, typed = columns_out, isinstance(block, RowWise | Resampling)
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


def _direct(call: Call, *outputs: Any) -> Callable[..., Any]:
    """The compiled code itself. numba's look at each argument's type costs more than many a kernel's work."""
    kinds = ((a.dtype, a.ndim, a.flags.num) if isinstance(a, np.ndarray) else type(a) for a in call.arguments)
    if (key := (call.kernel, *kinds)) not in _compiled:  # looking it up in numba would be most of a reset
        _compiled[key] = cast(Any, call.kernel).compile((_TIMES, _ROWS, *outputs, *map(numba.typeof, call.arguments)))
    return _compiled[key]


class _Checksummed(CompileResultCacheImpl):
    """Damaged machine code would crash the process, not raise."""

    def reduce(self, compiled: Any) -> tuple[int, bytes]:
        content = serialize.dumps(super().reduce(compiled))
        return zlib.crc32(content), content

    def rebuild(self, context: Any, saved: tuple[int, bytes]) -> Any:
        require(zlib.crc32(saved[1]) == saved[0], "a damaged cache")
        return super().rebuild(context, serialize.loads(saved[1]))


class _CheckedCache(FunctionCache):
    """numba's own cache, except that trouble with its files only costs a compile."""

    _impl_class = _Checksummed

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(Exception):
            super().save_overload(signature, compiled)


def kernel(function: _Function, allocates: bool = True) -> _Function:
    """Compile with numba. No fastmath, which drops NaN checks; kernels call none in other files, as the cache
    would miss a change there. They keep the interpreter's lock: a busy thread could hold it for 5 ms at each call."""
    options: dict[str, Any] = {"error_model": "numpy", "_nrt": allocates}
    compiled: Any = numba.njit(**options)(function)
    with suppress(RuntimeError):  # no folder can be written to, so each process compiles for itself
        compiled._cache = _CheckedCache(function)
    return cast(_Function, compiled)


def bare_kernel(function: _Function) -> _Function:
    """A kernel that makes no array. It needs no reference counts, which cost about 0.1 us for each array passed."""
    return kernel(function, allocates=False)


def require(condition: object, what: str) -> None:
    """For `Block.width`."""
    if not condition:
        raise ValueError(what)


def require_columns(indices: NDArray[np.integer], columns: int) -> None:
    require(indices.dtype.kind in "iu" and np.all((indices >= 0) & (indices < columns)), "a column is out of range")
