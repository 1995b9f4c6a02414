"""A scan on Spark: bound and add in the executors, merge by key there, then collect the shards."""

import pickle
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, groupby
from typing import Any

import pyarrow as pa

from dpfast.engine.accumulate import Scanner
from dpfast.engine.backends.memory import LocalRows
from dpfast.engine.backends.parcels import PARCELS, contents_of, parcel_batch
from dpfast.engine.backends.spill import Extent, Spill
from dpfast.engine.batches import unpacked
from dpfast.engine.budget import memory_budget
from dpfast.engine.exact import ExactAggregates
from dpfast.engine.merging import added_at, used_groups
from dpfast.engine.shards import merged_shard, no_rows, packed_shards, with_listed_keys
from dpfast.engine.spec import ScanSpec
from dpfast.engine.tuning import TUNING
from dpfast.errors import DataError
from dpfast.tables.arrays import from_numpy, to_numpy
from dpfast.tables.spark import PublicError, redact_errors, run_redacted

WORKER_MEMORY = 2**30
# The driver keeps larger shards on disk until all have come.
_DRIVER_BYTES = 2**26
_CHANGED = (
    "Spark had to compute the DataFrame again, and got other rows. Its input changed, or it is "
    "not deterministic, as with rand(). Write it to storage, and release from that."
)


@dataclass(frozen=True)
class SparkRows:
    """`parcels` is a frame that has all of a bucket in one partition."""

    parcels: Any
    schema: pa.Schema
    checksums: Mapping[int, int]
    rows: int
    secret: bytes
    memory_limit: int

    def scan(self, scan: ScanSpec) -> Iterator[ExactAggregates]:
        tasks = replace(self, parcels=None)
        sums = self.parcels.mapInArrow(redact_errors(partial(tasks.bound, scan)), PARCELS)
        by_shard = sums.repartition("bucket").sortWithinPartitions("bucket")
        merged = by_shard.mapInArrow(redact_errors(tasks.merge), PARCELS)
        with ExitStack() as cleanup:
            held, spill = run_redacted(partial(_collected, merged, cleanup))
            for index in range(len(scan.groupings)):
                numbers = range(index * TUNING.shards, (index + 1) * TUNING.shards)
                stored = (held.pop(number) for number in numbers if number in held)
                packed = (spill.read(own) if isinstance(own, Extent) else own for own in stored)
                yield from self._finished(scan, index, map(pickle.loads, packed))

    def _finished(
        self, scan: ScanSpec, index: int, shards: Iterator[ExactAggregates]
    ) -> Iterator[ExactAggregates]:
        first, size = next(shards, None), scan.groupings[index].fixed_size
        # The executors check each bucket that they see, but not whether one is missing.
        if (first.diagnostics.rows if first else 0) != self.rows:
            raise DataError(_CHANGED)
        if first is None:
            yield no_rows(scan, index, self.schema)
        elif size is None:
            yield from chain([first], shards)
        else:
            parts = [first, *shards]
            places = [to_numpy(part.keys[0].combine_chunks()) for part in parts]
            yield with_listed_keys(added_at(parts, places, size, pa.table({})), scan)

    def bound(self, scan: ScanSpec, parcels: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        budget, checksums = memory_budget(self.memory_limit), Counter[int]()

        def batches() -> Iterator[pa.RecordBatch]:
            for bucket, checksum, rows in contents_of(parcels):
                checksums[bucket] += checksum
                yield unpacked(rows)

        with ExitStack() as cleanup:
            rows = LocalRows(batches(), self.schema, self.secret, budget, 1, cleanup)
            if any(self.checksums.get(own) != total % 2**64 for own, total in checksums.items()):
                raise PublicError(_CHANGED)
            if not checksums:
                return
            scanner = Scanner(scan, budget, threads=1)
            found = chain.from_iterable(map(scanner.found, rows.partitions(scan)))
            for sums in chain(found, map(_by_place, scanner.fixed())):
                shards = packed_shards(sums, scan.secret, _shards(scan, sums.grouping))
                yield parcel_batch(
                    (sums.grouping * TUNING.shards + own, 0, data) for own, data in shards
                )

    def merge(self, parcels: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        room = memory_budget(self.memory_limit).for_sums
        for shard, parts in groupby(contents_of(parcels), lambda parcel: parcel[0]):
            sums = merged_shard((data for _, _, data in parts), room, threads=1)
            yield parcel_batch([(shard, 0, pickle.dumps(sums))])


def _shards(scan: ScanSpec, index: int) -> int:
    size = scan.groupings[index].fixed_size
    return TUNING.shards if size is None else min(TUNING.shards, size // 2**14 + 1)


def _by_place(sums: ExactAggregates) -> ExactAggregates:
    """Send only the listed groups that this task has, with their places as their keys."""
    used = used_groups(sums)
    return replace(sums.take(used), keys=pa.table({"place": from_numpy(used)}))


def _collected(shards: Any, cleanup: ExitStack) -> tuple[dict[int, bytes | Extent], Spill]:
    held: dict[int, bytes | Extent] = {}
    spill, size = cleanup.enter_context(Spill()), 0
    for shard, _, data in shards.toLocalIterator():
        size += len(data)
        held[shard] = bytes(data) if size <= _DRIVER_BYTES else spill.write(data)
    return held, spill
