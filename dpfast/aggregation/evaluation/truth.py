"""Each table's true values, worked out plainly and apart from the private methods."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from dpfast.aggregation.evaluation.observations import Observations, Observe, Of
from dpfast.aggregation.metrics.metric import Metric
from dpfast.aggregation.request import Query, Request
from dpfast.core.rows import OpenRows
from dpfast.engine.merging import stacked
from dpfast.estimators.estimands import (
    BinsOf,
    CountOf,
    DistinctOf,
    MeanOf,
    QuantileOf,
    RatioOf,
    SumOf,
    Values,
    VarianceOf,
)
from dpfast.estimators.estimate import Estimate, Reals

_ROWS = Observe("rows")


@dataclass(frozen=True)
class Truth:
    """A value for each row of `keys`, NaN where a group has none.

    `columns` apply the value bounds that were given, as the intervals do. `unclamped` do not.
    """

    keys: pa.Table
    size: int
    rows: Reals
    columns: Mapping[str, Reals]
    unclamped: Mapping[str, Reals]


@dataclass(frozen=True)
class _Formula:
    """What a metric observes, and the function that makes its columns of that."""

    observed: tuple[Observe, ...]
    columns: Callable[..., Reals]


def true_tables(opened: OpenRows, request: Request) -> Iterator[Truth]:
    for table, grouping in zip(request.tables, request.workload.groups, strict=True):
        both = [[_formula(m, clamp) for m in table.metrics] for clamp in (True, False)]
        observed = (each for formulas in both for f in formulas for each in f.observed)
        listed = replace(opened.with_public_keys(grouping), remainder=False)
        found = stacked(list(opened.scan([(listed, (_ROWS, *observed))])))
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            clamped, unclamped = (_columns(table, each, found.__getitem__) for each in both)
        yield Truth(found.keys, found.size, _sum(found[_ROWS]), clamped, unclamped)


def _columns(
    table: Query, formulas: list[_Formula], found: Callable[[Observe], Observations]
) -> dict[str, Reals]:
    values = (
        metric._from_estimand(Estimate(row, row, row)).values
        for metric, formula in zip(table.metrics, formulas, strict=True)
        for row in np.atleast_2d(formula.columns(*map(found, formula.observed)))
    )
    return {column.name: row for column, row in zip(table.outputs, values, strict=True)}


def _formula(metric: Metric, clamp: bool) -> _Formula:
    def observe(source: Values, by_unit: Of = "values", each: bool = False) -> tuple[Observe]:
        low, high = (source.low, source.high) if clamp else (-np.inf, np.inf)
        return (Observe("values" if source.per_row else by_unit, source.column, low, high, each),)

    match metric._estimand():
        case CountOf(per_row):
            return _Formula((_ROWS if per_row else Observe("units"),), _sum)
        case SumOf(values):
            return _Formula(observe(values, "unit sums"), _sum)
        case MeanOf(values):
            return _Formula(observe(values, "unit means"), _mean)
        case RatioOf(above, below):
            return _Formula(observe(above) + observe(below), lambda a, b: _sum(a) / _sum(b))
        case VarianceOf(values):
            return _Formula(observe(values, each=True), _variance)
        case QuantileOf(values, share):
            return _Formula(observe(values, each=True), partial(_quantile, share))
        case BinsOf(column, edges):
            bins = partial(_bins, np.array(edges))
            return _Formula((Observe("values", column, each=True),), bins)
        case DistinctOf(column):
            return _Formula((Observe("items", column, each=True),), _distinct)


def _sum(found: Observations) -> Reals:
    groups, values, _ = found.entries()
    return np.bincount(groups, values, found.groups).astype(float)


def _mean(found: Observations) -> Reals:
    groups, _, counts = found.entries()
    return _sum(found) / np.bincount(groups, counts, found.groups)


def _variance(found: Observations) -> Reals:
    groups, values, counts = found.entries()
    squares = (values - _mean(found)[groups]) ** 2
    return _mean(Observations(found.groups, [(groups, squares, counts)]))


def _quantile(share: float, found: Observations) -> Reals:
    """Return the least value that has this share of its group at or below it."""
    groups, values, _ = found.entries()
    sizes = np.bincount(groups, minlength=found.groups)
    in_order = np.append(values[np.lexsort((values, groups))], np.nan)
    ranks = np.maximum(np.ceil(share * sizes - 1e-9).astype(np.int64) - 1, 0)
    return in_order[np.where(sizes > 0, np.cumsum(sizes) - sizes + ranks, -1)]


def _bins(edges: Reals, found: Observations) -> Reals:
    groups, values, _ = found.entries()
    cells = np.searchsorted(edges, values, side="right") * found.groups + groups
    counts = np.bincount(cells, minlength=(len(edges) + 1) * found.groups)
    return counts.reshape(len(edges) + 1, found.groups).astype(float)


def _distinct(found: Observations) -> Reals:
    groups, values, _ = found.entries()
    distinct = np.unique(np.stack([groups, values]), axis=1)[0].astype(np.int64)
    return np.bincount(distinct, minlength=found.groups).astype(float)
