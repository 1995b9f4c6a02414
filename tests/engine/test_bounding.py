import math
from collections import Counter
from itertools import combinations

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import chdtrc

from dpfast.core.aggregates.counts import FULL_WEIGHT
from dpfast.core.aggregates.totals import Total
from dpfast.core.bounding.max_groups import choose_groups
from dpfast.engine.arrays import Scratch
from dpfast.engine.grid import Grid
from tests.engine.plain import (
    EVERYTHING,
    GRID,
    PROFILES,
    ROWS,
    SHAPE,
    TOTAL,
    UNITS,
    WEIGHT,
    flat,
    job_of,
    sums_of,
)

SCHEMA = pa.schema({"id": pa.string(), "key": pa.int64(), "x": pa.float64()})
IDS = ["a", "b", "a long id, longer than a word", "z" * 100]
ROW = st.tuples(st.sampled_from(IDS), st.integers(0, 7) | st.none(), st.floats() | st.none())


def table_of(rows):
    return pa.Table.from_pylist([dict(zip(SCHEMA.names, r, strict=True)) for r in rows], SCHEMA)


@settings(max_examples=20)
@given(st.lists(ROW, min_size=15, max_size=80), *[st.integers(1, 5)] * 3, st.integers(0, 2**64))
def test_a_unit_adds_its_own_bounded_term_whoever_else_is_there(rows, groups, each, cap, secret):
    job = job_of(groups, each, cap=cap, secret=secret)
    whole = flat(sums_of(job, table_of(rows)))
    for unit in IDS:
        own = [row for row in rows if row[0] == unit]
        change = Counter(whole)
        change.subtract(flat(sums_of(job, table_of([row for row in rows if row[0] != unit]))))
        change = {cell: value for cell, value in change.items() if value}
        assert change == flat(sums_of(job, table_of(own)))

        moved = {name: {} for name in EVERYTHING}
        for (name, *cell), value in change.items():
            moved[name][cell[0] if len(cell) == 1 else tuple(cell)] = value
        sizes = Counter((key,) for _, key, _ in own)
        assert list(moved[UNITS].values()) == [1] * min(groups, len(sizes))
        assert moved[ROWS] == {key: min(each, sizes[key]) for key in moved[UNITS]}
        assert moved[TOTAL].keys() <= moved[UNITS].keys()
        assert all(each * GRID.low <= total <= each * GRID.high for total in moved[TOTAL].values())
        weights = moved[WEIGHT].values()
        assert len(weights) == min(cap, len(sizes))
        assert sum(weight**2 for weight in weights) <= FULL_WEIGHT**2
        for name in (SHAPE, *PROFILES):
            assert sum(moved[name].values()) <= FULL_WEIGHT


@given(
    st.lists(st.lists(st.integers(0, 30) | st.integers(0, 2**63 - 1), max_size=40), max_size=5),
    st.integers(1, 4) | st.integers(1, 20),
)
def test_the_lowest_ranks_are_chosen_and_ties_never_pass_the_limit(units, limit):
    starts = np.cumsum([0, *map(len, units)], dtype=np.uint32)
    ranks = np.array([rank for unit in units for rank in unit], np.uint64)
    chosen, _ = choose_groups(starts, ranks, limit, Scratch())
    fits = [sum(other <= rank for other in unit) <= limit for unit in units for rank in unit]
    assert chosen.tolist() == np.flatnonzero(fits).tolist()


def looks_uniform(subsets, size, taken):
    """Whether all subsets of that size, given as bit masks, are about equally common."""
    counts = Counter(subsets)
    masks = [sum(2**bit for bit in bits) for bits in combinations(range(size), taken)]
    assert set(counts) <= set(masks)
    mean = len(subsets) / len(masks)
    return chdtrc(len(masks) - 1, sum((counts[m] - mean) ** 2 / mean for m in masks)) > 1e-4


def test_the_check_of_uniformity_catches_a_slight_bias():
    ranks = np.random.default_rng(0).random((20_000, 6))
    for bias, verdict in ((1, True), (0.9, False)):
        lowest = np.argsort(ranks * [bias, 1, 1, 1, 1, 1])[:, :2]
        assert looks_uniform((2**lowest).sum(axis=1).tolist(), 6, 2) == verdict


@pytest.mark.parametrize("taken", [1, 2, 3, 4])
def test_every_subset_of_rows_is_as_likely(taken):
    ids, total = np.repeat(np.arange(20_000), 6), Total("x", Grid(0, 0, 64))
    table = pa.table({"id": ids, "key": ids, "x": np.tile(2 ** np.arange(6), 20_000)})
    sums = sums_of(job_of(1, taken, aggregates=(total,)), table)
    assert looks_uniform(sums[total].to_int64().tolist(), 6, taken)


@pytest.mark.parametrize("taken", [1, 2, 3, 4])
@pytest.mark.parametrize("kind", [pa.int64(), pa.string()])
def test_every_subset_of_groups_is_as_likely_whatever_their_rows(taken, kind):
    keys = np.tile([0, 0, 0, 0, 1, 2, 3, 4, 5], 20_000)
    ids = np.repeat(np.arange(20_000), 9)
    table = pa.table({"id": pa.array(ids).cast(kind), "key": pa.array(keys).cast(kind), "who": ids})
    sums = sums_of(job_of(taken, 1, by=("who", "key"), aggregates=(UNITS,)), table)
    bits = 2 ** sums.keys["key"].cast(pa.int64()).to_numpy()
    assert looks_uniform(np.bincount(sums.keys["who"], bits).astype(int).tolist(), 6, taken)


def test_units_with_the_same_groups_choose_independently_and_anew_for_each_secret():
    table = pa.table({"id": np.repeat(np.arange(30_000), 5), "key": np.tile(np.arange(5), 30_000)})
    first, second = (
        sums_of(job_of(2, 1, secret=secret, aggregates=(UNITS,)), table)[UNITS].values
        for secret in (1, 2)
    )
    assert np.abs(first - 12_000).max() < 4 * math.sqrt(30_000 * 0.4 * 0.6)
    assert not np.array_equal(first, second)
