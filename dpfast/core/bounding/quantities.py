"""What a unit amounts to in each of its groups, as floats, before it is bounded by a norm.

An amount depends only on the rows of its own (unit, group) pair, whatever their order.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dpfast.core.aggregates.per_unit import pair_counts
from dpfast.engine.arrays import Array
from dpfast.engine.contributions import Contributions

# Values are held to this, so that no total of them or of their squares overflows.
LARGEST_VALUE = 1e100


class Amounts(NamedTuple):
    """Each pair's positive part less its negative part, and the two added."""

    net: Array
    gross: Array


class Quantity(ABC):
    """A subclass is a frozen dataclass."""

    @abstractmethod
    def amounts(self, block: Contributions) -> Amounts: ...


@dataclass(frozen=True)
class RowCount(Quantity):
    """The number of rows or, with a `column`, of its values. With `once`, at most 1."""

    column: str | None = None
    once: bool = False

    def amounts(self, block: Contributions) -> Amounts:
        rows = block.pairs.rows if self.column is None else pair_counts(block, self.column)
        counts = (rows > 0 if self.once else rows).astype(np.float64)
        return Amounts(counts, counts)


@dataclass(frozen=True)
class ValueSum(Quantity):
    """The sum of value - centre, or of its square, with each value clamped first.

    With `rows_apart`, positive and negative rows do not cancel in the gross amount. Both parts then
    add up over groups, as tables that must agree need.
    """

    column: str
    low: float = -LARGEST_VALUE
    high: float = LARGEST_VALUE
    centre: float = 0.0
    squared: bool = False
    rows_apart: bool = False

    def amounts(self, block: Contributions) -> Amounts:
        from dpfast.core.bounding.pair_sums import pair_sums

        def parts() -> Iterator[tuple[Array, Array]]:
            return ((rows.pair, rows.numbers(self.column)) for rows in block.rows())

        term = float(self.low), float(self.high), float(self.centre), self.squared
        return Amounts(*pair_sums(parts, block.pairs.rows, term, self.rows_apart))


@dataclass(frozen=True)
class UnitValue(Quantity):
    """The unit's own total or mean, clamped, less `centre`. Without a value it is 0."""

    column: str
    low: float
    high: float
    centre: float = 0.0
    mean: bool = False

    def amounts(self, block: Contributions) -> Amounts:
        counts, totals = pair_counts(block, self.column), ValueSum(self.column).amounts(block).net
        values = totals / np.maximum(counts, 1) if self.mean else totals
        net = np.where(counts > 0, values.clip(self.low, self.high) - self.centre, 0.0)
        return Amounts(net, np.abs(net))


@dataclass(frozen=True)
class Residual(Quantity):
    """numerator - ratio * denominator."""

    numerator: Quantity
    denominator: Quantity
    ratio: float

    def amounts(self, block: Contributions) -> Amounts:
        net = self.numerator.amounts(block).net - self.ratio * self.denominator.amounts(block).net
        return Amounts(net, np.abs(net))
