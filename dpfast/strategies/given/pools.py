"""Which metrics are read from one statistic. They pool their budget, and none is the worse."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

from dpfast.aggregation.metrics import Ratio, Sum
from dpfast.aggregation.metrics.metric import Metric, SimpleMetric
from dpfast.core.measurements.bins import BinTree
from dpfast.core.measurements.bounded import BoundedStatistic
from dpfast.core.measurements.counts import CountStatistic
from dpfast.core.measurements.moments import Moments
from dpfast.parameters import exact


@dataclass(frozen=True)
class Pool:
    """`weight` is that of all its metrics."""

    statistic: BoundedStatistic
    metrics: tuple[Metric, ...]
    weight: Fraction


def pools_for(metrics: Sequence[Metric], one_row: bool) -> list[Pool]:
    """Pool metrics of equal weight. With `one_row` a unit in each group, rows and units agree.

    A Ratio has two pools of its own, last, so that the noises of its sums are independent.
    """
    pools: dict[tuple[BoundedStatistic, Fraction], Pool] = {}
    for metric in metrics:
        if isinstance(metric, SimpleMetric):
            wanted, weight = metric._statistic(), exact(metric.weight, "weight")
            if one_row and isinstance(wanted, CountStatistic):
                wanted = CountStatistic()
            key = _kind(wanted), weight
            pool = pools.get(key, Pool(wanted, (), Fraction(0)))
            joined = _joined(pool.statistic, wanted)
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
        Pool(total._statistic(), (metric,), exact(total.weight, "weight"))
        for metric in metrics
        if isinstance(metric, Ratio)
        for total in metric._sums
    ]
    return [*pools.values(), *halves]


def _kind(statistic: BoundedStatistic) -> BoundedStatistic:
    if isinstance(statistic, Moments):
        return replace(statistic, degree=0)
    return replace(statistic, shares=()) if isinstance(statistic, BinTree) else statistic


def _joined(one: BoundedStatistic, other: BoundedStatistic) -> BoundedStatistic:
    if isinstance(one, BinTree) and isinstance(other, BinTree):
        return replace(one, shares=tuple(dict.fromkeys(one.shares + other.shares)))
    return other if other.width > one.width else one


def _with_count(pool: Pool) -> Moments | None:
    """Return a sum's statistic changed so that it gives the count too, if it can be."""
    moments = pool.statistic
    if not isinstance(moments, Moments) or moments.degree == 2 or moments.missing != "out":
        return None
    if not any(isinstance(metric, Sum) for metric in pool.metrics):
        return None
    return replace(moments, degree=1, missing="cell" if moments.degree else "zero")
