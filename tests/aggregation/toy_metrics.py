"""Metrics as a contributor would add them: all that dpfast knows of them is in this file."""

from dataclasses import dataclass

from dpfast.aggregation.metrics.flags import CLAMPED, Flag
from dpfast.aggregation.metrics.metric import ClampedMetric, Metric
from dpfast.estimators.estimands import CountOf, SumOf
from dpfast.estimators.estimate import Estimate
from dpfast.strategies.workload import Column


@dataclass(frozen=True)
class HalfSum(ClampedMetric):
    _flags = (Flag("half_sum", "Half of a column's sum.", CLAMPED),)

    def _columns(self):
        return (self._column("half", f"half of the sum of {self.column}"),)

    def _identity(self):
        return "HalfSum", self._arguments

    def _estimand(self):
        return SumOf(self._values)

    def _from_estimand(self, estimate):
        return Estimate(estimate.values / 2, estimate.low / 2, estimate.high / 2)


@dataclass(frozen=True)
class Dozens(Metric):
    _flags = (Flag("dozens", "Count rows in dozens."),)

    def _columns(self):
        return (Column(self.name or "dozens", "the number of rows, in dozens"),)

    def _identity(self):
        return "Dozens", {}

    def _estimand(self):
        return CountOf()

    def _from_estimand(self, estimate):
        return Estimate(estimate.values / 12, estimate.low / 12, estimate.high / 12)
