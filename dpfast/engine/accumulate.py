"""One scan of one partition after another: bound each block of units, and add it up."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from dpfast.engine.arrays import Scratch
from dpfast.engine.blocks import LargeUnit, Part, Segment
from dpfast.engine.budget import MemoryBudget
from dpfast.engine.cache import ScanCache
from dpfast.engine.encoding.groups import FoundGroups, KeyValues
from dpfast.engine.exact import Diagnostics, ExactAggregates
from dpfast.engine.merging import added, used_groups
from dpfast.engine.pairing.pairs import LatestPairs
from dpfast.engine.pairing.stages import ScanGroups, Stages, limits_of
from dpfast.engine.partition import Partition
from dpfast.engine.spec import AggregateSpec, Grouping, Limits, ScanSpec
from dpfast.runtime.threads import run_all

BLOCK_ROWS = range(2**11, 2**17)
# What a group costs apart from its outputs: hash tables, its hash, its latest pair.
_INDEX_BYTES = 64


class Accumulator:
    """One thread's running sums for one grouping."""

    def __init__(self, index: int, grouping: Grouping, size: int) -> None:
        self.index, self.size = index, size
        self.outputs = {aggregate: aggregate.zeros(size) for aggregate in grouping.aggregates}
        self._limits = limits_of(grouping) or [Limits()]
        self.dropped = Diagnostics()
        self._units = self._rows = self._in_groups = 0
        self._over_max_groups, self._over_max_rows = Counter[Limits](), Counter[Limits]()

    def count(self, stages: Stages, units: int, rows: int) -> None:
        for limits in self._limits:
            in_groups, in_kept_groups, kept = stages.sizes(self.index, limits)
            self._over_max_groups[limits] += in_groups - in_kept_groups
            self._over_max_rows[limits] += in_kept_groups - kept
        self._units += units
        self._rows += rows
        self._in_groups += in_groups

    def finished(self) -> ExactAggregates:
        """Return the sums, still without their keys."""
        for output in self.outputs.values():
            output.finish()
        clamped = Counter({name: output.clamped for name, output in self.outputs.items()})
        counts = self._units, self._rows, self._in_groups
        diagnostics = Diagnostics(*counts, +self._over_max_groups, +self._over_max_rows, +clamped)
        diagnostics += self.dropped
        return ExactAggregates(self.index, self.size, pa.table({}), self.outputs, diagnostics)


