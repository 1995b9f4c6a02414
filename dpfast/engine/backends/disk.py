"""Partitions that wait on disk between scans, already encoded and sorted."""

import pickle
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cache, partial
from typing import Any, TypeVar

import pyarrow as pa

from dpfast.engine.arrays import Array
from dpfast.engine.backends.spill import Extent, Spill
from dpfast.engine.batches import indices_of, is_dictionary, packed, unpacked, values_of
from dpfast.engine.blocks import ColumnArrays, LargeUnit
from dpfast.engine.chunks import KEY, UNIT, in_chunks
from dpfast.engine.content_order import sorted_by_content
from dpfast.engine.encoding.groups import places_in
from dpfast.engine.encoding.hashing import hashes_of, seed_for
from dpfast.engine.encoding.key_columns import encode_column
from dpfast.engine.pairing.prefilter import GroupPrefilter, max_groups_by_grouping
from dpfast.engine.partition import Partition, stored_form
from dpfast.engine.spec import ScanSpec

Value = TypeVar("Value")


def stored(value: Value, spill: Spill) -> Callable[[], Value]:
    """Write a value, its arrays without a copy. Return the call that reads it back."""
    buffers: list[pickle.PickleBuffer] = []
    head = spill.write(pickle.dumps(value, 5, buffer_callback=buffers.append))
    return partial(_loaded, spill, head, [spill.write(buffer.raw()) for buffer in buffers])


def _loaded(spill: Spill, head: Extent, buffers: list[Extent]) -> Any:
    return pickle.loads(spill.read(head), buffers=map(spill.read, buffers))


class StoredUnit:
    """One unit whose rows do not fit in memory. Only the keys that it may keep have to."""

    def __init__(
        self, chunks: Iterable[pa.RecordBatch], schema: pa.Schema, secret: bytes, spill: Spill
    ) -> None:
        self._schema, self._secret, self._spill = schema, secret, spill
        self._extents = [spill.write(packed(chunk), chunk.num_rows) for chunk in chunks]
        self._whole = cache(partial(self._encoded, self._extents))

    def __call__(self, scan: ScanSpec) -> Partition:
        max_groups = max_groups_by_grouping(scan)
        if max_groups is None:
            return self._whole(scan.limits_rows)()
        prefilter = GroupPrefilter(scan, max_groups, self._schema, self._secret)
        for chunk in self._read(self._extents):
            prefilter.rank(chunk)
        kept = in_chunks(map(prefilter.among, self._read(self._extents)))
        extents = [self._spill.write(packed(chunk), chunk.num_rows) for chunk in kept]
        return replace(self._encoded(extents, scan.limits_rows)(), dropped=prefilter.dropped)

    def _read(self, extents: list[Extent]) -> Iterator[pa.RecordBatch]:
        return (unpacked(self._spill.read(extent)) for extent in extents)

    def _encoded(self, extents: list[Extent], in_order: bool) -> Callable[[], Partition]:
        secret, spill = self._secret, self._spill
        keys = {own.name: _Distinct(own.type) for own in self._schema if own.name.startswith(KEY)}
        for chunk in self._read(extents):
            for name, distinct in keys.items():
                distinct.add(chunk[name])
        values = {name: distinct.values() for name, distinct in keys.items()}

        def encoded(name: str, column: pa.Array) -> Array:
            if name not in values:
                return stored_form(name, column, secret)
            if is_dictionary(column):
                return places_in(values_of(column), values[name]).take(indices_of(column))
            return places_in(column, values[name])

        parts: list[Callable[[], tuple[ColumnArrays, int]]] = []
        for chunk in self._read(extents):
            columns = {own: encoded(own, chunk[own]) for own in self._schema.names if own != UNIT}
            parts.append(stored((columns, chunk.num_rows), spill))
        load_values = stored({name.removeprefix(KEY): own for name, own in values.items()}, spill)
        ids = next(self._read(self._extents))[UNIT].slice(0, 1)
        rows, hashes = sum(own.rows for own in extents), hashes_of(ids, seed_for(secret, "unit"))
        if in_order:
            parts = list(sorted_by_content(parts, hashes, lambda *rows: stored(rows, spill)))
        return lambda: Partition(load_values(), [LargeUnit(rows, hashes, partial(_each, parts))])


def _each(
    parts: list[Callable[[], tuple[ColumnArrays, int]]],
) -> Iterator[tuple[ColumnArrays, int]]:
    return (load() for load in parts)


class _Distinct:
    """The distinct values of a column. New chunks wait until they outnumber those found."""

    def __init__(self, kind: pa.DataType) -> None:
        self._found = pa.chunked_array([], kind)
        self._waiting: list[pa.Array] = []

    def add(self, chunk: pa.Array) -> None:
        self._waiting.append(chunk)
        if sum(map(len, self._waiting)) > len(self._found):
            self.values()

    def values(self) -> pa.ChunkedArray:
        chunks, self._waiting = [*self._found.chunks, *self._waiting], []
        self._found = encode_column(chunks, self._found.type, 1).values
        return self._found
