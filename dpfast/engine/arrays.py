"""NumPy arrays as the engine's kernels want them."""

from collections.abc import Callable
from typing import Any, Generic, Self, TypeAlias, TypeVar, overload

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array: TypeAlias = NDArray[Any]
Value = TypeVar("Value")

_LARGEST_ARENA = 2**24


def read_only(array: Array) -> Array:
    """numba compiles again for arrays that differ only in this, and Arrow's are read-only."""
    view = array.view()
    view.flags.writeable = False
    return view


class lazy(Generic[Value]):
    """`functools.cached_property` without the lock that all threads share before Python 3.12."""

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self._compute = compute

    @overload
    def __get__(self, instance: None, owner: type) -> Self: ...
    @overload
    def __get__(self, instance: object, owner: type) -> Value: ...
    def __get__(self, instance: object, owner: type) -> Self | Value:
        if instance is None:
            return self
        value = vars(instance)[self._compute.__name__] = self._compute(instance)
        return value


class Scratch:
    """One thread's working arrays. Reusing their memory avoids page faults and cache misses."""

    def __init__(self, largest: int = _LARGEST_ARENA, size: int = 0) -> None:
        self._largest = largest
        self._arena = np.empty(size, np.uint8)
        self._used = 0

    @property
    def nbytes(self) -> int:
        return len(self._arena)

    @property
    def is_full(self) -> bool:
        """Whether new arrays no longer fit, and get memory of their own."""
        return self._used > len(self._arena)

    def __call__(self, size: int, dtype: DTypeLike = np.uint32) -> Array:
        """Return an array of any contents, valid until the next `reset`."""
        start, length = self._used, size * np.dtype(dtype).itemsize
        self._used += (length + 63) & -64
        if self._used > len(self._arena):
            return np.empty(size, dtype)
        return self._arena[start : start + length].view(dtype)

    def zeros(self, size: int, dtype: DTypeLike = np.uint32) -> Array:
        array = self(size, dtype)
        array.fill(0)
        return array

    def reset(self) -> None:
        if len(self._arena) < min(self._used, self._largest):
            self._arena = np.empty(min(self._used + self._used // 4, self._largest), np.uint8)
        self._used = 0
