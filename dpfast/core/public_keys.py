"""A table's public groups: every combination of the rows of some key tables."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from dpfast.tables.arrays import from_numpy
from dpfast.tables.sorting import sort_by_keys


def projections(key_tables: Sequence[pa.Table], by: Sequence[str]) -> list[pa.Table]:
    """Return the distinct, sorted rows that each key table has on these columns, in their order."""
    parts = []
    for table in key_tables:
        names = [name for name in by if name in table.column_names]
        if names == table.column_names:
            parts.append(table)
        elif names:
            distinct = table.group_by(names, use_threads=False).aggregate([])
            parts.append(sort_by_keys(distinct, names))
    return sorted(parts, key=lambda part: by.index(part.column_names[0]))


def crossed(key_tables: Sequence[pa.Table], by: Sequence[str]) -> pa.Table:
    """Return a table's groups, sorted. Each key table must be distinct and sorted."""
    parts = projections(key_tables, by)
    if len(parts) == 1:
        return parts[0]
    places = np.indices([part.num_rows for part in parts], np.int32)
    columns = {
        name: part[name].take(from_numpy(rows.ravel()))
        for part, rows in zip(parts, places, strict=True)
        for name in part.column_names
    }
    table = pa.table(columns)
    return table if list(columns) == list(by) else sort_by_keys(table.select(list(by)), by)
