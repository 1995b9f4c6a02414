"""A look at the start of the tables, for what the text of a query cannot tell."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import pyarrow as pa

from dpfast.sql_queries.queries import own_columns
from dpfast.sql_queries.relations import Relation, tables_in
from dpfast.sql_queries.rows import all_of, columns_in, computed, one_row, substituted
from dpfast.sql_queries.scopes import TableReference, is_stream, origin
from dpfast.tables.casts.cells import MIXED, plain_type
from dpfast.tables.expr.comparisons import is_numeric
from dpfast.tables.expr.formulas import formulas_for
from dpfast.tables.options import Columns, ReadOptions
from dpfast.tables.readers.inputs import open_parts
from dpfast.tables.readers.parts import ReadRequest
from dpfast.tables.readers.series import library_of
from dpfast.tables.source import open_source
from dpfast.tables.spark import is_spark_frame
from dpfast.tables.syntax import folded
from dpfast.tables.tree import Node, column


def is_integer(node: Node, rows: Relation) -> bool:
    """Say whether a value is an integer by its columns' types. No cell decides this."""
    columns: dict[str, pa.Array] = {}
    for table in rows.tables:
        names = [name for name in columns_in(node) if origin(name)[0] == table.number]
        if names:
            own = [origin(name)[1] for name in names]
            cells = _first_cells(table, own, None, _with_fixed_types(table, own))
            columns |= zip(names, cells, strict=True)
    numbered = {column(name): column(str(place)) for place, name in enumerate(columns)}
    empty = pa.table(list(columns.values()), [str(each.value) for each in numbered.values()])
    (value,) = computed(empty if columns else one_row(), [substituted(node, numbered.get)])
    return bool(pa.types.is_integer(value.type))


def _with_fixed_types(table: TableReference, names: Sequence[str]) -> ReadOptions:
    """Read numbers as floats where one gap or fraction would have changed their type."""
    data, reading = table.data, replace(table.reading, where=None)
    is_pandas = library_of(data) == "pandas" and hasattr(data, "columns")
    if table.is_public or not (is_pandas or isinstance(data, Mapping)):
        return reading
    fixed = {folded(str(name)) for name, values in data.items() if _has_fixed_type(values)}
    inputs = formulas_for(Columns(items=tuple(names)), reading).inputs
    loose = tuple(n for n in inputs if folded(n) not in fixed and reading.type_of(n) is None)
    with ExitStack() as cleanup:
        fields = open_parts(data, ReadRequest(loose, reading), cleanup)[0][0].fields
    kinds = {name: plain_type(fields[name].type) for name in loose}
    floats = [(name, "double") for name, kind in kinds.items() if is_numeric(kind) or kind == MIXED]
    return replace(reading, types=(*reading.types, *floats))


def _has_fixed_type(values: Any) -> bool:
    kind = str(getattr(values, "dtype", getattr(values, "type", "object")))
    if library_of(values) == "pandas":
        return kind.startswith(("Int", "UInt")) or kind.endswith("[pyarrow]")
    return kind != "object"


def first_values(node: Node, rows: Relation) -> pa.Array | None:
    """Return a plain column's first cells. They may stop a run, and are never released."""
    if node.operator != "column":
        return None
    number, name = origin(str(node.value))
    (table,) = (each for each in rows.tables if each.number == number)
    tests = [test for test in rows.filters if tables_in(test) == {number}]
    tests += [test for link in rows.links if link.table is table for test in link.filters]
    where = [all_of(list(map(own_columns, tests))), None if rows.links else table.reading.where]
    return _first_cells(table, [name], " and ".join(f"({t})" for t in where if t), table.reading)[0]


def _first_cells(
    table: TableReference, names: Sequence[str], where: str | None, reading: ReadOptions
) -> list[pa.Array]:
    """Return the first batch that passes `where`, or with None only the columns' types.

    Spark gives no cell. A stream can be read only once, so it gives no cell and no type.
    """
    data, reading = table.data, replace(reading, where=where or None)
    if is_stream(data):
        return [pa.nulls(0, pa.string())] * len(names)
    columns = Columns(items=tuple(names))
    if is_spark_frame(data):
        from dpfast.engine.joins.tables import spark_table  # the engine is slow to import

        request = ReadRequest(formulas_for(columns, reading).inputs, reading)
        data = spark_table(data, request).schema.empty_table()
    with open_source(data, columns, reading, threads=1) as source:
        batch = None if where is None else next(source.batches(), None)
        return list(batch.items) if batch else [pa.nulls(0, kind) for kind in source.item_types]
