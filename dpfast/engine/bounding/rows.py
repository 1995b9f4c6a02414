"""The limit on a unit's rows in one group.

Each row is kept with probability (rows wanted) / (rows left), by a hash of the pair's rank and the
rows left. That keeps exactly min(rows, limit), each subset as likely as any other (Knuth's
selection sampling). Nothing here looks at another unit, and the rows may come in many parts.

The rows are visited in the order of their content, so the choice does not depend on how they came.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from dpfast.engine.arrays import Array
from dpfast.engine.bounding.stage import PartRows, Stage
from dpfast.engine.content_order import content_order
from dpfast.engine.contributions import Pairs
from dpfast.engine.reordering import gather
from dpfast.runtime.jit import high_product, kernel, mix, u64


def within_max_rows(before: Stage, limit: int) -> Stage:
    if limit >= int(before.pairs.rows.max(initial=0)):
        return before
    return _RowLimit(before, limit)


class _RowLimit(Stage):
    def __init__(self, before: Stage, limit: int) -> None:
        super().__init__(before.block, before.key_hashes)
        self._before, self._limit = before, limit

    def _pairs(self) -> Pairs:
        pairs = self._before.pairs
        return Pairs(pairs.starts, pairs.group, partial(np.minimum, pairs.rows, self._limit))

    def _rows(self) -> Iterator[PartRows]:
        pairs = self._before.pairs
        wanted, left = np.minimum(pairs.rows, self._limit), pairs.rows.copy()
        is_whole = (wanted == left).astype(np.uint32)
        for rows in self._before.rows():
            scratch = rows.part.scratch
            pair, places = scratch(rows.part.size), scratch(rows.part.size)
            is_kept = gather(is_whole, rows.pair, scratch)
            _pick(self._in_order(rows, is_kept), rows.pair, self.ranks, wanted, left, is_kept)
            count = _compact(is_kept, rows.pair, pair, places)
            group = partial(gather, pairs.group, pair[:count], scratch)
            yield PartRows(rows.part.take(places[:count]), group, partial(np.asarray, pair[:count]))

    def _in_order(self, rows: PartRows, is_kept: Array) -> Array:
        """Return the rows that are still to be decided. A streamed unit is sorted already."""
        places = np.flatnonzero(is_kept == 0).astype(np.uint32)
        if self.block.is_streamed or not self.block.content:
            return places
        own = rows.part.take(places)
        columns = [*map(own.column, self.block.content)]
        return np.asarray(places[content_order(columns, own.starts, self.block.unit_hashes)])


@kernel
def _pick(
    order: Array, pair: Array, rank: Array, wanted: Array, left: Array, is_kept: Array
) -> None:
    for i in order:
        own = pair[i]
        remaining = u64(left[own])
        draw = high_product(mix(rank[own] + remaining * u64(0x9E3779B97F4A7C15)), remaining)
        is_kept[i] = draw < u64(wanted[own])
        wanted[own] -= is_kept[i]
        left[own] -= 1


@kernel
def _compact(is_kept: Array, pair: Array, pair_out: Array, places: Array) -> int:
    count = 0
    for i in range(len(pair)):
        pair_out[u64(count)], places[u64(count)] = pair[i], i
        count += is_kept[i]
    return count
