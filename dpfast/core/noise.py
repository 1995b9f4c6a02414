"""Add noise to exact cells. Only the curator and the audits use this."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dpfast.core.measurements.measurement import CellBlock, Noisy
from dpfast.engine.exact import ExactAggregates
from dpfast.sampling import Generator, Noise, draw_noise

# Working in slices keeps the temporary arrays small. A quantile has a thousand cells a group.
_GROUPS_AT_ONCE = 2**17
_CELLS_AT_ONCE = 2**20


def with_noise(cells: NDArray[Any], noise: Noise, rng: Generator) -> NDArray[np.float64]:
    """Add exactly, then round once: the floats depend on the noisy integers alone."""
    draws = draw_noise(rng, noise, cells.size).reshape(cells.shape)
    if cells.dtype.hasobject or draws.max(initial=0) >= 2**62 or draws.min(initial=0) <= -(2**62):
        return np.asarray(cells.astype(object) + draws.astype(object), np.float64)
    return np.asarray(cells + draws, np.float64)


def noisy_slices(
    block: CellBlock, noise: Noise, exact: ExactAggregates, remainder: bool, rng: Generator
) -> Iterator[Noisy]:
    """Yield the block's noisy cells for consecutive groups. Each cell is drawn once."""
    stride = min(_GROUPS_AT_ONCE, _CELLS_AT_ONCE // block.width)
    if not block.separable or exact.size <= stride:
        cells = with_noise(block.read(exact), noise, rng)
        # A statistic of all groups together has one column, and so no remainder.
        yield Noisy(cells, noise, block.table, remainder and cells.shape[1] == exact.size)
        return
    outputs = {aggregate: exact[aggregate] for aggregate in block.aggregates}
    needed = replace(exact, keys=pa.table({}), outputs=outputs)
    for start in range(0, exact.size, stride):
        stop = min(start + stride, exact.size)
        cells = with_noise(block.read(needed.take(np.arange(start, stop))), noise, rng)
        yield Noisy(cells, noise, block.table, remainder and stop == exact.size)
