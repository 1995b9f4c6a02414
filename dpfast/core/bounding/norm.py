"""Bound a unit by scaling its whole vector down to a norm, instead of dropping its rows.

Float arithmetic gives only candidate integers for a unit. `shrink_to_norm` then checks their norm
exactly, and the sensitivity bound rests on that check alone.

The order of a unit's pairs may depend on other units, and a float sum depends on its order. So
every sum over pairs here is of integers, and a unit's result depends on its own rows alone.
"""

import math

import numpy as np

from dpfast.engine.arrays import Array
from dpfast.runtime.jit import bits_of, float_of, kernel, u64

_FRACTION_BITS = 31  # With fewer than 2**31 pairs, a sum of such fractions fits an int64.
_L2_STEPS = 2**30  # The L2 norm is checked on a grid this fine, so that squares fit an int64.
_SATURATED = 2**62
_ALL_POSITIVE = 1 - 2.0**-25  # A size is rounded up, so a total of positive amounts falls short.
_EXPONENT_BITS = 0x7FF << 52
_LEAST_BITS = (1023 - 960) << 52  # Those of 2**-960. Positive floats compare as their bits do.


def shrink_to_norm(starts: Array, cells: Array, steps: int, l2: bool) -> None:
    """Shrink int64 cells, a row for each pair, until each unit's norm is at most `steps`.

    The norm is L1 or, with `l2`, L2. `steps` is a power of two up to 2**52.
    """
    shift = max(steps.bit_length() - _L2_STEPS.bit_length(), 0) if l2 else 0
    limit = (steps >> shift) ** (1 + l2)
    assert cells.flags.c_contiguous  # Or the kernel would shrink a copy.
    _shrink(starts, cells.reshape(-1), cells.shape[1], limit, l2, shift)


@kernel
def scale_one(starts: Array, amounts: Array, factors: Array, out: Array) -> None:
    """Propose one cell for each pair: its amount times its unit's factor."""
    for unit in range(len(factors)):
        factor = factors[unit]
        for i in range(u64(starts[unit]), u64(starts[unit + 1])):
            out[i] = _truncated(amounts[i] * factor)


@kernel
def scale_two(
    starts: Array, a: Array, a_factors: Array, b: Array, b_factors: Array, out: Array
) -> None:
    """Propose two cells for each pair: the sum and the difference of two scaled amounts."""
    for unit in range(len(a_factors)):
        for_a, for_b = a_factors[unit], b_factors[unit]
        for i in range(u64(starts[unit]), u64(starts[unit + 1])):
            first, second = a[i] * for_a, b[i] * for_b
            out[u64(2) * i] = _truncated(first + second)
            out[u64(2) * i + u64(1)] = _truncated(first - second)


@kernel
def add_by_size(sizes: Array, totals: Array, first: int, full: int, out: Array) -> None:
    """Divide at most the integer `full` among four cells for each unit."""
    for unit in range(len(sizes)):
        size = sizes[unit]
        if size > 0:
            # The exponent field of the float just below a size names the power of two below it.
            below = ((bits_of(size) - 1) >> 52) - 1023
            at: int = min(max(below - first, 0), out.shape[1] - 2)
            ratio = size * float_of((1023 - at - first) << 52)
            upper = int(min(max(ratio - 1, 0.0), 1.0) * full + 0.5)
            # A size below the first power is split between that power and 0, which has no cell.
            lower = int(min(ratio, 1.0) * (full - upper))
            if totals[unit] >= size * _ALL_POSITIVE:
                out[0, u64(at)] += lower
                out[0, u64(at + 1)] += upper
                continue
            negative = min(max((1 - totals[unit] / size) / 2, 0.0), 1.0)
            for place, weight in ((u64(at), lower), (u64(at + 1), upper)):
                part = min(max(int(weight * negative + 0.5), 0), weight)
                out[0, place] += weight - part
                out[1, place] += part


@kernel
def find_norms(starts: Array, net: Array, gross: Array, out: Array) -> None:
    """Write the three rows of `Norms`."""
    for unit in range(len(starts) - 1):
        start, stop = u64(starts[unit]), u64(starts[unit + 1])
        largest = _LEAST_BITS
        for i in range(start, stop):
            largest = max(largest, bits_of(abs(gross[i])))
        # A power of two as the step keeps whole numbers exact.
        step = float_of(largest & _EXPONENT_BITS) * 2.0 ** (1 - _FRACTION_BITS)
        inverse, sizes, squares, signed = 1 / step, np.int64(0), np.int64(0), np.int64(0)
        for i in range(start, stop):
            size = np.int64(np.ceil(abs(gross[i]) * inverse))
            sizes += size
            squares += (size * size + (2**_FRACTION_BITS - 1)) >> _FRACTION_BITS
            signed += np.int64(net[i] * inverse)
        out[0, unit], out[2, unit] = sizes * step, signed * step
        out[1, unit] = math.sqrt(squares * 2.0**_FRACTION_BITS) * step


@kernel
def count_norms(starts: Array, counts: Array, out: Array) -> None:
    """Like `find_norms`. The squares are exact below 2**32 rows, and never negative."""
    for unit in range(len(starts) - 1):
        total = squares = u64(0)
        for i in range(u64(starts[unit]), u64(starts[unit + 1])):
            total += u64(counts[i])
            squares += u64(counts[i]) * u64(counts[i])
        out[0, unit] = out[2, unit] = np.int64(total)
        out[1, unit] = math.sqrt(squares) if total < 2**32 else np.int64(total)


@kernel
def _truncated(value: float) -> int:
    """Truncate to an integer. NaN and magnitudes of 2**62 or more become 0."""
    return int(value if abs(value) < 2.0**62 else 0.0)


@kernel
def _shrink(starts: Array, cells: Array, width: int, limit: int, l2: bool, shift: int) -> None:
    largest, up = u64(2**31 if l2 else _SATURATED), u64((1 << shift) - 1)
    for unit in range(len(starts) - 1):
        start, stop = u64(starts[unit] * width), u64(starts[unit + 1] * width)
        while True:
            # A term is at most 2**62, so the sum would reach 2**62 before it could overflow.
            norm = reached = u64(0)
            for i in range(start, stop):
                size = min((u64(abs(cells[i])) + up) >> u64(shift), largest)
                norm += size * size if l2 else size
                reached |= norm
            norm = min(max(norm, reached & ~u64(_SATURATED - 1)), u64(_SATURATED))
            if norm <= u64(limit):
                break
            over = limit / norm
            factor = (math.sqrt(over) if l2 else over) * (1 - 1e-8)
            for i in range(start, stop):
                cells[i] = int(cells[i] * factor)
