"""The mean of a column."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from dpfast.aggregation.metrics.estimands import Estimand, MeanOf
from dpfast.aggregation.metrics.flags import CLAMPED, Flag
from dpfast.aggregation.metrics.metric import Column, RowOrUnitMetric
from dpfast.core.measurements.bounded import BoundedStatistic, NoisyRows
from dpfast.core.measurements.moments import Moments, UnitMeans
from dpfast.estimators.estimate import Estimate, Reals, unless_swamped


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

    def _statistic(self) -> BoundedStatistic:
        kind = Moments if self._per_row else UnitMeans
        return kind(self.column, *self._range, degree=1, per_row=self._per_row)

    def _estimates(self, noisy: NoisyRows) -> tuple[Estimate, ...]:
        moments = noisy.statistic
        assert isinstance(moments, Moments)
        value, low, high = (
            (moments.offset + moments.extent * share).clip(*self._range)
            for share in scaled_mean(noisy, moments)
        )
        count = noisy.combined(moments.powers()[0])
        value = unless_swamped(value, low, high, count, self._range)
        return (Estimate(value, low, high),)


def scaled_mean(noisy: NoisyRows, moments: Moments) -> tuple[Reals, Reals, Reals]:
    """Return the mean on a scale of 0 to 1, and the ends of Fieller's interval for it.

    At the true mean m, total - m * count is pure noise of a known size. The interval holds each m
    for which it is within its margin: a quadratic inequality. A group that may well be empty gets
    the whole range.
    """
    weights = moments.powers()[:2]
    count, total = weights @ noisy.cells
    (of_count, of_both), (_, of_total) = noisy.margin**2 * weights @ weights.T
    mean = np.divide(total, count, out=np.full_like(count, 0.5), where=count > 0.5).clip(0, 1)
    leading = count**2 - of_count
    clear = (count > 0.5) & (leading > 0)
    leading = np.where(clear, leading, 1)
    spread = count * (count * of_total - 2 * total * of_both) + total**2 * of_count
    half = np.sqrt((spread - of_count * of_total + of_both**2).clip(0)) / leading
    centre = (total * count - of_both) / leading
    low, high = np.where(clear, centre - half, 0), np.where(clear, centre + half, 1)
    return mean, low.clip(0, mean), high.clip(mean, 1)
