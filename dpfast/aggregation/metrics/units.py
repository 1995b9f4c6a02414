"""The number of distinct units."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass

from dpfast.aggregation.metrics.estimands import CountOf, Estimand
from dpfast.aggregation.metrics.flags import Flag
from dpfast.aggregation.metrics.metric import Column, SimpleMetric
from dpfast.core.measurements.bounded import BoundedStatistic, NoisyRows
from dpfast.core.measurements.counts import CountStatistic
from dpfast.estimators.estimate import Estimate


@dataclass(frozen=True)
class Units(SimpleMetric):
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

    def _statistic(self) -> BoundedStatistic:
        return CountStatistic(per_row=False)

    def _estimates(self, noisy: NoisyRows) -> tuple[Estimate, ...]:
        return (noisy.count(),)

    @property
    def _per_row(self) -> bool:
        return False
