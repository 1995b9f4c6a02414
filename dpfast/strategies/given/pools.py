"""Which metrics are read from one statistic. They pool their budget, and none gets more noise."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

from dpfast.core.measurements.bins import BinCounts, BinTree
from dpfast.core.measurements.bounded import BoundedStatistic
from dpfast.core.measurements.counts import CountStatistic, DistinctValues
from dpfast.core.measurements.moments import Moments, UnitMeans
from dpfast.estimators.estimands import (
    BinsOf,
    CountOf,
    DistinctOf,
    Estimand,
    MeanOf,
    QuantileOf,
    RatioOf,
    SumOf,
    VarianceOf,
)
from dpfast.strategies.workload import Need


@dataclass(frozen=True)
class Pool:
    """`weight` is that of all its metrics."""

    statistic: BoundedStatistic
    metrics: tuple[Need, ...]
    weight: Fraction


def pools_for(metrics: Sequence[Need], one_row: bool) -> list[Pool]:
    """Pool metrics of equal weight. With `one_row`, counts of rows and of units are equal.

    A Ratio has two pools of its own, last, so that the noises of its sums are independent.
    """
    pools: dict[tuple[BoundedStatistic, Fraction], Pool] = {}
    for metric in metrics:
        if not isinstance(metric.estimand, RatioOf):
            wanted, weight = _statistic_for(metric.estimand), metric.weight
            if one_row and isinstance(wanted, CountStatistic):
                wanted = CountStatistic()
            key = _kind(wanted), weight
            pool = pools.get(key, Pool(wanted, (), Fraction(0)))
            joined = wanted if wanted.width > pool.statistic.width else pool.statistic
            pools[key] = Pool(joined, (*pool.metrics, metric), pool.weight + weight)

    for (kind, weight), count in list(pools.items()):
        if not isinstance(kind, CountStatistic):
            continue
        for key, pool in pools.items():
            host = _with_count(pool)
            if host and key[1] == weight and (one_row or host.per_row == kind.per_row):
                pools[key] = Pool(host, count.metrics + pool.metrics, count.weight + pool.weight)
                del pools[kind, weight]
                break
    halves = [
        Pool(_statistic_for(SumOf(values)), (metric,), metric.weight / 2)
        for metric in metrics
        if isinstance(metric.estimand, RatioOf)
        for values in (metric.estimand.numerator, metric.estimand.denominator)
    ]
    return [*pools.values(), *halves]


def _statistic_for(estimand: Estimand) -> BoundedStatistic:
    match estimand:
        case CountOf(per_row):
            return CountStatistic(per_row=per_row)
        case BinsOf(column, edges):
            return BinCounts(column, edges)
        case DistinctOf(column):
            return DistinctValues(column)
        case SumOf(v):
            return Moments(v.column, v.low, v.high, degree=0, per_row=v.per_row)
        case MeanOf(v):
            kind = Moments if v.per_row else UnitMeans
            return kind(v.column, v.low, v.high, degree=1, per_row=v.per_row)
        case VarianceOf(v):
            return Moments(v.column, v.low, v.high, degree=2)
        case QuantileOf(v):
            return BinTree(v.column, v.low, v.high)
    raise NotImplementedError(f"No one statistic serves {estimand}")


def _kind(statistic: BoundedStatistic) -> BoundedStatistic:
    return replace(statistic, degree=0) if isinstance(statistic, Moments) else statistic


def _with_count(pool: Pool) -> Moments | None:
    """Return a sum's statistic changed so that it gives the count too, if it can be."""
    moments = pool.statistic
    if not isinstance(moments, Moments) or moments.degree == 2 or moments.missing != "out":
        return None
    if not any(isinstance(metric.estimand, SumOf) for metric in pool.metrics):
        return None
    return replace(moments, degree=1, missing="cell" if moments.degree else "zero")
