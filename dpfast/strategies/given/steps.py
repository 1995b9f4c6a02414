"""Each pool's share of the budget, its sensitivity and its noise. They follow from the request."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property

from dpfast.accounting import losses
from dpfast.accounting.loss import Loss
from dpfast.aggregation.metrics.metric import Metric
from dpfast.aggregation.request import Query, Request
from dpfast.core.budget import NoiseBudget, Sensitivity
from dpfast.core.measurements.bounded import BoundedStatistic
from dpfast.engine.spec import Limits
from dpfast.sampling import GaussianNoise, Noise
from dpfast.strategies.allocation import ASSUMED_GROUPS, Demand, allocate, reconciled_deviations
from dpfast.strategies.given.pools import pools_for


@dataclass(frozen=True)
class Step:
    """One statistic of one table, with `share` of the metrics' budget.

    A unit keeps at most `groups` groups and `rows` rows in each. With `merged`, these are finer
    than the table's own groups.
    """

    table: Query
    statistic: BoundedStatistic
    metrics: tuple[Metric, ...]
    weight: Fraction
    groups: int
    rows: int
    merged: bool
    share: Fraction = Fraction(0)

    @property
    def sensitivity(self) -> Sensitivity:
        return self.statistic.sensitivity(self.groups, self.rows, self.merged)

    @property
    def sensitivity_in_rows(self) -> Sensitivity:
        return self.sensitivity.in_steps_of(self.statistic.steps)

    def calibrated(self, budget: NoiseBudget) -> "NoisyStep":
        """Rho buys Gaussian noise here, and epsilon Laplace noise."""
        part = budget.part(self.share)
        deviation = part.deviation(self.sensitivity_in_rows, part.in_rho)
        return NoisyStep(
            replace(self, statistic=self.statistic.refined(deviation, part.in_rho)), part
        )


@dataclass(frozen=True)
class NoisyStep:
    step: Step
    budget: NoiseBudget

    @cached_property
    def noise(self) -> Noise:
        return self.budget.noise(self.step.sensitivity, self.budget.in_rho)

    @property
    def loss(self) -> Loss:
        noise, moved, statistic = self.noise, self.step.sensitivity, self.step.statistic
        if isinstance(noise, GaussianNoise):
            cells = self.step.groups * statistic.layers * statistic.width
            return losses.discrete_gaussian_loss(noise.sigma, moved.l2_squared, cells)
        return moved.l0 * losses.discrete_laplace_loss(noise.scale, moved.l1 // moved.l0)


def limits_of(request: Request) -> Limits:
    """A job bounds each unit once, by the groups of all its key columns together."""
    groups, rows = request.max_groups, request.max_rows_per_group
    assert isinstance(groups, int)
    assert isinstance(rows, int)
    counts_rows = any(metric._per_row for metric in request.metrics)
    shared = request.key_columns if request.is_job and request.key_columns else None
    return Limits(groups, rows if counts_rows else None, shared)


def steps_for(request: Request, gaussian: bool) -> list[Step]:
    if not request.metrics:
        return []
    limits = limits_of(request)
    steps = []
    for table in request.tables:
        groups, rows = limits.max_groups or 1, limits.max_rows or 1
        merged = groups > 1 and (
            len(table.by) < len(request.key_columns) or request.measures_remainder(table)
        )
        for pool in pools_for(table.metrics, one_row=limits.max_rows == 1 and not merged):
            assert limits.max_rows is not None or not pool.statistic.per_row
            reached = groups
            if table.listed_groups and not (merged and pool.statistic.per_row):
                reached = min(groups, table.listed_groups + request.measures_remainder(table))
            statistic = replace(pool.statistic, limits=limits)
            steps.append(Step(table, statistic, pool.metrics, pool.weight, reached, rows, merged))
    weights = [step.weight for step in steps]
    if len(request.tables) > 1:
        demands = [_demand(step, request, gaussian) for step in steps]
        shares = allocate(demands, request.key_tables, gaussian)
        weights = [Fraction(math.ceil(share * 10**9)) for share in shares]
    whole = sum(weights)
    return [replace(step, share=w / whole) for step, w in zip(steps, weights, strict=True)]


def noise_variance(request: Request, steps: list[Step], budget: NoiseBudget) -> float:
    """Return the weighted variance of the steps' noise, in units of one unit's rows in a group."""
    gaussian = budget.in_rho
    deviations = [budget.part(s.share).deviation(s.sensitivity_in_rows, gaussian) for s in steps]
    if len(request.tables) > 1:
        demands = [_demand(step, request, gaussian) for step in steps]
        variances = [deviation**2 for deviation in deviations]
        deviations = reconciled_deviations(demands, request.key_tables, variances)
    return sum(
        float(step.table.weight * step.weight)
        * (step.table.listed_groups or ASSUMED_GROUPS ** len(step.table.by))
        * (deviation / (step.rows if step.statistic.per_row else 1)) ** 2
        for step, deviation in zip(steps, deviations, strict=True)
    )


def _demand(step: Step, request: Request, gaussian: bool) -> Demand:
    moved, table = step.sensitivity_in_rows, step.table
    quantities = (request.quantity_of(metric) for metric in step.metrics)
    first = next((quantity for quantity in quantities if quantity is not None), None)
    return Demand(
        table.by,
        float(table.weight * step.weight),
        math.sqrt(moved.l2_squared) if gaussian else moved.l1,
        None if first is None else (table.where, first),
        table.selects_groups,
        len(step.metrics[0]._columns()),
    )
