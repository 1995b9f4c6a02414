"""No value is confidently wrong where many units lie far from the rest. pandas gives the truth."""

import numpy as np
import pandas as pd
import pytest

import dpfast
from dpfast import Count, CountDistinct, Histogram, Mean, Quantile, Ratio, StandardDeviation, Sum
from dpfast.core.rows import OpenRows
from dpfast.estimators.scaled import restoring, sizes
from dpfast.estimators.scaled.sharing import shared_out
from dpfast.estimators.shrinkage import shrunk_toward
from tests.aggregation.releases import release
from tests.shared import shared_path

BUDGET = {"epsilon": 1, "delta": 1e-6}
TRUTHS = {
    Count(): lambda rows: rows.size(),
    Sum("x"): lambda rows: rows.x.sum(),
    Mean("x"): lambda rows: rows.x.mean(),
    Ratio("x", "one"): lambda rows: rows.x.mean(),
    StandardDeviation("x"): lambda rows: rows.x.std(ddof=0),
    Quantile("x"): lambda rows: rows.x.median(),
}


def runs_of(frame, metric, runs=20, groups=1, **options):
    """Return the values, the low ends and the high ends, each with a row for each run."""
    options = {"unit": "who", **BUDGET, **options}
    if groups > 1:
        options |= {"by": "g", "keys": range(groups)}
    made = [release(frame, metric, seed=seed, **options).table for seed in range(runs)]
    return np.swapaxes([[np.asarray(c, float) for c in each.columns[-3:]] for each in made], 0, 1)


def covered(found, truth):
    return np.mean((found[1] <= truth) & (truth <= found[2]))


def two_kinds(usual, large, size, rows=1):
    """The large units are all in the first of four groups."""
    who = np.append(np.arange(len(usual)), np.repeat(-1 - np.arange(large), rows))
    x = np.append(usual, np.full(large * rows, size)).astype(float)
    return pd.DataFrame({"who": who, "g": np.maximum(who, 0) % 4, "x": x, "one": 1.0})


ELEVEN = np.arange(2000) % 11
CASES = {
    "refunds": (two_kinds(np.full(2900, 5), 100, -400), Sum("x")),
    "mean": (two_kinds(ELEVEN[150:], 150, 500), Mean("x")),
    "ratio": (two_kinds(ELEVEN[150:], 150, 500), Ratio("x", "one")),
    "std": (two_kinds(ELEVEN[150:], 150, 500), StandardDeviation("x")),
    "near": (two_kinds(ELEVEN[60:], 60, 50), Sum("x")),
    "far": (two_kinds(ELEVEN, 150, 3e30), Mean("x")),
    "event": (two_kinds(np.zeros(5970), 30, 1, rows=10), Sum("x", 0, 1)),
    "robots": (two_kinds(ELEVEN, 150, 20, rows=100), Mean("x")),
    "robots near the centre": (two_kinds(np.arange(10_000) % 11, 150, 9, rows=100), Mean("x")),
    "robots' rows": (two_kinds(ELEVEN, 150, 20, rows=100), Count()),
}


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("groups", [1, 4])
def test_a_second_population_is_in_the_value_and_in_its_own_group(name, groups):
    frame, metric = CASES[name]
    plain = TRUTHS.get(metric, TRUTHS[Sum("x")])
    truth = plain(frame.groupby(frame.g % groups)).to_numpy()
    found = runs_of(frame, metric, groups=groups)
    # Thirty units are too few to place among groups, and only the interval can allow for them.
    if groups == 1 or name != "event":
        assert np.median(np.abs(np.nan_to_num(found[0][:, 0]) / truth[0] - 1)) < (
            0.1 if groups == 1 else 0.3
        )
    assert covered(found[..., 0], truth[0]) >= 0.8
    assert covered(found, truth) >= 0.85


