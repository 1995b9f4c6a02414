import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import dpfast
from dpfast.aggregation.evaluation.truth import true_tables
from dpfast.aggregation.execute import Resources, open_data
from dpfast.aggregation.query import query


def evaluate(data, **arguments):
    rng = dpfast.Generator.insecure_from_seed(1)
    return dpfast.evaluate(data, rng=rng, **arguments).to_pandas()


def test_the_truth_of_every_metric_is_what_pandas_gives():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.integers(1, [90, 5, 30], (3000, 3)), columns=["u", "k", "item"])
    rows["x"] = np.where(rng.random(3000) < 0.1, np.nan, rng.normal(5, 10, 3000))
    metrics = [
        *(dpfast.Count(), dpfast.Units(), dpfast.Sum("x", 0, 10), dpfast.Mean("x")),
        *(dpfast.Sum("x", 0, 40, per="unit", name="capped"), dpfast.Mean("x", per="unit")),
        *(dpfast.Variance("x"), dpfast.StandardDeviation("x"), dpfast.Quantile("x", q=0.9)),
        *(dpfast.Histogram("x", [0, 5, 9]), dpfast.Ratio("x", "k"), dpfast.CountDistinct("item")),
    ]
    table = dpfast.Table(by="k", metrics=metrics)
    request = query(unit="u", tables={"": table}, epsilon=1, delta=1e-6)
    with open_data(rows, request, Resources(dpfast.Generator())) as opened:
        (truth,) = true_tables(opened, request)
    found = pd.DataFrame(truth.columns, index=truth.keys["k"].to_pylist()).sort_index()
    groups, pairs = rows.groupby("k"), rows.groupby(["k", "u"]).x
    expected = [
        *(groups.size(), groups.u.nunique(), rows.x.clip(0, 10).groupby(rows.k).sum()),
        *(groups.x.mean(), pairs.sum().clip(0, 40).groupby("k").sum()),
        *(pairs.mean().groupby("k").mean(), groups.x.var(ddof=0), groups.x.std(ddof=0)),
        groups.x.agg(lambda x: np.quantile(x.dropna(), 0.9, method="inverted_cdf")),
        *((rows.x < 5).groupby(rows.k).sum(), (rows.x >= 5).groupby(rows.k).sum()),
        *(groups.x.sum() / groups.k.sum(), groups.item.nunique()),
    ]
    assert pytest.approx(np.array(expected)) == found.to_numpy().T
    assert sorted(truth.unclamped["sum_x"]) == pytest.approx(sorted(groups.x.sum()))


def test_the_error_of_a_plain_count_is_that_of_its_laplace_noise():
    rows = {"k": np.repeat(np.arange(50), 200)}
    query = {"unit": dpfast.EACH_ROW, "by": "k", "keys": range(50), "metrics": [dpfast.Count()]}
    scores = evaluate(rows, **query, epsilon=[0.1, 0.2], runs=40)
    assert list(scores["epsilon"]) == [0.1, 0.2]
    assert list(scores["relative_error"]) == pytest.approx(
        2**0.5 / scores["epsilon"] / 200, rel=0.1
    )
    assert list(scores["coverage"]) == pytest.approx([0.95, 0.95], abs=0.02)


def test_dropped_rows_clamping_and_withheld_groups_all_show():
    rows = pa.table({"u": [*range(500)] * 4 + [-1], "k": ["a"] * 2000 + [None], "x": [10.0] * 2001})
    once = pa.RecordBatchReader.from_batches(rows.schema, rows.to_batches())
    bounds = {"max_groups": 1, "max_rows_per_group": 1}
    metrics = [dpfast.Sum("x", 0, 8)]
    with pytest.warns(UserWarning, match="only 0% of the time"):
        scores = evaluate(
            once, unit="u", by="k", metrics=metrics, epsilon=1e4, delta=1e-9, **bounds
        )
    expected = {"relative_error": 0.75, "coverage": 0, "groups": 1, "true_groups": 2}
    assert dict(scores.iloc[0][list(expected)]) == pytest.approx(expected, abs=1e-3)
    assert scores["clamping_error"][0] == pytest.approx(0.2)


def test_keys_alone_report_how_many_are_found():
    rows = {"k": ["a"] * 500 + ["b"] * 500 + ["c"]}
    scores = evaluate(rows, unit=dpfast.EACH_ROW, by="k", metrics=[], epsilon=1, delta=1e-9, runs=2)
    assert scores[["groups", "true_groups"]].to_numpy().tolist() == [[2, 3]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"ledger": "a.db"}, "dpfast.Ledger"),
        ({"label": "a"}, "label"),
        ({"epsilon": []}, "epsilons"),
        ({"rho": 1}, "epsilons"),
        ({"epsilon": None, "share": 0.5}, "needs a ledger"),
        ({"runs": 0}, "runs"),
    ],
)
def test_bad_arguments_are_refused_before_reading(arguments, message):
    with pytest.raises(dpfast.ParameterError, match=message):
        evaluate("missing.csv", unit="u", metrics=[dpfast.Count()], **{"epsilon": 1, **arguments})
