"""The kernels that add by group. Import this where it is used: a dry run needs no compiler."""

import numpy as np

from dpfast.engine.arrays import Array
from dpfast.runtime.jit import Fixed, kernel, u64


def bins_of(values: Array, edges: tuple[float, ...]) -> Array:
    """Return the number of edges at or below each value, and -1 for NaN."""
    padded = np.full(2 ** len(edges).bit_length(), np.nan)
    padded[: len(edges)] = edges
    bins = np.empty(len(values), np.int64)
    _search(values.astype(np.float64, copy=False), padded, bins)
    return bins


@kernel
def to_steps(
    values: Array, first: float, second: float, low: float, high: float, missing: int, out: Array
) -> int:
    clamped = 0
    for i in range(len(values)):
        steps = np.rint(values[i] * first * second)
        clamped += (steps < low) | (steps > high)
        held = steps if steps > low else low
        held = held if held < high else high
        out[i] = np.int64(held) if steps == steps else missing
    return clamped


@kernel
def _search(values: Array, edges: Array, bins: Array) -> None:
    for i in range(len(values)):
        below, step = 0, len(edges) >> 1
        while step:
            below += step * (edges[u64(below + step - 1)] <= values[i])
            step >>= 1
        bins[i] = below if values[i] == values[i] else -1


@kernel
def add_ones(counts: Array, group: Array) -> None:
    for i in range(len(group)):
        counts[group[i]] += 1


@kernel
def add_present(counts: Array, group: Array, values: Array) -> None:
    for i in range(len(group)):
        counts[group[i]] += values[i] == values[i]


@kernel
def add_amounts(counts: Array, group: Array, amounts: Array) -> None:
    for i in range(len(group)):
        counts[group[i]] += amounts[i]


@kernel
def add_by_unit(counts: Array, starts: Array, group: Array, amounts: Array) -> None:
    for unit in range(len(amounts)):
        amount = amounts[unit]
        for i in range(u64(starts[unit]), u64(starts[unit + 1])):
            counts[group[i]] += amount


@kernel
def add_steps(words: Array, group: Array, steps: Array, fixed_width: Fixed) -> None:
    """Add int64 steps to 128-bit totals, given as a flat array of low and high words."""
    width = u64(len(fixed_width))
    for i in range(u64(len(group))):
        for cell in range(width):
            at, step = u64(2) * (width * group[i] + cell), steps[width * i + cell]
            low = u64(words[at]) + u64(step)
            words[at] = low
            words[at + u64(1)] += (step >> 63) + (low < u64(step))
