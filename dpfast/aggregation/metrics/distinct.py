"""The number of distinct values of a column."""

from collections.abc import Mapping
from dataclasses import dataclass

from dpfast.aggregation.metrics.flags import COLUMN, Flag
from dpfast.aggregation.metrics.metric import Metric, checked_name
from dpfast.estimators.estimands import DistinctOf, Estimand
from dpfast.strategies.workload import Column


@dataclass(frozen=True)
class CountDistinct(Metric):
    """The number of distinct values of a column in each group, as `distinct_<column>`."""

    column: str

    _flags = (Flag("count_distinct", "Count a column's distinct values.", COLUMN, rank=12),)

    def __post_init__(self) -> None:
        super().__post_init__()
        checked_name(self.column, "A metric's column")

    def _columns(self) -> tuple[Column, ...]:
        name = self.name or f"distinct_{self.column}"
        return (Column(name, f"the number of distinct values of {self.column}", whole=True),)

    def _identity(self) -> tuple[str, Mapping[str, object]]:
        return "CountDistinct", {"column": self.column}

    @property
    def _items(self) -> tuple[str, ...]:
        return (self.column,)

    def _estimand(self) -> Estimand:
        return DistinctOf(self.column)
