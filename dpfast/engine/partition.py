"""Encode rows that fit in memory and sort them by unit, once for all scans.

The sort has two passes, so that each works within the cache. The first sorts each chunk by piece,
a range of the ids' keyed hashes. The second sorts each piece by unit. Both are stable.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from dpfast.engine.arrays import Array, Scratch
from dpfast.engine.batches import indices_of, is_dictionary, nulls_of
from dpfast.engine.blocks import LargeUnit, Segment
from dpfast.engine.cache import ScanCache
from dpfast.engine.chunks import FILTER, ITEM, KEY, NUMBER, UNIT, numbers_of
from dpfast.engine.encoding.dictionary import Dictionary
from dpfast.engine.encoding.exact_hashes import ExactHashes, value_arrays
from dpfast.engine.encoding.groups import KeyValues
from dpfast.engine.encoding.hashing import hashes_of, seed_for
from dpfast.engine.encoding.key_columns import encode_column
from dpfast.engine.exact import Diagnostics
from dpfast.engine.reordering import buckets_of, gather, scatter, sort_places, sort_places_by_size
from dpfast.engine.tuning import TUNING
from dpfast.runtime.threads import share_out
from dpfast.tables.arrays import to_numpy

MAX_PIECES = 4096
MAX_ROWS = 2**30  # Rows and groups are numbered in 31 bits.
# A unit's start and hash.
_UNIT_BYTES = 12
# What the cache may take for each row beyond the first pass. Unused pages cost nothing.
_EXTRA_CACHE_BYTES = 8

_DTYPES = {KEY: np.uint32, FILTER: np.uint32, NUMBER: np.float64, ITEM: np.uint64}


@dataclass(frozen=True)
class Partition:
    """Some whole units. The codes of key columns point into `values`."""

    values: KeyValues
    segments: Sequence[Segment | LargeUnit]
    # For each grouping, the counts of any rows that `max_groups` has dropped already.
    dropped: Sequence[Diagnostics] = ()
    cache: ScanCache | None = None


@dataclass(frozen=True)
class _Pieces:
    """Piece p is the (start, stop) runs in `runs[p]`, one for each chunk."""

    hashes: Array
    tails: Array
    columns: dict[str, Array]
    runs: Array
    memory: Scratch


def partitioned(
    chunks: list[pa.RecordBatch], schema: pa.Schema, secret: bytes, threads: int, room: int = 0
) -> Partition:
    """Every row must have a unit, if there is that column. `chunks` is emptied, to free them.

    The partition has a cache if that and the rows fit in `room` bytes.
    """
    keys = {
        field.name: encode_column([chunk[field.name] for chunk in chunks], field.type, threads)
        for field in schema
        if field.name.startswith(KEY)
    }
    values = {name.removeprefix(KEY): column.values for name, column in keys.items()}
    names = [name for name in schema.names if name != UNIT]

    def encoded(index: int, name: str, scratch: Scratch) -> Array:
        if name in keys:
            return keys[name].codes(index, scratch)
        return stored_form(name, chunks[index][name], secret)

    if UNIT not in schema.names:
        segments = [
            Segment(chunk.num_rows, {name: encoded(index, name, Scratch()) for name in names})
            for index, chunk in enumerate(chunks)
        ]
        chunks.clear()
        return Partition(values, segments)
    pieces = _sort_by_piece([chunk[UNIT] for chunk in chunks], names, encoded, secret, threads)
    chunks.clear()
    keys.clear()
    segments = _sort_by_unit(pieces, threads)
    # The cache takes over the first pass's memory, whose pages are mapped already.
    held = sum(own.nbytes for own in (*values.values(), *pieces.columns.values(), pieces.memory))
    if held + _UNIT_BYTES * len(pieces.hashes) > room:
        return Partition(values, segments)
    pieces.memory.reset()
    return Partition(values, segments, cache=ScanCache(pieces.memory))


def stored_form(name: str, column: pa.Array, secret: bytes) -> Array:
    """Return a column of numbers, filters or items as a segment holds it."""
    if name.startswith(NUMBER):
        return numbers_of(column)
    if name.startswith(FILTER):
        return to_numpy(column).astype(np.uint32)
    hashes = hashes_of(column, seed_for(secret, "item"))
    return np.where(nulls_of(column), np.uint64(0), np.maximum(hashes, np.uint64(1)))


def _sort_by_piece(
    ids: list[pa.Array],
    names: list[str],
    encoded: Callable[[int, str, Scratch], Array],
    secret: bytes,
    threads: int,
) -> _Pieces:
    """Each chunk is sorted in its own stretch of the output, so no count has to come first."""
    arrays, used = value_arrays(ids)
    words = ExactHashes(arrays, seed_for(secret, "unit"), keep_nulls=False)
    starts = np.cumsum([0, *map(len, ids)]).tolist()
    rows = starts[-1]
    count = min(rows // TUNING.piece_rows + 1, MAX_PIECES)
    dtypes = {name: np.dtype(_DTYPES[name[: name.index(":") + 1]]) for name in names}
    row_bytes = 8 + 8 * words.width + sum(dtype.itemsize for dtype in dtypes.values())
    size = (rows + 64) * (row_bytes + _EXTRA_CACHE_BYTES)
    memory = Scratch(size, size)
    pieces = _Pieces(
        memory(rows, np.uint64),
        memory(words.width * rows, np.uint64).reshape(words.width, rows),
        {name: memory(rows, dtype) for name, dtype in dtypes.items()},
        np.empty((count, len(ids), 2), np.uint32),
        memory,
    )

    def sort_chunks(run: range) -> None:
        scratch, hashed = Scratch(), -1
        for index in run:
            scratch.reset()
            if is_dictionary(ids[index]):
                if hashed != used[index]:
                    hashed, shared = used[index], words.of_array(used[index], Scratch())
                indices = indices_of(ids[index])
                hashes, *tails = (gather(own, indices, scratch) for own in (shared[0], *shared[1]))
            else:
                hashes, (*tails,) = words.of_array(used[index], scratch)
            places, own = buckets_of(hashes, count, scratch), slice(*starts[index : index + 2])
            edges = sort_places(places, count) + starts[index]
            pieces.runs[:, index, 0], pieces.runs[:, index, 1] = edges[:-1], edges[1:]
            for word, out in zip((hashes, *tails), (pieces.hashes, *pieces.tails), strict=True):
                scatter(word, places, out[own])
            for name, out in pieces.columns.items():
                scatter(encoded(index, name, scratch), places, out[own])

    share_out(sort_chunks, len(ids), threads)
    return pieces


def _sort_by_unit(pieces: _Pieces, threads: int) -> list[Segment]:
    sizes = (pieces.runs[..., 1] - pieces.runs[..., 0]).sum(axis=1, dtype=np.int64).tolist()
    starts = np.cumsum([0, *sizes]).tolist()
    columns = {name: np.empty_like(column) for name, column in pieces.columns.items()}

    step = TUNING.pieces_per_segment

    def sort_segments(run: range) -> list[Segment]:
        units, scratch, segments = Dictionary(len(pieces.tails)), Scratch(), []
        for first in range(run.start * step, run.stop * step, step):
            last, edges, hashes = min(first + step, len(sizes)), [np.zeros(1, np.uint32)], []
            for piece in range(first, last):
                scratch.reset()
                units.clear()
                places, runs = scratch(sizes[piece]), pieces.runs[piece]
                units.encode(pieces.hashes, pieces.tails, places, runs)
                own_edges, order = sort_places_by_size(places, units.size)
                edges.append(own_edges[1:] + np.uint32(starts[piece] - starts[first]))
                hashes.append(gather(units.hashes, order, Scratch()))
                for name, out in columns.items():
                    scatter(pieces.columns[name], places, out[starts[piece] :], runs)
            if size := starts[last] - starts[first]:
                own = {name: out[starts[first] : starts[last]] for name, out in columns.items()}
                segments.append(Segment(size, own, np.concatenate(edges), np.concatenate(hashes)))
        return segments

    runs = share_out(sort_segments, -(-len(sizes) // step), threads)
    return [segment for run in runs for segment in run]
