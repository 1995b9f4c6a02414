"""A weighted mean: a centre, plus each group's total deviation from it over its total weight.

Each unit is first scaled to a small weight, whatever its values. Its weighted deviations then get a
bound of their own, which is far smaller than the range of the values would suggest. A unit that is
too large for either bound leaves the table, and both its totals are restored from their tails.
"""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction

import numpy as np

from dpfast.core.aggregates.scaled import Scaled
from dpfast.core.budget import Spend
from dpfast.estimators.estimate import Estimate
from dpfast.estimators.scaled import constants
from dpfast.estimators.scaled.bounds import Choice, best_bound
from dpfast.estimators.scaled.histograms import denoised
from dpfast.estimators.scaled.mean_reading import MeanReader, ratio_of
from dpfast.estimators.scaled.scope import Scope
from dpfast.estimators.scaled.sharing import Ranged
from dpfast.estimators.scaled.sizes import Probe, Summand, read_sizes
from dpfast.estimators.scaled.weights import Weights
from dpfast.strategies.auto.estimator import Estimator
from dpfast.strategies.auto.probes import probe_sizes, probe_weights
from dpfast.strategies.auto.rounds import RemainingBudget, Rounds, together
from dpfast.strategies.auto.statistics import measure_shapes
from dpfast.strategies.auto.ungrouped import is_ungrouped, measure_sizes, measure_total


class WeightedMeans(Estimator):
    """Afterwards `means` has, for each of the deviations, their weighted mean in each group."""

    def __init__(self, scope: Scope, budget: RemainingBudget, weights: Summand) -> None:
        super().__init__(scope, budget)
        self._weights = Weights(weights, Choice.unscaled(0))
        self._is_ungrouped = is_ungrouped(scope, budget)
        self._probes: list[Probe] = []
        self.centre = 0.0
        self.means: Sequence[Estimate | None] = []

    @abstractmethod
    def _find_centre(self) -> Rounds[float]: ...

    @abstractmethod
    def _deviations(self) -> Sequence[Summand]:
        """Return the deviations to sum. Each `largest` is the maximum for a unit of weight 1."""

    def probe(self, may_use_l2: bool) -> Rounds[None]:
        def weigh() -> Rounds[float]:
            summand = self._weights.summand
            self._weights = yield from probe_weights(self.scope, summand, self.budget, may_use_l2)
            return 0

        self.centre, _ = yield from together([self._find_centre(), weigh()])
        self._probes = [Probe(None) for _ in self._deviations()]
        # For a rare event, a table with the given bounds is more accurate than a histogram.
        self._is_ungrouped &= self._deviations()[0].usual is None
        if self._is_ungrouped:
            yield from self._recentre(self.scope.auto_share / 2)
        elif self._weights.choice.tail:
            bound, share = self._weights.bound(l2=False), self.scope.auto_share * Fraction(3, 4)
            scaled = (
                replace(d, quantity=Scaled(d.quantity, bound), largest=d.largest * bound.norms[0])
                for d in self._deviations()
            )
            self._probes = yield from together(
                [probe_sizes(self.scope, each, self.budget, share) for each in scaled]
            )

    def _recentre(self, share: Fraction) -> Rounds[None]:
        """Move the centre toward the mean, where noise in the total weight matters less."""
        sizes = self._weights.sizes
        if sizes and not self._weights.are_alike:
            summand = self._whole_units(self._deviations()[0])
            if total := (yield from measure_total(self.scope, summand, self.budget.take(share))):
                shift = ratio_of(total, Ranged.total_of(sizes))
                move = denoised(
                    shift.values,
                    np.minimum(shift.high - shift.values, shift.values - shift.low) / 2,
                )
                self.centre += float(np.nan_to_num(move[0]))

    def error(self, spend: Spend) -> float:
        return (spend.deviation / (self._weights.spread if spend.gaussian else 1)) ** 2

    def measure(self, spend: Spend) -> Rounds[None]:
        # A variance needs its squares more exactly than its mean.
        shares = [Fraction(1)] if len(self._probes) == 1 else [Fraction(1, 3), Fraction(2, 3)]
        if self._is_ungrouped:
            self.means = yield from self._ungrouped(spend, shares)
        else:
            each = zip(self._deviations(), self._probes, map(spend.part, shares), strict=True)
            self.means = yield from together([self._mean(*arguments) for arguments in each])

    @property
    def _weight_share(self) -> Fraction:
        """The part of a budget for the weights' histogram. It needs little if they are all 1."""
        share = Fraction(constants.WEIGHT_SHARE).limit_denominator(1000)
        return share / 2 if self._weights.summand.largest == 1 else share

    def _whole_units(self, deviations: Summand) -> Summand:
        largest = deviations.largest and deviations.largest * self._weights.summand.largest
        return replace(deviations, largest=largest)

    def _ungrouped(self, spend: Spend, shares: Sequence[Fraction]) -> Rounds[list[Estimate | None]]:
        weighed, deviations = self._weights.summand, [*map(self._whole_units, self._deviations())]
        shares = self._weight_share, *(share * (1 - self._weight_share) for share in shares)
        each = zip([weighed, *deviations], map(spend.part, shares), strict=True)
        weights, *noisy = yield from together([measure_sizes(self.scope, *pair) for pair in each])
        means: list[Estimate | None] = []
        for sizes in map(read_sizes, noisy, deviations):
            # Units in the histogram of deviations must be in that of the weights too.
            own = sizes and read_sizes(weights, weighed, others=sizes)
            means.append(
                ratio_of(Ranged.total_of(sizes), Ranged.total_of(own)) if sizes and own else None
            )
        self.lost = 0.0 if all(means) else None
        return means

    def _mean(self, deviations: Summand, probe: Probe, spend: Spend) -> Rounds[Estimate | None]:
        weights, l2 = self._weights, spend.gaussian
        choice = self._choice(deviations, probe, spend)
        if min(choice.tail, weights.choice.tail) < math.inf:
            choice, weights = (
                choice.with_tail(),
                replace(weights, choice=weights.choice.with_tail()),
            )
        weighed = weights.bound(l2)
        bounds = [weighed, choice.norm_bound(deviations.quantity, [weights.spread], l2, weighed)]
        shares = self._weight_share, 1 - self._weight_share
        counts, sums = yield from measure_shapes(self.scope, bounds, spend, tail_shares=shares)
        measured = weights.measured(counts)
        mean = MeanReader(measured, deviations, probe, choice, sums).mean()
        if mean:
            self.chosen = {"weight": weights.choice.bound} if weights.choice.tail else {}
            self.lost = measured.lost
        return mean

    def _choice(self, deviations: Summand, probe: Probe, spend: Spend) -> Choice:
        weights, l2 = self._weights, spend.gaussian
        if not weights.choice.tail:
            return weights.choice
        if probe.is_empty:
            return Choice.exact(0)
        whole = Choice.exact(weights.bound(l2).norms[0] * deviations.largest)
        if probe.sizes is None:
            # Nearly all values are at the centre, as with a rare event. The others go to the tail.
            return whole if whole.bound < np.inf else Choice.unscaled(0)
        noise = math.sqrt(2) * spend.deviation / (weights.spread if l2 else 1)
        groups, spread = self.scope.groups[0], weights.spread
        choice = best_bound(
            probe.sizes,
            groups,
            noise,
            spread,
            2 * spend.deviation,
            rescaled=False,
            leaving=constants.MEAN_LEAVING,
        )
        return whole if whole.bound <= choice.bound / (spread if l2 else 1) else choice
