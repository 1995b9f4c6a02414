"""Counts of rows, units and distinct values."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpfast.core.aggregates.counts import KeptRows, KeptUnits
from dpfast.core.aggregates.distinct import DistinctItems
from dpfast.core.groups import Groups
from dpfast.core.measurements.bounded import BoundedStatistic
from dpfast.engine.exact import ExactAggregates


@dataclass(frozen=True)
class CountStatistic(BoundedStatistic):
    """Each kept row, or each unit, adds `steps` to its group."""

    @property
    def _is_valid(self) -> bool:
        return True

    @property
    def width(self) -> int:
        return 1

    @property
    def aggregates(self) -> tuple[KeptRows | KeptUnits]:
        return ((KeptRows if self.per_row else KeptUnits)(limits=self.limits),)

    def cells(self, exact: ExactAggregates) -> NDArray[Any]:
        return exact[self.aggregates[0]].values[np.newaxis] * self.steps


@dataclass(frozen=True)
class DistinctValues(BoundedStatistic):
    """Distinct values per group. A unit contributes at most `max_rows` values to each group."""

    column: str

    @property
    def width(self) -> int:
        return 1

    @property
    def aggregates(self) -> tuple[DistinctItems]:
        assert self.limits.max_rows is not None
        return (DistinctItems(self.column, self.limits.max_rows, limits=self.all_rows),)

    def _piles_up(self, groups: Groups) -> bool:
        """The cap on items applies in the table's own groups, after any merging."""
        return False

    def cells(self, exact: ExactAggregates) -> NDArray[Any]:
        return exact[self.aggregates[0]].sizes()[np.newaxis] * self.steps
