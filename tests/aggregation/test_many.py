import errno
import itertools
import json
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

import dpfast
from dpfast import Count, DataError, Histogram, Ledger, Mean, ParameterError, Sum, Table, Units
from tests.aggregation.releases import Unreadable
from tests.shared import shared_path

_random = np.random.default_rng(0)
PEOPLE = pd.DataFrame(
    {
        "who": _random.integers(3000, size=6000),
        "region": _random.choice(["north", "south"], 6000),
        "sex": _random.choice(["f", "m"], 6000),
        "pay": _random.uniform(0, 9, 6000),
        "day": _random.choice(["2025-12-31 23:59", "2026-01-01 00:00"], 6000),
    }
)
KEYS = {"region": ["north", "south", "west"], "sex": ["f", "m"]}
METRICS = [Count(), Sum("pay", 0, 9), Histogram("pay", [0, 3, 9])]
COLUMNS = ["count", "sum_pay", "histogram_pay_0_3"]
BY = {"total": None, "region": "region", "sex": "sex", "both": ["sex", "region"]}
TABLES = {name: Table(by=by, metrics=METRICS) for name, by in BY.items()}
GIVEN = {"max_groups": 4, "max_rows_per_group": 9}


def many(data=PEOPLE, seed=1, **arguments):
    defaults = {"unit": "who", "tables": TABLES, "keys": KEYS, "epsilon": 1, "delta": 1e-6}
    if "ledger" not in arguments:
        defaults["rng"] = dpfast.Generator.insecure_from_seed(seed)
    return dpfast.aggregate_many(data, **defaults | arguments)


def margin(release, by):
    frame = release.to_pandas()
    return (frame.groupby(by)[COLUMNS] if by else frame[COLUMNS]).sum().to_numpy(float)


@pytest.mark.parametrize("limits", [GIVEN, {}], ids=["given", "auto"])
def test_a_huge_epsilon_gives_the_true_tables_in_their_order(limits):
    rich = Table(by="sex", metrics=[Count(), Units(), Mean("pay", 0, 9)], where="pay > 5")
    job = many(tables=TABLES | {"rich": rich}, **limits, epsilon=1e9)
    assert list(job) == [*BY, "rich"]
    both = job["both"].to_pandas().set_index(["sex", "region"])
    true = PEOPLE.groupby(["sex", "region"]).pay.agg(["size", "sum"]).reindex(both.index).fillna(0)
    assert both.index.is_monotonic_increasing
    assert both[["count", "sum_pay"]].to_numpy() == pytest.approx(true.to_numpy(), abs=0.5)
    true = (
        PEOPLE.query("pay > 5").groupby("sex").agg({"sex": "size", "who": "nunique", "pay": "mean"})
    )
    got = job["rich"].to_pandas()[["count", "units", "mean_pay"]]
    assert got.to_numpy(float) == pytest.approx(true.to_numpy(), rel=1e-3)


@pytest.mark.parametrize("non_negative", [False, True])
@pytest.mark.parametrize("limits", [GIVEN, {}], ids=["given", "auto"])
def test_crossing_tables_agree_on_every_margin(limits, non_negative):
    job = many(**limits, non_negative=non_negative)
    assert job.loss.epsilon(1e-6) <= 1
    assert sum(part.share for part in job.explanation.budget) == pytest.approx(1)
    for name in ("total", "region", "sex"):
        assert margin(job["both"], BY[name]) == pytest.approx(margin(job[name], BY[name]), abs=1e-4)
    if non_negative:
        assert job["both"].to_pandas()[COLUMNS].min(axis=None) >= 0


def test_a_filter_is_the_same_however_it_is_spelled():
    total, parts = (
        Table(metrics=METRICS, where="pay>5"),
        Table(by="sex", metrics=METRICS, where="(pay > 5)"),
    )
    job = many(tables={"total": total, "parts": parts}, **GIVEN)
    assert margin(job["parts"], None) == pytest.approx(margin(job["total"], None))


