"""Sums in which each unit's whole vector is scaled down to a norm."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from dpfast.core.aggregates.counts import FULL_WEIGHT
from dpfast.core.aggregates.octaves import add_sizes, no_sizes
from dpfast.core.bounding.quantities import Amounts, Quantity, pair_counts
from dpfast.engine.arrays import Array
from dpfast.engine.contributions import Contributions
from dpfast.engine.outputs import Int128Array, Output, OverallCounts, Several
from dpfast.engine.sparse import Cells
from dpfast.engine.spec import AggregateSpec

# Each level of a tail table stands for units this many times as large as the one before.
LEVEL_RATIO = 4
# The exact check rounds up. With this margin, a unit that was scaled down passes it at once.
_L2_MARGIN = 1 + 2.0**-26


@dataclass(frozen=True)
class NormBound:
    """A quantity, and the norm that a unit may have in each grouping, in the scan's order.

    A unit is first scaled by its factor for `follows`. It is in the tail if its size is then above
    `tail`. It gets one factor for all groupings, the least that any needs.
    """

    quantity: Quantity
    norms: tuple[float, ...]
    tail: float = math.inf
    follows: "NormBound | None" = None


@dataclass(frozen=True)
class Scaled(Quantity):
    """A quantity after the L1 scaling of another, in one grouping."""

    quantity: Quantity
    by: NormBound

    def amounts(self, block: Contributions) -> Amounts:
        factor = _Scaling(self.by, [block], l2=False).factors[block.pairs.unit]
        return Amounts(*(each * factor for each in self.quantity.amounts(block)))


@dataclass(frozen=True)
class ScaledSums(AggregateSpec[Several]):
    """The output is each group's cells, then for each bound a tail histogram and a tail table.

    With one bound, a group has one cell in which the norm is `steps`; with `signs_apart`, a cell
    for each sign. With two bounds the cells are (a + b) / 2 and (a - b) / 2. Their L1 norm is the
    sum of max(|a|, |b|), so two quantities of much the same shape cost little more than one.

    A unit is either in the cells or, if any bound has it in its tail, in all the tail outputs:

    - In each grouping its cells have a norm, L1 or with `l2` L2, of at most `steps`.
    - A tail histogram is a `SizeHistogram`, and only the first grouping has one.
    - A tail table counts units by group, sign and level: see `level_weights`. A unit is divided
      among its groups like its amounts. In each grouping its norm there is at most FULL_WEIGHT.
    """

    bounds: tuple[NormBound, ...]
    l2: bool
    steps: int
    # Identifies the groupings, so that equal bounds on different groupings do not compare equal.
    tables: tuple[int, ...]
    signs_apart: bool = False
    levels: int = 1

    @property
    def width(self) -> int:
        return len(self.bounds) + self.signs_apart

    @property
    def tail_width(self) -> int:
        return 2 * self.levels

    def zeros(self, groups: int) -> Several:
        tails = ((no_sizes(), Cells(groups, self.tail_width)) for _ in self.bounds)
        return Several([self._no_cells(groups), *(part for tail in tails for part in tail)])

    def add_all(self, outs: Sequence[Several], blocks: Sequence[Contributions]) -> None:
        from dpfast.core.bounding.norm import shrink_to_norm

        scalings = [_Scaling(bound, blocks, self.l2) for bound in self.bounds]
        in_tail = np.logical_or.reduce([scaling.is_large for scaling in scalings])
        for scaling in scalings:
            scaling.factors[in_tail] = 0
        for index, (out, block) in enumerate(zip(outs, blocks, strict=True)):
            whole = self._proposed(scalings, index, block)
            shrink_to_norm(block.pairs.starts, whole, self.steps, self.l2)
            self._add_cells(out.parts[0], block, whole)
        if in_tail.any():
            self._add_tails(outs, blocks, scalings, np.flatnonzero(in_tail))

    def _add_tails(
        self,
        outs: Sequence[Several],
        blocks: Sequence[Contributions],
        scalings: Sequence["_Scaling"],
        units: Array,
    ) -> None:
        from dpfast.core.bounding.norm import shrink_to_norm

        for place, scaling in enumerate(scalings):
            histogram, sizes = outs[0].parts[1 + 2 * place], scaling.sizes[units]
            assert isinstance(histogram, OverallCounts)
            add_sizes(histogram, sizes, scaling.totals[units])
            weights = level_weights(sizes, scaling.bound.tail, self.levels)
            weights *= FULL_WEIGHT / 2 / np.maximum(sizes, 2.0**-960)
            for out, block, amounts in zip(outs, blocks, scaling.amounts, strict=True):
                firsts = block.pairs.starts[units].astype(np.int64)
                counts = block.pairs.starts[units + 1] - firsts
                starts = np.append(0, counts.cumsum())
                pairs = np.repeat(firsts - starts[:-1], counts) + np.arange(starts[-1])
                net, gross = amounts.net[pairs], np.abs(amounts.signed_gross[pairs])
                # Compute only the (sign, level) cells that some unit contributes to.
                signs = [each for each in enumerate((gross + net, gross - net)) if each[1].any()]
                used = list(product(signs, np.flatnonzero(weights.any(axis=1))))
                whole = np.empty((len(pairs), len(used)), np.int64)
                for column, ((_, own), level) in zip(whole.T, used, strict=True):
                    column[:] = (own * np.repeat(weights[level], counts)).clip(0, FULL_WEIGHT)
                shrink_to_norm(starts.astype(np.uint32), whole, FULL_WEIGHT, self.l2)
                cells = [sign * self.levels + level for (sign, _), level in used]
                table = out.parts[2 + 2 * place]
                assert isinstance(table, Cells)
                self._add_tail_cells(table, block, pairs, dict(zip(cells, whole.T, strict=True)))

    def _add_tail_cells(
        self, out: Cells, block: Contributions, pairs: Array, columns: dict[int, Array]
    ) -> None:
        for cell, amounts in columns.items():
            used = np.flatnonzero(amounts != 0)
            out.add(block.pairs.group[pairs[used]], np.full(len(used), cell), amounts[used])

    def _proposed(self, scalings: list["_Scaling"], index: int, block: Contributions) -> Array:
        from dpfast.core.bounding.norm import scale_one, scale_two

        parts = []
        for scaling in scalings:
            amounts = scaling.amounts[index]
            in_steps = scaling.factors / scaling.bound.norms[index] * (self.steps / self.width)
            parts += [(amounts.gross, in_steps)] if self.signs_apart else []
            parts += [(amounts.net, in_steps)]
        cells = block.scratch(len(block.pairs.group) * self.width, np.int64)
        if self.width == 1:
            scale_one(block.pairs.starts, *parts[0], cells)
        else:
            scale_two(block.pairs.starts, *parts[0], *parts[1], cells)
        return cells.reshape(-1, self.width)

    def _no_cells(self, groups: int) -> Output:
        return Int128Array.zeros(groups, self.width)

    def _add_cells(self, out: Output, block: Contributions, whole: Array) -> None:
        assert isinstance(out, Int128Array)
        out.add(block.pairs.group, whole)


@dataclass(frozen=True, kw_only=True)
class ScaledBins(ScaledSums):
    """Like `ScaledSums` with one bound, but a pair's cell is shared out evenly among its values.

    The shares are rounded down and not negative, so neither norm grows. Bins are as in `Bins`.
    """

    column: str
    edges: tuple[float, ...]

    @property
    def tail_width(self) -> int:
        return self.levels * (len(self.edges) + 1)

    def _no_cells(self, groups: int) -> Output:
        return Cells(groups, len(self.edges) + 1)

    def _add_cells(self, out: Output, block: Contributions, whole: Array) -> None:
        from dpfast.engine.arithmetic import bins_of

        assert isinstance(out, Cells)
        shares = np.abs(whole[:, 0]) // np.maximum(pair_counts(block, self.column), 1)
        for rows in block.rows():
            out.add(rows.group, bins_of(rows.numbers(self.column), self.edges), shares[rows.pair])

    def _add_tail_cells(
        self, out: Cells, block: Contributions, pairs: Array, columns: dict[int, Array]
    ) -> None:
        """Counts have no negative part, so the table has only the levels of the first sign."""
        from dpfast.engine.arithmetic import bins_of

        counts = np.maximum(pair_counts(block, self.column)[pairs], 1)
        shares = {level: np.abs(amounts) // counts for level, amounts in columns.items()}
        places = np.full(len(block.pairs.group), -1)
        places[pairs] = np.arange(len(pairs))
        for rows in block.rows():
            values, place = rows.numbers(self.column), places[rows.pair]
            own = np.flatnonzero((place >= 0) & ~np.isnan(values))
            bins = bins_of(values[own], self.edges)
            for level, share in shares.items():
                cells = bins + level * (len(self.edges) + 1)
                out.add(rows.group[own], cells, share[place[own]])


def level_weights(sizes: Array, first: float, levels: int) -> Array:
    """Divide each unit between the two levels around its size, and return a row for each level.

    Level j stands for the size first * LEVEL_RATIO**j. The weights keep a unit's mean size, except
    that the last level also takes all that are larger.
    """
    points = np.append(0, max(first, 2.0**-900) * float(LEVEL_RATIO) ** np.arange(levels))
    gaps = np.diff(points)[:, np.newaxis]
    reached = (sizes - points[:-1, np.newaxis]).clip(0, gaps) / gaps
    return np.asarray(-np.diff(reached, axis=0, append=0))


class _Scaling:
    """Each unit's factor under one bound, and whether it is too large for that bound."""

    def __init__(self, bound: NormBound, blocks: Sequence[Contributions], l2: bool) -> None:
        self.bound = bound
        self.amounts = [bound.quantity.amounts(block) for block in blocks]
        self.factors = np.ones(blocks[0].units)
        if bound.follows:
            self.factors = _Scaling(bound.follows, blocks, l2).factors
        self.sizes, _, self.totals = bound.quantity.norms(blocks[0])
        self.is_large = self.sizes * self.factors > bound.tail
        for block, limit in zip(blocks, bound.norms, strict=True):
            # The gross amounts add up over groups, so the L1 norm is the same in every grouping.
            norm = bound.quantity.norms(block).l2 * _L2_MARGIN if l2 else self.sizes
            np.minimum(self.factors, limit / np.maximum(norm, limit), out=self.factors)
