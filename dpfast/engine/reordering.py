"""The kernels that move rows: a gather, and the two halves of a counting sort."""

import numpy as np

from dpfast.engine.arrays import Array, Scratch, read_only
from dpfast.runtime.jit import kernel, prefetch, u64

_SIZES = 64  # Larger buckets stay in their order.


def gather(values: Array, indices: Array, scratch: Scratch) -> Array:
    """Return values[indices], for values of 4 or 8 bytes."""
    out = scratch(len(indices), values.dtype)
    _gather(read_only(_bits(values)), indices, _bits(out))
    return out


def scatter(values: Array, places: Array, out: Array, runs: Array | None = None) -> None:
    """Set out[places] to the values, or to those in each (start, stop) of `runs`, in turn."""
    _scatter(read_only(_bits(values)), whole(values) if runs is None else runs, places, _bits(out))


def whole(values: Array) -> Array:
    """Return one run of all the values."""
    return np.array([[0, len(values)]], np.uint32)


def sort_places(bucket: Array, buckets: int) -> Array:
    """Replace each row's bucket by its place in a stable sort. Return the edges of the buckets."""
    edges = np.zeros(buckets + 1, np.uint32)
    _sort_places(bucket, edges[1:])
    return edges


def sort_places_by_size(bucket: Array, buckets: int) -> tuple[Array, Array]:
    """Like `sort_places`, with small buckets first. Also return the buckets in their new order.

    Loops over one bucket after another then have lengths that the processor can predict.
    """
    edges, order = np.zeros(buckets + 1, np.uint32), np.empty(buckets, np.uint32)
    ends, by_size = np.zeros(buckets, np.uint32), np.zeros(_SIZES + 1, np.uint32)
    _sort_places_by_size(bucket, ends, by_size, order, edges)
    return edges, order


def buckets_of(hashes: Array, buckets: int, scratch: Scratch) -> Array:
    """The high bits decide, which leaves the low ones to the hash tables."""
    bucket = scratch(len(hashes))
    _buckets_of(hashes, buckets, bucket)
    return bucket


def order_by_hash(hashes: Array, buckets: int) -> tuple[Array, Array]:
    """Return the stable order that sorts by bucket, and the edges of the buckets in it."""
    places = buckets_of(hashes, buckets, Scratch())
    edges, order = sort_places(places, buckets), np.empty_like(places)
    scatter(np.arange(len(places), dtype=np.uint32), places, order)
    return order, edges


def _bits(values: Array) -> Array:
    """All types of one size share a compiled kernel."""
    return values.view(np.uint64 if values.itemsize == 8 else np.uint32)


@kernel
def _gather(values: Array, indices: Array, out: Array) -> None:
    for i in range(len(indices)):
        out[i] = values[indices[i]]


@kernel
def _scatter(values: Array, runs: Array, places: Array, out: Array) -> None:
    row = u64(0)
    for run in range(len(runs)):
        # The processor cannot foresee where the next run starts, or follow hundreds of outputs.
        to_next_run = runs[min(run + 1, len(runs) - 1), 0] - runs[run, 0]
        for i in range(u64(runs[run, 0]), u64(runs[run, 1])):
            if to_next_run:
                prefetch(values, i + to_next_run)
            else:
                prefetch(out, places[row] + 16)
            out[places[row]] = values[i]
            row += u64(1)


@kernel
def _buckets_of(hashes: Array, buckets: int, bucket: Array) -> None:
    for i in range(len(hashes)):
        bucket[i] = ((hashes[i] >> u64(32)) * u64(np.uint32(buckets))) >> u64(32)


@kernel
def _sort_places(bucket: Array, ends: Array) -> None:
    for i in range(len(bucket)):
        ends[bucket[i]] += 1
    start = u64(0)
    for i in range(len(ends)):
        count = ends[i]
        ends[i] = start
        start += count
    for i in range(len(bucket)):
        place = ends[bucket[i]]
        ends[bucket[i]] = place + 1
        bucket[i] = place


@kernel
def _sort_places_by_size(
    bucket: Array, ends: Array, by_size: Array, order: Array, edges: Array
) -> None:
    for i in range(len(bucket)):
        ends[bucket[i]] += 1
    for size in ends:
        by_size[u64(min(size, _SIZES))] += 1
    start = 0
    for size in range(len(by_size)):
        by_size[size], start = start, start + by_size[size]
    for i in range(len(ends)):
        own = u64(min(ends[i], _SIZES))
        order[by_size[own]] = i
        by_size[own] += 1
    start = 0
    for i in range(len(order)):
        ends[order[i]], start = start, start + ends[order[i]]
        edges[i + 1] = start
    for i in range(len(bucket)):
        place = ends[bucket[i]]
        ends[bucket[i]] = place + 1
        bucket[i] = place
