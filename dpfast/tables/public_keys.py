"""Public keys: the groups that a release has, whatever the data."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence, Sized
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dpfast.errors import DataError, ParameterError
from dpfast.tables.arrays import from_numpy, texts
from dpfast.tables.casts.cells import MIXED, as_text, nulled, one_zero_no_nan, plain
from dpfast.tables.options import ReadOptions
from dpfast.tables.readers.inputs import open_parts
from dpfast.tables.readers.parts import ReadRequest, naming
from dpfast.tables.readers.series import arrow_column
from dpfast.tables.source import BATCH_ROWS
from dpfast.tables.syntax import folded

MAX_KEYS = 10**8
# Memory for each key column of a group: the key, and the copies made to sort and match it.
_KEY_BYTES = 32
_CheckSize = Callable[[int], None]


def read_keys(
    keys: Any,
    by: Sequence[str],
    options: ReadOptions | None = None,
    *,
    some: bool = False,
    memory_limit: int | None = None,
    row_bytes: int = 0,
    unit: str | None = None,
) -> pa.Table | None:
    """Return a table with the `by` columns, from a table, a file, or a dict for the product.

    With one `by` column, a list of its values will do. With `some`, the keys may lack some of the
    columns. They are refused before they are built if their table, with `row_bytes` more for each
    group, would not fit in `memory_limit`, or if they have the column of the `unit`.
    """
    if keys is None:
        return None
    if not by:
        raise ParameterError("--keys (keys=) needs --by (by=): name the columns that they are for.")
    if len(by) == 1 and (isinstance(keys, list | tuple | range | set) or _is_flat(keys)):
        keys = {by[0]: keys}
    if some and isinstance(keys, Mapping) and keys:
        by = [name for name in by if name in keys] or by
    check_size = partial(_check_size, row_bytes + _KEY_BYTES * len(by), memory_limit)
    if isinstance(keys, Mapping):
        table = _product(keys, by, check_size)
    else:
        table = _listed(keys, by, options or ReadOptions(), some, check_size, unit)
    if not table.num_rows:
        raise ParameterError("The public keys are empty. List at least one group.")
    return table


def _check_size(row_bytes: int, memory_limit: int | None, rows: int) -> None:
    size = rows * row_bytes
    if rows > MAX_KEYS:
        problem = f"The limit is {MAX_KEYS:,} groups."
    elif memory_limit is not None and size > memory_limit:
        problem = f"--memory-limit (memory_limit=) allows {memory_limit / 1e6:,.0f} MB."
    else:
        return
    raise ParameterError(
        f"The public keys make {rows:,} groups, and a table of about {size / 1e6:,.0f} MB. "
        f"{problem}\nList fewer keys. A dict means every combination: a table lists only some."
    )


def _is_flat(keys: object) -> bool:
    return isinstance(keys, pa.Array | pa.ChunkedArray) or len(getattr(keys, "shape", ())) == 1


def _product(keys: Mapping[Any, Any], by: Sequence[str], check_size: _CheckSize) -> pa.Table:
    if set(keys) != set(by):
        raise ParameterError(f"keys must have the columns of by, {list(by)}, not {list(keys)}.")
    for name, values in keys.items():
        if isinstance(values, str | bytes) or not isinstance(values, Iterable):
            raise ParameterError(f'keys["{name}"] must be a list of values, not {values!r}.')
    # A range takes no memory until it is read, so measure ranges first.
    ranges = [values for values in keys.values() if isinstance(values, range)]
    others = {
        n: _distinct(n, values) for n, values in keys.items() if not isinstance(values, range)
    }
    lengths = [max(0, -((r.start - r.stop) // r.step)) for r in ranges]  # len() can overflow
    rows = math.prod([*lengths, *map(len, others.values())])
    check_size(rows)
    if not rows:
        return pa.table({})
    columns = [others[n] if n in others else _distinct(n, keys[n]) for n in by]
    indices = np.indices([len(column) for column in columns], np.int32)
    taken = [c.take(from_numpy(i.ravel())) for c, i in zip(columns, indices, strict=True)]
    return pa.table(taken, list(by))


def _distinct(name: str, values: Any) -> pa.Array:
    if isinstance(values, range) and max(abs(values.start), abs(values.stop)) < 2**52:
        return from_numpy(np.arange(values.start, values.stop, values.step, dtype=np.int64))
    typed = isinstance(values, Sized) and (hasattr(values, "dtype") or hasattr(values, "type"))
    cells = arrow_column(name, values if typed else list(values))[1]
    cells = plain(cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells)
    if cells.type == MIXED:
        text, numbers = cells.flatten()
        # These are public, so one may decide for all: [1, 2.5] are floats.
        fractions = pc.not_equal(pc.floor(numbers), numbers).true_count
        cells = numbers if fractions and numbers.null_count == text.null_count else text
    return one_zero_no_nan(cells).unique()


def _listed(
    keys: Any,
    by: Sequence[str],
    options: ReadOptions,
    some: bool,
    check_size: _CheckSize,
    unit: str | None,
) -> pa.Table:
    hints = ReadOptions(separator=options.separator, encoding=options.encoding, sheet=options.sheet)
    # Most tables have an id of their own.
    ids = [] if unit is None or folded(unit) in map(folded, ["id", *by]) else [unit]
    optional = frozenset([*(by if some else ()), *ids])
    request = ReadRequest((*by, *ids), hints, optional=optional, is_public=True)
    rows = 0
    with ExitStack() as cleanup:
        parts, _ = open_parts(keys, request, cleanup)
        if any(name in part.fields for part in parts for name in ids):
            raise ParameterError(
                f'keys (--keys) has the unit\'s column, "{unit}", so it looks like private data, '
                "and the release would show every key in it.\nList keys that you know without the "
                "data, without that column, or leave out keys to select them privately."
            )
        present = [name for name in by if all(name in part.fields for part in parts)]
        if not present:
            raise DataError(f"{parts[0].name} has none of the key columns: {', '.join(by)}.")
        columns: dict[str, list[pa.Array]] = {name: [] for name in present}
        for part in parts:
            with naming(part.name):
                for piece in part.pieces(BATCH_ROWS):
                    batch = piece.load()
                    rows += len(batch)
                    check_size(rows)
                    for name, chunks in columns.items():
                        cells = plain(batch.column(name))
                        chunks.append(as_text(cells) if cells.type == MIXED else cells)
    table = {}
    for name, chunks in columns.items():
        if len({chunk.type for chunk in chunks}) > 1:
            raise DataError(f'The files of public keys differ in the type of column "{name}".')
        cells = one_zero_no_nan(pa.concat_arrays(chunks or [pa.nulls(0)]))
        if options.null_values and cells.type == pa.string():
            cells = nulled(cells, pc.is_in(cells, texts(options.null_values)))
        table[name] = cells
    return pa.table(table)
