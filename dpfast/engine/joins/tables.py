"""One table of a join, as batches of its own cells with one schema."""

from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import pyarrow as pa

from dpfast.errors import DataError
from dpfast.runtime.threads import in_order
from dpfast.tables.casts.cells import MIXED, as_text, plain, plain_type
from dpfast.tables.planning import agreed, shared_id_type
from dpfast.tables.readers.inputs import open_parts
from dpfast.tables.readers.names import own_names
from dpfast.tables.readers.parts import Part, Piece, ReadRequest, naming, refuse_skip_rows
from dpfast.tables.spark import check_collations, check_zones, is_spark_frame, quoted, spark_schema

_BATCH_ROWS = 2**18

# A batch, the name of its file, and the share done.
_Read: TypeAlias = tuple[pa.RecordBatch, str, float]


@dataclass(frozen=True)
class JoinedTable:
    """Either `batches` gives the rows, or Spark's `frame` does."""

    name: str
    schema: pa.Schema
    batches: Callable[[], Iterator[_Read]] | None = None
    frame: Any = None
    paths: Sequence[str] = ()
    parts: Sequence[Part] = ()

    @property
    def decimal_mark_ambiguous(self) -> bool:
        return any(part.decimal_mark_ambiguous for part in self.parts)

    def local_batches(self) -> Iterator[pa.RecordBatch]:
        if self.batches is None:
            return from_spark(self.schema, self.frame.toArrow().to_batches())
        return (batch for batch, *_ in self.batches())


def open_table(
    data: Any, request: ReadRequest, cleanup: ExitStack, ids: Container[str] = ()
) -> JoinedTable:
    """Files may store the columns `ids` in different types."""
    if is_spark_frame(data):
        return spark_table(data, request)
    parts, paths = open_parts(data, request, cleanup)
    found = [name for name in request.names if any(name in part.fields for part in parts)]
    schema = pa.schema([_shared_field(name, parts, request, name in ids) for name in found])

    def batches() -> Iterator[_Read]:
        return in_order(_tasks(parts, schema), request.threads)

    return JoinedTable(parts[0].name, schema, batches, None, paths, parts)


def spark_table(frame: Any, request: ReadRequest) -> JoinedTable:
    from pyspark.sql import functions

    refuse_skip_rows(request.options, "a Spark data frame")
    found = own_names(request, frame.columns, "The table")
    read = frame.select(*map(quoted, found.values()))
    check_collations(read)
    schema = pa.schema(zip(found, spark_schema(read).types, strict=True))
    check_zones(schema)
    numbered = read.toDF(*(f"c{place}" for place in range(len(found))))
    return JoinedTable(
        "the table", schema, frame=numbered if found else frame.select(functions.lit(0))
    )


def from_spark(schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Give the batches of a table's `frame` its schema."""
    for batch in batches:
        yield batch.rename_columns(schema.names).cast(schema) if schema.names else batch.select([])


def _shared_field(name: str, parts: Sequence[Part], request: ReadRequest, is_id: bool) -> pa.Field:
    for part in parts:
        if name not in part.fields:
            raise DataError(f'{part.name} has no column "{name}", which the other files have.')
    typed = [part for part in parts if part.fields[name].type != pa.null()] or parts
    types = {part.name: plain_type(part.fields[name].type) for part in typed}
    kinds = set(types.values())
    are_ids = is_id and shared_id_type({pa.string(), *kinds} - {MIXED}) is not None
    if len(kinds) > 1 and (are_ids or request.options.type_of(name) is not None):
        return pa.field(name, pa.string())
    return typed[0].fields[name].with_name(name).with_type(agreed(name, types, False))


def _tasks(parts: Sequence[Part], schema: pa.Schema) -> Iterator[Callable[[], _Read]]:
    for index, part in enumerate(parts):
        with naming(part.name):
            for piece in part.pieces(max(1024, 4 * _BATCH_ROWS // (len(schema) + 4))):
                yield partial(_read, part, piece, schema, (index + piece.done) / len(parts))


def _read(part: Part, piece: Piece, schema: pa.Schema, done: float) -> _Read:
    if piece.totals:
        raise DataError(
            f"{piece.place(piece.totals[0])} looks like a row of totals, which would count "
            "everyone twice.\nRemove it. If it is an ordinary row, move it up."
        )
    with naming(part.name):
        batch = piece.load()
    if not schema.names:
        return batch.select([]), part.name, done
    columns = [_as_type(plain(batch[field.name]), field.type) for field in schema]
    return pa.record_batch(columns, schema=schema), part.name, done


def _as_type(cells: pa.Array, kind: pa.DataType) -> pa.Array:
    if cells.type == kind:
        return cells
    return pa.nulls(len(cells), kind) if cells.type == pa.null() else as_text(cells)
