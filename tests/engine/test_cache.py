"""A scan gives the same sums whatever earlier scans left in the cache."""

import gc
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from dpfast.core.aggregates.counts import KeptRows, KeptUnits
from dpfast.core.aggregates.octaves import SizeHistogram
from dpfast.core.aggregates.totals import Total
from dpfast.core.bounding.quantities import RowCount, ValueSum
from dpfast.engine.dataset import execute, open_dataset
from dpfast.engine.pairing import pairs, stages
from dpfast.engine.spec import Grouping, Limits
from dpfast.tables.options import Columns
from tests.engine.plain import GRID, flat, limited, scan_of

RANDOM = np.random.default_rng(0)
TABLE = pa.table(
    {name: RANDOM.integers(size, size=3000) for name, size in (("id", 300), ("a", 6), ("b", 3))}
    | {"x": RANDOM.normal(size=3000)}
)
COLUMNS = Columns("id", ("a", "b"), ("x",), filters=("x > 0",))
TWO_GROUPS = Limits(2)
KEYS = pa.table({"a": [4, 0, 2]})
PROBES = SizeHistogram(RowCount()), SizeHistogram(ValueSum("x")), KeptUnits()


def scan(within=TWO_GROUPS, aggregates=PROBES, secret=b"a", beside=(), **changes):
    grouping = replace(Grouping(("a",), limited(aggregates, within), KEYS), **changes)
    return scan_of((grouping, *(replace(grouping, **each) for each in beside)), secret)


SHARED = Limits(2, 1, ("a", "b"))
SCANS = [
    scan(),
    scan(aggregates=(KeptRows(), Total("x", GRID), SizeHistogram(ValueSum("x", squared=True)))),
    scan(Limits()),
    scan(Limits(2, 1)),
    scan(secret=b"b"),
    scan(keys=pa.table({"a": [1, 3, 5]})),
    scan(keys=None),
    scan(remainder=True),
    scan(where="x > 0"),
    scan(SHARED),
    scan(SHARED, beside=[{"by": ("b",), "keys": pa.table({"b": [1]})}]),
]


def results(scans, threads=1):
    with open_dataset(TABLE, COLUMNS, secret=b"s", threads=threads) as dataset:
        return [[(flat(s), s.diagnostics) for s in execute(dataset, each)] for each in scans]


@pytest.mark.parametrize("threads", [1, 2])
def test_earlier_scans_change_no_sum(small_pieces, threads):
    alone = [results([each])[0] for each in SCANS]
    assert results(SCANS * 2, threads) == alone * 2
    # One scan's entries all fit, and those of many do not.
    for each, expected in zip(SCANS, alone, strict=True):
        assert results([SCANS[0], each])[1] == expected


def test_a_name_that_leaves_out_the_keys_is_caught(monkeypatch):
    monkeypatch.setattr(stages, "_Same", lambda _: None)
    assert results([SCANS[0], SCANS[5]])[1] != results([SCANS[5]])[0]


def test_pairs_are_found_once(monkeypatch):
    calls, pair_up = [], pairs._pair_up
    monkeypatch.setattr(pairs, "_pair_up", lambda *given: calls.append(1) or pair_up(*given))
    results([scan()] * 3)
    assert len(calls) == 1


def test_a_scan_leaves_nothing_to_the_garbage_collector():
    """Under a memory limit, a cycle would hold the arrays of one partition after another."""
    results(SCANS)
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        results(SCANS)
        gc.collect()
        assert not [o for o in gc.garbage if type(o).__module__.startswith("dpfast.engine")]
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
