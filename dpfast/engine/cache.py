"""Keep a block's pairs, and what aggregates computed from them, for the next scan.

An entry's name has all that decides it: the block, the groups, the filter, the limits and the
secret. So a scan gives the same sums whatever the cache holds.
"""

import threading
from collections.abc import Callable, Hashable, Iterable
from typing import Any, TypeVar, cast

from numpy.typing import DTypeLike

from dpfast.engine.arrays import Array, Scratch, lazy
from dpfast.engine.blocks import Block
from dpfast.engine.contributions import Pairs, Rows
from dpfast.engine.encoding.groups import ListedGroups
from dpfast.engine.pairing.stage import Stage

Value = TypeVar("Value")


class ScanCache:
    """One partition's entries. No block is added once `memory` is full."""

    def __init__(self, memory: Scratch) -> None:
        self.entries: dict[Hashable, dict[Hashable, Any]] = {}
        self.listed_groups: dict[Hashable, ListedGroups] = {}
        self._memory, self._lock = memory, threading.Lock()

    @property
    def has_room(self) -> bool:
        return not self._memory.is_full

    def allocate(self, size: int, dtype: DTypeLike) -> Array:
        with self._lock:
            return self._memory(size, dtype)


class CachedStage:
    """The engine's `contributions.Contributions`. It runs `stage` only for what the cache lacks."""

    def __init__(
        self,
        block: Block,
        stage: Callable[[], Stage],
        cache: ScanCache | None,
        name: Hashable,
        adds: bool,
    ) -> None:
        self.units, self.unit_hashes = len(block.unit_hashes), block.unit_hashes
        self.scratch, self._stage = block.scratch, stage
        self._known: dict[Hashable, Any] = {}
        self._cache = None
        if cache is not None and name is not None and block.name is not None:
            self._known = dict(cache.entries.get((block.name, name), ()))
            if adds and cache.has_room:
                self._cache, cache.entries[block.name, name] = cache, self._known

    @lazy
    def pairs(self) -> Pairs:
        if self._cache is None and "group" not in self._known:
            return self._stage().pairs
        return Pairs(self._of_pairs("starts"), self._of_pairs("group"), self._pair_rows)

    def rows(self) -> Iterable[Rows]:
        return self._stage().rows()

    def once(self, name: Hashable, compute: Callable[[], Value]) -> Value:
        if name not in self._known:
            self._known[name] = compute()
        return cast(Value, self._known[name])

    def lasting(self, size: int, dtype: DTypeLike) -> Array:
        return (self._cache.allocate if self._cache else self.scratch)(size, dtype)

    def _pair_rows(self) -> Array:
        return self._of_pairs("rows")

    def _of_pairs(self, name: str) -> Array:
        def copied() -> Array:
            array = getattr(self._stage().pairs, name)
            copy = self.lasting(len(array), array.dtype)
            copy[:] = array
            return copy

        return self.once(name, copied)
