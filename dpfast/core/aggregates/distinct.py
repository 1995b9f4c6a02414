"""The distinct values of an item column in each group."""

import math
from dataclasses import dataclass

import numpy as np

from dpfast.core.bounding.quantities import RowCount
from dpfast.engine.contributions import Contributions
from dpfast.engine.sparse import ENTRY_BYTES, ItemSets, distinct_pairs
from dpfast.engine.spec import AggregateSpec

# An odd multiplier and its inverse: multiplying by them modulo 2**64 shuffles words, and undoes it.
_SHUFFLE = 0x9E3779B97F4A7C15
_UNSHUFFLE = pow(_SHUFFLE, -1, 2**64)


@dataclass(frozen=True)
class DistinctItems(AggregateSpec[ItemSets]):
    """A unit contributes at most `max_items` random items of its own to each group it keeps.

    The output is the union of those items. That is not a sum, but a unit's choice depends
    on its own rows alone, so it raises a group's size by at most `max_items`. Null is no item.
    Two items count as one if their keyed 64-bit hashes are equal.

    A unit contributes nothing if it is in `SizeHistogram(RowCount(), above=most_rows)`.
    """

    column: str
    max_items: int
    most_rows: float = math.inf

    def zeros(self, groups: int) -> ItemSets:
        return ItemSets(groups)

    def bytes_for(self, groups: int, rows: int) -> int:
        return ENTRY_BYTES * rows

    def add(self, out: ItemSets, block: Contributions) -> None:
        sizes = RowCount().norms(block).l1
        counts = (sizes <= self.most_rows)[block.pairs.unit]
        # Each unit ranks the items in its own order, so that units pick different ones.
        masks = block.unit_hashes[block.pairs.unit]
        pair, rank = np.empty(0, np.uint32), np.empty(0, np.uint64)
        for rows in block.rows():
            items, has_item = rows.items(self.column)
            has_item = has_item & counts[rows.pair]
            ranks = (items ^ masks[rows.pair]) * np.uint64(_SHUFFLE)
            pair, rank = distinct_pairs(
                np.concatenate([pair, rows.pair[has_item]]), np.concatenate([rank, ranks[has_item]])
            )
            is_low = np.arange(len(pair)) - np.searchsorted(pair, pair) < self.max_items
            pair, rank = pair[is_low], rank[is_low]
        out.add(block.pairs.group[pair], (rank * np.uint64(_UNSHUFFLE)) ^ masks[pair])
