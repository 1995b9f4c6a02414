import warnings
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from scipy.stats import binom

import dpfast
from dpfast.aggregation.evaluation import api
from dpfast.aggregation.evaluation.coverage import Coverage
from dpfast.aggregation.release import with_table

GROUPS = 100


def accused(held):
    """Whether a matrix of runs by groups, true where the interval held, gets a warning."""
    groups = np.arange(held.shape[1])
    coverage, zeros = Coverage(groups[:20]), np.zeros(len(groups))
    for run in held:
        coverage.add(groups, zeros, zeros, np.where(run, -1, 1), zeros + 2)
    return any(coverage.findings(False, str))


@pytest.mark.parametrize("groups", [1, 30])
def test_the_exact_chance_of_a_warning_when_groups_miss_together(groups):
    runs = np.arange(api.RUNS)
    misses = [k for k in range(api.RUNS + 1) if accused(np.tile(runs >= k, (groups, 1)).T)]
    assert binom.pmf(misses, api.RUNS, 0.05).sum() < 0.001
    assert binom.pmf(misses, api.RUNS, 0.40).sum() > 0.99


@pytest.mark.parametrize(("chance", "warnings"), [(0.95, 0), (0.85, 20), (0.6, 20)])
def test_independent_groups_show_a_smaller_shortfall(chance, warnings):
    rng = np.random.default_rng(0)
    assert sum(accused(rng.random((api.RUNS, GROUPS)) < chance) for _ in range(20)) == warnings


def test_a_slight_shortfall_is_no_warning_however_sure():
    assert not accused(np.tile(np.arange(GROUPS) < 93, (500, 1)))


def evaluate(rows, **arguments):
    rng = dpfast.Generator.insecure_from_seed(1)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        (row,) = dpfast.evaluate(rows, rng=rng, epsilon=0.1, **arguments).to_pylist()
    return row, [str(each.message) for each in caught]


@pytest.fixture
def counts(monkeypatch):
    """Evaluate a count of 200 in each group, after `fault` has changed its values and ends."""

    def run(fault):
        def faulty(*arguments):
            outcome = compute(*arguments)
            release = outcome.releases["t"]
            names = release.explanation.interval("count")
            columns = fault(*(release.table[name].to_numpy().astype(float) for name in names))
            arrays = {n: pa.array(c, from_pandas=True) for n, c in zip(names, columns, strict=True)}
            table = pa.table({"k": release.table["k"], **arrays})
            return replace(outcome, releases={"t": with_table(release, table)})

        compute = api.compute
        monkeypatch.setattr(api, "compute", faulty)
        tables = {"t": dpfast.Table(by="k", metrics=[dpfast.Count()])}
        rows = {"k": np.repeat(np.arange(GROUPS), 200)}
        return evaluate(rows, unit=dpfast.EACH_ROW, tables=tables, keys={"k": range(GROUPS)})

    return run


def test_sound_intervals_get_no_warning(counts):
    row, said = counts(lambda *columns: columns)
    assert (row["warning"], row["nulls"], row["open"], said) == (None, 0, 0, [])


def test_narrow_intervals_are_named_with_their_coverage(counts):
    row, (said,) = counts(lambda value, low, high: (value, value - 9, value + 9))
    # Discrete Laplace noise of scale 10 is within 9 with this chance.
    assert row["coverage"] == pytest.approx(1 - 2 * np.exp(-1) / (1 + np.exp(-0.1)), abs=0.025)
    assert row["warning"] == "low coverage"
    assert said.startswith('In column "count" of table "t", at epsilon 0.1, the 95% intervals')
    assert f"only {row['coverage']:.0%} of the time" in said
    assert "do not publish" in said


@pytest.mark.parametrize("no_end", [np.inf, np.nan])
def test_nulls_and_open_intervals_do_not_count_as_covered(counts, no_end):
    def fault(value, low, high):
        value[:50], low[:50], high[:95] = np.nan, -no_end, no_end
        low[95:], high[95:] = 0, 1
        return value, low, high

    row, said = counts(fault)
    assert (row["coverage"], row["nulls"], row["open"]) == (0, 0.5, 0.45)
    assert "only 0% of the time" in said[0]
    assert "50% of the values were null and 45% had an open interval" in said[1]


def test_an_open_interval_can_still_miss(counts):
    row, said = counts(lambda value, low, high: (value, low + 1000, high + np.inf))
    assert (row["coverage"], row["open"], row["warning"]) == (None, 1, "low coverage")
    assert "the open 95% intervals held the truth only 0%" in said[0]


@pytest.mark.parametrize(("units", "value"), [(500, 0.001), (40, 100)], ids=["rows", "value"])
def test_one_large_group_that_is_clipped_is_found_behind_a_good_average(units, value):
    # Only the units of group 70 have two rows, and the bound keeps one.
    small = np.repeat(np.delete(np.arange(GROUPS), 70), 100)
    rows = {
        "u": [*range(len(small)), *np.repeat(-1 - np.arange(units), 2)],
        "k": [*small, *[70] * 2 * units],
        "x": [1.0] * len(small) + [value] * 2 * units,
    }
    query = {"unit": "u", "by": "k", "keys": range(GROUPS), "metrics": [dpfast.Sum("x", 0, 100)]}
    rng = dpfast.Generator.insecure_from_seed(1)
    with pytest.warns(UserWarning, match=r"k = 70, one of the largest.* 0 of 40 runs.*max_rows"):
        (row,) = dpfast.evaluate(
            rows, **query, max_groups=1, max_rows_per_group=1, epsilon=1e4, rng=rng
        ).to_pylist()
    assert row["coverage"] > 0.9
    assert row["warning"] == "large group missed"
