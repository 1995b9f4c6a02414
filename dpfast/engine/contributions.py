"""What an aggregate is shown: a block of whole units in one grouping, after bounding.

Indices are uint32. Every array is shared, so never write to one, and is valid only during the call.
"""

from collections.abc import Callable, Hashable, Iterable
from typing import Protocol, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from dpfast.engine.arrays import Array, Scratch, lazy
from dpfast.engine.grid import Grid

Value = TypeVar("Value")


class Pairs:
    """The (unit, group) pairs that were kept. Unit u has those from starts[u] to starts[u + 1].

    A unit may have none. The order of a unit's pairs may depend on other units, so no result may
    depend on it.
    """

    def __init__(self, starts: Array, group: Array, rows: Callable[[], Array]) -> None:
        self.starts, self.group, self._rows = starts, group, rows

    @lazy
    def rows(self) -> Array:
        """Each pair's number of kept rows, as int64. It is at least 1."""
        return self._rows()

    @lazy
    def per_unit(self) -> Array:
        """Each unit's number of pairs."""
        return np.asarray(self.starts[1:] - self.starts[:-1])

    @lazy
    def unit(self) -> Array:
        return np.repeat(np.arange(len(self.per_unit), dtype=np.uint32), self.per_unit)


class Rows(Protocol):
    """Kept rows, sorted by unit. Each array has an entry for each row, and is made on first use."""

    @property
    def group(self) -> Array: ...

    @property
    def pair(self) -> Array:
        """Indices into the block's `pairs`."""

    def numbers(self, column: str) -> Array:
        """Return float64 values, NaN where one is missing."""

    def steps(self, column: str, grid: Grid, missing: int = 0) -> tuple[Array, int]:
        """Return `grid.steps` of the values."""

    def items(self, column: str) -> tuple[Array, Array]:
        """Return a keyed 64-bit hash of each cell of an item column, and which are not null."""


class Contributions(Protocol):
    """Where each row is its own unit, a unit has one pair or none."""

    @property
    def units(self) -> int: ...

    @property
    def unit_hashes(self) -> Array:
        """A keyed 64-bit hash of each unit's id, for random choices that are its own."""

    @property
    def pairs(self) -> Pairs: ...

    @property
    def scratch(self) -> Scratch: ...

    def rows(self) -> Iterable[Rows]:
        """Give the kept rows in one part or, for a very large unit, several. It can be repeated."""

    def once(self, name: Hashable, compute: Callable[[], Value]) -> Value:
        """Share a result with other aggregates, and perhaps later scans. `name` must determine it.

        Its arrays must come from `lasting`.
        """

    def lasting(self, size: int, dtype: DTypeLike) -> Array:
        """Return an array of any contents, which is valid as long as the results of `once`."""
