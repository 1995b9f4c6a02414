"""Counts of rows, values and units."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from dpfast.engine.arrays import Array
from dpfast.engine.contributions import Contributions
from dpfast.engine.outputs import Counts
from dpfast.engine.spec import AggregateSpec

FULL_WEIGHT = 2**24  # Times 2**39 units still fits an int64.


@dataclass(frozen=True)
class _Count(AggregateSpec[Counts]):
    def zeros(self, groups: int) -> Counts:
        return Counts.zeros(groups)


@dataclass(frozen=True)
class KeptRows(_Count):
    """1 for each kept row."""

    def add(self, out: Counts, block: Contributions) -> None:
        for rows in block.rows():
            out.add(rows.group)


@dataclass(frozen=True)
class KeptUnits(_Count):
    """1 for each group that a unit keeps."""

    def add(self, out: Counts, block: Contributions) -> None:
        out.add(block.pairs.group)


@dataclass(frozen=True)
class Present(_Count):
    """1 for each kept row whose value is neither null nor NaN."""

    column: str

    def add(self, out: Counts, block: Contributions) -> None:
        for rows in block.rows():
            out.add_present(rows.group, rows.numbers(self.column))


@dataclass(frozen=True)
class SelectionWeight(_Count):
    """floor(FULL_WEIGHT / sqrt(m)) for each of the m groups that a unit keeps.

    So a unit's L2 norm is at most FULL_WEIGHT. It needs a `max_groups`.
    """

    def add(self, out: Counts, block: Contributions) -> None:
        pairs = block.pairs
        weights = _selection_weights(int(pairs.per_unit.max(initial=0)).bit_length())
        out.add_by_unit(pairs.starts, pairs.group, weights.take(pairs.per_unit))


@lru_cache(maxsize=16)
def _selection_weights(bits: int) -> Array:
    return np.array([0, *(math.isqrt(FULL_WEIGHT**2 // m) for m in range(1, 2**bits))], np.int64)
