import datetime
import math
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from dpfast.core.aggregates.bins import Bins
from dpfast.core.aggregates.per_unit import UnitTotal
from dpfast.core.aggregates.totals import Total
from dpfast.engine.encoding.dictionary import Dictionary
from dpfast.engine.grid import Grid
from dpfast.engine.spec import Limits
from dpfast.errors import DataError
from tests.engine.plain import (
    ROWS,
    TOTAL,
    flat,
    job_of,
    random_table,
    sums_of,
    unbounded,
)

LABELS = [
    pa.array([-(2**63), 2**63 - 1, 0, 1]),
    pa.array([2**63 - 1, 2**63 - 2]),
    pa.array([2**64 - 1, 2**64 - 2, 0], pa.uint64()),
    pa.array([-128, 127, 0], pa.int8()),
    pa.array([255, 0, 128], pa.uint8()),
    pa.array([0.0, 1.5, -1.5], pa.float32()),
    pa.array([True, False]),
    pa.array([datetime.date(1960, 1, 1), datetime.date(2020, 2, 29)]),
    pa.array([0, 1, 10**18], pa.timestamp("us", "UTC")).take([0, 1]),
    pa.array([Decimal("1.5"), Decimal("-1.5"), Decimal(2**64), Decimal(0)]),
    pa.array(["", "\0", "\1", "a", "a\0", "a\1", "é"], pa.binary()),
    pa.array(["x" * n + end for n in (6, 7, 8, 15, 16, 69) for end in ("", "\0", "\1", "y")]),
    pa.array(["x" * 500 + "a", "x" * 500 + "b", "a"], pa.large_string()),
    pa.array([b"0123456789abcdef", b"0123456789abcdeg"], pa.binary(16)),
    pa.array([b""]),
    pa.nulls(1),
]


@pytest.mark.parametrize("text", [False, True])
@pytest.mark.parametrize("unit", ["id", None])
@pytest.mark.parametrize("by", [(), ("key",), ("key", "other")])
def test_sums_equal_plain_python(small_pieces, text, unit, by):
    table = random_table(2000, 200, 30, text=text)
    table = table.append_column("other", pa.array(np.arange(2000) % 3))
    job = job_of(unit=unit, by=by)
    assert flat(sums_of(job, table, threads=2)) == unbounded(job, table)


@pytest.mark.parametrize("labels", LABELS, ids=lambda labels: str(labels.type))
@pytest.mark.parametrize("nulls", [0, 0.1])
def test_ids_and_keys_of_every_type_are_compared_exactly(small_pieces, labels, nulls):
    rng = np.random.default_rng(1)

    def column():
        return labels.take(
            pa.array(rng.integers(0, len(labels), 603), mask=rng.random(603) < nulls)
        )

    table = pa.table({"id": column(), "key": column(), "x": np.ones(603)}).slice(3)
    sums = sums_of(job_of(), table, threads=3)
    assert flat(sums) == unbounded(job_of(), table)


def test_values_with_equal_hashes_stay_apart():
    tails = np.arange(6000, dtype=np.uint64).reshape(1, -1) % 3000
    codes = np.empty(6000, np.uint32)
    Dictionary(1).encode(tails[0] % 7, tails, codes)
    assert codes.tolist() == 2 * list(range(3000))


def test_many_groups_and_units():
    keys = np.random.default_rng(0).integers(0, 10**5, 300_000) * 10**9
    table = pa.table({"id": np.arange(len(keys)), "key": keys, "x": keys % 7})
    bins = Bins("x", (1, 2, 3, 4, 5, 6))
    sums = sums_of(job_of(1, 1, aggregates=(ROWS, bins)), table, threads=2)
    sums = sums.take(np.argsort(sums.keys["key"].to_numpy()))
    distinct, counts = np.unique(keys, return_counts=True)
    assert np.array_equal(sums.keys["key"], distinct)
    assert np.array_equal(sums[ROWS].values, counts)
    assert np.array_equal(sums[bins].dense(), np.eye(7)[distinct % 7] * counts[:, None])


