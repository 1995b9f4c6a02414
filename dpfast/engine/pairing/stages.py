"""Put the stages together for each grouping and its `Limits`, sharing all that is equal."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cache, partial

import numpy as np
import pyarrow as pa

from dpfast.engine.arrays import Array
from dpfast.engine.blocks import Block, Part
from dpfast.engine.cache import CachedStage, ScanCache
from dpfast.engine.chunks import FILTER
from dpfast.engine.encoding.groups import NO_GROUP, FoundGroups, Groups, KeyValues, ListedGroups
from dpfast.engine.encoding.hashing import seed_for
from dpfast.engine.pairing.pairs import Grouped, LatestPairs
from dpfast.engine.pairing.stage import Stage
from dpfast.engine.spec import Grouping, Limits, ScanSpec


class _Same:
    """Compares a table by identity. Holding it keeps its id from being used again."""

    def __init__(self, table: pa.Table | None) -> None:
        self._table = table

    def __hash__(self) -> int:
        return id(self._table)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other._table is self._table


class ScanGroups:
    """The groups of every grouping of a scan, for some rows. Threads share one."""

    def __init__(
        self,
        scan: ScanSpec,
        values: KeyValues,
        parts: Callable[[], Iterable[Part]],
        rows: int,
        kept: ScanCache | None = None,
    ) -> None:
        self.scan = scan
        found = cache(lambda by: FoundGroups(by, values, parts, rows))
        known = kept.listed_groups if kept else {}

        def listed(grouping: Grouping, keys: pa.Table) -> ListedGroups:
            name = grouping.by, _Same(keys), grouping.remainder
            if name not in known:
                known[name] = _listed(keys.select(grouping.by), values, remainder=name[2])
            return known[name]

        self.groups: list[Groups] = [
            found(each.by) if each.keys is None else listed(each, each.keys)
            for each in scan.groupings
        ]
        # The groupings that share each set of limits over other columns, and its cells.
        self.sharers: dict[Limits, list[int]] = {}
        for index, grouping in enumerate(scan.groupings):
            for limits in limits_of(grouping):
                if limits.by is not None:
                    self.sharers.setdefault(limits, []).append(index)
        self.cells = {limits.by: found(limits.by) for limits in self.sharers}
        self.most = max(groups.size for groups in (*self.groups, *self.cells.values()))
        seed = seed_for(scan.secret, "key")
        self.hashes = cache(lambda groups: groups.hashes(seed))
        self.cache_names = {
            (index, limits): self._cache_name(index, limits)
            for index, grouping in enumerate(scan.groupings)
            for limits in (Limits(), *limits_of(grouping))
        }

    def _cache_name(self, index: int, limits: Limits) -> Hashable:
        """Name all that decides a grouping's pairs. Found groups are numbered anew in each scan."""
        groupings = self.scan.groupings
        if groupings[index].fixed_size is None:
            return None
        deciding = [groupings[each] for each in (index, *self.sharers.get(limits, ()))]
        names = ((g.by, _Same(g.keys), g.remainder, g.where) for g in deciding)
        return self.scan.secret, limits, *names

    def group_of(self, index: int, part: Part) -> Array:
        """Return each row's group in a grouping, or NO_GROUP."""

        def compute() -> Array:
            grouping, group = self.scan.groupings[index], self.groups[index].of(part)
            if grouping.where is None:
                return group
            # NO_GROUP is all ones, which is what a filter's 0 less 1 gives.
            dropped = part.column(FILTER + grouping.where) - np.uint32(1)
            return np.bitwise_or(group, dropped, out=part.scratch(part.size))

        return part.once(index, compute)