def test_without_the_tails_table_the_population_is_in_the_wrong_groups(monkeypatch):
    def blind(tail, sign, first, table, *others):
        return shared_out(tail, sign, first, None, *others)

    frame = two_kinds(np.arange(20_000) % 11, 100, 500)
    truth = frame.groupby("g").x.sum().to_numpy()
    assert covered(runs_of(frame, Sum("x"), 8, groups=4), truth) >= 0.85
    monkeypatch.setattr(restoring, "shared_out", blind)
    assert covered(runs_of(frame, Sum("x"), 8, groups=4), truth) < 0.6


def test_quantiles_histograms_and_distinct_counts_see_robots():
    frame = two_kinds(np.arange(20_000) % 11, 100, 20, rows=300)
    frame["item"] = np.where(frame.who < 0, np.arange(len(frame)), frame.who % 500)
    assert covered(runs_of(frame, Quantile("x"), 8), 20) >= 0.85
    assert covered(runs_of(frame, Histogram("x", [0, 15, 30]), 8), 30_000) >= 0.85
    assert covered(runs_of(frame, CountDistinct("item"), 8), 30_500) >= 0.85


@pytest.mark.parametrize(
    ("select", "name", "truth"), [("AVG(x)", "mean", 42.1), ("COUNTIF(x = 1)", "event", 300)]
)
def test_sql_sees_them_too(select, name, truth):
    query = (
        "SELECT WITH DIFFERENTIAL_PRIVACY OPTIONS(epsilon=1, delta=1e-6, privacy_unit_column=who) "
        f"{select} AS v FROM t"
    )
    rngs = map(dpfast.Generator.insecure_from_seed, range(12))
    made = [dpfast.sql(query, tables={"t": CASES[name][0]}, intervals=True, rng=r) for r in rngs]
    found = np.array([list(each.table.to_pylist()[0].values()) for each in made], float).T
    assert np.median(found[0]) == pytest.approx(truth, rel=0.1)
    assert covered(found, truth) >= 0.8


def mixture(seed):
    """Two or three populations of 150 units or more, of any sign, scale and number of rows."""
    random = np.random.default_rng(seed)
    scale, parts, groups = 10 ** random.uniform(-6, 9), [], int(random.choice([1, 3, 6]))
    for place in range(random.integers(2, 4)):
        units = int(random.integers(150, 400) if place else random.integers(1500, 4000))
        rows = random.geometric(1 / random.choice([1, 1, 3, 30][: 3 + bool(place)]), units)
        size = scale * random.choice([-1, 1, 1]) * (10 ** random.uniform(-1, 5) if place else 1)
        size *= place > 0 or random.random() > 0.2  # Else the others are a rare event.
        own = size * random.lognormal(0, random.choice([0, 0.3, 0.8]), units)
        g = random.integers(groups, size=units if random.random() < 0.6 or not place else 1)
        frame = pd.DataFrame(
            {"who": 10**4 * place + np.arange(units), "g": g * np.ones(units, int)}
        )
        parts.append(frame.assign(x=own, one=1.0).loc[frame.index.repeat(rows)])
    return pd.concat(parts, ignore_index=True), groups


def faults_on_mixtures(seeds):
    """Return the share of far misses, and of values beyond anything that the data holds."""
    far, absurd = [], []
    for seed in seeds:
        frame, groups = mixture(seed)
        for metric, plain in TRUTHS.items():
            truth = plain(frame.groupby("g")).to_numpy()
            value, low, high = (
                np.asarray(column, float)
                for column in release(
                    frame, metric, unit="who", by="g", keys=range(groups), seed=seed, **BUDGET
                ).table.columns[-3:]
            )
            sizes = frame.x.abs()
            most = {Count(): len(frame), Sum("x"): sizes.sum()}.get(metric, sizes.max())
            absurd += list(np.abs(value) > 3 * most)
            far += list(np.maximum(low - truth, truth - high) > high - low + 1e-9 * most)
    return np.mean(far), np.mean(absurd)


