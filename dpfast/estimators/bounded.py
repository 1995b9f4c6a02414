"""Estimates from the noisy cells of a statistic with given bounds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dpfast.core.measurements.bins import BinTree
from dpfast.core.measurements.bounded import BoundedStatistic
from dpfast.core.measurements.measurement import Noisy
from dpfast.core.measurements.moments import Moments
from dpfast.estimators.estimands import BinsOf, Estimand, MeanOf, QuantileOf, SumOf, VarianceOf
from dpfast.estimators.estimate import (
    CONFIDENCE,
    Estimate,
    Reals,
    margin_in_deviations,
    unless_swamped,
)
from dpfast.estimators.quantiles import counts_below, quantile


@dataclass(frozen=True)
class NoisyRows:
    """A bounded statistic's noisy cells, counted in rows."""

    statistic: BoundedStatistic
    noisy: Noisy

    @cached_property
    def cells(self) -> Reals:
        return self.noisy.cells / float(self.statistic.steps)

    @property
    def deviation(self) -> float:
        return self.noisy.deviation / self.statistic.steps

    @property
    def margin(self) -> float:
        return self.deviation * margin_in_deviations(self.noisy.gaussian)

    @cached_property
    def _below(self) -> Reals:
        assert isinstance(self.statistic, BinTree)
        return counts_below(self.cells, self.statistic.branches)

    def estimates(self, estimand: Estimand) -> list[Estimate]:
        """Return an estimate for each column of the estimand."""
        match estimand, self.statistic:
            case SumOf(), Moments() as moments:
                if moments.degree == 0:
                    return [self.combined([moments.extent])]
                ones, firsts = moments.powers()[:2]
                return [self.combined(moments.offset * ones + moments.extent * firsts)]
            case MeanOf(), Moments() as moments:
                return [_mean(self, moments)]
            case VarianceOf(), Moments() as moments:
                return [Estimate(*_variance(self, moments))]
            case QuantileOf(share=share), BinTree(low=low, high=high):
                return [Estimate(*quantile(self._below, share, self.margin, (low, high)))]
            case BinsOf(), _:
                return [self.count(slice(at, at + 1)) for at in range(len(self.cells))]
        return [self.count()]

    def combined(self, weights: Sequence[float] | Reals) -> Estimate:
        norm = math.hypot(*weights)
        values = np.asarray(weights, np.float64) @ self.cells
        return Estimate.around(values, norm * self.deviation, norm * self.margin)

    def count(self, cells: slice = slice(None)) -> Estimate:
        """Return the total of some cells as a whole number."""
        terms = self.cells[cells]
        steps, spread = self.statistic.steps, math.sqrt(len(terms))
        margin = spread * self.margin
        if steps == 1 and len(terms) == 1:
            margin = self.noisy.margin(CONFIDENCE)
        deviation = spread * self.deviation
        if steps > 1 and deviation > 0.5:
            deviation = math.sqrt(deviation**2 + 1 / 12)  # what rounding adds
        values = np.rint(terms.sum(axis=0)).clip(-(2.0**62), 2.0**62).astype(np.int64)
        return Estimate.around(values, deviation, math.floor(margin + 0.5))


def _mean(noisy: NoisyRows, moments: Moments) -> Estimate:
    bounds = moments.low, moments.high
    value, low, high = (
        (moments.offset + moments.extent * share).clip(*bounds)
        for share in _scaled_mean(noisy, moments)
    )
    count = noisy.combined(moments.powers()[0])
    return Estimate(unless_swamped(value, low, high, count, bounds), low, high)


def _scaled_mean(noisy: NoisyRows, moments: Moments) -> tuple[Reals, Reals, Reals]:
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


def _variance(noisy: NoisyRows, moments: Moments) -> Reals:
    """Return the variance and its interval, as three rows.

    The true variance is the mean square about the noisy mean, minus that mean's squared error. The
    mean square's margin is the noise margin of its sum, divided by a lower bound on the count.
    """
    ones, firsts, seconds = moments.powers()[:, :, np.newaxis]
    mean, least_mean, most_mean = _scaled_mean(noisy, moments)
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
