import math

import numpy as np
import pytest
from scipy import signal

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
from dpfast.aggregation.metrics.sum import IndicatorCount
from dpfast.estimators.estimate import margin_in_deviations
from tests.aggregation.releases import only_row, release


@pytest.mark.parametrize(("last", "total"), [(math.nan, 99), (math.inf, 100), (None, 99)])
def test_missing_values_are_left_out_and_infinities_clamp(last, total):
    row = only_row({"x": [1.0] * 99 + [last]}, Count(), Sum("x", 0, 1), Mean("x", 0, 1))
    assert (row["count"], row["sum_x"], row["mean_x"]) == pytest.approx((100, total, 1))


@pytest.mark.parametrize("others", [(), (Count(),)])
@pytest.mark.parametrize("epsilon", [1e3, 1e6, 1e12])
def test_sums_do_not_wrap(others, epsilon):
    small = {"x": np.full(108_883, 19_723, np.int32)}
    total = only_row(small, Sum("x", 0, 20_000), *others, epsilon=epsilon)["sum_x"]
    assert total == pytest.approx(108_883 * 19_723, rel=1e-6)
    total = only_row({"x": [2**62] * 4}, Sum("x", 0, 2**62), *others, epsilon=epsilon)["sum_x"]
    assert total == pytest.approx(2**64, rel=10 / epsilon + 1e-12)


@pytest.mark.parametrize("bound", [5, 0, -0.1])
def test_equal_bounds_give_that_mean(bound):
    metrics = Mean("x", bound, bound), Variance("x", bound, bound), Quantile("x", bound, bound)
    row = only_row({"x": [1, 9]}, *metrics, epsilon=0.1)
    assert (row["mean_x"], row["variance_x"], row["p50_x"]) == (bound, 0, bound)
    assert only_row({"x": [1, 9]}, Sum("x", bound, bound))["sum_x"] == pytest.approx(2 * bound)


@pytest.mark.parametrize(("low", "high"), [(-3, 8), (2, 8), (-9, -1), (1e9, 1e9 + 9), (0, 1e-200)])
@pytest.mark.parametrize("with_spread", [False, True])
def test_every_metric_agrees_with_numpy(low, high, with_spread):
    values = np.random.default_rng(0).normal((low + high) / 2, (high - low) / 3, 5001)
    clamped, reach = values.clip(low, high), high - low
    metrics = [Count(), Sum("x", low, high), Mean("x", low, high)]
    metrics += [Variance("x", low, high), StandardDeviation("x", low, high)] * with_spread
    metrics += [Quantile("x", low, high, q) for q in (0, 0.25, 0.5, 1)]
    row = only_row({"x": np.append(values, np.nan)}, *metrics)
    assert row["count"] == 5002
    assert row["sum_x"] == pytest.approx(clamped.sum(), rel=1e-7, abs=0)
    assert row["mean_x"] == pytest.approx(clamped.mean(), rel=0, abs=reach * 1e-6)
    for q in (0, 25, 50, 100):
        assert row[f"p{q}_x"] == pytest.approx(np.percentile(clamped, q), rel=0, abs=reach * 1e-3)
    if with_spread:
        assert row["variance_x"] == pytest.approx(clamped.var(), rel=1e-6)
        assert row["std_x"] == pytest.approx(clamped.std(), rel=1e-6)


def test_a_sum_per_unit_clamps_the_total_of_all_its_rows():
    data = {"who": [1, 1, 1, 2, 2, 3], "x": [900, -895, 1, 8, 8, None]}
    row = only_row(data, Units(), Sum("x", 0, 10, per="unit"), unit="who")
    assert (row["units"], row["sum_x"]) == pytest.approx((3, 16))


def test_a_histogram_counts_outliers_in_its_outer_bins():
    row = only_row({"x": [-5, 0, 0.5, 1, 9, 99, None]}, Histogram("x", [0, 0.5, 2, 10]))
    assert [row[f"histogram_x_{span}"] for span in ("0_0.5", "0.5_2", "2_10")] == [2, 2, 2]


