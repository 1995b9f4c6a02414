"""Histograms of the data's shape, over all groups. A unit adds at most FULL_WEIGHT to each.

Bins are as in `Bins`. Below, m is a unit's number of kept groups, and r its rows in one group.
"""

from dataclasses import dataclass

import numpy as np

from dpfast.core.aggregates.counts import FULL_WEIGHT
from dpfast.core.bounding.quantities import ValueSum, pair_counts
from dpfast.engine.arrays import Array
from dpfast.engine.contributions import Contributions, Pairs
from dpfast.engine.outputs import OverallCounts
from dpfast.engine.spec import AggregateSpec


@dataclass(frozen=True)
class PairsProfile(AggregateSpec[OverallCounts]):
    """FULL_WEIGHT // m for each kept group, in a table by the bin of m and the bin of r."""

    group_edges: tuple[int, ...]
    row_edges: tuple[int, ...]

    def zeros(self, groups: int) -> OverallCounts:
        return OverallCounts.zeros(len(self.group_edges) + 1, len(self.row_edges) + 1)

    def add(self, out: OverallCounts, block: Contributions) -> None:
        groups = _groups_of_owner(block.pairs)
        cells = np.searchsorted(self.group_edges, groups, "right") * (len(self.row_edges) + 1)
        cells += np.searchsorted(self.row_edges, block.pairs.rows, "right")
        out.add(cells.astype(np.uint32), FULL_WEIGHT // groups)


@dataclass(frozen=True)
class _ColumnProfile(AggregateSpec[OverallCounts]):
    column: str
    edges: tuple[float, ...]

    def zeros(self, groups: int) -> OverallCounts:
        return OverallCounts.zeros(len(self.edges) + 1)

    def _add_values(self, out: OverallCounts, values: Array, weights: Array) -> None:
        from dpfast.engine.arithmetic import bins_of

        bins = bins_of(values, self.edges)
        out.add(bins[bins >= 0].astype(np.uint32), weights[bins >= 0])


@dataclass(frozen=True)
class ValueProfile(_ColumnProfile):
    """FULL_WEIGHT // (m * r) for each kept row that has a value, in the bin of that value."""

    def add(self, out: OverallCounts, block: Contributions) -> None:
        weights = FULL_WEIGHT // _groups_of_owner(block.pairs) // block.pairs.rows
        for rows in block.rows():
            self._add_values(out, rows.numbers(self.column), weights[rows.pair])


@dataclass(frozen=True)
class UnitTotalProfile(_ColumnProfile):
    """FULL_WEIGHT // m for each kept group, in the bin of the sum of its rows."""

    def add(self, out: OverallCounts, block: Contributions) -> None:
        totals = ValueSum(self.column).amounts(block).net.copy()
        totals[pair_counts(block, self.column) == 0] = np.nan
        self._add_values(out, totals, FULL_WEIGHT // _groups_of_owner(block.pairs))


def _groups_of_owner(pairs: Pairs) -> Array:
    """Return m for each pair."""
    return np.asarray(pairs.per_unit.astype(np.int64)[pairs.unit])
