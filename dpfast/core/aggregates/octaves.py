"""How large the units are, and how widely they spread, over all groups together.

A unit's size is the L1 norm of its gross amounts.
"""

from dataclasses import dataclass

import numpy as np

from dpfast.core.aggregates.counts import FULL_WEIGHT
from dpfast.core.bounding.quantities import Quantity
from dpfast.engine.arrays import Array
from dpfast.engine.contributions import Contributions
from dpfast.engine.outputs import OverallCounts
from dpfast.engine.spec import AggregateSpec

# Bin k stands for the size 2**k.
# From the square of 1e-100 to the sum of many squares of 1e100.
OCTAVES = range(-700, 720)


@dataclass(frozen=True)
class SizeHistogram(AggregateSpec[OverallCounts]):
    """The number of units at each power of two, of those whose size is `above` some value.

    A unit is divided between the two powers around its size, so that its mean is that size: one of
    size 5 counts as 3/4 at 4 and 1/4 at 8. It is also divided between the rows of the two signs,
    like its amounts. It adds at most FULL_WEIGHT in all.
    """

    quantity: Quantity
    above: float = 0.0
    is_probe = True

    def zeros(self, groups: int) -> OverallCounts:
        return no_sizes()

    def add(self, out: OverallCounts, block: Contributions) -> None:
        norms = self.quantity.norms(block)
        sizes = np.where(norms.l1 > self.above, norms.l1, 0) if self.above else norms.l1
        add_sizes(out, sizes, norms.net)


@dataclass(frozen=True)
class Concentration(AggregateSpec[OverallCounts]):
    """The sum over units of min(1, size / bound) * (2 * L2 / L1 - 1), in parts of FULL_WEIGHT.

    A unit in one group has L2 = L1. It adds at most FULL_WEIGHT in magnitude. One unit in
    2**thinning counts, by its own hash. Blocks are ranges of hashes, so most can be skipped.
    """

    quantity: Quantity
    bound: float
    thinning: int = 0

    def zeros(self, groups: int) -> OverallCounts:
        return OverallCounts.zeros(1)

    def add(self, out: OverallCounts, block: Contributions) -> None:
        counted = block.unit_hashes <= np.uint64((2**64 - 1) >> self.thinning)
        if not counted.any():
            return
        l1, l2, _ = self.quantity.norms(block)
        terms = (2 * l2 - l1) / np.maximum(l1, self.bound) * FULL_WEIGHT * counted
        out.values += terms.astype(np.int64).clip(-FULL_WEIGHT, FULL_WEIGHT).sum()


def no_sizes() -> OverallCounts:
    return OverallCounts.zeros(2, len(OCTAVES))


def add_sizes(out: OverallCounts, sizes: Array, totals: Array) -> None:
    """Add units to the output of `SizeHistogram`."""
    from dpfast.core.bounding.norm import add_by_size

    add_by_size(sizes, totals, OCTAVES[0], FULL_WEIGHT, out.values)
