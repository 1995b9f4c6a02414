"""The mean of a column."""

from collections.abc import Mapping
from dataclasses import dataclass

from dpfast.aggregation.metrics.flags import CLAMPED, Flag
from dpfast.aggregation.metrics.metric import RowOrUnitMetric
from dpfast.estimators.estimands import Estimand, MeanOf
from dpfast.strategies.workload import Column


@dataclass(frozen=True)
class Mean(RowOrUnitMetric):
    """The mean of a column's clamped values in each group, as `mean_<column>`.

    With `per="unit"` it is the mean of the units' own means, each clamped, as `unit_mean_<column>`.
    """

    _flags = (
        Flag("mean", "The mean of a column.", CLAMPED, rank=5),
        Flag("mean_per_unit", "The mean of the units' means.", CLAMPED, {"per": "unit"}, rank=6),
    )

    def _columns(self) -> tuple[Column, ...]:
        if self.per == "unit":
            return (self._column("unit_mean", f"the mean of the units' means of {self.column}"),)
        return (self._column("mean", f"the mean of {self.column}; larger groups have less noise"),)

    def _identity(self) -> tuple[str, Mapping[str, object]]:
        return "Mean", self._arguments

    def _estimand(self) -> Estimand:
        return MeanOf(self._values)
