"""The strategy for a workload that leaves a bound to dpfast. docs/accuracy.md explains it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fractions import Fraction

from dpfast.core.budget import BudgetOption, NoiseBudget, Spend
from dpfast.core.contract import Contract
from dpfast.core.curator import Curator
from dpfast.estimators.estimate import Estimate
from dpfast.strategies.auto.assignments import Assignment, assign, families_of
from dpfast.strategies.auto.estimator import Estimator
from dpfast.strategies.auto.outline import outline_of
from dpfast.strategies.auto.rounds import Rounds, run_together
from dpfast.strategies.auto.totals import TotalEstimator
from dpfast.strategies.remainders import shown_remainders
from dpfast.strategies.selection import metrics_share, selections_for
from dpfast.strategies.strategy import Outline, TableEstimates
from dpfast.strategies.workload import Workload

# L1 / L2 of a unit, as assumed before any data is read.
_LIKELY_SPREAD = 1.6
# One scan for selection. At most 13 for probes, by a mean: 3 to locate its values, 8 to refine them
# and 2 for their deviations. At most 7 for the final measurement, by a quantile.
_MOST_SCANS = 1 + 13 + 7


class AutoStrategy:
    def __init__(self, workload: Workload, options: Sequence[BudgetOption]) -> None:
        budget, delta = _chosen_budget(workload, options)
        self.in_rho, self.gaussian = budget.in_rho, budget.in_rho and workload.noise != "laplace"
        self.share = metrics_share(workload, self.gaussian)
        self._workload, self._budget = workload, budget.part(self.share)
        self._whole = Spend(replace(self._budget, delta=Fraction(0)), self.gaussian)
        selections = selections_for(workload, Spend(budget, self.gaussian), delta)
        self.contract = Contract(workload.groups, selections, self._budget, _MOST_SCANS)

    def run(self, curator: Curator) -> list[TableEstimates]:
        curator.select(self.contract.selections)
        workload = replace(self._workload, key_tables=curator.key_tables)
        assignments = assign(workload, curator.tables, self._whole, curator.selection_weights)
        estimators = [each.estimator for each in assignments]

        may_use_l2 = self._known_gaussian is not False
        remainders = run_together(curator, [each.probe(may_use_l2) for each in estimators])

        final = self._final_shares(estimators)
        spends = self._final_spends(final)
        remainders += run_together(curator, _final_measurements(spends))

        shown = shown_remainders(workload, remainders)
        tables = self._estimates(assignments, shown)
        gaussian = self.gaussian or any(spend.gaussian for spend in spends.values())
        return [
            TableEstimates(
                columns, outline_of(workload, at, assignments, gaussian, final), shown[at]
            )
            for at, columns in enumerate(tables)
        ]

    def outlines(self) -> list[Outline]:
        workload = self._workload
        assignments = assign(workload, workload.groups, self._whole, {})
        return [
            outline_of(workload, at, assignments, self._known_gaussian, None)
            for at in range(len(workload.tables))
        ]

    @property
    def _known_gaussian(self) -> bool | None:
        """None if the budget is a whole (epsilon, delta), where the probes choose the noise."""
        return None if self._budget.delta else self.gaussian

    def _estimates(
        self, assignments: Sequence[Assignment], shown: Sequence[bool]
    ) -> list[dict[str, Estimate]]:
        tables: list[dict[str, Estimate]] = [{} for _ in shown]
        for each in assignments:
            each.estimator.finish([shown[t] for t in each.metrics], self._workload.non_negative)
            for place, (index, metrics) in enumerate(each.metrics.items()):
                for metric in metrics:
                    names = (column.name for column in metric.columns)
                    found = map(metric.transform, each.estimator.estimates(place, metric))
                    tables[index] |= zip(names, found, strict=True)
        return tables

    @staticmethod
    def _final_shares(estimators: Sequence[Estimator]) -> dict[Estimator, Fraction]:
        """Split the unspent budget among measurable estimators, as fractions of their budgets."""
        left = {e: e.budget.left * e.budget.whole.budget.amount for e in estimators}
        measurable = [each for each in left if each.is_measurable]
        whole, usable = sum(left.values()), sum(left[each] for each in measurable)
        return {each: each.budget.left * whole / usable for each in measurable}

    def _final_spends(self, final: Mapping[Estimator, Fraction]) -> dict[Estimator, Spend]:
        """Give each estimator its final share, in the kind of noise that suits them best."""
        left = {each: each.budget.whole.part(share) for each, share in final.items()}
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


def _final_measurements(spends: Mapping[Estimator, Spend]) -> list[Rounds[None]]:
    """Two totals that can share their cells pool their budgets."""
    left, procedures = dict(spends), []
    while left:
        each, spend = left.popitem()
        if (
            isinstance(each, TotalEstimator)
            and each.partner in left
            and each.shares_cells(spend.gaussian)
        ):
            amount = spend.budget.amount + left.pop(each.partner).budget.amount
            procedures.append(each.measure_together(spend.part(amount / spend.budget.amount)))
        else:
            procedures.append(each.measure(spend))
    return procedures


def _chosen_budget(
    workload: Workload, options: Sequence[BudgetOption]
) -> tuple[NoiseBudget, Fraction]:
    """Return a budget, and the delta for selecting groups.

    Epsilon suits a few measurements. Rho suits many, and the selection of groups.
    """
    offered = {_budget_of(option): option.delta for option in options}
    if workload.noise != "auto":
        wanted = {b: d for b, d in offered.items() if b.in_rho == (workload.noise == "gaussian")}
        offered = wanted or offered
    elif not workload.selects_groups and (target := options[-1].target):
        offered[NoiseBudget(False, *target)] = Fraction(0)
    count = sum(len(family) for family in families_of(workload))
    spread = _LIKELY_SPREAD if workload.has_ids else 1

    def noise(option: NoiseBudget) -> tuple[float, bool]:
        deviation = Spend(option.part(Fraction(1, count)), option.in_rho).deviation
        return deviation / spread if option.in_rho else deviation, not option.delta

    in_rho = [option for option in offered if option.in_rho]
    prefers_rho = workload.selects_groups and workload.has_ids and in_rho
    budget = in_rho[0] if prefers_rho else min(offered, key=noise)
    return budget, offered[budget]


def _budget_of(option: BudgetOption) -> NoiseBudget:
    """Only a plain (epsilon, delta) has a target. A ledger and `rho` count in zCDP."""
    if option.target is None:
        return NoiseBudget(option.in_rho, option.amount)
    epsilon, delta = option.target
    return NoiseBudget.for_gaussian(epsilon, delta - option.delta)
