"""A stage of bounding: the pairs and rows of a block that are left after it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from dpfast.engine.arrays import Array, lazy, read_only
from dpfast.engine.blocks import Block, Part
from dpfast.engine.chunks import ITEM, NUMBER
from dpfast.engine.contributions import Pairs
from dpfast.engine.grid import Grid
from dpfast.runtime.jit import kernel, mix, u64


class PartRows:
    """The engine's `contributions.Rows`."""

    def __init__(self, part: Part, group: Callable[[], Array], pair: Callable[[], Array]) -> None:
        self.part = part
        self._group, self._pair = group, pair

    @lazy
    def group(self) -> Array:
        return self._group()

    @lazy
    def pair(self) -> Array:
        return self._pair()

    def numbers(self, column: str) -> Array:
        return read_only(self.part.column(NUMBER + column))

    def steps(self, column: str, grid: Grid, missing: int = 0) -> tuple[Array, int]:
        def compute() -> tuple[Array, int]:
            out = self.part.scratch(self.part.size, np.int64)
            return grid.steps(self.numbers(column), missing, out)

        return self.part.once((column, grid, missing), compute)

    def items(self, column: str) -> tuple[Array, Array]:
        hashes = self.part.column(ITEM + column)
        return hashes, hashes != 0


class Stage(ABC):
    """Nothing is computed until it is asked for. `key_hashes()` has a keyed hash of each group."""

    def __init__(self, block: Block, key_hashes: Callable[[], Array]) -> None:
        self.block, self.key_hashes = block, key_hashes

    @lazy
    def pairs(self) -> Pairs:
        return self._pairs()

    @lazy
    def ranks(self) -> Array:
        """63 bits for each pair, which depend on the secrets, the id and the key alone."""
        ranks = self.block.scratch(len(self.pairs.group), np.uint64)
        _rank(self.block.unit_hashes, self.key_hashes(), self.pairs.starts, self.pairs.group, ranks)
        return ranks

    @lazy
    def size(self) -> int:
        """The number of rows."""
        if self.block.is_streamed:
            return int(self.pairs.rows.sum())
        return self._only_rows[0].part.size

    def rows(self) -> Iterable[PartRows]:
        return self._rows() if self.block.is_streamed else self._only_rows

    def parts(self) -> Iterator[Part]:
        return (rows.part for rows in self.rows())

    @lazy
    def _only_rows(self) -> list[PartRows]:
        return list(self._rows())

    @abstractmethod
    def _pairs(self) -> Pairs: ...

    @abstractmethod
    def _rows(self) -> Iterator[PartRows]: ...


@kernel
def _rank(ids: Array, keys: Array, starts: Array, group: Array, rank: Array) -> None:
    for unit in range(len(ids)):
        own = ids[unit]
        for i in range(u64(starts[unit]), u64(starts[unit + 1])):
            rank[i] = own + keys[group[i]]
    for i in range(len(rank)):  # Apart, so that it is vectorised.
        rank[i] = mix(rank[i]) >> u64(1)
