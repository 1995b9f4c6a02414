"""The steps of a chain of joins. Each can be sent to Spark's executors."""

import hashlib
from collections.abc import Generator, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Self

import numpy as np
import pyarrow as pa

from dpfast.engine.joins.join_keys import Keys
from dpfast.engine.joins.matching import Index, matches, side_by_side
from dpfast.engine.joins.partitioned import PartitionedJoin
from dpfast.tables.arrays import from_numpy, to_numpy
from dpfast.tables.transform import Transform

# With no unit, each of the data's rows is one, and must stay one when a join repeats it.
ROW_NUMBER = "row number of the data"
_BLOCK = 4096


@dataclass(frozen=True)
class Filter:
    """Keeps the rows that pass every filter of a transform."""

    transform: Transform | None

    def __call__(self, rows: pa.RecordBatch) -> pa.RecordBatch:
        if self.transform is None:
            return rows
        for_each = self.transform(rows).filters
        return rows.filter(from_numpy(np.logical_and.reduce(list(map(to_numpy, for_each)))))


def numbered(
    batches: Iterable[pa.RecordBatch], secret: bytes, first: int = 0
) -> Iterator[pa.RecordBatch]:
    """Add ROW_NUMBER: a secret random word, and then the number, which keeps the ids apart.

    One more row changes the numbers of those after it. The engine's hash of an id is one to one on
    its first word, so it is uniform whatever the number, and no row's chances depend on another.
    """
    for rows in batches:
        start, stop = first // _BLOCK, (first + rows.num_rows) // _BLOCK + 1
        keys = (secret + b"row numbers" + block.to_bytes(8) for block in range(start, stop))
        words = b"".join(hashlib.shake_128(key).digest(8 * _BLOCK) for key in keys)
        ids = np.empty((rows.num_rows, 2), np.uint64)
        ids[:, 0] = np.frombuffer(words, np.uint64)[first % _BLOCK :][: rows.num_rows]
        ids[:, 1] = np.arange(first, first + rows.num_rows)
        offsets = pa.py_buffer(np.arange(rows.num_rows + 1, dtype=np.int32) * 16)
        column = pa.Array.from_buffers(pa.binary(), len(ids), [None, offsets, pa.py_buffer(ids)])
        yield rows.append_column(ROW_NUMBER, column)
        first += rows.num_rows


@dataclass(frozen=True)
class JoinStep:
    """One join. `sources` gives the joined table's own name for each column that it adds."""

    right_schema: pa.Schema
    left_keys: Keys
    right_keys: Keys
    filter: Filter
    derived: Transform
    sources: Mapping[str, str]
    join: PartitionedJoin

    def right_rows(self, rows: pa.RecordBatch) -> tuple[pa.RecordBatch, pa.Array | None, pa.Array]:
        """Return the columns that a batch of the joined table adds, its units and its keys."""
        rows = self.filter(rows)
        columns, batch = self.derived.formulas.columns, self.derived(rows)
        cells = dict(zip(rows.schema.names, rows.columns, strict=True))
        cells |= zip(
            (*columns.items, *columns.numbers), (*batch.items, *batch.numbers), strict=True
        )
        added = pa.record_batch(
            [cells[own] for own in self.sources.values()], schema=self.join.right
        )
        return added, *self.right_keys(rows)

    def stacked_left(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        return (self.join.stacked(own, *self.left_keys(own), is_right=False) for own in batches)

    def stacked_right(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        return (self.join.stacked(*self.right_rows(own), is_right=True) for own in batches)

    def joined(
        self,
        left: Iterable[pa.RecordBatch],
        right: Iterator[pa.RecordBatch],
        room: int,
        threads: int,
    ) -> Generator[pa.RecordBatch, None, None]:
        held: list[pa.RecordBatch] = []
        if not self.join.is_private:
            size = 0
            for rows in right:
                held.append(rows)
                size += 3 * rows.nbytes + 64 * rows.num_rows
                if size > room:
                    break
            else:
                lookup = Lookup.of(self, (held.pop(0) for _ in range(len(held))))
                yield from lookup(left)
                return
        right = chain((held.pop(0) for _ in range(len(held))), right)
        stacked = chain(self.stacked_right(right), self.stacked_left(left))
        yield from self.join.joined(stacked, room, threads)


@dataclass(frozen=True)
class Lookup:
    """A public join whose table is in memory."""

    step: JoinStep
    table: pa.RecordBatch
    index: Index

    @classmethod
    def of(cls, step: JoinStep, batches: Iterable[pa.RecordBatch]) -> Self:
        schema = step.right_schema
        nothing = pa.record_batch([pa.nulls(0, kind) for kind in schema.types], schema=schema)
        tables, _, keys = zip(*map(step.right_rows, chain([nothing], batches)), strict=True)
        return cls(step, pa.concat_batches(tables), Index.of(pa.concat_arrays(keys)))

    def __call__(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        keeps_all = self.step.join.keeps_all
        for rows in batches:
            _, keys = self.step.left_keys(rows)
            for pair in matches(rows, keys, self.table, self.index, keeps_all=keeps_all):
                yield side_by_side(*pair)
