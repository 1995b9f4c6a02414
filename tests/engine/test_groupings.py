from collections import Counter, defaultdict

import numpy as np
import pyarrow as pa
import pytest

from dpfast.core.aggregates.distinct import DistinctItems
from dpfast.engine.encoding import groups
from dpfast.engine.spec import Grouping, Limits
from tests.engine.plain import (
    ROWS,
    TOTAL,
    Job,
    flat,
    job_of,
    limited,
    many_tables,
    random_table,
    results_of,
    scan_of,
    summary,
    sums_of,
    unbounded,
)


def by_key(sums, aggregate):
    return {cell[1]: value for cell, value in flat(sums).items() if cell[0] == aggregate}


def test_a_remainder_is_the_last_group_even_when_it_is_empty(small_pieces):
    table = random_table(2000, 100, 30)
    job = job_of(keys=pa.table({"key": [5, 999, 1]}), remainder=True)
    sums = sums_of(job, table)
    assert sums.keys["key"].to_pylist() == [5, 999, 1, None]
    assert flat(sums) == unbounded(job, table)
    assert sums_of(job, table.slice(0, 0))[ROWS].values.tolist() == [0] * 4


def test_filters_drop_rows_before_the_limits_do(small_pieces):
    table = random_table(3000, 100, 30)
    filtered = job_of(2, 2, where="x > 1")
    passing = table.filter(pa.compute.field("x") > 1)
    assert flat(sums_of(filtered, table)) == flat(sums_of(job_of(2, 2, where="x > 1"), passing))


@pytest.mark.parametrize("listed", [False, True])
def test_keys_of_many_columns_need_no_full_cross(small_pieces, listed):
    """Their 300**9 combinations do not even fit in 64 bits."""
    rng, by = np.random.default_rng(0), tuple("abcdefghi")
    cells = pa.table({name: rng.permutation(300) for name in by})
    table = cells.take(rng.integers(0, 300, 900)).append_column("x", pa.array(np.ones(900)))
    table = pa.concat_tables([table, table.set_column(0, "a", pa.array(np.zeros(900, int)))])
    job = job_of(unit=None, by=by, keys=cells.slice(100) if listed else None)
    assert flat(sums_of(job, table, threads=2)) == unbounded(job, table)


def test_shared_limits_keep_the_same_rows_for_every_table(small_pieces):
    table = random_table(3000, 100, 30).append_column("other", pa.array(np.arange(3000) % 4))
    aggregates = limited((ROWS, TOTAL), Limits(3, 2, ("key", "other")))
    scan = scan_of(tuple(Grouping(by, aggregates) for by in [(), ("key",), ("other",)]), bytes(32))
    finest = sums_of(job_of(3, 2, by=("key", "other")), table)
    for sums, own in zip(
        results_of(Job("id", scan), table), [slice(0), slice(1), slice(1, 2)], strict=True
    ):
        for aggregate in (ROWS, TOTAL):
            expected = Counter()
            for key, value in by_key(finest, aggregate).items():
                expected[key[own]] += value
            assert by_key(sums, aggregate) == {key: n for key, n in expected.items() if n}
        assert sums.diagnostics.kept(aggregates[0].limits) == finest[ROWS].values.sum() < 1000


def test_rows_that_no_table_counts_use_up_no_shared_limit():
    table = pa.table({"id": np.repeat(np.arange(50), 20), "key": np.tile(np.arange(20), 50)})
    aggregates = limited((ROWS,), Limits(2, 1, ("key",)))
    groupings = (Grouping(("key",), aggregates, pa.table({"key": [key]})) for key in (3, 4))
    results = results_of(Job("id", scan_of(tuple(groupings), b"")), table)
    assert [sums[ROWS].values.tolist() for sums in results] == [[50], [50]]


@pytest.mark.parametrize("unit", ["id", None])
def test_many_tables_on_disk_equal_memory(on_disk, monkeypatch, unit):
    table, job = random_table(3000, 200, 30), many_tables(unit, 3, 2)
    ids = np.where(np.arange(3000) % 2, 7, np.arange(3000) % 199)
    table = table.set_column(0, "id", pa.array(ids))
    expected = summary(results_of(job, table))
    monkeypatch.setattr(groups, "_FEW_CELLS", 1)
    assert summary(on_disk(job, table, threads=2)) == expected


def test_a_unit_adds_its_own_term_to_every_table():
    table, job = random_table(600, 6, 30), many_tables("id", 3, 2)
    total = [Counter() for _ in job.scan.groupings]
    for unit in range(6):
        own = results_of(job, table.filter(pa.compute.field("id") == unit))
        for counter, sums in zip(total, own, strict=True):
            counter.update(flat(sums))
            assert sums[ROWS].values.sum() <= 6

    def sums_alone(cells):
        return {cell: n for cell, n in cells.items() if n and not hasattr(cell[0], "max_items")}

    assert [sums_alone(flat(s)) for s in results_of(job, table)] == list(map(sums_alone, total))


def test_distinct_items_are_the_union_of_what_the_units_name(small_pieces):
    table, every = random_table(2000, 100, 5), DistinctItems("x", 1000)
    items = defaultdict(set)
    for row in table.to_pylist():
        if row["id"] is not None and row["x"] is not None:
            items[row["key"],].add(row["x"])
    found = by_key(sums_of(job_of(aggregates=(every,)), table, threads=2), every)
    assert found == {key: len(own) for key, own in items.items()}


def test_units_name_few_items_each_and_not_the_same_ones():
    two = DistinctItems("x", 2)
    job = job_of(by=(), aggregates=(two,))

    def distinct(units, copies):
        ids, items = np.divmod(np.tile(np.arange(units * 50), copies), 50)
        return sums_of(job, pa.table({"id": ids, "x": items}))[two].sizes()[0]

    assert (distinct(1, 1), distinct(1, 9), distinct(500, 1)) == (2, 2, 50)
    assert distinct(10, 1) == distinct(10, 3) <= 20
