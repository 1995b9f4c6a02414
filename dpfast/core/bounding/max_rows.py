"""The limit on a unit's rows in one group.

Each row is kept with probability (rows wanted) / (rows left), by a hash of the pair's id and key
and the rows left. That keeps exactly min(rows, limit), each subset as likely as any other (Knuth's
selection sampling). Nothing here looks at another unit, and the rows may come in many parts.

Rows are visited in order of content, so the choice does not depend on the input order.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from dpfast.engine.arrays import Array
from dpfast.engine.content_order import content_order
from dpfast.engine.contributions import Pairs
from dpfast.engine.pairing.stage import PartRows, Stage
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
        is_over, hashes = wanted < left, (self.block.unit_hashes, self.key_hashes())
        for rows in self._before.rows():
            scratch, size = rows.part.scratch, rows.part.size
            is_kept, pair, places = scratch(size, np.bool_), scratch(size), scratch(size)
            over = places[: _find_over(is_over, rows.pair, is_kept, places)]
            unit = scratch(len(over))
            _find_units(rows.part.starts, over, unit)
            order = self._in_order(rows, over, unit)
            _pick(over[order], unit[order], rows.pair, pairs.group, *hashes, wanted, left, is_kept)
            count = _compact(is_kept, rows.pair, pair, places)
            group = partial(gather, pairs.group, pair[:count], scratch)
            yield PartRows(rows.part.take(places[:count]), group, partial(np.asarray, pair[:count]))

    def _in_order(self, rows: PartRows, places: Array, unit: Array) -> Array | slice:
        """Return the order in which to decide these rows. A streamed unit is sorted already."""
        if self.block.is_streamed or not self.block.content:
            return slice(None)
        columns = [*map(rows.part.take(places).column, self.block.content)]
        return content_order(columns, unit, self.block.unit_hashes)


@kernel
def _find_over(is_over: Array, pair: Array, is_kept: Array, places: Array) -> int:
    """List the rows of pairs that are over the limit, and keep the others."""
    count = 0
    for i in range(len(pair)):
        places[u64(count)], is_kept[i] = i, not is_over[pair[i]]
        count += is_over[pair[i]]
    return count


@kernel
def _find_units(starts: Array, places: Array, unit: Array) -> None:
    own = u64(0)
    for i in range(len(places)):
        while starts[own + u64(1)] <= places[i]:
            own += u64(1)
        unit[i] = own


@kernel
def _pick(
    rows: Array,
    unit: Array,
    pair: Array,
    group: Array,
    ids: Array,
    keys: Array,
    wanted: Array,
    left: Array,
    is_kept: Array,
) -> None:
    for at in range(len(rows)):
        i, own = rows[at], pair[rows[at]]
        seed, remaining = mix(ids[unit[at]] + keys[group[own]]), u64(left[own])
        draw = high_product(mix(seed + remaining * u64(0x9E3779B97F4A7C15)), remaining)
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
