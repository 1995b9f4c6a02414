"""The limit on a unit's groups.

A unit keeps the groups whose rank is below its (limit + 1)-th lowest. That is at most `limit` of
them, whatever ties there are and in whatever order they come. Nothing here looks at another unit.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from dpfast.engine.arrays import Array, Scratch, lazy
from dpfast.engine.contributions import Pairs
from dpfast.engine.pairing.stage import PartRows, Stage
from dpfast.engine.reordering import gather
from dpfast.runtime.jit import kernel, u64

_ABOVE_ALL_RANKS = 2**63


def within_max_groups(before: Stage, limit: int) -> Stage:
    if limit >= before.pairs.per_unit.max(initial=0):
        return before
    return _GroupLimit(before, limit)


def choose_groups(starts: Array, ranks: Array, limit: int, scratch: Scratch) -> tuple[Array, Array]:
    """Return the indices of at most `limit` pairs of each unit, and the units' starts in them."""
    chosen, kept_starts = scratch(len(ranks)), scratch(len(starts))
    return chosen[: _choose(starts, ranks, limit, chosen, kept_starts)], kept_starts


class _GroupLimit(Stage):
    def __init__(self, before: Stage, limit: int) -> None:
        super().__init__(before.block, before.key_hashes)
        self._before, scratch = before, before.block.scratch
        self._chosen, self._starts = choose_groups(
            before.pairs.starts, before.ranks, limit, scratch
        )

    def _pairs(self) -> Pairs:
        pairs, chosen, scratch = self._before.pairs, self._chosen, self.block.scratch
        group = gather(pairs.group, chosen, scratch)
        return Pairs(self._starts, group, lambda: gather(pairs.rows, chosen, scratch))

    @lazy
    def size(self) -> int:
        return int(self.pairs.rows.sum())

    def _rows(self) -> Iterator[PartRows]:
        numbers = self.block.scratch.zeros(len(self._before.pairs.group))
        _number(self._chosen, numbers)
        for rows in self._before.rows():
            scratch = rows.part.scratch
            pair, places = scratch(rows.part.size), scratch(rows.part.size)
            count = _rows_of_chosen(numbers, rows.pair, pair, places)
            group = partial(gather, self.pairs.group, pair[:count], scratch)
            yield PartRows(rows.part.take(places[:count]), group, partial(np.asarray, pair[:count]))


@kernel
def _choose(starts: Array, rank: Array, limit: int, chosen: Array, kept_starts: Array) -> int:
    count = 0
    for unit in range(len(starts) - 1):
        start, stop = u64(starts[unit]), u64(starts[unit + 1])
        if limit < 4:
            bar = _low_rank(rank, start, stop, limit)
        else:
            bar = _bar_by_search(rank, start, stop, limit)
        kept_starts[unit] = count
        for i in range(start, stop):
            chosen[u64(count)] = i
            count += rank[i] < bar
    kept_starts[-1] = count
    return count


@kernel
def _low_rank(rank: Array, start: int, stop: int, limit: int) -> Any:
    """Return the (limit + 1)-th lowest rank. The four lowest stay in registers, in order."""
    a = b = c = d = u64(_ABOVE_ALL_RANKS)
    for i in range(start, stop):
        a, value = min(a, rank[i]), max(a, rank[i])
        b, value = min(b, value), max(b, value)
        c, value = min(c, value), max(c, value)
        d = min(d, value)
    return b if limit == 1 else c if limit == 2 else d


@kernel
def _bar_by_search(rank: Array, start: int, stop: int, limit: int) -> Any:
    """Return a threshold that keeps the same ranks as the (limit + 1)-th lowest would.

    At most `limit` ranks are ever below `low`. Ranks are uniform, so interpolation takes few steps.
    """
    low, high, below_low, below_high = u64(0), u64(_ABOVE_ALL_RANKS), 0, np.int64(stop - start)
    if below_high <= limit:
        return high
    while below_low < limit and high - low > u64(1):
        part = (limit - below_low + 0.5) / (below_high - below_low + 1)
        middle = low + min(max(u64((high - low) * part), u64(1)), high - low - u64(1))
        below = 0
        for i in range(start, stop):
            below += rank[i] < middle
        if below <= limit:
            low, below_low = middle, below
        else:
            high, below_high = middle, np.int64(below)
    return low


@kernel
def _number(chosen: Array, numbers: Array) -> None:
    """Number the chosen pairs from 1."""
    for i in range(len(chosen)):
        numbers[chosen[i]] = i + 1


@kernel
def _rows_of_chosen(numbers: Array, pair: Array, pair_out: Array, places: Array) -> int:
    count = 0
    for i in range(len(pair)):
        number = numbers[pair[i]]
        pair_out[u64(count)], places[u64(count)] = number - 1, i
        count += number != 0
    return count