@pytest.mark.parametrize("text", [False, True])
def test_any_number_of_threads_gives_the_same_sums_in_the_same_order(small_pieces, text):
    table = random_table(5000, 300, 100, text=text)
    one, *others = (sums_of(job_of(3, 2, cap=5), table, threads=n) for n in (1, 2, 7))
    assert (
        one.diagnostics.over_max_groups[Limits(3, 2)]
        > 0
        < one.diagnostics.over_max_rows[Limits(3, 2)]
    )
    for other in others:
        assert (other.keys, flat(other), other.diagnostics) == (
            one.keys,
            flat(one),
            one.diagnostics,
        )


@pytest.mark.parametrize("unit", ["id", None])
def test_public_keys_come_back_as_given(small_pieces, unit):
    table, keys = random_table(2000, 100, 30), pa.table({"key": [5, None, 999, 1]})
    sums = sums_of(job_of(4, unit=unit, keys=keys), table)
    assert sums.keys == keys
    assert flat(sums) == unbounded(job_of(unit=unit, keys=keys), table)  # Filtered, then bounded.


def test_diagnostics_account_for_every_row():
    ids, keys = [None, 1, 1, 1, 1, 1, 1, 2, 3], ["a", "a", "a", "a", "b", "b", "b", "c", "a"]
    table = pa.table({"id": ids, "key": keys, "x": [0, 9, 9, 9, 9, 9, 9, 0, 1]})
    found = sums_of(job_of(1, 2, keys=pa.table({"key": ["a", "b"]})), table).diagnostics
    limits = Limits(1, 2)
    assert (found.units, found.rows, found.in_groups) == (3, 8, 7)
    assert (found.over_max_groups[limits], found.over_max_rows[limits]) == (3, 1)
    assert found.kept(limits) == 3
    assert found.clamped[Total("x", TOTAL.grid, limits=limits)] == 2


@pytest.mark.parametrize("unit", ["id", None])
@pytest.mark.parametrize(("by", "size"), [((), 1), (("key",), 0), (("key", "id"), 0)])
def test_empty_input(unit, by, size):
    sums = sums_of(job_of(unit=unit, by=by), random_table(0, 1, 1))
    assert (sums.size, flat(sums)) == (size, {})


def test_a_count_of_rows_needs_no_column(small_pieces):
    table = pa.concat_tables([random_table(70, 1, 1)] * 9)
    assert sums_of(job_of(unit=None, by=(), aggregates=(ROWS,)), table)[ROWS].values == [630]


@pytest.mark.parametrize(
    ("values", "grid", "steps"),
    [
        (pa.array([1.0] * 99 + [math.nan]), Grid(0, 0, 1), 99),
        (pa.array([1.0] * 99 + [math.inf]), Grid(0, 0, 1), 100),
        (pa.array([1] * 99 + [None]), Grid(0, 0, 1), 99),
        (pa.array([19_723] * 108_883, pa.int32()), Grid(0, 0, 20_000), 19_723 * 108_883),
        (pa.array([2**62] * 4), Grid(30, 0, 2**32), 2**34),
        (pa.array([2**53 - 1] * 5000), Grid(0, 0, 2**53), 5000 * (2**53 - 1)),
        (pa.array([1 - 2**53] * 5000), Grid(0, -(2**53), 0), 5000 * (1 - 2**53)),
        (pa.array([5e-324, 1.0]), Grid(-1075, 0, 10), 12),
    ],
)
def test_totals_are_exact_and_never_wrap(small_pieces, values, grid, steps):
    total = Total("x", grid)
    job = job_of(unit=None, by=(), aggregates=(total,))
    assert sums_of(job, pa.table({"x": values}), threads=2)[total].to_ints() == [steps]


def test_a_unit_total_is_clamped_once_whatever_the_order():
    total = UnitTotal("x", Grid(0, -10, 10))
    for values in ([1e300] * 3 + [7] + [-math.inf] * 3, [7] + [1e300, -math.inf] * 3):
        table = pa.table({"id": [1] * 7 + [2] * 3, "x": [*values, 1e300, 1e300, 1e300]})
        sums = sums_of(job_of(1, 1, by=(), aggregates=(total,)), table)
        assert sums[total].to_int64() == [7 + 10]


def test_nested_keys_are_refused():
    with pytest.raises(DataError, match="not single values"):
        sums_of(job_of(), pa.table({"id": [1], "key": [[1]], "x": [1]}))