def test_the_variance_of_equal_values_is_finite_and_not_negative():
    data = {"g": np.arange(200).repeat(20), "x": np.full(4000, 3.0)}
    made = release(data, Variance("x", 0, 10), by="g", keys=range(200), epsilon=0.1).to_pandas()
    assert ((made >= 0) & np.isfinite(made)).drop(columns="variance_x").all(axis=None)
    assert made["variance_x"].dropna().between(0, 25).all()


def test_a_median_among_ties():
    values = np.append(np.full(800_000, 65_000.0), np.linspace(0, 500_000, 200_000))
    row = only_row({"x": values}, Quantile("x", 0, 500_000), epsilon=0.5)
    assert row["p50_x"] == pytest.approx(65_000, abs=500)
    assert row["p50_x_noise_low"] <= 65_000 <= row["p50_x_noise_high"]


def test_quantiles_of_many_groups_stay_with_their_groups():
    groups = np.arange(600)
    made = release({"g": groups, "x": groups}, Quantile("x", 0, 600), by="g", keys=range(600))
    assert made.table["p50_x"].to_numpy() == pytest.approx(groups, abs=0.05)


GROUPS = 2000
VALUES = np.random.default_rng(1).gamma(3, 1, 301).clip(0, 10)
TRUTH = {
    "count": 301,
    "sum_x": VALUES.sum(),
    "mean_x": VALUES.mean(),
    "variance_x": VALUES.var(),
    "std_x": VALUES.std(),
    "ratio_x_y": VALUES.sum() / 301,
    "unit_mean_x": VALUES.mean(),
    "p25_x": np.quantile(VALUES, 0.25),
    "histogram_x_0_2": (VALUES < 2).sum(),
    "histogram_x_2_10": (VALUES >= 2).sum(),
}


@pytest.mark.parametrize("noise", ["laplace", "gaussian"])
@pytest.mark.parametrize(
    ("metrics", "most"),
    [
        ([Count()], 0.97),
        ([Sum("x", -1, 10)], 0.97),
        ([Count(), Sum("x", 0, 10)], 0.97),
        ([Count(), Sum("x", -10, 10), Mean("x", -10, 10)], 0.97),
        ([Histogram("x", [0, 2, 10])], 0.97),
        ([Ratio("x", "y", (0, 10), (0, 1))], 0.97),
        ([Mean("x", 0, 10, per="unit")], 0.97),
        ([Variance("x", 0, 10), StandardDeviation("x", 0, 10), Sum("x", 0, 10)], 0.985),
        ([Quantile("x", 0, 10, 0.25)], 0.997),
    ],
    ids=lambda value: "+".join(type(m).__name__ for m in value) if isinstance(value, list) else "",
)
def test_intervals_cover_95_in_100(noise, metrics, most):
    data = {"g": np.arange(GROUPS).repeat(len(VALUES)), "x": np.tile(VALUES, GROUPS)}
    data["y"] = np.ones(len(data["x"]))
    options = {"by": "g", "keys": range(GROUPS), "noise": noise, "delta": 1e-6}
    made = release(data, *metrics, **options, epsilon=0.4 if noise == "laplace" else 1.2)
    for column in made.explanation.columns:
        table = made.to_pandas().dropna(subset=column.name)
        assert len(table) > 0.9 * GROUPS
        value, low, high = (table[column.name + end] for end in ("", "_noise_low", "_noise_high"))
        truth = TRUTH[column.name]

        def covered(width, value=value, low=low, high=high, truth=truth):
            return ((truth - value) / width).between(low - value, high - value).mean()

        assert 0.935 <= covered(1) <= most
        # Intervals that were too narrow would be caught. Those of quantiles have more to spare.
        assert covered(0.5 if column.name == "p25_x" else 0.7) < 0.935
        if column.deviation:
            assert value.std() == pytest.approx(column.deviation, rel=0.08)
            assert value.mean() == pytest.approx(truth, abs=4 * column.deviation / GROUPS**0.5)