def test_mixtures_give_no_absurd_value_and_hardly_a_far_miss():
    far, absurd = faults_on_mixtures(range(40))
    assert far < 0.01
    assert absurd == 0


def test_mixtures_catch_a_method_that_stops_at_the_first_gap(monkeypatch):
    def nearby(noisy, known, gap=0, honest=sizes.last_clear):
        return honest(noisy[: known + 3], known, gap)

    monkeypatch.setattr(sizes, "last_clear", nearby)
    monkeypatch.setattr(sizes, "suspected", lambda *_: 0)
    assert faults_on_mixtures(range(8))[0] > 0.05


def test_mixtures_catch_a_method_that_believes_noise(monkeypatch):
    monkeypatch.setattr(sizes.constants, "CLEAR", 1.0)
    monkeypatch.setattr(sizes.constants, "CLEAR_GROWTH", 1.0)
    assert faults_on_mixtures(range(8))[1] > 0


@pytest.mark.parametrize(("metric", "scans"), [(Count(), 1), (Sum("x"), 1), (Mean("x"), 2)])
def test_a_total_with_no_groups_needs_few_scans(metric, scans, monkeypatch):
    made = []
    scan = OpenRows.scan
    monkeypatch.setattr(OpenRows, "scan", lambda *given: made.append(1) or scan(*given))
    x = np.random.default_rng(0).lognormal(0, 1, 5000)
    release({"who": np.arange(5000), "x": x}, metric, unit="who", **BUDGET)
    assert len(made) == scans


def test_the_weights_of_selection_lower_the_error(monkeypatch):
    sizes_ = np.arange(60, 260)
    data = {"g": np.repeat(np.arange(200), sizes_), "who": np.arange(sizes_.sum())}

    def error():
        made = [
            release(data, Count(), Sum("g"), unit="who", by="g", seed=s, **BUDGET) for s in range(4)
        ]
        tables = [each.to_pandas() for each in made]
        return np.mean([np.mean((t["count"] - sizes_[t.g]) ** 2) for t in tables])

    with_weights = error()
    monkeypatch.setattr(restoring, "shrunk_toward", lambda values, *_: values)
    assert with_weights < 0.75 * error()


def test_weights_that_say_nothing_move_no_value_much():
    values = np.random.default_rng(0).lognormal(5, 1, 50)
    assert shrunk_toward(values, 1, np.full(50, 40.0), 5) == pytest.approx(values, abs=0.1)


@pytest.fixture(scope="module")
def shop():
    rows = pd.read_parquet(shared_path("data/retail-year.parquet")).dropna(subset="CustomerID")
    return rows.assign(
        who=rows.CustomerID, x=rows.Quantity * rows.UnitPrice, month=rows.InvoiceDate.dt.month
    )


def test_each_months_revenue_is_covered(shop):
    months = [shop[shop.month == month][["who", "x"]] for month in range(1, 12)]
    assert np.mean([covered(runs_of(rows, Sum("x"), 8), rows.x.sum()) for rows in months]) >= 0.85


def test_the_busiest_room_is_within_reach():
    rows = pd.read_csv(shared_path("data/chat-messages.csv.gz"), usecols=["user", "room"])
    rows = rows.rename(columns={"user": "who", "room": "g"})
    found = runs_of(rows, Count(), 12, groups=rows.g.max() + 1)
    assert covered(found[..., 0], (rows.g == 0).sum()) >= 0.7


def test_a_country_of_a_few_large_customers_is_within_reach(shop):
    hits = []
    for month in (3, 6, 8, 9):
        rows = shop[shop.month == month]
        rows = rows.assign(g=rows.Country.factorize(sort=True)[0])
        own = rows[rows.Country == "Netherlands"]
        found = runs_of(rows[["who", "g", "x"]], Sum("x"), 10, groups=rows.g.max() + 1)
        hits.append(covered(found[..., own.g.iloc[0]], own.x.sum()))
    assert np.mean(hits) >= 0.7
