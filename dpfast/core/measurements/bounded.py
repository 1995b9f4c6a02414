"""Statistics of the rows that `max_groups` and `max_rows_per_group` keep."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from numpy.typing import NDArray

from dpfast.core.budget import Sensitivity, require
from dpfast.core.groups import Groups, Limits
from dpfast.core.measurements.measurement import CellBlock, Statistic
from dpfast.engine.exact import ExactAggregates
from dpfast.engine.spec import AggregateSpec


@dataclass(frozen=True, kw_only=True)
class BoundedStatistic(Statistic):
    """One kept row (or, unless `per_row`, one unit) adds `layers` separate vectors to its group.

    Each has an L1 norm of at most `steps`.
    """

    per_row: bool = True
    limits: Limits = field(default_factory=Limits)
    resolution: int = 1

    @property
    @abstractmethod
    def width(self) -> int: ...

    @property
    @abstractmethod
    def aggregates(self) -> tuple[AggregateSpec[Any], ...]: ...

    @abstractmethod
    def cells(self, exact: ExactAggregates) -> NDArray[Any]: ...

    @property
    def steps(self) -> int:
        return self.resolution

    @property
    def layers(self) -> int:
        return 1

    @property
    def all_rows(self) -> Limits:
        """The limits for an aggregate that bounds what a unit adds to a group by itself."""
        return replace(self.limits, max_rows=None)

    @property
    def _is_valid(self) -> bool:
        """Whether the class docstring holds for these fields. Most statistics count rows."""
        return self.per_row

    def blocks(self, table: int, tables: Sequence[Groups], gaussian: bool) -> list[CellBlock]:
        moved = self.sensitivity(tables[table])
        return [CellBlock(table, self.aggregates, self.cells, self.width, moved, separable=True)]

    def sensitivity(self, groups: Groups) -> Sensitivity:
        """A unit keeps `max_groups` groups and `max_rows` rows in each.

        If the table merges those groups, all its rows may be in one, which is the worst case.
        """
        reached, rows = self.groups_reached(groups), self.limits.max_rows if self.per_row else 1
        require(self._is_valid and self.resolution > 0, "a statistic has fields that do not fit")
        require(rows is not None, "a statistic of rows needs max_rows")
        assert rows is not None
        if self._piles_up(groups):
            return Sensitivity.of_parts(self.layers, reached * rows * self.steps)
        return Sensitivity.of_parts(reached * self.layers, rows * self.steps)

    def groups_reached(self, groups: Groups) -> int:
        """Return the most groups that count for one unit."""
        most = self.limits.max_groups
        require(most is not None, "a bounded statistic needs max_groups")
        assert most is not None
        if groups.listed and not (self.per_row and merges_groups(self.limits, groups)):
            return min(most, groups.listed + groups.remainder)
        return most

    def _piles_up(self, groups: Groups) -> bool:
        return self.per_row and merges_groups(self.limits, groups)

    def refined(self, deviation: float, gaussian: bool) -> Self:
        """Choose the fixed-point resolution, given the noise's standard deviation in rows.

        Gaussian noise is added in small fractions of a row, where it costs no more than continuous
        noise. With an odd number of steps per row, rounding has no ties and adds no bias.
        """
        parts = int(2**14 / max(deviation, 0.25)) | 1
        return replace(self, resolution=parts if gaussian else 1)


def merges_groups(limits: Limits, groups: Groups) -> bool:
    """Whether several of the groups that `limits` count can be one group of the table."""
    if limits.by is None or limits.max_groups == 1:
        return False
    return groups.remainder or set(groups.by) != set(limits.by)