@pytest.mark.parametrize("weights", [(1, 0.05), (1, 0.2), (1, 0.5), (1, 1), (1, 0.3, 0.3)])
def test_no_mix_of_laplace_noises_needs_a_wider_interval(weights):
    points, density = np.linspace(-30, 30, 60_001), np.ones(1)
    for weight in weights:
        density = signal.fftconvolve(np.exp(-np.abs(points) / weight), density, mode="same")
    margin = margin_in_deviations(gaussian=False) * 2**0.5 * math.hypot(*weights)
    assert 0.9499 <= density[np.abs(points) <= margin].sum() / density.sum() <= 0.96


def test_an_empty_group_is_null_with_the_whole_range():
    row = only_row({"x": [math.nan]}, Mean("x", 2, 6), Quantile("x", 2, 6), Variance("x", 2, 6))
    ends = [
        row[f"{name}_x_noise_{end}"]
        for name in ("mean", "p50", "variance")
        for end in ("low", "high")
    ]
    assert ends == [2, 6, 2, 6, 0, 4]
    assert row["mean_x"] is row["p50_x"] is row["variance_x"] is None


@pytest.mark.parametrize("noise", ["laplace", "gaussian"])
def test_what_the_noise_swamps_is_null_and_large_groups_are_not(noise):
    data = {"g": np.zeros(20_000, int), "x": np.tile([2.0, 4.0], 10_000)}
    metrics = Mean("x", 0, 9), StandardDeviation("x", 0, 8), Quantile("x", 0, 9)
    metrics += Mean("x", 0, 9, per="unit"), Ratio("x", "x", (0, 9), (0, 9))
    made = release(data, *metrics, by="g", keys=range(1000), epsilon=1, delta=1e-6, noise=noise)
    for column in made.explanation.columns:
        assert made.table[column.name][0].is_valid
        assert made.table[column.name].null_count > 970


@pytest.mark.parametrize("base", [1.7e15, -(2.0**50), 3e9])
def test_a_mean_far_from_zero_keeps_its_fraction(base):
    row = only_row({"x": np.full(1024, base + 0.25)}, Mean("x", base, base + 1))
    assert row["mean_x"] == base + 0.25


def test_a_mean_per_unit_weighs_units_alike_and_clamps_their_means():
    data = {"who": [1, 1, 1, 1, 2, 3, 3, 4], "x": [-50, 50, 4, 4, 7, 30, None, None]}
    row = only_row(data, Mean("x", 0, 10, per="unit"), unit="who")
    assert row["unit_mean_x"] == pytest.approx((2 + 7 + 10) / 3)


def test_a_ratio_is_one_clamped_sum_over_another():
    data = {"clicks": [1, 0, 9, None], "views": [4, 4, 2, 6]}
    row = only_row(data, Ratio("clicks", "views", (0, 3), (0, 5)), Sum("clicks", 0, 3))
    assert (row["ratio_clicks_views"], row["sum_clicks"]) == pytest.approx((4 / 15, 4))


@pytest.mark.parametrize(("limit", "distinct"), [(1, 3), (2, 4), (9, 6)])
def test_distinct_values_are_limited_by_unit_and_not_by_repeats(limit, distinct):
    data = {
        "who": [1] * 50 + [2, 3, 4, 4, 4, 4, 5],
        "item": ["a"] * 51 + ["b", "c", "d", "e", "f", None],
    }
    row = only_row(data, CountDistinct("item"), unit="who", max_rows_per_group=limit)
    assert row["distinct_item"] == distinct


def test_an_indicator_counts_values_or_clamps_each_units_own_count():
    data = {"who": [1, 1, 1, 1, 2, 3], "has": [1, 1, 1, 0, 1, 0]}
    metrics = IndicatorCount("has", 0, 1), IndicatorCount("has", 1, 2, per="unit", name="own")
    table = release(data, *metrics, unit="who", max_rows_per_group=9).table
    assert table.select(["count_has", "own"]).to_pylist() == [{"count_has": 4, "own": 2 + 1 + 1}]
