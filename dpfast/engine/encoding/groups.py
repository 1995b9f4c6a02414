"""Number the groups of one grouping, from the codes of its key columns.

The codes of a row are the digits of one number, its cell. Where there are few possible cells, the
cell is the group. Otherwise a hash table numbers those that occur, so no full cross is ever built.
"""

import secrets
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dpfast.engine.arrays import Array
from dpfast.engine.blocks import Part
from dpfast.engine.chunks import KEY
from dpfast.engine.encoding.dictionary import Dictionary
from dpfast.engine.encoding.hashing import column_seed, hashes_of, hashes_of_keys, mixed
from dpfast.engine.reordering import gather
from dpfast.runtime.jit import kernel
from dpfast.tables.arrays import from_numpy, scalar, to_numpy

NO_GROUP = 2**32 - 1
_FEW_CELLS = 4096

# Each key column's distinct values, by its name.
KeyValues: TypeAlias = Mapping[str, pa.ChunkedArray]


@dataclass(frozen=True)
class _DigitRun:
    """Append these (column, base) digits to the number so far, then look that up, if need be."""

    digits: Sequence[tuple[str, int]]
    table: Dictionary | None = None


class CellIndex:
    """Numbers below `size` for the rows of `parts()`. Other rows get numbers that none of them has.

    `samples[j][c]` is the code in column j of cell c, where the cells were hashed.
    """

    def __init__(
        self, digits: Sequence[tuple[str, int]], parts: Callable[[], Iterable[Part]], most: int
    ) -> None:
        self._digits = digits
        self._seed = np.uint64(secrets.randbits(64))
        self._steps: list[_DigitRun] = []
        self._samples: list[Array] | None = None
        self.size, start = 1, 0
        for place, (_, base) in enumerate(digits):
            if self.size * base >= 2**63:
                self._hash(digits[start:place], parts)
                start = place
            self.size *= base
        if self._steps or self.size > max(_FEW_CELLS, min(most, 2**30)):
            self._hash(digits[start:], parts)
        else:
            self._steps.append(_DigitRun(digits))

    def of(self, part: Part) -> Array:
        cells = None
        for step in self._steps:
            if step.table is None:
                return _appended(part, None, step.digits, np.uint32)
            hashes, tails = self._words(part, cells, step.digits)
            cells = part.scratch(part.size)
            step.table.find(hashes, tails, cells)
        assert cells is not None
        return cells

    def codes(self, cells: Array) -> Sequence[Array]:
        """Return each column's code, for cells of the rows that were given."""
        if self._samples is not None:
            return [sample[cells] for sample in self._samples]
        codes = []
        for _, base in reversed(self._digits):
            cells, code = np.divmod(cells, base)
            codes.append(code)
        return codes[::-1]

    def _hash(self, digits: Sequence[tuple[str, int]], parts: Callable[[], Iterable[Part]]) -> None:
        table = Dictionary(0)
        samples: list[list[Array]] = [[] for _ in self._digits]
        for part in parts():
            known, before = table.size, self.of(part) if self._steps else None
            table.encode(*self._words(part, before, digits), part.scratch(part.size))
            for sample, (column, _) in zip(samples, self._digits, strict=True):
                sample.append(part.column(column)[table.first[known : table.size]])
        self._steps.append(_DigitRun(digits, table))
        # One more cell takes the unknown rows.
        self._samples = [np.concatenate([*sample, np.zeros(1, np.uint32)]) for sample in samples]
        self.size = table.size + 1

    def _words(
        self, part: Part, before: Array | None, digits: Sequence[tuple[str, int]]
    ) -> tuple[Array, Array]:
        cells = _appended(part, before, digits, np.uint64)
        hashes = mixed(cells, self._seed, part.scratch(part.size, np.uint64))
        return hashes, np.empty((0, part.size), np.uint64)


