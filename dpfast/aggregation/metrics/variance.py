"""The spread of a column."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from dpfast.aggregation.metrics.estimands import Estimand, VarianceOf
from dpfast.aggregation.metrics.flags import CLAMPED, Flag
from dpfast.aggregation.metrics.mean import scaled_mean
from dpfast.aggregation.metrics.metric import ClampedMetric, Column
from dpfast.core.measurements.bounded import BoundedStatistic, NoisyRows
from dpfast.core.measurements.moments import Moments
from dpfast.estimators.estimate import Estimate, Reals, unless_swamped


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

    def _statistic(self) -> BoundedStatistic:
        return Moments(self.column, *self._range, degree=2)

    def _estimates(self, noisy: NoisyRows) -> tuple[Estimate, ...]:
        value, low, high = _variance(noisy)
        return (Estimate(value, low, high),)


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

    def _statistic(self) -> BoundedStatistic:
        return Moments(self.column, *self._range, degree=2)

    def _estimates(self, noisy: NoisyRows) -> tuple[Estimate, ...]:
        value, low, high = np.sqrt(_variance(noisy))
        return (Estimate(value, low, high),)


def _variance(noisy: NoisyRows) -> Reals:
    """Return the variance and its interval, as three rows.

    The true variance is the mean square about the noisy mean, less that mean's squared error. The
    first has an interval from the noise of its sum, over a count at the low end of its own.
    """
    moments = noisy.statistic
    assert isinstance(moments, Moments)
    ones, firsts, seconds = moments.powers()[:, :, np.newaxis]
    mean, least_mean, most_mean = scaled_mean(noisy, moments)
    count = (ones * noisy.cells).sum(axis=0)
    squares = seconds - 2 * mean * firsts + mean**2 * ones
    value = ((squares * noisy.cells).sum(axis=0) / count.clip(0.5)).clip(0, 0.25)
    fewest = count - noisy.margin * np.linalg.norm(ones)
    half = noisy.margin * np.linalg.norm(squares - value * ones, axis=0) / fewest.clip(0.5)
    half[fewest < 0.5] = 1
    drift = np.maximum(mean - least_mean, most_mean - mean)
    scaled = np.stack([value, value - half - drift**2, value + half]).clip(0)
    largest = (moments.high - moments.low) ** 2 / 4
    value, low, high = np.minimum(scaled * moments.extent**2, largest)
    counted = noisy.combined(moments.powers()[0])
    return np.stack([unless_swamped(value, low, high, counted, (0, largest)), low, high])
