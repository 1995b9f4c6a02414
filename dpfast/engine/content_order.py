"""An order of a unit's rows that depends on what they hold, and not on how they arrived.

Rows are ordered by a hash of their numbers, items and filters. Two rows of one group that agree in
all of these count alike in every aggregate, so it does not matter which comes first.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from dpfast.engine.arrays import Array
from dpfast.engine.chunks import FILTER, ITEM, NUMBER
from dpfast.engine.encoding.hashing import mixed
from dpfast.engine.tuning import TUNING
from dpfast.runtime.jit import kernel

Columns: TypeAlias = Mapping[str, Array]
# Reads some rows back: their columns, and their number.
Stored: TypeAlias = Callable[[], tuple[Columns, int]]

_WAYS = 16
_INSERTION_SORT_ROWS = 48


def content_names(names: Iterable[str]) -> list[str]:
    return sorted(name for name in names if name.startswith((NUMBER, ITEM, FILTER)))


def content_hashes(columns: Sequence[Array], unit_hashes: Array) -> Array:
    """Start from the keyed hash of each row's unit, so that no one can make two rows tie."""
    hashes = unit_hashes.copy()
    for column in columns:
        words = column.view(np.uint64) if column.itemsize == 8 else column
        mixed(hashes + words, np.uint64(0), hashes)
    return hashes


def content_order(columns: Sequence[Array], unit: Array, unit_hashes: Array) -> Array:
    """Return the indices of all rows, with each unit's in order. `unit` must not fall."""
    hashes, most = content_hashes(columns, unit_hashes[unit]), _INSERTION_SORT_ROWS
    if (unit[most:] == unit[:-most]).any():
        return np.argsort(hashes)
    order = np.empty(len(hashes), np.int64)
    _insertion_sort(unit, hashes, order)
    return order


def sorted_by_content(
    parts: Sequence[Stored], unit_hash: Array, store: Callable[[Columns, int], Stored]
) -> Iterator[Stored]:
    """Sort more rows than fit in memory: split the range of their hashes until each piece fits."""

    def hashed() -> Iterator[tuple[Columns, Array]]:
        for columns, size in (part() for part in parts):
            content = [columns[name] for name in content_names(columns)]
            yield columns, content_hashes(content, np.repeat(unit_hash, size))

    ranges = [(int(hashes.min()), int(hashes.max()), len(hashes)) for _, hashes in hashed()]
    lows, highs, sizes = zip(*ranges, strict=True) if ranges else ((0,), (0,), (0,))
    if min(lows) == max(highs):
        yield from parts
    elif sum(sizes) <= TUNING.sorted_at_once:
        columns, all_hashes = zip(*hashed(), strict=True)
        order = np.argsort(np.concatenate(all_hashes))
        whole = {name: np.concatenate([c[name] for c in columns])[order] for name in columns[0]}
        yield store(whole, len(order))
    else:
        width = np.uint64((max(highs) - min(lows)) // _WAYS + 1)
        pieces: list[list[Stored]] = [[] for _ in range(_WAYS)]
        for own, hashes in hashed():
            ways = (hashes - np.uint64(min(lows))) // width
            for way in np.unique(ways):
                rows = np.flatnonzero(ways == way)
                pieces[way].append(store({name: own[name][rows] for name in own}, len(rows)))
        for piece in pieces:
            yield from sorted_by_content(piece, unit_hash, store)


@kernel
def _insertion_sort(unit: Array, hashes: Array, order: Array) -> None:
    for i in range(len(unit)):
        at = i
        while at and unit[at - 1] == unit[i] and hashes[order[at - 1]] > hashes[i]:
            order[at] = order[at - 1]
            at -= 1
        order[at] = i
