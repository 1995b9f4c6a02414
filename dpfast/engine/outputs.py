"""The dense outputs of aggregates. They hold integers, so they add up the same in any order."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from dpfast.engine.arrays import Array

Integers: TypeAlias = NDArray[np.int64]
# Distinct groups, by number.
Places: TypeAlias = Array | slice


class Output(ABC):
    """What one aggregate has for every group."""

    # For the operator: how many values the aggregate clamped. It moves to the diagnostics.
    clamped = 0

    @property
    @abstractmethod
    def nbytes(self) -> int: ...

    @abstractmethod
    def take(self, groups: Array) -> Self:
        """Return these distinct groups, in this order."""

    @abstractmethod
    def merge(self, other: Self, places: Places) -> None:
        """Add the output of other units, whose group i is group places[i] here."""

    @abstractmethod
    def mark_used(self, used: NDArray[np.bool_]) -> None:
        """Set the entries of the groups that have anything but 0."""

    def finish(self) -> None:  # noqa: B027
        """The engine calls this after the last addition or merge."""

    def clear_overall(self) -> None:  # noqa: B027
        """Set to 0 what belongs to no group, so that only one shard has it."""


@dataclass(eq=False)
class Counts(Output):
    """int64 values of shape (groups,) or (groups, k). A cell is an index into them, flattened."""

    values: Integers

    @classmethod
    def zeros(cls, *shape: int) -> Self:
        return cls(np.zeros(shape, np.int64))

    def add(self, cells: Array, amounts: Array | None = None) -> None:
        """Add an int64 amount, or 1, for each entry of `cells`."""
        from dpfast.engine import arithmetic

        if amounts is None:
            arithmetic.add_ones(self.values.reshape(-1), cells)
        else:
            arithmetic.add_amounts(self.values.reshape(-1), cells, amounts)

    def add_by_unit(self, starts: Array, cells: Array, amounts: Array) -> None:
        """Add unit u's int64 amount to each of its cells, from starts[u] to starts[u + 1]."""
        from dpfast.engine import arithmetic

        arithmetic.add_by_unit(self.values.reshape(-1), starts, cells, amounts)

    def add_present(self, cells: Array, values: Array) -> None:
        """Add 1 for each value that is not NaN."""
        from dpfast.engine import arithmetic

        arithmetic.add_present(self.values.reshape(-1), cells, values)

    @property
    def nbytes(self) -> int:
        return self.values.nbytes

    def take(self, groups: Array) -> Self:
        return type(self)(self.values.take(groups, axis=0))

    def merge(self, other: Self, places: Places) -> None:
        self.values[places] += other.values

    def mark_used(self, used: NDArray[np.bool_]) -> None:
        _mark_rows(used, self.values)


@dataclass(eq=False)
class OverallCounts(Counts):
    """int64 values of any shape, for all groups together. Add those of all shards."""

    def take(self, groups: Array) -> Self:
        return type(self)(self.values.copy())

    def merge(self, other: Self, places: Places) -> None:
        self.values += other.values

    def mark_used(self, used: NDArray[np.bool_]) -> None:
        pass

    def clear_overall(self) -> None:
        self.values.fill(0)


@dataclass(eq=False)
class Int128Array(Output):
    """Like `Counts`, in 128 bits. The last axis of `words` holds the low and the high word."""

    words: Integers

    @classmethod
    def zeros(cls, *shape: int) -> Self:
        return cls(np.zeros((*shape, 2), np.int64))

    def add(self, cells: Array, amounts: Array) -> None:
        """Add an int64 amount to each of these cells, or a row of amounts to each of these rows."""
        from dpfast.engine import arithmetic

        width = (0,) * math.prod(amounts.shape[1:])
        arithmetic.add_steps(self.words.reshape(-1), cells, amounts.reshape(-1), width)

    def to_ints(self) -> NDArray[np.object_]:
        """Return Python integers."""
        low, high = self.words[..., 0].view(np.uint64), self.words[..., 1]
        return np.asarray((high.astype(object) << 64) + low.astype(object))

    def to_int64(self) -> Integers | None:
        """Return the same numbers quickly, or None if one does not fit."""
        low, high = self.words[..., 0], self.words[..., 1]
        return np.ascontiguousarray(low) if np.array_equal(low >> 63, high) else None

    def to_floats(self) -> NDArray[np.float64]:
        """Return floats within two roundings, exact up to 2**53. Each depends on its own cell."""
        low, high = self.words[..., 0], self.words[..., 1]
        return np.asarray((high - (low >> 63)) * 2.0**64 + low)

    @property
    def nbytes(self) -> int:
        return self.words.nbytes

    def take(self, groups: Array) -> Self:
        return type(self)(self.words.take(groups, axis=0))

    def merge(self, other: Self, places: Places) -> None:
        total = self.words[places] + other.words
        total[..., 1] += total[..., 0].view(np.uint64) < other.words[..., 0].view(np.uint64)
        self.words[places] = total

    def mark_used(self, used: NDArray[np.bool_]) -> None:
        _mark_rows(used, self.words[..., 0] | self.words[..., 1])


@dataclass(eq=False)
class Several(Output):
    """The outputs of an aggregate that has more than one."""

    parts: Sequence[Output]

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in self.parts)

    def take(self, groups: Array) -> Self:
        return type(self)([part.take(groups) for part in self.parts])

    def merge(self, other: Self, places: Places) -> None:
        for part, theirs in zip(self.parts, other.parts, strict=True):
            part.merge(theirs, places)

    def mark_used(self, used: NDArray[np.bool_]) -> None:
        for part in self.parts:
            part.mark_used(used)

    def finish(self) -> None:
        for part in self.parts:
            part.finish()

    def clear_overall(self) -> None:
        for part in self.parts:
            part.clear_overall()


def _mark_rows(used: NDArray[np.bool_], values: Integers) -> None:
    used |= values.any(axis=tuple(range(1, values.ndim)))
