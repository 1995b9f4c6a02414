"""A unit's sums depend on the multiset of its rows, and on nothing else."""

from fractions import Fraction
from unittest import mock

import numpy as np
import pyarrow as pa
import pytest

from dpfast.core.aggregates.distinct import DistinctItems
from dpfast.core.aggregates.octaves import Concentration, SizeHistogram
from dpfast.core.aggregates.scaled import NormBound, ScaledBins, ScaledSums
from dpfast.core.bounding import max_rows, pair_sums
from dpfast.core.bounding.quantities import Residual, RowCount, UnitValue, ValueSum
from dpfast.engine.arrays import Scratch, read_only
from dpfast.engine.outputs import Several
from dpfast.engine.spec import Grouping, Limits
from tests.engine.plain import EVERYTHING, Job, flat, limited, results_of, scan_of

SUM = ValueSum("x")
BOUNDS = NormBound(RowCount(), (9,), tail=64), NormBound(SUM, (0.7,), tail=2)
WITH_NO_BOUNDS = (
    SizeHistogram(SUM),
    SizeHistogram(ValueSum("x", centre=0.1, squared=True)),
    SizeHistogram(ValueSum("x", rows_apart=True)),
    SizeHistogram(UnitValue("x", -1, 1, mean=True)),
    SizeHistogram(Residual(SUM, ValueSum("y"), 0.3)),
    Concentration(SUM, 0.5),
    ScaledSums(BOUNDS, True, 2**52, (0,), levels=3),
    ScaledBins((NormBound(RowCount("x"), (3,), 8),), False, 2**24, (0,), column="x", edges=(0.0,)),
    DistinctItems("y", 2),
)


def rows_and_job(seed, limits):
    """Many units have rows that cancel, and one has a third of all rows."""
    random = np.random.default_rng(seed)
    ids = np.where(random.random(3000) < 0.3, -1, random.integers(150, size=3000))
    x = random.choice([0.1, 0.2, -0.3, 1e9, -1e9, np.nan], 3000, p=[0.3] * 3 + [0.03, 0.03, 0.04])
    columns = {"id": ids, "key": random.integers(3, size=3000), "x": x}
    table = pa.table(columns | {"y": random.normal(size=3000).round(1)})
    aggregates = limited((*EVERYTHING, *WITH_NO_BOUNDS), limits, 1000)
    grouping = Grouping(("key",), aggregates, pa.table({"key": range(3)}))
    return table, WithY("id", scan_of((grouping,), seed.to_bytes(32)))


class WithY(Job):
    def columns(self):
        columns = super().columns()
        return type(columns)(**vars(columns) | {"numbers": ("x", "y")})


def exact_sums(run, job, table, **options):
    (sums,) = run(job, table, **options)
    for name, output in list(sums.outputs.items()):
        if isinstance(output, Several):
            first, *others = sums.outputs.pop(name).parts
            sums.outputs.update({(name, at): part for at, part in enumerate(others)})
            if hasattr(first, "words"):
                parts = (type(first)(first.words[:, at]) for at in range(first.words.shape[1]))
                sums.outputs.update({(name, "cell", at): part for at, part in enumerate(parts)})
            else:
                sums.outputs[name] = first
    return flat(sums)


def shuffled(table, seed):
    return table.take(np.random.default_rng(seed).permutation(table.num_rows))


@pytest.mark.parametrize("limits", [Limits(), Limits(2, 3), Limits(None, 2)], ids=str)
@pytest.mark.parametrize("seed", range(2))
def test_order_threads_and_memory_change_no_sum(seed, limits, on_disk):
    table, job = rows_and_job(seed, limits)
    expected = exact_sums(results_of, job, table)
    assert exact_sums(results_of, job, shuffled(table, 1), threads=2) == expected
    assert exact_sums(on_disk, job, shuffled(table, 2)) == expected


def as_floats(block, column, term, with_gross):
    size = len(block.pairs.group)
    net = sum(np.bincount(r.pair, np.nan_to_num(r.numbers(column)), size) for r in block.rows())
    return net, net


def as_they_came(self, own, places, unit):
    return slice(None)


@pytest.mark.parametrize(
    ("fault", "limits"),
    [
        ((pair_sums, "pair_sums", as_floats), Limits()),
        ((max_rows._RowLimit, "_in_order", as_they_came), Limits(None, 2)),
    ],
)
def test_a_planted_dependence_on_order_is_caught(fault, limits, monkeypatch):
    monkeypatch.setattr(*fault)
    table, job = rows_and_job(0, limits)
    assert exact_sums(results_of, job, table) != exact_sums(results_of, job, shuffled(table, 1))


@pytest.mark.parametrize("scale", [1e-200, 1, 1e90])
def test_a_pairs_sum_is_as_near_as_floats_would_be(scale):
    values = np.random.default_rng(0).normal(size=500) * scale
    pair, term = np.zeros(500, np.uint32), (-1e100, 1e100, 0.0, False)
    block = mock.Mock(scratch=Scratch(), lasting=np.empty)
    block.pairs.group, block.pairs.rows = pair[:1], np.array([500])
    block.rows = lambda: [mock.Mock(pair=pair, numbers=lambda _: read_only(values))]
    net, gross = pair_sums.pair_sums(block, "x", term, True)
    exact = [float(sum(map(Fraction, terms))) for terms in (values, np.abs(values))]
    assert [net[0], gross[0]] == pytest.approx(exact, rel=1e-13, abs=0)