class FoundGroups:
    """The groups that some rows have, and perhaps others that stay empty."""

    def __init__(
        self, by: Sequence[str], values: KeyValues, parts: Callable[[], Iterable[Part]], rows: int
    ) -> None:
        self._values = {name: values[name] for name in by}
        digits = [(KEY + name, len(values[name])) for name in by]
        self._cells = CellIndex(digits, parts, rows if len(by) == 1 else rows // 4)
        self.size = self._cells.size

    def of(self, part: Part) -> Array:
        return self._cells.of(part)

    def keys(self, groups: Array) -> pa.Table:
        columns = zip(self._values.items(), self._cells.codes(groups), strict=True)
        return pa.table({name: values.take(from_numpy(codes)) for (name, values), codes in columns})

    def hashes(self, seed: np.uint64) -> Array:
        """Return `hashes_of_keys` of all groups, without spelling out their keys."""
        hashes = np.zeros(self.size, np.uint64)
        columns = zip(self._values.values(), self._cells.codes(np.arange(self.size)), strict=True)
        for place, (values, codes) in enumerate(columns):
            if len(values) > self.size:
                hashes ^= hashes_of(values.take(from_numpy(codes)), column_seed(seed, place))
            else:
                hashes ^= hashes_of(values, column_seed(seed, place))[codes]
        return hashes


class ListedGroups:
    """The rows of `keys`, in order. Other rows get one more group, or NO_GROUP."""

    def __init__(self, keys: pa.Table, values: KeyValues, *, remainder: bool) -> None:
        self._keys = keys
        self.size = keys.num_rows + remainder
        codes = {KEY + name: _codes_in(keys[name], values[name]) for name in keys.column_names}
        occurs = np.logical_and.reduce([own != NO_GROUP for own in codes.values()])
        listed = Part.of({name: own[occurs] for name, own in codes.items()}, int(occurs.sum()))
        digits = [(KEY + name, len(values[name])) for name in keys.column_names]
        most = digits[0][1] if len(digits) == 1 else 4 * keys.num_rows
        self._cells = CellIndex(digits, lambda: [listed], most)
        outside = keys.num_rows if remainder else NO_GROUP
        self._places = np.full(self._cells.size, outside, np.uint32)
        self._places[self._cells.of(listed)] = np.flatnonzero(occurs)

    def of(self, part: Part) -> Array:
        return gather(self._places, self._cells.of(part), part.scratch)

    def hashes(self, seed: np.uint64) -> Array:
        hashes = hashes_of_keys(self._keys.columns, self._keys.num_rows, seed)
        return np.append(hashes, np.full(self.size - len(hashes), seed))


Groups: TypeAlias = FoundGroups | ListedGroups


def places_in(cells: pa.Array | pa.ChunkedArray, values: pa.ChunkedArray) -> Array:
    """Return each cell's first place among the values, or NO_GROUP. Null equals null."""
    places = pc.index_in(cells, value_set=values, skip_nulls=False)
    if isinstance(places, pa.ChunkedArray):
        places = places.combine_chunks()
    return to_numpy(places.cast(pa.int64()).fill_null(scalar(NO_GROUP))).astype(np.uint32)


def _codes_in(listed: pa.ChunkedArray, values: pa.ChunkedArray) -> Array:
    if len(values) <= len(listed):
        return places_in(listed, values)
    # Build the hash table of the shorter side.
    places = places_in(values, listed)
    codes = np.full(len(listed), NO_GROUP, np.uint32)
    codes[places[places != NO_GROUP]] = np.flatnonzero(places != NO_GROUP)
    return np.asarray(codes[places_in(listed, listed)])


def _appended(
    part: Part, before: Array | None, digits: Sequence[tuple[str, int]], dtype: Any
) -> Array:
    if before is None:
        if not digits:
            return part.scratch.zeros(part.size)
        before, digits = part.column(digits[0][0]), digits[1:]
        if not digits and dtype is np.uint32:
            return before
    cells = part.scratch(part.size, dtype)
    cells[:] = before
    for column, base in digits:
        _append_digit(cells, dtype(base), part.column(column))
    return cells


@kernel
def _append_digit(cells: Array, base: Any, codes: Array) -> None:
    for i in range(len(cells)):
        cells[i] = cells[i] * base + codes[i]
