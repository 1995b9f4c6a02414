"""Sums of each unit's own aggregate in a group, clamped.

The clamp bounds what a unit adds to a group, so these need no `max_rows`.
"""

from dataclasses import dataclass

import numpy as np

from dpfast.core.bounding.quantities import pair_counts
from dpfast.engine.arrays import Array
from dpfast.engine.contributions import Contributions
from dpfast.engine.grid import MAX_ROW_STEPS, Grid
from dpfast.engine.outputs import Int128Array
from dpfast.engine.spec import AggregateSpec


@dataclass(frozen=True)
class _PerUnit(AggregateSpec[Int128Array]):
    def zeros(self, groups: int) -> Int128Array:
        return Int128Array.zeros(groups)


@dataclass(frozen=True)
class UnitTotal(_PerUnit):
    """For each group that a unit keeps, the total of its kept rows there, clamped to the grid.

    Rows are rounded to steps, held to +-2**62 and added exactly, so their order does not matter.
    If all its values are missing, it adds nothing.
    """

    column: str
    grid: Grid

    def add(self, out: Int128Array, block: Contributions) -> None:
        words = pair_totals(block, self.column, self.grid).words
        low, high = words[:, 0], words[:, 1]
        beyond = np.where(high < 0, -MAX_ROW_STEPS - 1, MAX_ROW_STEPS + 1)
        totals = np.where(high == low >> 63, low, beyond)
        _add_clamped(out, block, totals, pair_counts(block, self.column) > 0, self.grid)


@dataclass(frozen=True)
class UnitMean(_PerUnit):
    """Like `UnitTotal`, with the mean of the unit's values, rounded to a step.

    `UnitCount(column, Grid(0, 0, 1))` counts the units that have a mean.
    """

    column: str
    grid: Grid

    def add(self, out: Int128Array, block: Contributions) -> None:
        counts = pair_counts(block, self.column)
        means = pair_totals(block, self.column, self.grid).to_floats() / np.maximum(counts, 1)
        _add_clamped(out, block, np.rint(means).astype(np.int64), counts > 0, self.grid)


@dataclass(frozen=True)
class UnitCount(_PerUnit):
    """For each group that a unit keeps, the steps of its number of kept rows there, clamped.

    With a `column`, only rows that have a value count, and a count of 0 is clamped like any other.
    """

    column: str | None
    grid: Grid

    def add(self, out: Int128Array, block: Contributions) -> None:
        counts = block.pairs.rows if self.column is None else pair_counts(block, self.column)
        steps, clamped = self.grid.steps(counts.astype(np.float64))
        out.add(block.pairs.group, steps)
        out.clamped += clamped


def pair_totals(block: Contributions, column: str, grid: Grid) -> Int128Array:
    """Return each pair's total in the grid's steps, without the grid's clamp."""
    totals = Int128Array.zeros(len(block.pairs.group))
    for rows in block.rows():
        totals.add(rows.pair, rows.steps(column, grid.widest())[0])
    return totals


def _add_clamped(
    out: Int128Array, block: Contributions, steps: Array, has_value: Array, grid: Grid
) -> None:
    clamped = np.where(has_value, steps.clip(grid.low, grid.high), 0)
    out.add(block.pairs.group, clamped)
    out.clamped += int(np.count_nonzero(clamped != steps))
