"""Add each pair's values so that their order does not matter.

A float sum depends on the order of its terms, and other units can change the order of a unit's
rows. So each term is rounded to a grid set by the pair's largest term and row count, and the terms
are added as integers. Up to 511 rows, the grid is as fine as the largest term's float precision.
"""

from typing import Any

import numpy as np

from dpfast.engine.arrays import Array
from dpfast.engine.contributions import Contributions
from dpfast.runtime.jit import bits_of, float_of, kernel

# The bounds of the clamp, what is then subtracted, and whether the result is squared.
Term = tuple[float, float, float, bool]


def pair_sums(
    block: Contributions, column: str, term: Term, with_gross: bool
) -> tuple[Array, Array]:
    """Return each pair's sum, and its sum of magnitudes if `with_gross` (else the sum again)."""
    size, scratch = len(block.pairs.group), block.scratch
    scales = scratch.zeros(size, np.float64)
    for rows in block.rows():
        _find_largest(rows.pair, rows.numbers(column), *term, scales)
    _to_scales(block.pairs.rows, scales)
    net, gross = scratch.zeros(size, np.int64), scratch.zeros(size * with_gross, np.int64)
    for rows in block.rows():
        _add_terms(rows.pair, rows.numbers(column), *term, scales, net, gross)
    sums = _divided(net, scales, block.lasting(size, np.float64))
    return sums, _divided(gross, scales, block.lasting(size, np.float64)) if with_gross else sums


def _divided(sums: Array, scales: Array, out: Array) -> Array:
    _divide(sums, scales, out)
    return out


@kernel
def _term(value: float, low: float, high: float, centre: float, squared: bool) -> Any:
    term = min(max(value, low), high) - centre if value == value else 0.0
    return term * term if squared else term


@kernel
def _find_largest(
    pair: Array, values: Array, low: float, high: float, centre: float, squared: bool, out: Array
) -> None:
    for i in range(len(pair)):
        out[pair[i]] = max(out[pair[i]], abs(_term(values[i], low, high, centre, squared)))


@kernel
def _to_scales(rows: Array, largest: Array) -> None:
    """Replace each pair's largest term by the power of two that keeps its sum below 2**63."""
    for i in range(len(rows)):
        exponent = bits_of(largest[i] * rows[i]) >> 52
        largest[i] = float_of(min(2107 - exponent, 2046) << 52)


@kernel
def _add_terms(
    pair: Array,
    values: Array,
    low: float,
    high: float,
    centre: float,
    squared: bool,
    scales: Array,
    net: Array,
    gross: Array,
) -> None:
    for i in range(len(pair)):
        steps = np.int64(_term(values[i], low, high, centre, squared) * scales[pair[i]])
        net[pair[i]] += steps
        if len(gross):
            gross[pair[i]] += abs(steps)


@kernel
def _divide(sums: Array, scales: Array, out: Array) -> None:
    for i in range(len(sums)):
        out[i] = sums[i] / scales[i]
