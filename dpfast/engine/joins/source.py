"""The joined rows of local data, as a source."""

from collections.abc import Iterator
from contextlib import ExitStack, closing
from functools import partial
from typing import Any

import pyarrow as pa

from dpfast.engine.backends.loading import Loading
from dpfast.engine.budget import MemoryBudget
from dpfast.engine.joins.plan import plan_joins
from dpfast.engine.joins.steps import ROW_NUMBER, numbered
from dpfast.errors import ParameterError
from dpfast.tables.readers.parts import Part, Piece
from dpfast.tables.source import Source
from dpfast.tables.spark import is_spark_frame
from dpfast.tables.transform import plan_transform

_PLACE = "the joined rows"


class JoinedSource:
    """`rows_read` counts the data's rows in the period, before any join."""

    def __init__(
        self, data: Any, loading: Loading, budget: MemoryBudget, cleanup: ExitStack
    ) -> None:
        if any(is_spark_frame(join.data) and not join.public for join in loading.joins):
            raise ParameterError(
                "The joined table is a private Spark DataFrame, but the data is not on Spark. "
                "Make the data one too, as with spark.read.csv()."
            )
        self._plan = plan = plan_joins(data, loading, cleanup)
        self._loading, self._room, self._cleanup = loading, budget.for_rows, cleanup
        self._done = 0.0
        self.rows_read, self.columns = 0, plan.columns
        keys, threads = loading.public_keys, loading.threads
        transform = plan_transform(plan.schema, plan.columns, loading.reading, public_keys=keys)
        if plan.ids:
            transform = transform.with_id_forms_of(plan.ids)
        fields = {field.name: field for field in plan.schema}
        part = Part(_PLACE, fields, 1, self._pieces, plan.decimal_mark_ambiguous)
        paths = [path for table in (plan.data, *plan.tables) for path in table.paths]
        matched = [transform.matched(table) for table in keys]
        self.source = Source(
            [part], paths, transform, matched, threads, loading.progress, ExitStack()
        )

    def _pieces(self, most: int) -> Iterator[Piece]:
        plan, batches = self._plan, self._data()
        if plan.columns.unit == ROW_NUMBER:
            batches = numbered(batches, self._loading.secret)
        for step, table in zip(plan.steps, plan.tables, strict=True):
            joined = step.joined(batches, table.local_batches(), self._room, self._loading.threads)
            batches = self._cleanup.enter_context(closing(joined))
        for batch in batches:
            yield Piece(partial(batch.slice, 0), lambda _: f"In {_PLACE}", self._done)

    def _data(self) -> Iterator[pa.RecordBatch]:
        assert self._plan.data.batches is not None
        for batch, _, done in self._plan.data.batches():
            rows = self._plan.period(batch)
            self.rows_read += rows.num_rows
            self._done = done
            yield rows