def test_a_unit_is_bounded_once_and_rows_outside_the_keys_stay_in_every_table():
    data = {"who": [1] * 6 + [2], "region": ["north", "south"] * 3 + ["east"], "sex": ["f"] * 7}
    tables = {name: Table(by=by, metrics=Count()) for name, by in BY.items()}
    job = many(data, tables=tables, max_groups=1, max_rows_per_group=2, epsilon=1e9)
    for release in job.values():
        assert release.table["count"].to_numpy().sum() == pytest.approx(2 + 1)
    assert job["region"].table["count"][-1].as_py() == pytest.approx(1)
    assert "not among the listed groups" in str(job.explanation)


def test_nested_tables_are_whole_and_add_up_exactly(tmp_path):
    places = pd.DataFrame(
        {"city": range(12), "region": np.arange(12) // 3, "land": np.arange(12) // 6}
    )
    places.to_csv(tmp_path / "places.csv", index=False)
    data = places.sample(40, replace=True, random_state=0)
    tables = {name: Table(by=name, metrics=Count()) for name in places}
    options = {"unit": dpfast.EACH_ROW, "keys": [tmp_path / "places.csv"], "non_negative": True}
    counts = {
        n: r.table["count"].to_numpy() for n, r in many(data, tables=tables, **options).items()
    }
    assert counts["city"].dtype == np.int64
    assert counts["city"].min() >= 0
    assert counts["city"].reshape(4, 3).sum(axis=1).tolist() == counts["region"].tolist()
    assert counts["region"].reshape(2, 2).sum(axis=1).tolist() == counts["land"].tolist()


@pytest.mark.parametrize("limits", [{"max_groups": 1, "max_rows_per_group": 1}, {}], ids=str)
def test_withheld_groups_form_one_marked_row_that_reaches_the_total(limits):
    data = {"who": np.arange(20_000), "g": np.append(np.zeros(2000, int), np.arange(1, 18_001))}
    tables = {"total": Table(metrics=Count()), "g": Table(by="g", metrics=Count())}
    job = many(data, tables=tables, keys=None, **limits)
    rows = job["g"].table.to_pydict()
    assert (rows["g"], rows["withheld"]) == ([0, None], [False, True])
    assert rows["count"] == pytest.approx([2000, 18_000], rel=0.05)
    (whole,) = job["g"].rollup().table.to_pylist()
    assert whole["count"] == pytest.approx(job["total"].table["count"][0].as_py())
    assert whole[job["g"].explanation.interval("count")[2]] < 22_000
    assert "withheld" not in job["total"].table.column_names


def test_on_adult_the_error_is_near_the_optimum_and_the_intervals_cover():
    names = ["workclass", "education", "marital_status", "occupation", "race", "sex"]
    adult = pd.read_csv(shared_path("data/adult.csv.gz"))[names]
    sets = [list(by) for size in range(3) for by in itertools.combinations(names, size)]
    tables = {"-".join(by) or "total": Table(by=by, metrics=Count()) for by in sets}
    options = {"unit": dpfast.EACH_ROW, "epsilon": None, "delta": 0, "rho": 0.5}
    options |= {"tables": tables, "keys": {name: sorted(set(adult[name])) for name in names}}
    errors, covered = [], []
    for seed in range(3):
        for by, release in list(zip(sets, many(adult, seed, **options).values(), strict=True))[1:]:
            got = release.to_pandas().merge(adult.groupby(by).size().reset_index(), how="left")
            errors += list(got["count"] - got[0].fillna(0))
            covered += list(got[0].fillna(0).between(got.count_noise_low, got.count_noise_high))
    assert 3.05 < np.sqrt(np.mean(np.square(errors))) < 3.4  # The optimum is 3.19.
    assert np.mean(covered) == pytest.approx(0.95, abs=0.015)


def test_a_ledger_is_charged_once_and_replays_every_table(tmp_path):
    ledger = Ledger.create(tmp_path / "budget.db", epsilon=4, delta=1e-5)
    options = {"ledger": ledger, "label": "a", "keys": {"sex": ["f", "m"]}, **GIVEN}
    planned, first = many(Unreadable(), **options, dry_run=True), many(**options)
    assert (planned.loss, planned.explanation.budget) == (first.loss, first.explanation.budget)
    for again in (many(**options), ledger.get("a")):
        assert (first.replayed, again.replayed, again.explanation) == (
            False,
            True,
            first.explanation,
        )
        assert [r.table for r in again.values()] == [r.table for r in first.values()]
        assert again["both"].rollup("sex").table == first["both"].rollup("sex").table
    assert len(ledger.history()) == 1


def test_the_text_of_a_job_never_changes(tmp_path):
    ledger = Ledger.create(tmp_path / "budget.db", epsilon=4, delta=1e-5)
    tables = {"a": Table(by="sex", metrics=[Count(), Sum("pay", 0, 9)], weight=2, min_units=5)}
    many(tables=tables, keys=None, **GIVEN, ledger=ledger, label="a")
    assert ledger.history()[0].query == (
        "aggregate_many(unit='who', tables={'a': Table(by=['sex'], metrics=[Count() + "
        "Sum(column='pay', low=0.0, high=9.0)], weight=2, min_units=5)}, max_groups=4, "
        "max_rows_per_group=9, epsilon=1, delta=1/1000000)"
    )


def test_each_period_is_its_own_rows_and_its_own_charge(tmp_path):
    ledger = Ledger.create(tmp_path / "budget.db", epsilon=1000, delta=1e-5, renew="year")

    def run(month, data=PEOPLE, **more):
        budget = {"epsilon": None, "delta": 0, "share": Fraction(1), "ledger": ledger}
        return many(data, **GIVEN, **budget, label=month, period=("month(day)", month), **more)

    december = PEOPLE[PEOPLE.day < "2026"]
    total = run("2025-12", december)["total"].table["count"][0].as_py()
    assert total == pytest.approx(len(december), abs=20)
    assert run("2025-12").replayed  # Later rows are not of its period.
    with pytest.raises(DataError, match="No row has a day in 2026-02"):
        run("2026-02")
    assert run("2026-01", where="pay < 0").explanation.period == "2026-01"
    assert list(ledger.spans) == ["2025", "2026"]
    with pytest.raises(ParameterError, match="two dates"):
        run("2027-01", Unreadable(), derive={"day": "hired"})


def test_the_folder_appears_whole_or_not_at_all(tmp_path, monkeypatch):
    job = many(**GIVEN)

    def failing(table, file):
        if table is job["sex"].table:
            raise OSError(errno.ENOSPC, "No space left on device")
        file.write(b"written")

    with monkeypatch.context() as patch:
        patch.setattr("dpfast.jobs.job.write_csv", failing)
        with pytest.raises(DataError):
            job.write(tmp_path / "out")
    assert list(tmp_path.iterdir()) == []
    job.write(tmp_path / "out")
    written = {path.name for path in (tmp_path / "out").iterdir()}
    assert written == {*(f"{name}.csv" for name in BY), "explanation.json", "report.html"}
    assert list(json.loads((tmp_path / "out/explanation.json").read_text())["tables"]) == list(BY)


@pytest.mark.parametrize(
    ("wrong", "words"),
    [
        ({"tables": {}}, "must be a dict"),
        ({"tables": {"../up": TABLES["both"]}}, "cannot name a table"),
        ({"tables": {"a": TABLES["both"], "A": TABLES["both"]}}, "share a file"),
        ({"tables": {"a": [Count()]}}, "dpfast.Table"),
        ({"tables": {"a": Table(by="withheld", metrics=Count())}, "keys": None}, "two columns"),
        ({"tables": {"a": Table(by=list(KEYS), metrics=Count(), weight=0)}}, "weight"),
        ({"keys": {"Region": ["north"]}}, "Did you mean 'region'"),
        ({"keys": [KEYS, {"sex": ["f"]}]}, "twice"),
        ({"keys": {"region": range(10**5), "sex": range(10**5)}}, "10,000,200,001 groups"),
        ({"min_units": 5}, "cannot go with keys"),
    ],
)
def test_a_wrong_job_is_refused_before_the_data_is_read(wrong, words):
    with pytest.raises(ParameterError, match=words):
        many(Unreadable(), **wrong)
