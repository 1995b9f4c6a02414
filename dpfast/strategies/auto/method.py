"""The rounds of a release with no bounds: probe, choose the norm, measure.

Why an (epsilon, delta) budget holds: the probes are Laplace steps whose epsilons add up to some e.
Whichever noise their values then choose, the rest is (epsilon - e, delta)-DP, so the whole is
(epsilon, delta)-DP by basic composition.

What a null metric leaves goes to the others. Noisy values decide that, and the sum stays the same.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fractions import Fraction

from dpfast.aggregation.request import Request
from dpfast.core.budget import NoiseBudget
from dpfast.core.measurements.measurement import Measurement
from dpfast.core.selection.weights import SelectionWeights
from dpfast.engine.spec import Grouping
from dpfast.estimators.estimate import Estimate
from dpfast.strategies.auto.estimator import Estimator
from dpfast.strategies.auto.estimators import assign, families_of
from dpfast.strategies.auto.outline import outline_of
from dpfast.strategies.auto.rounds import Rounds, Spend, together
from dpfast.strategies.auto.totals import Total
from dpfast.strategies.remainders import shown_remainders
from dpfast.strategies.strategy import NoisyValues, Outline, TableEstimates

# L1 / L2 of a unit, as assumed before any data is read.
_LIKELY_SPREAD = 1.6


class AutoMethod:
    def __init__(
        self,
        request: Request,
        groupings: Sequence[Grouping],
        budget: NoiseBudget,
        weights: Mapping[int, SelectionWeights],
    ) -> None:
        self._request, self._groupings, self._budget = request, list(groupings), budget
        gaussian = budget.in_rho and request.noise != "laplace"
        whole = Spend(replace(budget, delta=Fraction(0)), gaussian)
        self._assignments = assign(request, groupings, whole, weights)
        self._estimators = [each.estimator for each in self._assignments]
        self._gaussian = None if budget.delta else gaussian
        self._final: dict[Estimator, Fraction] = {}
        self._rounds = self._run()

    @staticmethod
    def choose_budget(request: Request, options: Sequence[NoiseBudget]) -> NoiseBudget:
        """Epsilon suits a few measurements. Rho suits many, and the selection of groups."""
        count = sum(len(family) for family in families_of(request))
        spread = 1 if request.unit is None else _LIKELY_SPREAD

        def noise(option: NoiseBudget) -> tuple[float, bool]:
            deviation = Spend(option.part(Fraction(1, count)), option.in_rho).deviation
            return deviation / spread if option.in_rho else deviation, not option.delta

        in_rho = [option for option in options if option.in_rho]
        if request.selects_groups and request.unit is not None and in_rho:
            return in_rho[0]
        return min(options, key=noise)

    def outlines(self) -> list[Outline]:
        return self._outlines(None)

    def measurements(self, earlier: Sequence[NoisyValues]) -> list[Measurement]:
        try:
            wanted = self._rounds.send(earlier[-1]) if earlier else next(self._rounds)
        except StopIteration:
            return []
        # An aggregate over several tables takes them in this order.
        places = {grouping: index for index, grouping in enumerate(self._groupings)}
        return sorted(wanted, key=lambda measurement: places[measurement.grouping])

    def estimates(self, noisy: Sequence[NoisyValues]) -> list[TableEstimates]:
        tables: list[dict[str, Estimate]] = [{} for _ in self._groupings]
        shown = shown_remainders(self._request, self._groupings, noisy)
        for each in self._assignments:
            each.estimator.finish([shown[t] for t in each.metrics], self._request.non_negative)
            for place, (index, metrics) in enumerate(each.metrics.items()):
                for metric in metrics:
                    names = (column.name for column in metric._columns())
                    found = map(metric._from_estimand, each.estimator.estimates(place, metric))
                    tables[index] |= zip(names, found, strict=True)
        outlines = self._outlines(self._final)
        return [TableEstimates(*each) for each in zip(tables, outlines, shown, strict=True)]

    def _outlines(self, final: Mapping[Estimator, Fraction] | None) -> list[Outline]:
        return [
            outline_of(self._request, index, self._assignments, self._gaussian, final)
            for index in range(len(self._groupings))
        ]

    def _run(self) -> Rounds[None]:
        may_use_l2 = self._gaussian is not False
        yield from together([estimator.probe(may_use_l2) for estimator in self._estimators])
        self._final = self._final_shares()
        spends = self._final_spends()
        self._gaussian = self._gaussian or any(spend.gaussian for spend in spends.values())
        final = []
        while spends:
            estimator, spend = spends.popitem()
            if (
                isinstance(estimator, Total)
                and estimator.partner in spends
                and estimator.shares_cells(spend.gaussian)
            ):
                amount = spend.budget.amount + spends.pop(estimator.partner).budget.amount
                pooled = spend.part(amount / spend.budget.amount)
                final.append(estimator.measure_together(pooled))
            else:
                final.append(estimator.measure(spend))
        yield from together(final)

    def _final_shares(self) -> dict[Estimator, Fraction]:
        """Divide all that is left among those that can use it, in parts of their own budgets."""
        left = {e: e.budget.left * e.budget.whole.budget.amount for e in self._estimators}
        measurable = [each for each in left if each.is_measurable]
        whole, usable = sum(left.values()), sum(left[each] for each in measurable)
        return {each: each.budget.left * whole / usable for each in measurable}

    def _final_spends(self) -> dict[Estimator, Spend]:
        """Give each estimator its final share, in the kind of noise that suits them best."""
        left = {each: each.budget.whole.part(share) for each, share in self._final.items()}
        if not left or not self._budget.delta:
            return left
        epsilon = sum((spend.budget.amount for spend in left.values()), Fraction(0))
        whole = Spend(NoiseBudget.for_gaussian(epsilon, self._budget.delta), gaussian=True)
        if not whole.budget.amount:
            return left
        in_rho = {each: whole.part(spend.budget.amount / epsilon) for each, spend in left.items()}
        gain = sum(
            math.log(e.error(left[e]) + 1e-300) - math.log(e.error(in_rho[e]) + 1e-300)
            for e in left
        )
        return in_rho if gain > 0 else left
