"""What each choice of bounds would drop, against its noise. Exact figures: NOT private."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from dpfast.aggregation.metrics import Count, Mean, Ratio
from dpfast.aggregation.metrics.flags import AUTO
from dpfast.aggregation.metrics.metric import ClampedMetric, Metric
from dpfast.aggregation.plan import Plan, plan
from dpfast.aggregation.preview.distributions import PairShares, ValueShares, rounded_outward
from dpfast.aggregation.request import Request
from dpfast.core.aggregates.counts import FULL_WEIGHT, KeptRows
from dpfast.core.aggregates.profiles import PairsProfile, UnitTotalProfile, ValueProfile
from dpfast.core.curator import Curator
from dpfast.core.groups import Groups
from dpfast.core.rows import OpenRows
from dpfast.engine.outputs import Integers
from dpfast.sampling import Generator
from dpfast.strategies.selection import likely_groups

_SIZE_EDGES = tuple(sorted({round(2 ** (step / 8)) + 1 for step in range(8 * 24)}))
_SHAPE = PairsProfile(_SIZE_EDGES, _SIZE_EDGES)
# Sixteen bins to a doubling, for magnitudes from about 1e-12 to 1e19, on both sides of 0.
_MAGNITUDES = np.exp2(np.arange(-40 * 16, 64 * 16 + 1) / 16)
_VALUE_EDGES = tuple(np.concatenate([-_MAGNITUDES[::-1], _MAGNITUDES]).tolist())
_TAILS = (0.25, 0.1, 0.05, 0.01, 0.001, 0)
_LIMITS_SHOWN = 6


@dataclass(frozen=True)
class LimitChoice:
    """`error` is the root mean square error of the count, in a group of average size."""

    max_groups: int
    max_rows_per_group: int
    dropped: float
    noise: float
    error: float


@dataclass(frozen=True)
class ClampChoice:
    """`shift` is what clamping adds to the mean value; `noise` is None unless it is a sum."""

    low: float
    high: float
    clamped: float
    shift: float
    noise: float | None


@dataclass(frozen=True)
class Preview:
    """The clamps' noise is for the `best` limits."""

    rows: int
    groups: int
    limits: list[LimitChoice]
    best: LimitChoice
    clamps: dict[str, list[ClampChoice]]


def first_plan(request: Request) -> Plan:
    """Return a plan with stand-ins for the bounds that are left out."""
    rows = request.max_rows_per_group
    given = replace(
        request,
        max_groups=likely_groups(request.workload),
        max_rows_per_group=1 if rows == AUTO else rows,
    )
    return plan(_with_metrics(given, [_stand_in(metric) for metric in request.metrics]))


def preview(request: Request, opened: OpenRows, rng: Generator) -> Preview:
    """The request must be for one table, with a Count."""
    first = first_plan(request)
    clamped = [metric for metric in first.request.metrics if isinstance(metric, ClampedMetric)]
    profiles = [
        (ValueProfile if m._per_row or isinstance(m, Mean) else UnitTotalProfile)(
            m.column, _VALUE_EDGES
        )
        for m in clamped
    ]
    scan = [(_likely_groups(first, opened.with_generator(rng)), (KeptRows(), _SHAPE, *profiles))]
    rows = groups = 0
    histograms = {profile: profile.zeros(0).values for profile in (_SHAPE, *profiles)}
    for shard in opened.scan(scan):
        rows, groups = rows + int(shard[KeptRows()].values.sum()), groups + shard.size
        for profile, counts in histograms.items():
            counts += shard[profile].values
    groups, shape = max(groups, 1), PairShares(histograms[_SHAPE] / FULL_WEIGHT, _SIZE_EDGES)

    count = next(metric for metric in request.metrics if isinstance(metric, Count))
    most_groups, most_rows = shape.largest()
    limits = []
    for max_groups in _tried(most_groups, request.max_groups):
        for max_rows in _tried(most_rows, request.max_rows_per_group):
            limited = replace(first.request, max_groups=max_groups, max_rows_per_group=max_rows)
            dropped = 1 - shape.rows(max_groups, max_rows) / shape.rows() if rows else 0.0
            noise = _deviation(limited, count) or 0.0
            error = float(np.hypot(dropped * rows / groups, noise))
            limits.append(LimitChoice(max_groups, max_rows, dropped, noise, error))
    best = min(limits, key=lambda choice: choice.error)
    limited = replace(
        first.request, max_groups=best.max_groups, max_rows_per_group=best.max_rows_per_group
    )
    clamps = {
        metric._columns()[0].name: list(_clamps(limited, metric, histograms[profile]))
        for metric, profile in zip(clamped, profiles, strict=True)
        if histograms[profile].any()
    }
    return Preview(rows, groups, limits, best, clamps)


def _likely_groups(first: Plan, opened: OpenRows) -> Groups:
    """Return the groups of one selection, or all of them if it finds none."""
    contract = first.strategy.contract
    curator = Curator(opened, first.options, contract)
    curator.select(contract.selections)
    (groups,) = curator.tables
    return groups if groups.size else contract.tables[0]


def _clamps(request: Request, metric: ClampedMetric, counts: Integers) -> Iterator[ClampChoice]:
    values = ValueShares.of(counts.astype(np.float64), _VALUE_EDGES)
    for low, high in dict.fromkeys(_ranges(values)):
        metrics = [
            replace(metric, low=low, high=high) if m is metric else m for m in request.metrics
        ]
        beyond = values.shares[(values.points < low) | (values.points > high)].sum()
        shift = values.cut_below(np.array([low]))[0] - values.cut_above(np.array([high]))[0]
        noise = _deviation(_with_metrics(request, metrics), metric)
        yield ClampChoice(low, high, beyond, shift, noise)


def _deviation(request: Request, metric: Metric) -> float | None:
    (outline,) = plan(request).strategy.outlines()
    size = outline.deviations.get(metric._columns()[0].name)
    return size[0] if size else None


def _stand_in(metric: Metric) -> Metric:
    if isinstance(metric, Ratio) and metric._has_auto_bounds:
        return replace(metric, numerator_bounds=(0, 1), denominator_bounds=(0, 1))
    if isinstance(metric, ClampedMetric) and metric._has_auto_bounds:
        return replace(metric, low=0, high=1)
    return metric


def _with_metrics(request: Request, metrics: Sequence[Metric]) -> Request:
    return replace(request, tables=(replace(request.tables[0], metrics=tuple(metrics)),))


def _tried(largest: int, given: object) -> Sequence[int]:
    """Return a few round limits up to the largest, and the one given."""
    spread = np.geomspace(1, largest, _LIMITS_SHOWN)
    limits = {round(float(f"{limit:.1g}")) for limit in spread[:-1]} | {largest}
    return sorted(
        {min(limit, largest) for limit in limits} | ({given} if isinstance(given, int) else set())
    )


def _ranges(values: ValueShares) -> Iterator[tuple[float, float]]:
    below, above = values.shares.cumsum(), values.shares[::-1].cumsum()
    for tail in _TAILS:
        low = values.starts[np.searchsorted(below, tail)]
        high = values.ends[::-1][np.searchsorted(above, tail)]
        yield rounded_outward(low, high, digits=2)
