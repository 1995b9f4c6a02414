"""The number of rows."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass

from dpfast.aggregation.metrics.flags import Flag
from dpfast.aggregation.metrics.metric import Metric
from dpfast.estimators.estimands import CountOf, Estimand
from dpfast.strategies.workload import Column


@dataclass(frozen=True)
class Count(Metric):
    """The number of rows in each group, as the column `count`."""

    _flags = (Flag("count", "Count rows.", rank=1),)

    def _columns(self) -> tuple[Column, ...]:
        return (Column(self.name or "count", "the number of rows", adds_up=True, whole=True),)

    @property
    def _quantity(self) -> Hashable:
        return "rows"

    def _identity(self) -> tuple[str, Mapping[str, object]]:
        return "Count", {}

    def _estimand(self) -> Estimand:
        return CountOf()
