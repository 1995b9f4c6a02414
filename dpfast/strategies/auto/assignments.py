"""Which estimator serves each metric of a request, and with what share of the budget."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction

from dpfast.core.bounding.quantities import LARGEST_VALUE, RowCount, UnitValue, ValueSum
from dpfast.core.budget import Spend
from dpfast.core.groups import Groups, Limits
from dpfast.core.selection import SelectionWeights
from dpfast.estimators.estimands import (
    BinsOf,
    CountOf,
    DistinctOf,
    MeanOf,
    QuantileOf,
    RatioOf,
    SumOf,
    VarianceOf,
)
from dpfast.estimators.scaled.scope import Scope
from dpfast.estimators.scaled.sizes import Summand
from dpfast.strategies.allocation import Demand, allocate
from dpfast.strategies.auto.distinct import DistinctEstimator
from dpfast.strategies.auto.estimator import Estimator, value_range
from dpfast.strategies.auto.means import MeanEstimator, RatioEstimator
from dpfast.strategies.auto.quantiles import QuantileEstimator
from dpfast.strategies.auto.rounds import RemainingBudget
from dpfast.strategies.auto.totals import TotalEstimator
from dpfast.strategies.workload import Need, Workload


@dataclass(frozen=True)
class Assignment:
    """An estimator, and for each table of its scope the metrics and their share of the budget."""

    estimator: Estimator
    metrics: dict[int, list[Need]]
    shares: dict[int, Fraction]


def families_of(workload: Workload) -> list[dict[int, list[Need]]]:
    """Gather by table the metrics that one estimator serves."""
    families: dict[Hashable, dict[int, list[Need]]] = {}
    for index, table in enumerate(workload.tables):
        for metric in table.metrics:
            key: Hashable = index, metric
            match metric.estimand:
                case QuantileOf(values):
                    key = index, "quantiles", values.column, value_range(values)
                case VarianceOf(values):
                    key = index, "spread", values.column, value_range(values)
                case CountOf() | BinsOf() | SumOf():
                    if (quantity := metric.quantity) is not None:
                        key = table.where, quantity
            families.setdefault(key, {}).setdefault(index, []).append(metric)
    return list(families.values())


def assign(
    workload: Workload,
    groupings: Sequence[Groups],
    whole: Spend,
    weights: Mapping[int, SelectionWeights],
) -> list[Assignment]:
    families, assignments = families_of(workload), []
    for family, shares in zip(families, _shares(workload, families, whole), strict=True):
        served = next(iter(family.values()))
        each_row = workload.each_row
        limits = Limits() if each_row else _given_limits(workload, served[0])
        tables = tuple(groupings[index] for index in family)
        scope = Scope(
            tuple(family),
            tables,
            limits,
            each_row,
            workload.has_ids,
            workload.auto_share,
            tuple(map(weights.get, family)),
            workload.key_tables,
            tuple(workload.tables[index].selects_groups for index in family),
        )
        total = sum(shares.values(), Fraction(0))
        budget = RemainingBudget(whole.part(total))
        estimator = _estimator(scope, budget, served, [s / total for s in shares.values()])
        assignments.append(Assignment(estimator, family, shares))
    _pair_totals(assignments)
    return assignments


def _shares(
    workload: Workload, families: list[dict[int, list[Need]]], whole: Spend
) -> list[dict[int, Fraction]]:
    weights, demands = [], []
    for number, family in enumerate(families):
        for index, served in family.items():
            table, bins = workload.tables[index], len(served[0].columns)
            weights.append(table.weight * sum(m.weight for m in served))
            demands.append(
                Demand(table.by, float(weights[-1]), 1, number, table.selects_groups, bins)
            )
    if len(workload.tables) > 1:
        best = allocate(demands, workload.key_tables, whole.budget.in_rho)
        weights = [Fraction(math.ceil(share * 10**9)) for share in best]
    total = sum(weights)
    shares = (weight / total for weight in weights)
    return [{index: next(shares) for index in family} for family in families]


def _given_limits(workload: Workload, metric: Need) -> Limits:
    groups, rows = workload.max_groups, workload.max_rows_per_group
    most_groups = groups if workload.key_columns else None
    most_rows = rows if metric.per_row else None
    is_shared = workload.is_job and workload.key_columns and (most_groups or most_rows)
    return Limits(most_groups, most_rows, workload.key_columns if is_shared else None)


def _estimator(
    scope: Scope, budget: RemainingBudget, served: list[Need], shares: list[Fraction]
) -> Estimator:
    match served[0].estimand:
        case QuantileOf(values):
            wanted = (metric.estimand for metric in served)
            levels = (each.share for each in wanted if isinstance(each, QuantileOf))
            return QuantileEstimator(scope, budget, values, levels)
        case MeanOf(values):
            return MeanEstimator(scope, budget, values, spread=False)
        case VarianceOf(values):
            return MeanEstimator(scope, budget, values, spread=True)
        case RatioOf() as ratio:
            return RatioEstimator(scope, budget, ratio)
        case DistinctOf(column):
            return DistinctEstimator(scope, budget, column)
    return TotalEstimator(scope, budget, _summand(scope, served[0]), shares)


def _summand(scope: Scope, metric: Need) -> Summand:
    groups = min(
        scope.limits.max_groups or math.inf, math.inf if scope.limits.by else max(scope.groups)
    )
    groups = 1 if scope.each_row else groups
    rows = groups * (
        1 if scope.each_row or not metric.per_row else scope.limits.max_rows or math.inf
    )
    match metric.estimand:
        case CountOf(per_row):
            return Summand(RowCount(once=not per_row), largest=rows)
        case BinsOf(name, edges):
            return Summand(RowCount(name), largest=rows, bins=(name, edges))
        case SumOf(values):
            (low, high), (column,) = value_range(values), metric.columns
            reach, apart = max(-low, high), len(scope.tables) > 1 and low < 0
            return Summand(
                ValueSum(values.column, low, high, rows_apart=apart)
                if values.per_row
                else UnitValue(values.column, low, high),
                signed=column.signed,
                whole=column.whole,
                largest=0 if not reach else rows * reach if reach < LARGEST_VALUE else math.inf,
                usual=reach if low >= 0 and reach < LARGEST_VALUE else None,
            )
    raise NotImplementedError(f"No estimator serves {metric}")


def _pair_totals(assignments: Sequence[Assignment]) -> None:
    """Two totals of one table with equal shares may share their cells."""
    waiting: dict[Hashable, TotalEstimator] = {}
    for each in assignments:
        total = each.estimator
        if isinstance(total, TotalEstimator) and len(each.shares) == 1 and not total.summand.bins:
            key = *each.shares.items(), total.scope.limits
            if partner := waiting.pop(key, None):
                total.partner, partner.partner = partner, total
            else:
                waiting[key] = total
