"""The number of distinct units."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass

from dpfast.aggregation.metrics.flags import Flag
from dpfast.aggregation.metrics.metric import Metric
from dpfast.estimators.estimands import CountOf, Estimand
from dpfast.strategies.workload import Column


@dataclass(frozen=True)
class Units(Metric):
    """The number of distinct units in each group, as the column `units`."""

    _flags = (Flag("units", "Count distinct units.", rank=2),)

    def _columns(self) -> tuple[Column, ...]:
        return (
            Column(self.name or "units", "the number of distinct units", adds_up=True, whole=True),
        )

    @property
    def _quantity(self) -> Hashable:
        return "units"

    def _identity(self) -> tuple[str, Mapping[str, object]]:
        return "Units", {}

    def _estimand(self) -> Estimand:
        return CountOf(per_row=False)

    @property
    def _per_row(self) -> bool:
        return False
