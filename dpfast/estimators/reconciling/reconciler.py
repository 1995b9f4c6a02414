"""From tables with keys to the arrays that the solvers work on, and back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray

from dpfast.estimators.reconciling.listed import Floats
from dpfast.estimators.reconciling.margins import (
    Axis,
    Labels,
    Margins,
    group_labels,
    matching_labels,
)
from dpfast.estimators.reconciling.projection import Projection, Shape

_Array = TypeVar("_Array", bound=NDArray[Any])


@dataclass(frozen=True)
class Cells:
    """The groups of one table, in the order of its values."""

    by: tuple[str, ...]
    keys: pa.Table
    remainder: bool = False
    """The groups were selected privately, and one more value, the last, holds all the others."""


@dataclass(frozen=True)
class Reconciled:
    values: Floats
    variances: Floats
    """One for each cell. Cells are correlated, so these do not add up to a sum's variance."""


class Reconciler:
    """What several tables over the same rows share. Build it once for all their quantities.

    `key_tables` are the public keys before crossing, with no column in two of them. A table with
    public keys has every combination of their distinct rows in its `by` columns. A table with a
    remainder shares its total with the rest, and its groups with tables of the same `by`.
    """

    def __init__(self, tables: Sequence[Cells], key_tables: Sequence[pa.Table]) -> None:
        placed = [_public_axis(keys, tables) for keys in key_tables]
        for columns in dict.fromkeys(frozenset(t.by) for t in tables if t.remainder):
            placed.append(_selected_axis(sorted(columns), tables))
        placed.sort(key=_is_plain)
        first_plain = sum(not _is_plain(each) for each in placed)
        self.margins = Margins([each.axis for each in placed])
        self.levels = [tuple(p.levels.get(i, 0) for p in placed) for i in range(len(tables))]
        self._listed = Margins(self.margins.axes[:first_plain])
        self._shapes: list[Shape] = []
        self._positions: list[Labels | slice] = []
        for index, (table, levels) in enumerate(zip(tables, self.levels, strict=True)):
            sizes = {i: placed[i].axis.sizes[level] for i, level in enumerate(levels) if level}
            plain = {i: size for i, size in sizes.items() if i >= first_plain}
            self._shapes.append(Shape(levels[:first_plain], plain))
            count = table.keys.num_rows + table.remainder if table.by else 1
            positions = np.zeros(count, np.int64)
            for i, size in sizes.items():
                positions = positions * size + placed[i].groups(index, table)
            if count != self.margins.size(levels) or not np.bincount(positions).all():
                raise ValueError(f"The keys of the table by {table.by} do not match its axes.")
            in_order = np.array_equal(positions, np.arange(count))
            self._positions.append(slice(None) if in_order else positions)

    def reconcile(
        self, values: Mapping[int, ArrayLike], variances: Mapping[int, float]
    ) -> dict[int, Reconciled]:
        """Return the values that agree and are nearest to these, weighted by their precision.

        Both mappings are by a table's index, and leave out tables that lack the quantity. Values
        are cells, or cells by bins. Every cell of a table has independent noise of one variance.
        """
        projection = self.projection(variances)
        agreed = projection.apply(self.in_axis_order(values))
        spread = self.in_table_order(projection.variances())
        return {i: Reconciled(v, spread[i]) for i, v in self.in_table_order(agreed).items()}

    def projection(self, variances: Mapping[int, float]) -> Projection:
        return Projection(self._listed, {i: self._shapes[i] for i in variances}, variances)

    def in_axis_order(self, values: Mapping[int, ArrayLike]) -> dict[int, Floats]:
        arranged = {}
        for index, given in values.items():
            arranged[index] = np.empty(np.shape(given))
            arranged[index][self._positions[index]] = given
        return arranged

    def in_table_order(self, values: Mapping[int, _Array]) -> dict[int, _Array]:
        arranged: dict[int, Any] = {i: cells[self._positions[i]] for i, cells in values.items()}
        return arranged


@dataclass(frozen=True)
class _Placed:
    """An axis, its keys, and the level of each table that has it."""

    axis: Axis
    keys: pa.Table
    levels: Mapping[int, int]

    def groups(self, index: int, table: Cells) -> Labels:
        """Return the group that each of a table's cells has on this axis."""
        columns = [name for name in self.keys.column_names if name in table.by]
        own, theirs = matching_labels(self.keys, table.keys, columns)
        labels = self.axis.labels[self.levels[index]]
        lookup = np.empty(len(own), np.int64)
        lookup[own] = labels[: len(own)]
        return np.append(lookup[theirs], labels[-1]) if table.remainder else lookup[theirs]


def _is_plain(placed: _Placed) -> bool:
    return len(set(placed.levels.values()) - {0}) <= 1


def _public_axis(keys: pa.Table, tables: Sequence[Cells]) -> _Placed:
    axis, levels = Axis(keys.num_rows), {}
    known: dict[tuple[str, ...], int] = {}
    for index, table in enumerate(tables):
        columns = tuple(name for name in keys.column_names if name in table.by)
        if columns and not table.remainder:
            if columns not in known:
                known[columns] = axis.level(group_labels(keys, columns))
            levels[index] = known[columns]
    return _Placed(axis, keys, levels)


def _selected_axis(columns: list[str], tables: Sequence[Cells]) -> _Placed:
    """The rows are the groups that these tables released, and a last one for all the others."""
    released = {
        index: table.keys.select(columns)
        for index, table in enumerate(tables)
        if table.remainder and sorted(table.by) == columns and table.keys.num_rows
    }
    if not released:
        return _Placed(Axis(1), pa.table({}), {})
    keys = pa.concat_tables(released.values())
    axis, levels = Axis(keys.num_rows + 1), {}
    for index, own in released.items():
        labels, kept = matching_labels(keys, own, columns)
        levels[index] = axis.level(np.append(np.where(np.isin(labels, kept), labels, -1), -1))
    return _Placed(axis, keys, levels)