class Stages:
    """The stages of one block. Each is made when it is first asked for."""

    def __init__(
        self, groups: ScanGroups, block: Block, latest: LatestPairs, cache: ScanCache | None = None
    ) -> None:
        self._groups, self._block, self._latest, self._cache = groups, block, latest, cache
        self._made: dict[Hashable, Stage] = {}
        self._shown: dict[tuple[int, Limits], CachedStage] = {}

    def within(self, index: int, limits: Limits) -> CachedStage:
        """Return what is left of a grouping under these limits."""
        if (index, limits) not in self._shown:
            stage = partial(self._stage, index, limits, limits.max_groups, limits.max_rows)
            name = self._groups.cache_names[index, limits]
            adds = any(each.is_probe for each in self._groups.scan.groupings[index].aggregates)
            self._shown[index, limits] = CachedStage(self._block, stage, self._cache, name, adds)
        return self._shown[index, limits]

    def sizes(self, index: int, limits: Limits) -> tuple[int, int, int]:
        """Return a grouping's rows before the limits, after `max_groups`, and after both."""
        return self.within(index, limits).once("sizes", partial(self._sizes, index, limits))

    def _sizes(self, index: int, limits: Limits) -> tuple[int, int, int]:
        bounds = (None, None), (limits.max_groups, None), (limits.max_groups, limits.max_rows)
        if _drops_rows(self._groups.scan.groupings[index]):
            stages = [self._stage(index, limits, *each) for each in bounds]
        elif limits.by is not None:
            stages = [self._limited(limits, *each) for each in bounds]
        elif limits == Limits():
            return (self._block.rows,) * 3
        else:
            stages = [self._limited(index, *each) for each in bounds]
        return stages[0].size, stages[1].size, stages[2].size

    def unlimited(self, owner: int | Limits) -> Stage:
        """Return the stage that ranks a grouping's groups, or the cells of shared limits."""
        return self._limited(owner, None, None)

    def close(self) -> None:
        """Stages and their rows refer to each other, so free them without the garbage collector."""
        for stage in (*self._made.values(), *self._shown.values()):
            vars(stage).clear()
        self._shown.clear()
        self._made.clear()

    def _stage(
        self, index: int, limits: Limits, max_groups: int | None, max_rows: int | None
    ) -> Stage:
        if limits.by is None:
            return self._limited(index, max_groups, max_rows)
        if self._block.is_each_row or (max_groups is None and max_rows is None):
            return self._limited(index, None, None)
        cells = self._limited(limits, max_groups, max_rows)
        if (index, cells) not in self._made:
            self._made[index, cells] = self._grouped(index, cells.parts)
        return self._made[index, cells]

    def _limited(self, owner: int | Limits, max_groups: int | None, max_rows: int | None) -> Stage:
        """Limit the groups of a grouping, or the cells of shared limits."""
        if self._block.is_each_row:
            max_groups = max_rows = None
        name, limiters = (owner, max_groups, max_rows), self._groups.scan.limiters
        if name not in self._made:
            if max_rows is not None:
                stage = limiters.max_rows(self._limited(owner, max_groups, None), max_rows)
            elif max_groups is not None:
                stage = limiters.max_groups(self._limited(owner, None, None), max_groups)
            elif isinstance(owner, Limits):
                cells = self._groups.cells[owner.by]
                parts = partial(self._counted, self._groups.sharers[owner])
                hashes = partial(self._groups.hashes, cells)
                stage = Grouped(self._block, parts, cells.of, hashes, self._latest)
            else:
                stage = self._grouped(owner, self._block.parts)
            self._made[name] = stage
        return self._made[name]

    def _grouped(self, index: int, parts: Callable[[], Iterable[Part]]) -> Stage:
        groups = self._groups
        hashes = partial(groups.hashes, groups.groups[index])
        return Grouped(self._block, parts, partial(groups.group_of, index), hashes, self._latest)

    def _counted(self, indices: Sequence[int]) -> Iterator[Part]:
        """Give the rows that any of these groupings counts."""
        may_drop = all(_drops_rows(self._groups.scan.groupings[index]) for index in indices)
        for part in self._block.parts():
            counted = np.full(part.size, not may_drop)
            for index in indices:
                if counted.all():
                    break
                counted |= self._groups.group_of(index, part) != NO_GROUP
            yield part if counted.all() else part.take(np.flatnonzero(counted).astype(np.uint32))


def limits_of(grouping: Grouping) -> list[Limits]:
    return list(dict.fromkeys(aggregate.limits for aggregate in grouping.aggregates))


def _drops_rows(grouping: Grouping) -> bool:
    is_closed = grouping.keys is not None and not grouping.remainder
    return is_closed or grouping.where is not None


def _listed(keys: pa.Table, values: KeyValues, *, remainder: bool = False) -> ListedGroups:
    types = pa.schema([(name, values[name].type) for name in keys.column_names])
    return ListedGroups(keys.cast(types), values, remainder=remainder)
