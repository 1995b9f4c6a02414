"""A unit's contribution to each of its groups, before it is bounded by a norm.

An amount depends only on the rows of its own (unit, group) pair, whatever their order.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from dpfast.engine.arrays import Array
from dpfast.engine.contributions import Contributions
from dpfast.engine.outputs import Counts

# Values are held to this, so that no total of them or of their squares overflows.
LARGEST_VALUE = 1e100


class Amounts(NamedTuple):
    """`net` is each pair's positive part less its negative part, and `gross` the two added.

    `signed_gross` may have either sign, so that it can be the same array as `net`. Counts are
    int64, and all else float64.
    """

    net: Array
    signed_gross: Array

    @property
    def gross(self) -> Array:
        return np.asarray(np.abs(self.signed_gross))


class Norms(NamedTuple):
    """Each unit's norms of its gross amounts, slightly rounded up, and its net total."""

    l1: Array
    l2: Array
    net: Array


class Quantity(ABC):
    """A subclass is a frozen dataclass."""

    @abstractmethod
    def amounts(self, block: Contributions) -> Amounts: ...

    def norms(self, block: Contributions) -> Norms:
        from dpfast.core.bounding.norm import count_norms, find_norms

        def compute() -> Norms:
            out = block.lasting(3 * block.units, np.float64).reshape(3, block.units)
            starts, amounts = block.pairs.starts, self.amounts(block)
            if amounts.net.dtype == np.int64:
                count_norms(starts, amounts.net, out)
            else:
                find_norms(starts, *amounts, out)
            return Norms(*out)

        return block.once((Norms, self), compute)


@dataclass(frozen=True)
class RowCount(Quantity):
    """The number of rows or, with a `column`, of its values. With `once`, at most 1."""

    column: str | None = None
    once: bool = False

    def amounts(self, block: Contributions) -> Amounts:
        rows = block.pairs.rows if self.column is None else pair_counts(block, self.column)
        counts = np.minimum(rows, 1) if self.once else rows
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

        term = float(self.low), float(self.high), float(self.centre), self.squared
        compute = partial(pair_sums, block, self.column, term, self.rows_apart)
        return Amounts(*block.once(self, compute))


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
        return Amounts(net, net)


@dataclass(frozen=True)
class Residual(Quantity):
    """numerator - ratio * denominator."""

    numerator: Quantity
    denominator: Quantity
    ratio: float

    def amounts(self, block: Contributions) -> Amounts:
        net = self.numerator.amounts(block).net - self.ratio * self.denominator.amounts(block).net
        return Amounts(net, net)


def pair_counts(block: Contributions, column: str) -> Array:
    """Return each pair's number of values that are not missing."""
    counts = Counts.zeros(len(block.pairs.group))
    for rows in block.rows():
        counts.add_present(rows.pair, rows.numbers(column))
    return counts.values
