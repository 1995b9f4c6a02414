"""Thin out one unit that is too large for memory, so that not all its keys have to be held.

A first pass finds the (max_groups + 1)-th lowest rank. A group ranked above it can never be kept,
and leaving out its rows changes no choice among the others, so a second pass drops them.
"""

from collections import Counter
from collections.abc import Iterator
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from dpfast.engine.arrays import Array, Scratch
from dpfast.engine.blocks import Block, Part, Segment
from dpfast.engine.chunks import UNIT
from dpfast.engine.encoding.groups import NO_GROUP
from dpfast.engine.encoding.hashing import hashes_of, seed_for
from dpfast.engine.exact import Diagnostics
from dpfast.engine.pairing.pairs import LatestPairs
from dpfast.engine.pairing.stages import ScanGroups, Stages, limits_of
from dpfast.engine.partition import partitioned
from dpfast.engine.spec import Limits, ScanSpec
from dpfast.tables.arrays import from_numpy

# The most groups that a unit may keep, for each grouping by its index and for each shared limit.
MaxGroups: TypeAlias = dict[int | Limits, int]
_PLACE = "place"


def max_groups_by_grouping(scan: ScanSpec) -> MaxGroups | None:
    """Return None if some aggregate keeps all groups."""
    max_groups: MaxGroups = {}
    for index, grouping in enumerate(scan.groupings):
        for limits in limits_of(grouping):
            if limits.max_groups is None:
                return None
            owner = index if limits.by is None else limits
            max_groups[owner] = max(limits.max_groups, max_groups.get(owner, 0))
    return max_groups


class GroupPrefilter:
    """Give all the unit's rows to `rank`, and then to `among`."""

    def __init__(
        self, scan: ScanSpec, max_groups: MaxGroups, schema: pa.Schema, secret: bytes
    ) -> None:
        self._scan, self._max_groups, self._secret = scan, max_groups, secret
        self._schema = schema.remove(schema.get_field_index(UNIT))
        self._lowest = {owner: np.empty(0, np.uint64) for owner in max_groups}
        self.dropped = [Diagnostics() for _ in scan.groupings]

    def rank(self, chunk: pa.RecordBatch) -> None:
        for owner, _, ranks in self._ranks(chunk, *self._encoded(chunk)):
            lowest = np.union1d(self._lowest[owner], ranks[ranks <= self._bar(owner)])
            self._lowest[owner] = lowest[: self._max_groups[owner] + 1]

    def among(self, chunk: pa.RecordBatch) -> pa.RecordBatch:
        """Return the rows whose groups may be kept, and count the others."""
        groups, part = self._encoded(chunk)
        stays = np.zeros(chunk.num_rows, bool)
        for owner, places, ranks in self._ranks(chunk, groups, part):
            stays[places[ranks <= self._bar(owner)]] = True
        for index, grouping in enumerate(self._scan.groupings):
            lost = int(np.count_nonzero(groups.group_of(index, part)[~stays] != NO_GROUP))
            over = Counter(dict.fromkeys(limits_of(grouping), lost))
            self.dropped[index] += Diagnostics(0, len(stays) - int(stays.sum()), lost, over)
        return chunk.filter(from_numpy(stays))

    def _bar(self, owner: int | Limits) -> np.uint64:
        lowest = self._lowest[owner]
        return np.uint64(lowest[-1] if len(lowest) > self._max_groups[owner] else 2**63)

    def _encoded(self, chunk: pa.RecordBatch) -> tuple[ScanGroups, Part]:
        partition, size = partitioned([chunk], self._schema, self._secret, 1), chunk.num_rows
        (segment,) = partition.segments
        assert isinstance(segment, Segment)
        extra = {_PLACE: np.arange(size, dtype=np.uint32)}
        part = Part.of({**segment.columns, **extra}, size)
        return ScanGroups(self._scan, partition.values, lambda: [part], size), part

    def _ranks(
        self, chunk: pa.RecordBatch, groups: ScanGroups, part: Part
    ) -> Iterator[tuple[int | Limits, Array, Array]]:
        """Yield the places of the rows that each owner counts, and their groups' ranks."""
        hashes = hashes_of(chunk[UNIT].slice(0, 1), seed_for(self._secret, "unit"))
        block = Block(part.size, hashes, lambda: [part], Scratch())
        stages = Stages(groups, block, LatestPairs(groups.most))
        for owner in self._max_groups:
            stage = stages.unlimited(owner)
            (rows,) = stage.rows()
            yield owner, rows.part.column(_PLACE), stage.ranks[rows.pair]
        stages.close()
