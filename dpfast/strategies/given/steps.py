"""Each pool's share of the budget. It follows from the workload alone."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property

from dpfast.core.budget import NoiseBudget, Sensitivity, Spend
from dpfast.core.groups import Limits
from dpfast.core.measurements.bounded import BoundedStatistic, merges_groups
from dpfast.core.measurements.measurement import Measurement
from dpfast.strategies.allocation import ASSUMED_GROUPS, Demand, allocate, reconciled_deviations
from dpfast.strategies.given.pools import pools_for
from dpfast.strategies.workload import Need, TableNeeds, Workload


@dataclass(frozen=True)
class PoolStep:
    """One statistic of the table number `place`, with `share` of the metrics' budget."""

    place: int
    table: TableNeeds
    statistic: BoundedStatistic
    metrics: tuple[Need, ...]
    weight: Fraction
    share: Fraction = Fraction(0)

    @cached_property
    def sensitivity_in_rows(self) -> Sensitivity:
        return self.statistic.sensitivity(self.table.groups).in_steps_of(self.statistic.steps)

    def measurement(self, budget: NoiseBudget) -> Measurement:
        """Rho buys Gaussian noise here, and epsilon Laplace noise."""
        part = budget.part(self.share)
        deviation = part.deviation(self.sensitivity_in_rows, part.in_rho)
        statistic = self.statistic.refined(deviation, part.in_rho)
        return Measurement(statistic, self.place, Spend(part, part.in_rho))


def limits_of(workload: Workload) -> Limits:
    """A job bounds each unit once, by the groups of all its key columns together."""
    groups, rows = workload.max_groups, workload.max_rows_per_group
    counts_rows = any(metric.per_row for metric in workload.metrics)
    shared = workload.key_columns if workload.is_job and workload.key_columns else None
    return Limits(groups, rows if counts_rows else None, shared)


def steps_for(workload: Workload, gaussian: bool) -> list[PoolStep]:
    if not workload.metrics:
        return []
    limits = limits_of(workload)
    steps = []
    for place, table in enumerate(workload.tables):
        one_row = limits.max_rows == 1 and not merges_groups(limits, table.groups)
        for pool in pools_for(table.metrics, one_row):
            statistic = replace(pool.statistic, limits=limits)
            steps.append(PoolStep(place, table, statistic, pool.metrics, pool.weight))
    weights = [step.weight for step in steps]
    if len(workload.tables) > 1:
        demands = [_demand(step, workload, gaussian) for step in steps]
        shares = allocate(demands, workload.key_tables, gaussian)
        weights = [Fraction(math.ceil(share * 10**9)) for share in shares]
    whole = sum(weights)
    return [replace(step, share=w / whole) for step, w in zip(steps, weights, strict=True)]


def noise_variance(workload: Workload, steps: list[PoolStep], budget: NoiseBudget) -> float:
    """Return the weighted variance of the steps' noise, in units of one unit's rows in a group."""
    gaussian = budget.in_rho
    deviations = [budget.part(s.share).deviation(s.sensitivity_in_rows, gaussian) for s in steps]
    if len(workload.tables) > 1:
        demands = [_demand(step, workload, gaussian) for step in steps]
        variances = [deviation**2 for deviation in deviations]
        deviations = reconciled_deviations(demands, workload.key_tables, variances)
    return sum(
        float(step.table.weight * step.weight)
        * (step.table.groups.listed or ASSUMED_GROUPS ** len(step.table.by))
        * (deviation / ((step.statistic.per_row and step.statistic.limits.max_rows) or 1)) ** 2
        for step, deviation in zip(steps, deviations, strict=True)
    )


def _demand(step: PoolStep, workload: Workload, gaussian: bool) -> Demand:
    moved, table = step.sensitivity_in_rows, step.table
    quantities = (metric.quantity for metric in step.metrics)
    first = next((quantity for quantity in quantities if quantity is not None), None)
    return Demand(
        table.by,
        float(table.weight * step.weight),
        math.sqrt(moved.l2_squared) if gaussian else moved.l1,
        None if first is None else (table.where, first),
        table.selects_groups,
        len(step.metrics[0].columns),
    )
