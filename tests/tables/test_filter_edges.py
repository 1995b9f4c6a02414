"""Filters on float32 and null, and input that is too large or not text."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import dpfast
from dpfast.cli.main import main
from dpfast.tables.options import Columns
from dpfast.tables.syntax import parse
from dpfast.tables.transform import plan_transform

SELECT = (
    "SELECT WITH DIFFERENTIAL_PRIVACY OPTIONS(epsilon=1e6, delta=0, privacy_unit_column=u) "
    "SUM(x, contribution_bounds_per_group => (0, 99)) FROM "
)


def passing(test, **columns):
    batch = pa.record_batch(columns)
    return plan_transform(batch.schema, Columns(filters=(test,)))(batch).filters[0].to_pylist()


def total(source, data=None):
    return dpfast.sql(SELECT + source, {"t": {"u": [1], "x": [2]} if data is None else data}).table


@pytest.mark.parametrize(
    "test",
    ["x <= 0.1", "x > 0.1", "0.1 == x", "x != 0.7", "x >= 0.7", "abs(x) <= 0.1", "x * 2 <= 0.2"],
)
def test_float32_compares_as_in_numpy(test):
    x = np.array([0.1, 0.7, -0.1, 0.10000001], np.float32)
    assert passing(test, x=x) == eval(test).tolist()


def test_float32_in_a_list_and_beside_a_double():
    x = np.array([0.1, 0.2], np.float32)
    assert passing("x in (0.1, 1e300)", x=x) == [True, False]
    assert passing("x <= 0.1", x=x.astype(float)) == [False, False]


def test_null_in_a_list_matches_nothing():
    assert passing("g in (1, null)", g=[1, 2, None]) == [True, False, False]
    assert passing("g in (null, 'a')", g=["a", "b"]) == [True, False]
    for never in ("g not in (1, null)", "g in (null)"):
        with pytest.raises(dpfast.ParameterError, match="never true"):
            passing(never, g=[1])


@pytest.mark.parametrize("make", [pd.DataFrame, dict])
def test_one_row_does_not_decide_the_type_of_a_sum(make):
    for last in (3, None, 3.5):
        assert total("t", make({"u": [1, 2], "x": [2, last]})).schema.types == [pa.float64()]
    for last in (3, None):
        data = make({"u": [1, 2], "x": pd.Series([2, last], dtype="Int64")})
        assert total("t", data).schema.types == [pa.int64()]


def test_a_chained_comparison_counts_its_middle_twice():
    text = "x"
    for _ in range(14):
        text = f"if(0<{text}<9,1,2)"
    with pytest.raises(dpfast.ParameterError, match="counts twice"):
        parse(text)


@pytest.mark.parametrize("first", ["*", "u, x"])
def test_repeated_stars_do_not_multiply(first):
    steps = "".join(f", t{n + 1} AS (SELECT *, * FROM t{n})" for n in range(40))
    query = f"WITH t0 AS (SELECT {first} FROM t){steps} {SELECT} t40"
    assert round(dpfast.sql(query, {"t": {"u": [1], "x": [2]}}).table[0][0].as_py()) == 2


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("t WHERE x IN UNNEST(" + "ARRAY[" * 19 + "1" + "]" * 19 + ")", "nests too deeply"),
        ("t WHERE " + "STRUCT(" * 19 + "1" + ")" * 19, "nests too deeply"),
        ("t" + " CROSS JOIN UNNEST(GENERATE_ARRAY(1, 1000))" * 4, "copies"),
        (
            "t" + "".join(f" JOIN UNNEST(GENERATE_ARRAY(1, 999)) {n} ON 0*x = 0*{n}" for n in "ab"),
            "copies",
        ),
        ("t LIMIT " + "9" * 5000, "digits"),
        ("t WHERE s = '\udce9'", "UTF-8"),
    ],
    ids=range(6),
)
def test_a_query_beyond_the_limits_is_refused(source, cause):
    with pytest.raises(dpfast.ParameterError, match=cause):
        total(source)


@pytest.mark.parametrize("weight", [1e308, 1e-308, 10**5000], ids=range(3))
def test_an_extreme_weight_is_refused(weight):
    with pytest.raises(dpfast.ParameterError, match="weight"):
        dpfast.Count(weight=weight)


@pytest.mark.parametrize("flag", ["--where", "--null-value", "--label", "--by"])
def test_a_byte_that_is_not_utf8_gets_one_line(flag, capsys):
    assert main(["aggregate", "a.csv", flag, "caf\udce9"]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "not UTF-8" in line
