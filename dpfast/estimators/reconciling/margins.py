"""Which margins tables share, worked out from their keys.

An axis is one list or table of keys, such as the sexes, or the cities with their countries. A
level is a way to group an axis's rows, such as by country. A table takes one level of each axis,
and its cells are every combination of their groups. The cross of all the axes is never built.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Labels = NDArray[np.int64]
Levels = tuple[int, ...]
"""A level for each axis. Level 0 puts all of the axis in one group."""


class Axis:
    """The levels of one key table. Two column sets that group its rows alike are one level."""

    def __init__(self, rows: int) -> None:
        self.labels: list[Labels] = [np.zeros(rows, np.int64)]
        self.sizes = [1]
        self._shared: dict[tuple[int, int], int] = {}

    def level(self, labels: Labels) -> int:
        """Return the level that groups the rows as `labels` does, adding it if it is new."""
        _, first, dense = np.unique(labels, return_index=True, return_inverse=True)
        in_order_of_appearance = np.argsort(np.argsort(first))[dense]
        for index, known in enumerate(self.labels):
            if np.array_equal(known, in_order_of_appearance):
                return index
        self.labels.append(in_order_of_appearance)
        self.sizes.append(len(first))
        return len(self.labels) - 1

    def shared(self, a: int, b: int) -> int:
        """Return the finest level whose groups are unions of groups of both `a` and `b`."""
        if a == b or not a or not b:
            return min(a, b)
        if (a, b) not in self._shared:
            from scipy.sparse import coo_array
            from scipy.sparse.csgraph import connected_components

            size = self.sizes[a] + self.sizes[b]
            ends = (self.labels[a], self.sizes[a] + self.labels[b])
            graph = coo_array((np.ones(len(ends[0])), ends), shape=(size, size))
            components = connected_components(graph, directed=False)[1]
            level = self.level(components[self.labels[a]].astype(np.int64))
            self._shared[a, b] = self._shared[b, a] = level
        return self._shared[a, b]

    def parents(self, fine: int, coarse: int) -> Labels:
        """Return, for each group of `fine`, the group of `coarse` that holds it."""
        parents = np.empty(self.sizes[fine], np.int64)
        parents[self.labels[fine]] = self.labels[coarse]
        return parents


class Margins:
    """Several axes. A table's cells are numbered with the last axis changing fastest."""

    def __init__(self, axes: Sequence[Axis]) -> None:
        self.axes = axes

    def size(self, levels: Levels) -> int:
        return math.prod(axis.sizes[level] for axis, level in zip(self.axes, levels, strict=True))

    def shared(self, a: Levels, b: Levels) -> Levels:
        """Return the finest margin that can be added up from either table."""
        return tuple(axis.shared(i, j) for axis, i, j in zip(self.axes, a, b, strict=True))

    def refines(self, fine: Levels, coarse: Levels) -> bool:
        return self.shared(fine, coarse) == coarse

    def parents(self, fine: Levels, coarse: Levels) -> Labels:
        """Return, for each cell of `fine`, the cell of `coarse` that holds it."""
        cells = np.zeros(1, np.int64)
        for axis, i, j in zip(self.axes, fine, coarse, strict=True):
            if i:
                cells = np.add.outer(cells * axis.sizes[j], axis.parents(i, j)).ravel()
        return cells

    def links(self, tables: Sequence[Levels]) -> Iterator[list[int]]:
        """Yield, for each table, the fewest earlier ones that it must agree with.

        If the earlier tables agree, a table that agrees with these agrees with them all.
        """
        for index, table in enumerate(tables):
            holders: dict[Levels, int] = {}
            for earlier in range(index):
                holders.setdefault(self.shared(table, tables[earlier]), earlier)
            yield [
                earlier
                for margin, earlier in holders.items()
                if not any(other != margin and self.refines(other, margin) for other in holders)
            ]


def group_labels(keys: pa.Table, columns: Sequence[str]) -> Labels:
    """Return a number for each row, equal where the rows are equal in `columns`."""
    return matching_labels(keys, keys.slice(0, 0), columns)[0]


def matching_labels(
    keys: pa.Table, others: pa.Table, columns: Sequence[str]
) -> tuple[Labels, Labels]:
    """Return `group_labels` of `keys`, and the label of each row of `others` among them."""
    own, other = np.zeros(keys.num_rows, np.int64), np.zeros(others.num_rows, np.int64)
    for count, name in enumerate(columns):
        values = keys[name].unique()
        own = own * len(values) + pc.index_in(keys[name], values).to_numpy()
        other = other * len(values) + pc.index_in(others[name], values).to_numpy()
        if count:  # Renumber, so that many columns cannot overflow.
            distinct, own = np.unique(own, return_inverse=True)
            other = np.searchsorted(distinct, other)
    return own, other
