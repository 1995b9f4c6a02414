"""Public keys: a few tables on disjoint columns, from which each table's groups are crossed."""

import math
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from typing import Any

import pyarrow as pa

from dpfast.aggregation.metrics import Quantile
from dpfast.aggregation.request import Query
from dpfast.core.public_keys import projections
from dpfast.errors import ParameterError
from dpfast.runtime.memory import free_memory, resident_memory
from dpfast.tables.options import ReadOptions
from dpfast.tables.public_keys import read_keys
from dpfast.tables.readers.overlap import same_input

# Bytes for one group at the peak, as measured: a key, and a column with its working copies.
_KEY_BYTES = 32
_COLUMN_BYTES = 100
# Choosing bounds takes more: for a count or a sum, for a quantile's bins, and for any other column.
_AUTO_TOTAL_BYTES, _AUTO_QUANTILE_BYTES, _AUTO_OTHER_BYTES = 300, 2800, 600
# What the process holds once the engine is loaded, before any data.
_PROCESS_BYTES = 300 * 10**6
# A table this small is never what breaks a memory limit.
_ALWAYS_FITS = 100 * 10**6


def public_keys(
    keys: Any,
    by: Sequence[str],
    reading: ReadOptions,
    private: Sequence[Any],
    is_job: bool,
    outputs: int,
    memory_limit: int | None,
    unit: str | None,
) -> tuple[pa.Table, ...]:
    """Read the keys. A job's may cover only some columns, and are never crossed in full."""
    if keys is None:
        return ()
    several = is_job and isinstance(keys, list | tuple) and not (len(by) == 1 and _are_values(keys))
    given = list(keys) if several else [keys]
    if any(same_input(each, data) for each in given for data in private):
        raise ParameterError(
            "keys (--keys) is the private data itself, so the release would show every key in it. "
            "List keys that you know without the data, or leave out keys to select them privately."
        )
    if is_job:
        given = [part for each in given for part in _by_column(each, by)]
    limit, row_bytes = _limit(memory_limit), outputs * _COLUMN_BYTES
    tables = [
        read_keys(
            each, by, reading, memory_limit=limit, row_bytes=row_bytes, some=is_job, unit=unit
        )
        for each in given
    ]
    listed = tuple(table for table in tables if table is not None)
    names = [name for table in listed for name in table.column_names]
    if twice := [name for name in names if names.count(name) > 1]:
        raise ParameterError(f"keys lists the column {twice[0]!r} twice. Keep one list for it.")
    return listed


def listed_groups(key_tables: Sequence[pa.Table], by: Sequence[str]) -> int | None:
    """Return how many groups the keys list for these columns, or None if they lack one."""
    if not set(by) <= {name for table in key_tables for name in table.column_names}:
        return None
    if len(key_tables) == 1 and len(by) == key_tables[0].num_columns:
        return int(key_tables[0].num_rows)
    return math.prod(part.num_rows for part in projections(key_tables, by))


def check_size(
    tables: Iterable[tuple[Query, int]], memory_limit: int | None, auto_bounds: bool
) -> None:
    """Refuse tables, each given with its number of groups, that could not be held in memory."""
    groups = size = 0
    for table, rows in tables:
        groups += rows
        size += rows * _group_bytes(table, auto_bounds)
    if size > _ALWAYS_FITS and size > (limit := _limit(memory_limit)):
        raise ParameterError(
            f"The release would have {groups:,} groups and take about {size / 1e6:,.0f} MB, but "
            f"--memory-limit (memory_limit=) or the free memory allows {limit / 1e6:,.0f} MB "
            "for it. Ask for fewer groups, metrics or bins, or allow more memory."
        )


def _group_bytes(table: Query, auto_bounds: bool) -> int:
    keys = len(table.by) * _KEY_BYTES
    if not auto_bounds:
        return keys + len(table.outputs) * _COLUMN_BYTES
    columns = sum(_AUTO_TOTAL_BYTES if c.adds_up else _AUTO_OTHER_BYTES for c in table.outputs)
    binned = {metric.column for metric in table.metrics if isinstance(metric, Quantile)}
    return keys + columns + len(binned) * (_AUTO_QUANTILE_BYTES - _AUTO_OTHER_BYTES)


def _limit(memory_limit: int | None) -> int:
    """Return the bytes that a release may take. The limit is for the whole process."""
    room = free_memory()
    if memory_limit is not None:
        room = min(room, memory_limit - max(resident_memory(), _PROCESS_BYTES))
    return max(room, _ALWAYS_FITS)


def _are_values(keys: Sequence[Any]) -> bool:
    """Whether a list holds one column's values, and not tables or the names of files."""
    files = (".csv", ".tsv", ".txt", ".gz", ".parquet", ".json", ".jsonl", ".arrow", ".xlsx")
    return not any(
        each.lower().endswith(files)
        if isinstance(each, str)
        else isinstance(each, Mapping) or hasattr(each, "columns") or hasattr(each, "__fspath__")
        for each in keys
    )


def _by_column(keys: Any, by: Sequence[str]) -> list[Any]:
    if not isinstance(keys, Mapping):
        return [keys]
    for unused in (str(name) for name in keys if name not in by):
        if meant := get_close_matches(unused, [name for name in by if name not in keys], 1, 0.75):
            raise ParameterError(
                f"keys lists {unused!r}, but no table is grouped by it. Did you mean {meant[0]!r}?"
            )
    return [{name: values} for name, values in keys.items() if name in by]
