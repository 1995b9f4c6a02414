"""Which estimator serves each metric of a request, and with what share of the budget."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction

from dpfast.aggregation.metrics.estimands import (
    BinsOf,
    CountOf,
    DistinctOf,
    MeanOf,
    QuantileOf,
    RatioOf,
    SumOf,
    VarianceOf,
)
from dpfast.aggregation.metrics.metric import Metric
from dpfast.aggregation.request import Request
from dpfast.core.bounding.quantities import LARGEST_VALUE, RowCount, UnitValue, ValueSum
from dpfast.core.selection.weights import SelectionWeights
from dpfast.engine.spec import Grouping, Limits
from dpfast.parameters import exact
from dpfast.strategies.allocation import Demand, allocate
from dpfast.strategies.auto.distinct import Distinct
from dpfast.strategies.auto.estimator import Estimator, value_range
from dpfast.strategies.auto.means import Mean, SumOverSum
from dpfast.strategies.auto.quantiles import Quantiles
from dpfast.strategies.auto.rounds import RemainingBudget, Scope, Spend
from dpfast.strategies.auto.sizes import Summand
from dpfast.strategies.auto.totals import Total


@dataclass(frozen=True)
class Assignment:
    """An estimator, and for each table of its scope the metrics and their share of the budget."""

    estimator: Estimator
    metrics: dict[int, list[Metric]]
    shares: dict[int, Fraction]


def families_of(request: Request) -> list[dict[int, list[Metric]]]:
    """Gather by table the metrics that one estimator serves."""
    families: dict[Hashable, dict[int, list[Metric]]] = {}
    for index, table in enumerate(request.tables):
        for metric in table.metrics:
            key: Hashable = index, metric
            match metric._estimand():
                case QuantileOf(values):
                    key = index, "quantiles", values.column, value_range(values)
                case VarianceOf(values):
                    key = index, "spread", values.column, value_range(values)
                case CountOf() | BinsOf() | SumOf():
                    if (quantity := request.quantity_of(metric)) is not None:
                        key = table.where, quantity
            families.setdefault(key, {}).setdefault(index, []).append(metric)
    return list(families.values())


def assign(
    request: Request,
    groupings: Sequence[Grouping],
    whole: Spend,
    weights: Mapping[int, SelectionWeights],
) -> list[Assignment]:
    families, assignments = families_of(request), []
    for family, shares in zip(families, _shares(request, families, whole), strict=True):
        served = next(iter(family.values()))
        each_row = request.unit is None and not request.joins
        limits = Limits() if each_row else _given_limits(request, served[0])
        tables = tuple(groupings[index] for index in family)
        scope = Scope(
            tuple(family),
            tables,
            limits,
            each_row,
            request.unit is not None,
            request.auto_share,
            tuple(map(weights.get, family)),
            request.key_tables,
            tuple(request.tables[index].selects_groups for index in family),
        )
        total = sum(shares.values(), Fraction(0))
        budget = RemainingBudget(whole.part(total))
        estimator = _estimator(scope, budget, served, [s / total for s in shares.values()])
        assignments.append(Assignment(estimator, family, shares))
    _pair_totals(assignments)
    return assignments


def _shares(
    request: Request, families: list[dict[int, list[Metric]]], whole: Spend
) -> list[dict[int, Fraction]]:
    weights, demands = [], []
    for number, family in enumerate(families):
        for index, served in family.items():
            table, bins = request.tables[index], len(served[0]._columns())
            weights.append(table.weight * sum(exact(m.weight, "weight") for m in served))
            demands.append(
                Demand(table.by, float(weights[-1]), 1, number, table.selects_groups, bins)
            )
    if len(request.tables) > 1:
        best = allocate(demands, request.key_tables, whole.budget.in_rho)
        weights = [Fraction(math.ceil(share * 10**9)) for share in best]
    total = sum(weights)
    shares = (weight / total for weight in weights)
    return [{index: next(shares) for index in family} for family in families]


def _given_limits(request: Request, metric: Metric) -> Limits:
    groups, rows = request.max_groups, request.max_rows_per_group
    most_groups = groups if isinstance(groups, int) and request.key_columns else None
    most_rows = rows if isinstance(rows, int) and metric._per_row else None
    is_shared = request.is_job and request.key_columns and (most_groups or most_rows)
    return Limits(most_groups, most_rows, request.key_columns if is_shared else None)


def _estimator(
    scope: Scope, budget: RemainingBudget, served: list[Metric], shares: list[Fraction]
) -> Estimator:
    match served[0]._estimand():
        case QuantileOf(values):
            wanted = (metric._estimand() for metric in served)
            levels = (each.share for each in wanted if isinstance(each, QuantileOf))
            return Quantiles(scope, budget, values, levels)
        case MeanOf(values):
            return Mean(scope, budget, values, spread=False)
        case VarianceOf(values):
            return Mean(scope, budget, values, spread=True)
        case RatioOf() as ratio:
            return SumOverSum(scope, budget, ratio)
        case DistinctOf(column):
            return Distinct(scope, budget, column)
    return Total(scope, budget, _summand(scope, served[0]), shares)


def _summand(scope: Scope, metric: Metric) -> Summand:
    groups = min(
        scope.limits.max_groups or math.inf, math.inf if scope.limits.by else max(scope.groups)
    )
    groups = 1 if scope.each_row else groups
    rows = groups * (
        1 if scope.each_row or not metric._per_row else scope.limits.max_rows or math.inf
    )
    match metric._estimand():
        case CountOf(per_row):
            return Summand(RowCount(once=not per_row), largest=rows)
        case BinsOf(name, edges):
            return Summand(RowCount(name), largest=rows, bins=(name, edges))
        case SumOf(values):
            (low, high), (column,) = value_range(values), metric._columns()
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
    waiting: dict[Hashable, Total] = {}
    for each in assignments:
        total = each.estimator
        if isinstance(total, Total) and len(each.shares) == 1 and not total.summand.bins:
            key = *each.shares.items(), total.scope.limits
            if partner := waiting.pop(key, None):
                total.partner, partner.partner = partner, total
            else:
                waiting[key] = total
