"""Compiles with numba, through a cache that cannot crash the process."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from numba.core import serialize
from numba.core.caching import CompileResultCacheImpl, FunctionCache

_Function = TypeVar("_Function", bound=Callable[..., Any])


class _Checksummed(CompileResultCacheImpl):
    """Damaged machine code would crash the process, not raise."""

    def reduce(self, compiled: Any) -> tuple[int, bytes]:
        content = serialize.dumps(super().reduce(compiled))
        return zlib.crc32(content), content

    def rebuild(self, context: Any, saved: tuple[int, bytes]) -> Any:
        if zlib.crc32(saved[1]) != saved[0]:
            raise ValueError("a damaged cache")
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
