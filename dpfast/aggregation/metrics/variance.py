"""The spread of a column."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from dpfast.aggregation.metrics.flags import CLAMPED, Flag
from dpfast.aggregation.metrics.metric import ClampedMetric
from dpfast.estimators.estimands import Estimand, VarianceOf
from dpfast.estimators.estimate import Estimate
from dpfast.strategies.workload import Column


@dataclass(frozen=True)
class Variance(ClampedMetric):
    """The variance (over n, not n - 1) of a column's clamped values, as `variance_<column>`."""

    _flags = (Flag("variance", "Its variance.", CLAMPED, rank=7),)

    def _columns(self) -> tuple[Column, ...]:
        return (self._column("variance", f"the variance of {self.column}"),)

    def _identity(self) -> tuple[str, Mapping[str, object]]:
        return "Variance", self._arguments

    def _estimand(self) -> Estimand:
        return VarianceOf(self._values)


@dataclass(frozen=True)
class StandardDeviation(ClampedMetric):
    """The square root of `Variance`, as `std_<column>`."""

    _flags = (Flag("std", "Its standard deviation.", CLAMPED, rank=8),)

    def _columns(self) -> tuple[Column, ...]:
        return (self._column("std", f"the standard deviation of {self.column}"),)

    def _identity(self) -> tuple[str, Mapping[str, object]]:
        return "StandardDeviation", self._arguments

    def _estimand(self) -> Estimand:
        return VarianceOf(self._values)

    def _from_estimand(self, estimate: Estimate) -> Estimate:
        return Estimate(*np.sqrt([estimate.values, estimate.low, estimate.high]))