class Scanner:
    """Groupings with fixed groups keep their accumulators from one partition to the next."""

    def __init__(self, scan: ScanSpec, budget: MemoryBudget, threads: int) -> None:
        self._scan, self._budget, self._threads = scan, budget, threads
        self._fixed: list[dict[int, Accumulator]] = [self._fixed_accumulators()]
        self._users: dict[AggregateSpec[Any], list[int]] = {}
        for index, grouping in enumerate(scan.groupings):
            for aggregate in grouping.aggregates:
                self._users.setdefault(aggregate, []).append(index)

    def found(self, partition: Partition) -> Iterator[ExactAggregates]:
        """Scan a partition, and yield partial sums for the groupings that find their groups."""
        dropped = dict(enumerate(partition.dropped))
        for index in dropped.keys() & self._fixed[0].keys():
            self._fixed[0][index].dropped += dropped[index]
        for segments in self._runs(partition):
            for sums in self._scan_run(partition, segments):
                earlier = dropped.pop(sums.grouping, Diagnostics())
                yield replace(sums, diagnostics=sums.diagnostics + earlier)

    def fixed(self) -> Iterator[ExactAggregates]:
        """After the last partition, yield the sums of the other groupings, without their keys."""
        for index in list(self._fixed[0]):
            yield added([own.pop(index).finished() for own in self._fixed])

    def _runs(self, partition: Partition) -> Iterator[Sequence[Segment | LargeUnit]]:
        """Take as many segments at a time as have room for all the groups that they may find."""
        segments, start = partition.segments, 0
        rows = np.cumsum([0, *(segment.rows for segment in segments)]).tolist()
        while start < len(segments):
            count = len(segments) - start
            while count > 1 and (
                self._bytes(partition.values, rows[start + count] - rows[start], fixed=False)
                > self._budget.for_accumulators
            ):
                count = (count + 1) // 2
            yield segments[start : start + count]
            start += count

    def _bytes(self, values: KeyValues, rows: int, *, fixed: bool) -> int:
        def most_groups(by: Sequence[str]) -> int:
            return min(rows, math.prod(len(values[name]) for name in by))

        total = 0
        for grouping in self._scan.groupings:
            if (grouping.fixed_size is not None) == fixed:
                groups = grouping.fixed_size or most_groups(grouping.by)
                total += sum(each.bytes_for(groups, rows) for each in grouping.aggregates)
                total += 0 if fixed else groups * (_INDEX_BYTES + 4 * len(grouping.by))
        shared = set() if fixed else {each.limits.by for each in self._users if each.limits.by}
        return total + sum(most_groups(by) * (_INDEX_BYTES + 4 * len(by)) for by in shared)

    def _scan_run(
        self, partition: Partition, segments: Sequence[Segment | LargeUnit]
    ) -> Iterator[ExactAggregates]:
        def parts() -> Iterator[Part]:
            return (part for segment in segments for part in segment.parts())

        values, rows = partition.values, sum(segment.rows for segment in segments)
        groups = ScanGroups(self._scan, values, parts, rows, partition.cache)
        # Each thread has sums of its own for all groups, which must not outweigh the rows.
        size = sum(self._bytes(values, rows, fixed=fixed) for fixed in (False, True))
        most = min(rows // (4 * groups.most + 1), self._budget.for_accumulators // (size + 1))
        threads = max(1, min(self._threads, len(segments), most))
        while len(self._fixed) < threads:
            self._fixed.append(self._fixed_accumulators())
        tasks = [
            partial(self._add, groups, partition.cache, segments[at::threads], own, threads)
            for at, own in enumerate(self._fixed[:threads])
        ]
        accumulators = run_all(tasks)
        for index in list(accumulators[0]):
            sums, found = (
                added([own.pop(index).finished() for own in accumulators]),
                groups.groups[index],
            )
            assert isinstance(found, FoundGroups)
            used = used_groups(sums)
            yield replace(sums.take(used), keys=found.keys(used))

    def _add(
        self,
        groups: ScanGroups,
        cache: ScanCache | None,
        segments: Sequence[Segment | LargeUnit],
        fixed: dict[int, Accumulator],
        threads: int,
    ) -> dict[int, Accumulator]:
        found = {
            index: Accumulator(index, grouping, groups.groups[index].size)
            for index, grouping in enumerate(self._scan.groupings)
            if index not in fixed
        }
        accumulators = fixed | found
        row_bytes = 64 + 48 * len(accumulators) + 24 * len(self._users)
        room = min(self._budget.for_blocks // threads, 2**27)
        rows = max(BLOCK_ROWS.start, min(BLOCK_ROWS.stop, room // row_bytes))
        scratch, latest = Scratch(room), LatestPairs(groups.most)
        for segment in segments:
            for block in segment.blocks(rows, scratch, self._scan.limits_rows):
                stages = Stages(groups, block, latest, cache)
                for aggregate, indices in self._users.items():
                    aggregate.add_all(
                        [accumulators[index].outputs[aggregate] for index in indices],
                        [stages.within(index, aggregate.limits) for index in indices],
                    )
                for accumulator in accumulators.values():
                    accumulator.count(stages, len(block.unit_hashes), block.rows)
                stages.close()
        return found

    def _fixed_accumulators(self) -> dict[int, Accumulator]:
        return {
            index: Accumulator(index, grouping, grouping.fixed_size)
            for index, grouping in enumerate(self._scan.groupings)
            if grouping.fixed_size is not None
        }
