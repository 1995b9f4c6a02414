"""The measurements of the method, each with the sensitivity that its aggregate proves."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

from numpy.typing import NDArray

from dpfast.core.aggregates.counts import FULL_WEIGHT
from dpfast.core.aggregates.octaves import OCTAVES
from dpfast.core.aggregates.scaled import NormBound, ScaledBins, ScaledSums
from dpfast.core.budget import Sensitivity
from dpfast.core.measurements.measurement import Measurement, Noisy, Statistic, cells_of
from dpfast.engine.exact import ExactAggregates
from dpfast.engine.outputs import Histogram, Int128Array, Several
from dpfast.engine.sparse import Cells
from dpfast.engine.spec import AggregateSpec, Grouping
from dpfast.estimators.estimate import Reals
from dpfast.sampling import LaplaceNoise
from dpfast.strategies.auto import constants
from dpfast.strategies.auto.histograms import NoisyHistogram
from dpfast.strategies.auto.rounds import Rounds, Scope, Spend

# Finer noise than this is lost in the rounding of the units' masses.
_LEAST_DEVIATION = 1e-9
# Tail tables have fewer levels where they would have more cells than this.
_MOST_LEVELS, _MOST_TAIL_CELLS = 6, 2**20


@dataclass(frozen=True)
class OutputCells(Statistic):
    """Cells that `read` takes from one aggregate's output.

    With `is_tail`, they hold only units that a table leaves out, and use that table's budget.
    """

    aggregate: AggregateSpec[Any]
    size: int
    read: Callable[[Any], NDArray[Any]]
    is_tail: bool = False

    @property
    def width(self) -> int:
        return self.size

    @property
    def aggregates(self) -> tuple[AggregateSpec[Any], ...]:
        return (self.aggregate,)

    def cells(self, exact: ExactAggregates) -> NDArray[Any]:
        return self.read(exact[self.aggregate]).reshape(-1, self.size).T


@dataclass(frozen=True)
class NoisyTable:
    """One table's scaled sums, with a row for each cell of a group, and their noise's sd."""

    cells: Reals
    deviation: float


@dataclass(frozen=True)
class NoisyShape:
    """What was measured under one bound: the tables, and the units that were too large for them.

    A tail table's cells are in units, by sign, level, cell of a group and group.
    """

    tables: list[NoisyTable]
    gaussian: bool
    tail: NoisyHistogram | None = None
    tail_tables: Sequence[NoisyTable | None] = ()

    def without_last_group(self, chosen: Sequence[bool]) -> "NoisyShape":
        def cut(table: NoisyTable, at: int) -> NoisyTable:
            return replace(table, cells=table.cells[..., :-1]) if chosen[at] else table

        tails = [table and cut(table, at) for at, table in enumerate(self.tail_tables)]
        tables = [cut(table, at) for at, table in enumerate(self.tables)]
        return replace(self, tables=tables, tail_tables=tails)


def measure_histogram(
    aggregate: AggregateSpec[Histogram], grouping: Grouping, spend: Spend, is_tail: bool = False
) -> Rounds[NoisyHistogram]:
    """Measure an aggregate to which a unit adds at most FULL_WEIGHT, in the L1 norm."""
    shape = aggregate.zeros(0).values.shape
    cells = OutputCells(aggregate, math.prod(shape), lambda out: out.values, is_tail)
    measurement = _measurement(cells, grouping, FULL_WEIGHT, spend)
    noisy = yield [measurement]
    return _histogram(noisy[measurement], shape, spend.gaussian)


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

    The tables together get the whole budget, and so do the tails, with `tail_shares`. That
    costs it only once, since by `ScaledSums` a unit is either in the tables or in the tails.
    """
    assert sum(shares) <= 1
    assert sum(tail_shares) <= 1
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
    cells = _part(aggregate, 0, width * aggregate.width)
    tables = [
        _measurement(cells, grouping, aggregate.steps, spend.part(share))
        for grouping, share in zip(scope.groupings, shares, strict=True)
    ]
    # A table of one cell has nothing to share out.
    shares = [
        share * (width * groups > 1) for share, groups in zip(shares, scope.groups, strict=True)
    ]
    tails = [
        _tails(scope, aggregate, index, spend.part(part), shares)
        for index, part in enumerate(tail_shares)
        if any(math.isfinite(bound.tail) for bound in parts)
    ]
    noisy = yield [*tables, *(each for tail in tails for each in tail if each)]

    shapes = []
    for index in range(len(parts)):
        shape = NoisyShape(
            [_table(noisy[t], aggregate, index, at) for at, t in enumerate(tables)], l2
        )
        if tails:
            histogram, *others = (noisy[each] if each else None for each in tails[index])
            assert histogram
            tail_tables = [_tail_table(each, levels, width) if each else None for each in others]
            tail = _histogram(histogram, (2, -1), l2)
            shape = replace(shape, tail=tail, tail_tables=tail_tables)
        shapes.append(shape)
    return shapes


def _tails(
    scope: Scope, aggregate: ScaledSums, index: int, spend: Spend, shares: Sequence[Fraction]
) -> list[Measurement | None]:
    """Return one bound's tail histogram, then its tail table for each table that has a share."""
    if any(bound.follows is aggregate.bounds[index] for bound in aggregate.bounds):
        # A mean's weights are placed like its deviations, which keeps the two in proportion.
        shares = [Fraction(0)] * len(shares)
    for_tables = Fraction(constants.TAIL_TABLE_SHARE).limit_denominator(1000) * any(shares)
    sizes = _part(aggregate, 1 + 2 * index, 2 * len(OCTAVES))
    cells = _part(aggregate, 2 + 2 * index, aggregate.tail_width)
    return [
        _measurement(sizes, scope.groupings[0], FULL_WEIGHT, spend.part(1 - for_tables)),
        *(
            _measurement(cells, grouping, FULL_WEIGHT, spend.part(for_tables * share / sum(shares)))
            if share
            else None
            for grouping, share in zip(scope.groupings, shares, strict=True)
        ),
    ]


def _measurement(cells: OutputCells, grouping: Grouping, norm: int, spend: Spend) -> Measurement:
    """Gaussian noise needs `norm` to bound the L2 norm, and Laplace noise the L1 norm."""
    return Measurement(cells, grouping, Sensitivity(norm, norm**2), spend.gaussian, spend.budget)


def _steps(deviation: float) -> int:
    """Choose a grid far finer than the noise, which must stay within the samplers' range."""
    return 1 << min(max(round(34 - math.log2(max(deviation, 1e-30))), 10), 52)


def _part(aggregate: ScaledSums, index: int, size: int) -> OutputCells:
    def read(out: Several) -> NDArray[Any]:
        part = out.parts[index]
        if isinstance(part, Int128Array):
            return cells_of(part)
        assert isinstance(part, Cells | Histogram)
        return part.dense() if isinstance(part, Cells) else part.values

    return OutputCells(aggregate, size, read, is_tail=index > 0)


def _histogram(noisy: Noisy, shape: tuple[int, ...], gaussian: bool) -> NoisyHistogram:
    # Discrete noise narrower than a step is a whole step far more often than its variance suggests.
    noise = noisy.noise
    width = math.sqrt(2) * noise.scale if isinstance(noise, LaplaceNoise) else float(noise.sigma)
    deviation = max(width / FULL_WEIGHT, _LEAST_DEVIATION)
    return NoisyHistogram(noisy.cells.reshape(shape) / FULL_WEIGHT, deviation, gaussian)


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
