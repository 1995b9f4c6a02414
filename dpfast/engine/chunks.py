"""The engine's input: Arrow batches of a size that suits the cache, with columns named by role."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from dpfast.engine.arrays import Array
from dpfast.engine.batches import compacted, concatenated
from dpfast.engine.tuning import TUNING
from dpfast.tables.arrays import scalar, to_numpy
from dpfast.tables.options import Columns
from dpfast.tables.source import Source
from dpfast.tables.transform import Batch, Transform

_CHUNK_BYTES = 2**23

# One input column may play several roles, so each role has its own prefix.
UNIT, KEY, NUMBER, FILTER, ITEM = "unit", "key:", "number:", "filter:", "item:"


def chunk_rows(columns: int) -> int:
    return max(1, min(TUNING.chunk_rows, _CHUNK_BYTES // (8 * max(columns, 1))))


def schema_by_role(columns: Columns, types: Source | Transform) -> pa.Schema:
    roles = (
        (KEY, columns.keys, types.key_types),
        (NUMBER, columns.numbers, types.number_types),
        (FILTER, columns.filters, [pa.bool_()] * len(columns.filters)),
        (ITEM, columns.items, types.item_types),
    )
    fields = [] if columns.unit is None else [(UNIT, types.unit_type)]
    for role, names, kinds in roles:
        fields += [(role + name, kind) for name, kind in zip(names, kinds, strict=True)]
    return pa.schema(fields)


def record_batch(batch: Batch, names: Sequence[str]) -> pa.RecordBatch:
    unit = [] if batch.unit is None else [batch.unit]
    arrays = [*unit, *batch.keys, *batch.numbers, *batch.filters, *batch.items]
    if not arrays:
        return pa.record_batch([pa.nulls(batch.rows)], ["rows"]).select([])
    return pa.record_batch(arrays, list(names))


def in_chunks(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Cut large batches, without a copy, and join small ones. No chunk is empty."""
    small: list[pa.RecordBatch] = []
    rows = size = 0
    for batch in batches:
        most = chunk_rows(batch.num_columns)
        for start in range(0, batch.num_rows, most):
            part = batch.slice(start, min(most, batch.num_rows - start))
            is_small = 4 * part.num_rows < most
            if is_small:
                small.append(compacted(part))
                rows, size = rows + part.num_rows, size + small[-1].nbytes
            if small and (not is_small or 2 * rows >= most or size >= _CHUNK_BYTES):
                yield concatenated(small)
                small, rows, size = [], 0, 0
            if not is_small:
                yield part
    if small:
        yield concatenated(small)


def numbers_of(column: pa.Array) -> Array:
    """Return float64 values, NaN where one is missing."""
    if column.type != pa.float64():
        column = column.cast(pa.float64(), safe=False)
    if column.null_count:
        column = column.fill_null(scalar(np.nan))
    return to_numpy(column)
