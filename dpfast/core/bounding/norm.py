"""Bound a unit by scaling its whole vector down to a norm, instead of dropping its rows.

Floats only propose a factor. `rounded_within` then rounds toward zero and checks the norm in
integers, and that check alone is the proof of the sensitivity.

The order of a unit's pairs may depend on other units, and a float sum depends on its order. So
every sum over pairs here is of integers, and a unit's result depends on its own rows alone.
"""

import math
from typing import NamedTuple

import numpy as np

from dpfast.engine.arrays import Array
from dpfast.engine.contributions import Pairs
from dpfast.runtime.jit import kernel, u64

_FRACTION_BITS = 31  # With fewer than 2**31 pairs, a sum of such fractions fits an int64.
_L2_STEPS = 2**30  # The L2 norm is checked on a grid this fine, so that squares fit an int64.
_SATURATED = 2**62
_EXPONENT_BITS = 0x7FF << 52


class Norms(NamedTuple):
    """Each unit's norms of its gross amounts, slightly rounded up, and its net total."""

    l1: Array
    l2: Array
    net: Array


def norms_of(pairs: Pairs, amounts: tuple[Array, Array]) -> Norms:
    """`amounts` are each pair's net and gross amount."""
    (net, gross), out = amounts, np.empty((3, len(pairs.starts) - 1))
    _find_norms(pairs.starts, net, gross, out)
    return Norms(*out)


def l2_norms(pairs: Pairs, gross: Array, l1: Array) -> Array:
    """Like `norms_of(...).l2`, but quicker where the L1 norms are known already."""
    squares, scale = np.zeros(len(l1), np.int64), np.maximum(l1, 2.0**-960)
    _add_squares(pairs.unit, gross, 1 / scale, squares)
    return np.asarray(np.sqrt(squares * 2.0**-_FRACTION_BITS) * scale)


def rounded_within(starts: Array, cells: Array, steps: int, l2: bool) -> Array:
    """Return int64 cells, with a row for each of `cells` and a column for each pair.

    Whatever the floats are, each unit's integers have an L1 norm or, with `l2`, an L2 norm of at
    most `steps`, which is a power of two.
    """
    shift = max(steps.bit_length() - _L2_STEPS.bit_length(), 0) if l2 else 0
    out = np.empty(cells.shape, np.int64)
    _round_within(starts, cells, float(steps), (steps >> shift) ** (1 + l2), l2, shift, out)
    return out


@kernel
def add_by_size(sizes: Array, totals: Array, first: int, full: int, out: Array) -> None:
    """Divide at most the integer `full` among four cells for each unit."""
    for unit in range(len(sizes)):
        size = sizes[unit]
        if size > 0:
            # The exponent field of the float just below a size names the power of two below it.
            below = int((np.float64(size).view(np.int64) - 1) >> 52) - 1023
            at: int = min(max(below - first, 0), out.shape[1] - 2)
            power = np.int64((at + first + 1023) << 52).view(np.float64)
            upper = int(min(max(size / power - 1, 0.0), 1.0) * full + 0.5)
            # Below the first power, the rest of a unit is at 0, which has no cell.
            lower = int(min(size / power, 1.0) * (full - upper))
            negative = min(max((1 - totals[unit] / size) / 2, 0.0), 1.0)
            for place, weight in ((at, lower), (at + 1, upper)):
                part = min(max(int(weight * negative + 0.5), 0), weight)
                out[0, place] += weight - part
                out[1, place] += part


@kernel
def _find_norms(starts: Array, net: Array, gross: Array, out: Array) -> None:
    for unit in range(len(starts) - 1):
        start, stop = u64(starts[unit]), u64(starts[unit + 1])
        largest = 2.0**-960
        for i in range(start, stop):
            largest = max(largest, gross[i])
        # A power of two as the step keeps whole numbers exact.
        power = np.int64(np.float64(largest).view(np.int64) & _EXPONENT_BITS).view(np.float64)
        step = power * 2.0 ** (1 - _FRACTION_BITS)
        inverse, sizes, squares, signed = 1 / step, np.int64(0), np.int64(0), np.int64(0)
        for i in range(start, stop):
            size = gross[i] * inverse
            sizes += np.int64(np.ceil(size))
            squares += np.int64(np.ceil(size * size * 2.0**-_FRACTION_BITS))
            signed += np.int64(net[i] * inverse)
        out[0, unit], out[2, unit] = sizes * step, signed * step
        out[1, unit] = math.sqrt(squares * 2.0**_FRACTION_BITS) * step


@kernel
def _add_squares(unit: Array, gross: Array, inverse: Array, squares: Array) -> None:
    for i in range(len(unit)):
        share = min(gross[i] * inverse[unit[i]], 1.0)
        squares[unit[i]] += np.int64(np.ceil(share * share * 2.0**_FRACTION_BITS))


@kernel
def _round_within(
    starts: Array, cells: Array, steps: float, limit: int, l2: bool, shift: int, out: Array
) -> None:
    for unit in range(len(starts) - 1):
        factor = 1.0
        while True:
            norm = 0
            for row in range(len(cells)):
                for i in range(u64(starts[unit]), u64(starts[unit + 1])):
                    value = cells[row, i]
                    whole = int(min(max(value, -steps), steps) * factor) if value == value else 0
                    out[row, i] = whole
                    size = (abs(whole) + (1 << shift) - 1) >> shift  # Rounded up.
                    norm = min(norm + (size * size if l2 else size), _SATURATED)
            if norm <= limit:
                break
            over = limit / norm
            factor *= (math.sqrt(over) if l2 else over) * (1 - 1e-8)
