"""Scaling units to a norm: the sums are right, and no unit can move them by more than it may."""

import math

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dpfast.core.aggregates.counts import FULL_WEIGHT, Present
from dpfast.core.aggregates.octaves import (
    OCTAVES,
    Concentration,
    SizeHistogram,
    add_sizes,
    no_sizes,
)
from dpfast.core.aggregates.scaled import NormBound, ScaledBins, ScaledSums
from dpfast.core.bounding.norm import shrink_to_norm
from dpfast.core.bounding.quantities import RowCount, ValueSum
from tests.engine.plain import job_of, results_of

ROWS, SUM = RowCount(), ValueSum("x")
STEPS = 2**20
KEYS = pa.table({"key": range(3)})
# Unit 1 has 6 and 2 rows in two groups, and the sums 3 and -4. Unit 2 has one row of 10.
TABLE = pa.table(
    {"id": [1] * 8 + [2], "key": [0] * 6 + [1] * 2 + [2], "x": [0.5] * 6 + [-2, -2, 10]}
)


def output(aggregate, table=TABLE, run=results_of, **options):
    job = job_of(aggregates=(aggregate, Present("x")), keys=KEYS)
    return run(job, table, **options)[0][aggregate]


def scaled(*bounds, l2=False, **options):
    out = output(ScaledSums(bounds, l2, STEPS, (0,), **options))
    return out.parts[0].to_floats().T / STEPS, [masses(tail) for tail in out.parts[1::2]]


def masses(out):
    found = zip(*np.nonzero(out.values), strict=True)
    return {(sign, OCTAVES[at]): out.values[sign, at] / FULL_WEIGHT for sign, at in found}


def near(expected):
    return pytest.approx(np.array(expected), abs=2e-6)


def test_a_unit_is_divided_between_the_powers_of_two_around_its_size():
    assert masses(output(SizeHistogram(ROWS))) == {(0, 3): 1, (0, 0): 1}
    assert masses(output(SizeHistogram(ROWS, above=1))) == {(0, 3): 1}
    # The sizes are 7, of which 3 are positive, and 10.
    expected = {
        (0, 2): 3 / 28,
        (1, 2): 4 / 28,
        (0, 3): 9 / 28 + 3 / 4,
        (1, 3): 12 / 28,
        (0, 4): 1 / 4,
    }
    assert masses(output(SizeHistogram(SUM))) == pytest.approx(expected, abs=1e-6)


@given(size=st.floats(), total=st.floats())
def test_any_unit_adds_at_most_one_to_the_histogram(size, total):
    out = no_sizes()
    add_sizes(out, np.array([size]), np.array([total]))
    assert np.abs(out.values).sum() <= (FULL_WEIGHT if size > 0 else 0)


def test_concentration_weighs_each_units_ratio_of_norms():
    expected = (2 * math.hypot(6, 2) / 8 - 1) + 1 / 4
    assert output(Concentration(ROWS, 4)).values[0] / FULL_WEIGHT == pytest.approx(expected, 1e-6)


def test_thinning_counts_that_share_of_the_units():
    table = pa.table({"id": range(8000), "key": [0] * 8000, "x": [1.0] * 8000})
    counted = output(Concentration(ROWS, 1, thinning=3), table).values[0] / FULL_WEIGHT
    assert counted == pytest.approx(1000, abs=120)


def test_only_large_units_are_scaled():
    assert scaled(NormBound(ROWS, (4,)))[0] * 4 == near([[3, 1, 1]])
    assert scaled(NormBound(SUM, (2.5,)), l2=True)[0] == near([[0.6, -0.8, 1]])
    assert scaled(NormBound(SUM, (14,)), signs_apart=True)[0] == near(
        [[3 / 14, 0, 10 / 14], [0, 4 / 14, 0]]
    )


def test_a_unit_in_the_tail_is_not_in_the_table():
    cells, (tail,) = scaled(NormBound(ROWS, (2,), tail=4))
    assert (cells.tolist(), tail) == ([[0, 0, 0.5]], {(0, 3): 1})


def test_two_quantities_share_their_cells():
    (plus, minus), _ = scaled(NormBound(ROWS, (16,)), NormBound(SUM, (20,)))
    assert plus + minus == near([6 / 16, 2 / 16, 1 / 16])
    assert plus - minus == near([3 / 20, -4 / 20, 10 / 20])


def test_a_unit_in_one_tail_leaves_the_table_for_both():
    cells, tails = scaled(NormBound(ROWS, (2,), tail=4), NormBound(SUM, (16,), tail=16))
    assert not cells[:, :2].any()
    assert [sum(tail.values()) for tail in tails] == [1, 1]


def test_a_tail_table_has_the_units_by_sign_level_and_group():
    """The levels are 4 and 16. Of the size 7, 3/4 is at the first, and of the size 10, half."""
    out = output(ScaledSums((NormBound(SUM, (4,), tail=4),), False, STEPS, (0,), levels=2))
    plus = [[3 / 7 * 3 / 4, 0, 1 / 2], [3 / 7 / 4, 0, 1 / 2]]
    minus = [[0, 4 / 7 * 3 / 4, 0], [0, 4 / 7 / 4, 0]]
    assert near(plus + minus) == out.parts[2].dense().T / FULL_WEIGHT


def test_bins_share_out_a_scaled_count():
    bounds = (NormBound(RowCount("x"), (4,)),)
    out = output(ScaledBins(bounds, False, STEPS, (0,), column="x", edges=(0.0,)))
    assert out.parts[0].dense() * 4 / STEPS == near([[0, 3], [1, 0], [0, 1]])


@given(
    cells=st.lists(st.integers(-(2**63), 2**63 - 1) | st.integers(-(2**21), 2**21), max_size=40),
    steps=st.sampled_from([2**10, 2**20, 2**31, 2**52]),
    l2=st.booleans(),
)
def test_any_integers_are_shrunk_to_within_the_norm(cells, steps, l2):
    def fits(rows):
        return (abs(rows.astype(object)) ** (1 + l2)).sum() <= steps ** (1 + l2)

    proposed = np.array(cells[: len(cells) // 2 * 2], np.int64).reshape(-1, 2)
    whole = proposed.copy()
    shrink_to_norm(np.array([0, len(whole)], np.uint32), whole, steps, l2)
    assert fits(whole)
    if fits(2 * proposed.astype(object)):
        assert (whole == proposed).all()


@pytest.mark.parametrize("l2", [False, True])
def test_a_units_result_depends_on_no_other_unit_nor_on_the_backend(l2, on_disk):
    random = np.random.default_rng(0)
    ids = np.append(random.integers(60, size=1500), np.full(1500, 60))
    table = pa.table(
        {"id": ids, "key": random.integers(3, size=3000), "x": random.standard_cauchy(3000)}
    )
    bounds = (NormBound(ROWS, (20,), tail=2**10), NormBound(SUM, (31.4,), tail=64))
    aggregate = ScaledSums(bounds, l2, 2**50, (0,))

    def integers(rows, **options):
        table, *tails = output(aggregate, rows, **options).parts
        parts = table.to_ints(), tails[0].values, tails[1].dense(), tails[3].dense()
        return np.concatenate([part.ravel() for part in parts])

    whole = integers(table)
    assert (whole == sum(integers(table.filter(ids % 4 == part)) for part in range(4))).all()
    assert (whole == integers(table, run=on_disk)).all()
