"""Rows sorted by unit, and the blocks of whole units in which a scan visits them.

A key column holds uint32 codes, a filter uint32 0 or 1, a number float64, and an item its uint64
hash, which is 0 for null.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np

from dpfast.engine.arrays import Array, Scratch, lazy
from dpfast.engine.chunks import chunk_rows
from dpfast.engine.content_order import content_hashes, content_names
from dpfast.engine.reordering import gather
from dpfast.engine.tuning import TUNING
from dpfast.runtime.jit import kernel, u64

Value = TypeVar("Value")
ColumnArrays: TypeAlias = Mapping[str, Array]


class Part:
    """Some rows of a block. Columns, and whatever is computed from them, are made once."""

    def __init__(
        self,
        size: int,
        fetch: Callable[[str], Array],
        starts: Callable[[], Array],
        scratch: Scratch,
    ) -> None:
        self.size, self.scratch = size, scratch
        self._fetch, self._starts = fetch, starts
        self._known: dict[Hashable, Any] = {}

    @classmethod
    def of(cls, columns: ColumnArrays, size: int) -> "Part":
        """Take all rows as one unit's."""
        return cls(size, columns.__getitem__, partial(np.array, [0, size], np.uint32), Scratch())

    @lazy
    def starts(self) -> Array:
        """The block's unit u has the rows from starts[u] to starts[u + 1], which may be none."""
        return self._starts()

    def column(self, name: str) -> Array:
        return self.once(name, lambda: self._fetch(name))

    def once(self, name: Hashable, compute: Callable[[], Value]) -> Value:
        if name not in self._known:
            self._known[name] = compute()
        return cast(Value, self._known[name])

    def take(self, places: Array) -> "Part":
        """Return these rows. `places` must rise."""
        if len(places) == self.size:
            return self
        return _Subset(self, places)


class _Subset(Part):
    def __init__(self, whole: Part, places: Array) -> None:
        scratch = whole.scratch

        def fetch(name: str) -> Array:
            return gather(whole.column(name), places, scratch)

        def starts() -> Array:
            out = scratch(len(whole.starts))
            _count_before(whole.starts, places, out)
            return out

        super().__init__(len(places), fetch, starts, scratch)
        self._whole, self._places = whole, places

    def take(self, places: Array) -> Part:
        if len(places) == self.size:
            return self
        return _Subset(self._whole, gather(self._places, places, self.scratch))


@dataclass(frozen=True)
class Block:
    """Whole units. A streamed block is one unit, whose parts are made anew in each pass.

    `content` names the columns by which a limit on rows puts them in order. `name` is the same in
    every scan that cuts this block, or is None.
    """

    rows: int
    unit_hashes: Array
    parts: Callable[[], Iterable[Part]]
    scratch: Scratch
    is_streamed: bool = False
    is_each_row: bool = False
    content: Sequence[str] = ()
    name: Hashable = None


@dataclass(frozen=True)
class LargeUnit:
    """One unit. Each call of `read` gives all its rows in the same order, with their number."""

    rows: int
    unit_hashes: Array
    read: Callable[[], Iterable[tuple[ColumnArrays, int]]]

    def parts(self) -> Iterator[Part]:
        return (Part.of(columns, size) for columns, size in self.read())

    def blocks(self, rows: int, scratch: Scratch, in_order: bool = False) -> Iterator[Block]:
        """Whoever makes a large unit puts its rows in order, if the scan needs that."""
        yield Block(self.rows, self.unit_hashes, self.parts, Scratch(), is_streamed=True)


@dataclass(frozen=True)
class Segment:
    """Unit u has the rows from starts[u] to starts[u + 1]. With no `starts`, each row is a unit."""

    rows: int
    columns: ColumnArrays
    starts: Array | None = None
    unit_hashes: Array | None = None

    def parts(self) -> Iterator[Part]:
        """Give all rows, without their units."""
        return (Part.of(columns, size) for columns, size in self._slices(0, self.rows))

    def blocks(self, rows: int, scratch: Scratch, in_order: bool = False) -> Iterator[Block]:
        """Cut into blocks of about `rows` rows. Each is valid until the next is asked for.

        With `in_order`, the rows of a streamed unit are sorted by their content.
        """
        if self.starts is None or self.unit_hashes is None:
            for start in range(0, self.rows, rows):
                scratch.reset()
                size = min(rows, self.rows - start)
                starts = partial(np.arange, size + 1, dtype=np.uint32)
                part = Part(size, partial(self._fetch, start, start + size), starts, scratch)
                hashes = np.broadcast_to(np.uint64(0), size)
                yield Block(size, hashes, partial(list, [part]), scratch, is_each_row=True)
            return
        first, content = 0, content_names(self.columns)
        while first < len(self.unit_hashes):
            start = int(self.starts[first])
            end = np.uint32(min(start + rows, self.rows))
            last = max(first + 1, int(self.starts.searchsorted(end, "right")) - 1)
            stop, hashes = int(self.starts[last]), self.unit_hashes[first:last]
            if stop - start > max(rows, TUNING.large_unit):
                order = None
                if in_order and content:
                    own = [self.columns[name][start:stop] for name in content]
                    order = np.argsort(content_hashes(own, np.repeat(hashes, stop - start)))
                unit = LargeUnit(stop - start, hashes, partial(self._slices, start, stop, order))
                yield from unit.blocks(rows, scratch)
            else:
                scratch.reset()
                starts = partial(np.subtract, self.starts[first : last + 1], np.uint32(start))
                part = Part(stop - start, partial(self._fetch, start, stop), starts, scratch)
                name = id(self), first, last
                yield Block(part.size, hashes, [part].copy, scratch, content=content, name=name)
            first = last

    def _slices(
        self, start: int, stop: int, order: Array | None = None
    ) -> Iterator[tuple[ColumnArrays, int]]:
        most = chunk_rows(1)
        for low in range(start, stop, most):
            high = min(low + most, stop)
            rows = slice(low, high) if order is None else start + order[low - start : high - start]
            yield {name: column[rows] for name, column in self.columns.items()}, high - low

    def _fetch(self, start: int, stop: int, name: str) -> Array:
        return self.columns[name][start:stop]


@kernel
def _count_before(starts: Array, places: Array, out: Array) -> None:
    count = 0
    for unit in range(len(starts)):
        while count < len(places) and places[u64(count)] < starts[unit]:
            count += 1
        out[unit] = count
