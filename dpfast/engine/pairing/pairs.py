"""The first stage: give each row its group, and find each unit's distinct groups, its pairs."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np

from dpfast.engine.arithmetic import add_ones
from dpfast.engine.arrays import Array, Scratch, lazy
from dpfast.engine.blocks import Block, Part
from dpfast.engine.contributions import Pairs
from dpfast.engine.encoding.dictionary import Dictionary
from dpfast.engine.encoding.groups import NO_GROUP
from dpfast.engine.encoding.hashing import mixed
from dpfast.engine.pairing.stage import PartRows, Stage
from dpfast.engine.reordering import gather
from dpfast.runtime.jit import kernel, u64


class LatestPairs:
    """One thread's table of each group's latest pair.

    Pairs are numbered on from one use to the next, so the table seldom has to be cleared.
    """

    def __init__(self, groups: int) -> None:
        self.table = np.zeros(groups, np.uint32)
        self._next = 1

    def reserve(self, pairs: int) -> int:
        """Return the first of these many numbers, which are above all in the table."""
        if self._next + pairs >= 2**32:
            self.table.fill(0)
            self._next = 1
        self._next += pairs
        return self._next - pairs


class Grouped(Stage):
    """All rows of `parts()` that have a group, with no limit."""

    def __init__(
        self,
        block: Block,
        parts: Callable[[], Iterable[Part]],
        group_of: Callable[[Part], Array],
        key_hashes: Callable[[], Array],
        latest: LatestPairs,
    ) -> None:
        super().__init__(block, key_hashes)
        self._parts, self._group_of, self._latest = parts, group_of, latest

    def _rows(self) -> Iterator[PartRows]:
        for whole in self._parts():
            part, group = whole, self._group_of(whole)
            if group.max(initial=0) == NO_GROUP:
                places = np.flatnonzero(group != NO_GROUP).astype(np.uint32)
                part, group = whole.take(places), gather(group, places, whole.scratch)
            yield PartRows(part, partial(np.asarray, group), partial(self._pair_of, group))

    def _pairs(self) -> Pairs:
        return self._streamed[0] if self.block.is_streamed else self._paired[0]

    def _pair_of(self, group: Array) -> Array:
        if not self.block.is_streamed:
            return self._paired[1]
        pair = np.empty_like(group)
        self._streamed[1].find(*_words(group), pair)
        return pair

    @lazy
    def _paired(self) -> tuple[Pairs, Array]:
        """The pairs of a block in one part, and each row's pair."""
        (rows,) = self.rows()
        size, scratch = rows.part.size, self.block.scratch
        starts, pair, group = scratch(len(rows.part.starts)), scratch(size), scratch(size + 1)
        latest, base = self._latest.table, self._latest.reserve(size)
        count = _pair_up(rows.part.starts, rows.group, latest, base, pair, starts, group)
        return Pairs(starts, group[:count], partial(_counted, pair, count, scratch)), pair

    @lazy
    def _streamed(self) -> tuple[Pairs, Dictionary]:
        """The pairs of one large unit, and the table that numbers them."""
        table, groups, sizes = Dictionary(0), [np.empty(0, np.uint32)], np.zeros(0, np.int64)
        for rows in self.rows():
            known, pair = table.size, np.empty_like(rows.group)
            table.encode(*_words(rows.group), pair)
            groups.append(rows.group[table.first[known : table.size]])
            if len(sizes) < table.size:
                sizes = np.pad(sizes, (0, 2 * table.size - len(sizes)))
            add_ones(sizes, pair)
        starts = np.array([0, table.size], np.uint32)
        return Pairs(starts, np.concatenate(groups), lambda: sizes[: table.size]), table


def _counted(pair: Array, pairs: int, scratch: Scratch) -> Array:
    rows = scratch.zeros(pairs, np.int64)
    add_ones(rows, pair)
    return rows


def _words(group: Array) -> tuple[Array, Array]:
    hashes = mixed(group.astype(np.int64), np.uint64(0), np.empty(len(group), np.uint64))
    return hashes, np.empty((0, len(group)), np.uint64)


@kernel
def _pair_up(
    row_starts: Array,
    row_group: Array,
    latest: Array,
    base: int,
    pair: Array,
    starts: Array,
    group: Array,
) -> int:
    """A row's pair is its group's latest, if this unit made that one, and otherwise a new one."""
    count = np.int64(0)
    for unit in range(len(row_starts) - 1):
        starts[unit] = first = count
        for i in range(u64(row_starts[unit]), u64(row_starts[unit + 1])):
            code = row_group[i]
            known = np.int64(latest[code]) - base
            is_new = (known - first) >> 63  # All ones or 0: a branch would be unpredictable.
            known += (count - known) & is_new
            latest[code], pair[i], group[u64(count)] = known + base, known, code
            count -= is_new
    starts[-1] = count
    return int(count)
