"""Ask for histograms and scaled sums, and convert their noisy cells to the units of the data."""

import math
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any

from dpfast.core.aggregates.counts import FULL_WEIGHT
from dpfast.core.aggregates.octaves import Concentration, SizeHistogram
from dpfast.core.aggregates.profiles import ValueProfile
from dpfast.core.aggregates.scaled import NormBound, ScaledBins, ScaledSums
from dpfast.core.budget import Spend
from dpfast.core.measurements.measurement import Measurement, Noisy
from dpfast.core.measurements.unbounded import ScaledTables, UnitHistogram
from dpfast.estimators.scaled import constants
from dpfast.estimators.scaled.histograms import NoisyHistogram
from dpfast.estimators.scaled.scope import Scope
from dpfast.estimators.scaled.shapes import NoisyShape, NoisyTable
from dpfast.strategies.auto.rounds import Rounds

# Finer noise than this is lost in the rounding of the units' masses.
_LEAST_DEVIATION = 1e-9
# Tail tables have fewer levels where they would have more cells than this.
_MOST_LEVELS, _MOST_TAIL_CELLS = 6, 2**20


def measure_histogram(
    aggregate: SizeHistogram | Concentration | ValueProfile, table: int, spend: Spend
) -> Rounds[NoisyHistogram]:
    statistic = UnitHistogram(aggregate)
    measurement = Measurement(statistic, table, spend)
    (noisy,) = (yield [measurement])[measurement]
    return histogram_of(noisy, statistic.shape)


def measure_shapes(
    scope: Scope,
    bounds: Sequence[NormBound],
    spend: Spend,
    shares: Sequence[Fraction] = (Fraction(1),),
    *,
    tail_shares: Sequence[Fraction] = (Fraction(1),),
    signs_apart: bool = False,
    bins: tuple[str, tuple[float, ...]] | None = None,
) -> Rounds[list[NoisyShape]]:
    """Measure one or two bounds in every table, with `shares` of the budget, and their tails.

    The tails divide the same budget again, by `tail_shares`: see `ScaledTables`.
    """
    parts, l2, width = tuple(bounds), spend.gaussian, len(bins[1]) + 1 if bins else 1
    levels = min(max(_MOST_TAIL_CELLS // (2 * width * max(sum(scope.groups), 1)), 1), _MOST_LEVELS)
    common: dict[str, Any] = {"levels": levels, "limits": scope.limits}
    aggregate: ScaledSums
    if bins:
        aggregate = ScaledBins(
            parts, l2, FULL_WEIGHT, scope.tables, column=bins[0], edges=bins[1], **common
        )
    else:
        steps = _steps(spend.part(min(shares)).deviation)
        aggregate = ScaledSums(parts, l2, steps, scope.tables, signs_apart, **common)
    # A tail table of one cell would tell nothing.
    placed = [s * (width * groups > 1) for s, groups in zip(shares, scope.groups, strict=True)]
    tails = tuple(
        _tail_shares(aggregate, index, share, placed)
        for index, share in enumerate(tail_shares)
        if any(math.isfinite(bound.tail) for bound in parts)
    )
    measurement = Measurement(ScaledTables(aggregate, tuple(shares), tails), scope.tables[0], spend)
    blocks = iter((yield [measurement])[measurement])

    tables, shapes = [next(blocks) for _ in shares], []
    for index in range(len(parts)):
        shape = NoisyShape([_table(t, aggregate, index, at) for at, t in enumerate(tables)], l2)
        if tails:
            tail = histogram_of(next(blocks), (2, -1))
            own = [
                _tail_table(next(blocks), levels, width) if s else None for s in tails[index][1:]
            ]
            shape = replace(shape, tail=tail, tail_tables=own)
        shapes.append(shape)
    return shapes


def _tail_shares(
    aggregate: ScaledSums, index: int, whole: Fraction, tables: Sequence[Fraction]
) -> tuple[Fraction, ...]:
    """Divide one bound's share between its tail histogram and its tail table in each table."""
    # A mean's weights reuse the tail table of its deviations, so they need none of their own.
    is_followed = any(bound.follows is aggregate.bounds[index] for bound in aggregate.bounds)
    if is_followed or not any(tables):
        return whole, *[Fraction(0)] * len(tables)
    for_tables = whole * Fraction(constants.TAIL_TABLE_SHARE).limit_denominator(1000)
    return whole - for_tables, *(for_tables * share / sum(tables) for share in tables)


def _steps(deviation: float) -> int:
    """Choose a grid far finer than the noise, which must stay within the samplers' range."""
    return 1 << min(max(round(34 - math.log2(max(deviation, 1e-30))), 10), 52)


def histogram_of(noisy: Noisy, shape: tuple[int, ...]) -> NoisyHistogram:
    # Use the continuous sd: very narrow discrete noise is nonzero more often than its sd suggests.
    deviation = max(noisy.continuous_deviation / FULL_WEIGHT, _LEAST_DEVIATION)
    return NoisyHistogram(noisy.cells.reshape(shape) / FULL_WEIGHT, deviation, noisy.gaussian)


def _tail_table(noisy: Noisy, levels: int, width: int) -> NoisyTable:
    signs = len(noisy.cells) // (levels * width)
    cells = noisy.cells.reshape(signs, levels, width, noisy.cells.shape[1]) / FULL_WEIGHT
    return NoisyTable(cells, max(noisy.deviation / FULL_WEIGHT, _LEAST_DEVIATION))


def _table(noisy: Noisy, aggregate: ScaledSums, index: int, table: int) -> NoisyTable:
    step = aggregate.bounds[index].norms[table] / aggregate.steps
    cells, deviation = noisy.cells * step, noisy.deviation * step
    if len(aggregate.bounds) == 1:
        return NoisyTable(cells, deviation)
    return NoisyTable(cells[:1] + (-1) ** index * cells[1:], deviation * math.sqrt(2))
