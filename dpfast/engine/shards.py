"""From partial sums to final shards: merge in memory while the groups fit, and then on disk."""

import pickle
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace

import pyarrow as pa

from dpfast.engine.accumulate import Accumulator, Scanner
from dpfast.engine.backends.spill import Extent, Spill
from dpfast.engine.budget import MemoryBudget
from dpfast.engine.chunks import KEY
from dpfast.engine.encoding.hashing import seed_for
from dpfast.engine.exact import ExactAggregates
from dpfast.engine.merging import in_shards, merged
from dpfast.engine.partition import Partition
from dpfast.engine.spec import ScanSpec
from dpfast.engine.tuning import TUNING


def final_shards(
    partitions: Iterable[Partition],
    scan: ScanSpec,
    schema: pa.Schema,
    budget: MemoryBudget,
    threads: int,
) -> Iterator[ExactAggregates]:
    """Scan all partitions, then yield each grouping's shards in turn."""
    scanner = Scanner(scan, budget, threads)
    with ExitStack() as cleanup:
        waiting = _Waiting(scan, budget.for_sums, threads, cleanup)
        for partition in partitions:
            for part in scanner.found(partition):
                waiting.add(part)
                del part
            del partition
        fixed = scanner.fixed()
        for index, grouping in enumerate(scan.groupings):
            if grouping.fixed_size is not None:
                yield with_listed_keys(next(fixed), scan)
                continue
            shards = waiting.shards(index)
            yield next(shards, None) or no_rows(scan, index, schema)
            yield from shards


def with_listed_keys(sums: ExactAggregates, scan: ScanSpec) -> ExactAggregates:
    grouping = scan.groupings[sums.grouping]
    if grouping.keys is None:
        return replace(sums, keys=pa.table({}))
    columns = grouping.keys.select(grouping.by).columns
    if grouping.remainder:
        columns = [pa.chunked_array([*own.chunks, pa.nulls(1, own.type)]) for own in columns]
    return replace(sums, keys=pa.table(columns, list(grouping.by)))


def no_rows(scan: ScanSpec, index: int, schema: pa.Schema) -> ExactAggregates:
    grouping = scan.groupings[index]
    sums = Accumulator(index, grouping, grouping.fixed_size or 0).finished()
    if grouping.fixed_size is not None:
        return with_listed_keys(sums, scan)
    keys = {name: pa.nulls(0, schema.field(KEY + name).type) for name in grouping.by}
    return replace(sums, keys=pa.table(keys))


def packed_shards(sums: ExactAggregates, secret: bytes, shards: int) -> Iterator[tuple[int, bytes]]:
    """These bytes only pass between the stages of one job. They are never stored or accepted."""
    for shard, part in in_shards(sums, shards, seed_for(secret, "shard")):
        yield shard, pickle.dumps(part)


def merged_shard(packed: Iterable[bytes | pa.Buffer], room: int, threads: int) -> ExactAggregates:
    held: list[ExactAggregates] = []
    waiting = 0
    for data in packed:
        held.append(pickle.loads(data))
        waiting += len(data)
        if waiting > max(room, held[0].nbytes):
            held, waiting = [merged(held, threads)], 0
    return merged(held, threads)


class _Waiting:
    """The partial sums of the groupings that find their groups."""

    def __init__(self, scan: ScanSpec, room: int, threads: int, cleanup: ExitStack) -> None:
        self._secret, self._room, self._threads, self._cleanup = scan.secret, room, threads, cleanup
        self._held: list[list[ExactAggregates]] = [[] for _ in scan.groupings]
        self._sizes = [0] * len(scan.groupings)
        self._spilled: dict[int, list[list[Extent]]] = {}
        self._spill: Spill | None = None

    def add(self, part: ExactAggregates) -> None:
        index, held = part.grouping, self._held[part.grouping]
        held.append(part)
        self._sizes[index] += part.nbytes
        if index not in self._spilled and len(held) > 1 and sum(self._sizes) > self._room:
            share = self._room * self._sizes[index] // sum(self._sizes)
            if 2 * part.nbytes <= share:
                held[:] = [merged(held, self._threads)]
                self._sizes[index] = held[0].nbytes
            if 2 * self._sizes[index] > share:
                self._spilled[index] = [[] for _ in range(TUNING.shards)]
        while index in self._spilled and held:
            self._spill = self._spill or self._cleanup.enter_context(Spill())
            self._sizes[index] = 0
            for shard, data in packed_shards(held.pop(), self._secret, TUNING.shards):
                self._spilled[index][shard].append(self._spill.write(data))

    def shards(self, index: int) -> Iterator[ExactAggregates]:
        held, self._held[index] = self._held[index], []
        if held:
            held = [merged(held, self._threads)]
            yield held.pop()
        for extents in filter(None, self._spilled.get(index, [])):
            assert self._spill is not None
            yield merged_shard(map(self._spill.read, extents), self._room, self._threads)
