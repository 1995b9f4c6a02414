"""Statistics that bound each unit's contribution themselves, so the user need give no limits."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from numpy.typing import NDArray

from dpfast.core.aggregates.counts import FULL_WEIGHT
from dpfast.core.aggregates.distinct import DistinctItems
from dpfast.core.aggregates.octaves import OCTAVES, Concentration, SizeHistogram
from dpfast.core.aggregates.profiles import ValueProfile
from dpfast.core.aggregates.scaled import ScaledBins, ScaledSums
from dpfast.core.bounding.quantities import RowCount
from dpfast.core.budget import Sensitivity, require
from dpfast.core.groups import Groups
from dpfast.core.measurements.measurement import CellBlock, Statistic, cells_of
from dpfast.engine.exact import ExactAggregates
from dpfast.engine.outputs import Int128Array, OverallCounts
from dpfast.engine.sparse import Cells

_ONE_UNIT = Sensitivity.of_parts(1, FULL_WEIGHT)


@dataclass(frozen=True)
class UnitHistogram(Statistic):
    """A histogram over all groups. A unit's contribution has an L1 norm of at most FULL_WEIGHT.

    That bounds the L2 norm too, so either noise will do.
    """

    aggregate: SizeHistogram | Concentration | ValueProfile

    @property
    def shape(self) -> tuple[int, ...]:
        return self.aggregate.zeros(0).values.shape

    def blocks(self, table: int, tables: Sequence[Groups], gaussian: bool) -> list[CellBlock]:
        known = type(self.aggregate) in (SizeHistogram, Concentration, ValueProfile)
        require(known, "this aggregate is no histogram of units")
        return [self.block(table)]

    def block(self, table: int, in_tail: bool = False) -> CellBlock:
        def read(exact: ExactAggregates) -> NDArray[Any]:
            return exact[self.aggregate].values.reshape(-1, 1)

        width = math.prod(self.shape)
        return CellBlock(table, (self.aggregate,), read, width, _ONE_UNIT, in_tail=in_tail)


@dataclass(frozen=True)
class DistinctCounts(Statistic):
    """Each group's number of distinct items or, with `summed`, the sum of those numbers.

    A unit raises at most `max_groups` counts, each by at most `max_items`. With a finite
    `most_rows`, a second block has the sizes of the units with more rows, which add no item.
    That tail is built from the aggregate's own threshold and limits, so no unit is in both.
    """

    aggregate: DistinctItems
    summed: bool = False

    @property
    def sensitivity(self) -> Sensitivity:
        groups, items = self.aggregate.limits.max_groups or 0, self.aggregate.max_items
        require(groups > 0 and items > 0, "a distinct count needs max_groups and max_items")
        if self.summed:
            return Sensitivity.of_parts(1, groups * items)
        return Sensitivity.of_parts(groups, items)

    def blocks(self, table: int, tables: Sequence[Groups], gaussian: bool) -> list[CellBlock]:
        items = self.aggregate

        def read(exact: ExactAggregates) -> NDArray[Any]:
            sizes = exact[items].sizes().reshape(1, -1)
            return sizes.sum(axis=1, keepdims=True) if self.summed else sizes

        blocks = [CellBlock(table, (items,), read, 1, self.sensitivity)]
        if items.most_rows < math.inf:
            tail = SizeHistogram(RowCount(), items.most_rows, limits=items.limits)
            blocks.append(UnitHistogram(tail).block(table, in_tail=True))
        return blocks


@dataclass(frozen=True)
class ScaledTables(Statistic):
    """Scaled sums in each of `aggregate.tables`, with `shares` of the budget, and their tails.

    `tail_shares` has a row for each bound, or none: the share of its tail histogram, then that of
    its tail table in each table. A tail table with no share is left out. The blocks are in this
    order.

    `ScaledSums` decides once for each unit whether it is in all the tables or in all the tails.
    Its norm is at most `steps` in a table, and FULL_WEIGHT in each output of the tail.
    """

    aggregate: ScaledSums
    shares: tuple[Fraction, ...]
    tail_shares: tuple[tuple[Fraction, ...], ...] = ()

    def blocks(self, table: int, tables: Sequence[Groups], gaussian: bool) -> list[CellBlock]:
        sums, places = self.aggregate, self.aggregate.tables
        require(gaussian or not sums.l2, "Laplace noise needs a bound on the L1 norm")
        in_order = list(places) == sorted(set(places)) and places[-1] < len(tables)
        require(places[0] == table and in_order, "scaled sums must name their tables in order")
        require(sums.steps.bit_count() == 1 and 0 < sums.steps <= 2**52, "steps must be 2**k")
        bins = len(sums.edges) + 1 if isinstance(sums, ScaledBins) else 0
        require(not bins or type(sums.bounds[0].quantity) is RowCount, "bins must count rows")
        require(sums.width <= (1 if bins else 2), "scaled sums have too many cells")
        blocks = [
            self._block(at, 0, bins or sums.width, sums.steps, share)
            for at, share in zip(places, self.shares, strict=True)
        ]
        for bound, (for_sizes, *shares) in enumerate(self.tail_shares):
            sizes, cells = 1 + 2 * bound, 2 + 2 * bound
            blocks.append(self._block(table, sizes, 2 * len(OCTAVES), FULL_WEIGHT, for_sizes))
            blocks += [
                self._block(at, cells, sums.tail_width, FULL_WEIGHT, share)
                for at, share in zip(places, shares, strict=True)
                if share
            ]
        return blocks

    def _block(self, table: int, output: int, width: int, norm: int, share: Fraction) -> CellBlock:
        def read(exact: ExactAggregates) -> NDArray[Any]:
            part = exact[self.aggregate].parts[output]
            if isinstance(part, Int128Array):
                return cells_of(part).reshape(-1, width).T
            assert isinstance(part, Cells | OverallCounts)
            return (part.dense() if isinstance(part, Cells) else part.values).reshape(-1, width).T

        # With `l2`, only the L2 norm is bounded, and `blocks` has ruled out Laplace noise.
        moved = Sensitivity.of_parts(1, norm)
        return CellBlock(table, (self.aggregate,), read, width, moved, share, in_tail=output > 0)
