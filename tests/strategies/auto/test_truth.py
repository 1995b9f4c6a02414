"""With no bounds, values are near the truth and their intervals hold it. pandas gives the truth."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import dpfast
from dpfast import (
    Count,
    CountDistinct,
    Histogram,
    Mean,
    Quantile,
    Ratio,
    StandardDeviation,
    Sum,
    Units,
    Variance,
)
from dpfast.estimators.scaled.histograms import NoisyHistogram
from dpfast.strategies.auto import totals
from tests.aggregation.releases import only_row, release
from tests.shared import shared_path

BUDGET = {"epsilon": 1, "delta": 1e-6}
GROUPS = {"unit": "who", "by": "g", "keys": range(4)}


def people(units, seed=0):
    """Heavy-tailed numbers of rows, and values that differ by group and by unit."""
    random = np.random.default_rng(seed)
    who = np.repeat(np.arange(units), np.ceil(random.lognormal(0.7, 1.2, units)).astype(int))
    g = (who + (random.random(len(who)) < 0.3)) % 4
    x = random.gamma(2, 10, len(who)) * random.lognormal(0, 0.3, units)[who] + 5 * g
    frame = pd.DataFrame({"who": who, "g": g, "x": x, "profit": 24 - x, "item": x.astype(int)})
    return frame.assign(x=frame.x.mask(random.random(len(who)) < 0.05))


def truths(frame):
    groups = frame.groupby("g")
    return {
        Count(): groups.size(),
        Units(): groups.who.nunique(),
        Sum("x"): groups.x.sum(),
        Sum("profit"): groups.profit.sum(),
        Sum("x", 10, 30, name="held"): frame.x.clip(10, 30).groupby(frame.g).sum(),
        Mean("x"): groups.x.mean(),
        Mean("x", per="unit"): frame.groupby(["g", "who"]).x.mean().groupby("g").mean(),
        Variance("x"): groups.x.var(ddof=0),
        StandardDeviation("profit"): groups.profit.std(ddof=0),
        Quantile("x"): groups.x.median(),
        Quantile("profit", q=0.9): groups.profit.quantile(0.9),
        Ratio("profit", "x"): groups.profit.sum() / groups.x.sum(),
        CountDistinct("item"): groups.item.nunique(),
    }


def value_and_interval(made):
    return [np.asarray(column, float) for column in made.table.columns[-3:]]


@pytest.mark.parametrize("noise", ["auto", "gaussian"])
def test_at_a_huge_epsilon_every_metric_is_the_true_one(noise):
    frame = people(60)
    expected = truths(frame)
    metrics = [*expected, Histogram("x", [0, 20, 99])]
    table = release(frame, *metrics, **GROUPS, epsilon=1e30, delta=1e-6, noise=noise).to_pandas()
    for column, truth in zip(table.columns[1::3], expected.values(), strict=False):
        assert table[column].tolist() == pytest.approx(truth.tolist(), rel=1e-6), column
    assert table.histogram_x_0_20.tolist() == (frame.x < 20).groupby(frame.g).sum().tolist()


def test_every_metric_is_near_the_truth_and_covered():
    frame, covered = people(8000), []
    for seed, (metric, truth) in enumerate(truths(frame).items()):
        value, low, high = value_and_interval(release(frame, metric, **GROUPS, **BUDGET, seed=seed))
        assert np.linalg.norm(value - truth) < 0.25 * np.linalg.norm(truth), metric
        covered += list((low <= truth) & (truth <= high))
    assert np.mean(covered) >= 0.9


def scores_on_the_chat(runs):
    frame = pd.read_csv(shared_path("data/chat-messages.csv.gz"), usecols=["user", "hour"])
    truth, options = frame.groupby("hour").size().to_numpy(), {"by": "hour", "keys": range(24)}
    made = [release(frame, Count(), unit="user", **options, **BUDGET, seed=s) for s in range(runs)]
    value, low, high = np.array([value_and_interval(each) for each in made]).swapaxes(0, 1)
    errors = np.linalg.norm(value - truth, axis=1) / np.linalg.norm(truth)
    return np.median(errors), np.mean((low <= truth) & (truth <= high))


def tail_of_nothing(*arguments, honest=totals.tail_sizes):
    tail = honest(*arguments)
    return replace(tail, units=0 * tail.units)


def test_the_total_of_a_heavy_tail_is_restored(monkeypatch):
    """A tenth of the users write nine tenths of the messages."""
    error, coverage = scores_on_the_chat(7)
    assert error < 0.27
    assert coverage > 0.8
    monkeypatch.setattr(totals, "tail_sizes", tail_of_nothing)
    assert scores_on_the_chat(3)[0] > 0.27


@pytest.mark.parametrize("scale", [1e-90, 1e-18, 1e20, 1e90])
def test_values_of_any_magnitude(scale):
    values = np.random.default_rng(0).uniform(scale, 2 * scale, 20_000)
    row = only_row(
        {"x": values}, Sum("x"), Mean("x"), StandardDeviation("x"), Quantile("x"), **BUDGET
    )
    found = [row[name] / scale for name in ("sum_x", "mean_x", "std_x", "p50_x")]
    assert found == pytest.approx([30_000, 1.5, 12**-0.5, 1.5], rel=0.05)


@pytest.mark.parametrize("groups", [{}, {"by": "g", "keys": [0]}])
def test_what_floats_cannot_hold_is_null_and_not_wrong(groups):
    data = {
        "g": [0] * 2000,
        "huge": [1e100] * 2000,
        "small": [1e-200] * 2000,
        "tiny": [1e-280] * 2000,
    }
    row = only_row(data, Ratio("huge", "small", name="r"), Sum("tiny"), **groups, **BUDGET)
    assert row["r_low"] <= 1e300 <= row["r_high"]
    assert row["sum_tiny_low"] <= 2e-277 <= row["sum_tiny_high"]


def test_quantiles_follow_skewed_values_and_find_a_common_one():
    random = np.random.default_rng(0)
    skewed = random.lognormal(3, 2.5, 100_000)
    data = {"x": skewed, "mostly_0": skewed * (random.random(100_000) < 0.1)}
    row = only_row(data, Quantile("x"), Quantile("x", q=0.99), Quantile("mostly_0"), **BUDGET)
    assert [row["p50_x"], row["p99_x"]] == pytest.approx(np.quantile(skewed, [0.5, 0.99]), rel=0.05)
    assert row["p50_mostly_0"] == 0


def test_a_few_wild_values_do_not_move_the_answer():
    values = np.append(np.random.default_rng(0).normal(50, 5, 20_000), [np.inf, -np.inf, 1e300])
    row = only_row({"x": values}, Sum("x"), Mean("x"), **BUDGET)
    assert [row["sum_x"], row["mean_x"]] == pytest.approx([1e6, 50], rel=0.01)


def test_a_second_population_of_large_units_is_found():
    who = np.repeat(np.arange(20_400), [1] * 20_000 + [700] * 400)
    assert only_row({"who": who}, Count(), unit="who", **BUDGET)["count"] == pytest.approx(
        3e5, 0.05
    )


def test_too_few_units_give_null_and_an_unbounded_interval():
    made = release(people(10), Count(), Sum("x"), Mean("x", 0, 99), unit="who", **BUDGET)
    assert only_row(people(10), Sum("x", 0, 99), unit="who", **BUDGET)["sum_x_high"] == np.inf
    (row,) = made.table.to_pylist()
    assert list(row.values()) == [None, 0, np.inf, None, -np.inf, np.inf, None, 0, 99]
    assert "too few units" in str(made.explanation)


def test_a_swamped_group_is_null_beside_a_good_one():
    data = {"g": [0] * 5000 + [1] * 2, "x": np.random.default_rng(0).normal(9, 1, 5002)}
    metrics = Mean("x"), Variance("x"), Quantile("x")
    good, swamped = release(data, *metrics, by="g", keys=[0, 1], **BUDGET).table.to_pylist()
    names = ("mean_x", "variance_x", "p50_x")
    assert [good[name] for name in names] == pytest.approx([9, 1, 9], abs=0.2)
    assert [swamped[name] for name in names] == [None] * 3


def test_a_given_limit_holds_and_the_interval_reaches_past_it():
    frame = people(300)
    row = only_row(frame, Count(), Sum("x"), unit="who", max_rows_per_group=2)
    assert row["count"] == frame.groupby("who").size().clip(upper=2).sum()
    assert row["count_high"] >= len(frame)


def test_the_explanation_says_what_was_chosen_and_lost():
    made = release(people(3000), Count(), **GROUPS, **BUDGET, auto_share=0.25)
    told = made.explanation
    assert [name for name, _ in told.chosen] == ["count bound"]
    assert sum(part.share for part in told.budget) == pytest.approx(1)
    assert 0.25 <= told.budget[0].share <= 0.28
    assert any(text.startswith("Bounding lost") for text in told.caveats)


@pytest.mark.parametrize("keys", [{"g": range(4), "odd": [0, 1]}, None])
def test_the_tables_of_a_job_agree_and_are_near_the_truth(keys):
    frame = people(8000).eval("odd = item % 2")
    metrics = [Count(), Sum("profit"), Sum("x", 0)]
    tables = {"all": [], "g": ["g"], "both": ["g", "odd"]}
    job = dpfast.aggregate_many(
        frame,
        unit="who",
        tables={name: dpfast.Table(by=by, metrics=metrics) for name, by in tables.items()},
        keys=keys,
        epsilon=3,
        delta=1e-6,
        rng=dpfast.Generator.insecure_from_seed(0),
    )
    sums = [job[name].to_pandas()[["count", "sum_profit", "sum_x"]].sum().tolist() for name in job]
    assert sums[1] == pytest.approx(sums[0], rel=1e-9)
    assert sums[2] == pytest.approx(sums[0], rel=1e-9)
    assert sums[0] == pytest.approx([len(frame), frame.profit.sum(), frame.x.sum()], rel=0.15)


@pytest.mark.parametrize("noise", ["laplace", "gaussian"])
@pytest.mark.parametrize("events", [0, 15])
def test_a_rare_event_with_given_value_bounds_has_a_mean(noise, events):
    who = np.arange(40_000) // 2
    data = {"who": who, "x": (np.arange(40_000) % 2 * (who < events)).astype(float)}
    metrics = Mean("x", 0, 1), Mean("x", 0, 1, per="unit"), Variance("x", 0, 1)
    truth, covered = events / 40_000, []
    for seed in range(4):
        row = only_row(data, *metrics, unit="who", noise=noise, **BUDGET, seed=seed)
        for name in ("mean_x", "unit_mean_x", "variance_x"):
            assert row[f"{name}_high"] < 0.04
            covered.append(row[f"{name}_low"] <= truth <= row[f"{name}_high"])
    assert np.mean(covered) >= 0.75


def over_seeds(data, metric, runs, **options):
    made = [release(data, metric, unit="who", **BUDGET, **options, seed=s) for s in range(runs)]
    return np.array([value_and_interval(each) for each in made]).swapaxes(0, 1)


FIVE_ROWS_EACH = np.arange(25_000) // 5


@pytest.mark.parametrize("units", [50, 200])
def test_the_few_units_with_an_event_are_not_hidden_by_the_rest(units):
    data = pd.DataFrame({"who": FIVE_ROWS_EACH, "g": 0, "x": 1.0 * (units > FIVE_ROWS_EACH)})
    found = over_seeds(data, Mean("x", 0, 1, per="unit"), 30, by="g", keys=[0])
    value, low, high = found / (units / 5000)
    assert np.abs(value - 1).max() < 0.5
    assert np.mean((low <= 1) & (high >= 1)) >= 0.75
    assert np.median(high - low) < 0.5


def test_the_mean_of_skewed_values_sees_those_above_the_centre():
    who = FIVE_ROWS_EACH[:7500]
    x = np.random.default_rng(0).lognormal(0, 1.5, 1500)[who]
    value, low, high = over_seeds({"who": who, "x": x}, Mean("x"), 20) / x.mean()
    assert np.median(np.abs(value - 1)) < 0.1
    assert np.mean((low <= 1) & (high >= 1)) >= 0.8


@pytest.mark.parametrize("rows", [1, 5])
def test_a_rare_event_with_given_value_bounds_has_a_sum(rows):
    """25 units have it, in one row or in all five."""
    has_it = (FIVE_ROWS_EACH < 25) & (np.arange(25_000) % 5 < rows)
    data = {"who": FIVE_ROWS_EACH, "x": has_it.astype(float)}
    value, low, high = over_seeds(data, Sum("x", 0, 1), 20) / (25 * rows)
    assert np.median(np.abs(value - 1)) < 0.15
    assert np.mean((low <= 1) & (high >= 1)) >= 0.85


@pytest.mark.parametrize("options", [{}, {"by": "g", "keys": [0, 1]}])
def test_an_event_that_too_few_units_have_gets_an_open_interval(options):
    rows = np.arange(25_000)
    data = {"who": rows // 50, "g": 0 * rows, "x": 1.0 * (rows < 100)}
    value, low, high = over_seeds(data, Sum("x", 0, 1), 8, **options)
    assert np.median(value) < 5
    assert np.median(low) == 0
    assert np.median(high) == np.inf


def test_a_sum_of_ones_loses_nothing_to_its_bound():
    rows = np.arange(25_000)
    data = {"who": FIVE_ROWS_EACH, "g": rows % 4, "x": (rows % 415 == 0).astype(float)}
    value, _, _ = over_seeds(data, Sum("x", 0, 1), 20, by="g", keys=range(4))
    assert np.median(value.sum(axis=1)) == pytest.approx(data["x"].sum(), rel=0.07)


def test_at_a_huge_epsilon_zeros_add_up_to_exactly_zero():
    frame = people(60).assign(x=0.0)
    made = release(frame, Sum("x"), Mean("x"), Ratio("x", "item"), unit="who")
    assert list(made.table.to_pylist()[0].values()) == [0] * 9


def test_a_negative_bin_between_two_high_ones_is_no_peak():
    noisy = NoisyHistogram(np.array([0, 4.0, -1, 4, 0]), 1, gaussian=True)
    assert not noisy.clear(9.5)[2]
