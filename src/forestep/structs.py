"""Named fields for kernels: NumPy records under numba, and structs in C."""

from functools import cache
from typing import Annotated, Any, Protocol, Self, TypeVar, get_type_hints, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

# An instant on a clock, in seconds. A duration is a plain float. The two are told apart because float32, which a
# microcontroller computes in, cannot hold an instant to a sample's precision for more than a day or so.
Time = Annotated[float, "an instant"]

_FIELD_TYPES = {float: np.float64, int: np.int64, bool: np.bool_}
_Struct = TypeVar("_Struct", covariant=True)


class Structs(Protocol[_Struct]):
    """An array of one kind of struct. Outside a kernel, a field's name gives its whole column."""

    def __len__(self) -> int: ...

    @overload
    def __getitem__(self, index: int) -> _Struct: ...

    @overload
    def __getitem__(self, index: str) -> NDArray[Any]: ...


class Struct:
    """Subclasses declare fields of float, int, bool or Time, with a default where that is not zero.

    Kernels get a struct by reference. Python that runs for every sample reads `state["seen_s"]`, as that is several
    times quicker there than `state.seen_s`.
    """

    @classmethod
    @cache
    def dtype(cls) -> np.dtype:
        fields = [(name, _FIELD_TYPES[kind]) for name, kind in get_type_hints(cls).items()]
        return np.dtype((np.record, np.dtype(fields, align=True)), metadata={"struct": cls})

    @classmethod
    def many(cls, count: int, /, **values: ArrayLike) -> Structs[Self]:
        structs: Any = np.zeros(count, cls.dtype())
        for name, value in (cls._defaults() | values).items():
            structs[name] = value
        return structs

    @classmethod
    def one(cls, /, **values: float) -> Self:
        return cls.many(1, **values)[0]

    @classmethod
    @cache
    def _defaults(cls) -> dict[str, Any]:
        return {name: getattr(cls, name) for name in get_type_hints(cls) if hasattr(cls, name)}

    # Instances are NumPy records, which have these. They are declared for type checkers.
    def __getitem__(self, name: str) -> Any: ...

    def __setitem__(self, name: str, value: float) -> None: ...
