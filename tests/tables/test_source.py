import io
import os
import sys
import threading
from datetime import UTC, date, datetime

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

from dpfast import DataError, ParameterError
from tests.tables.reading import column, opened, read, rows_of, units_of

DATA = {"id": [1, 2, 3], "g": ["a", None, "b"], "x": [1.5, None, 3.0], "other": [[1], [2], [3]]}
TABLE = pa.table(DATA)
ROWS = [(1, "a", 1.5), (2, None, None), (3, "b", 3.0)]


def written(write):
    file = io.BytesIO()
    write(file)
    file.seek(0)
    return file


FORMS = {
    "lists": lambda: DATA,
    "arrow": lambda: pa.concat_tables([TABLE[:1], TABLE[1:]]),
    "batch": lambda: TABLE.to_batches()[0],
    "reader": TABLE.to_reader,
    "dataset": lambda: ds.dataset(TABLE),
    "pandas": lambda: pd.DataFrame(DATA).set_index("id"),
    "pandas objects": lambda: pd.DataFrame(DATA).astype(object),
    "pandas nullable": lambda: pd.DataFrame(DATA).convert_dtypes(),
    "pandas categories": lambda: pd.DataFrame(DATA).astype({"g": "category"}),
    "object categories": lambda: {
        **DATA,
        "g": pd.Categorical(DATA["g"], pd.Index(["z", "b", "a"], object)),
    },
    "polars": lambda: pl.DataFrame(DATA).cast({"g": pl.Categorical}),
    "polars lazy": lambda: pl.LazyFrame(DATA),
    "polars series": lambda: pl.DataFrame(DATA).to_dict(),
    "duckdb": lambda: duckdb.from_arrow(TABLE),
    "duckdb result": lambda: duckdb.connect().register("t", TABLE).execute("from t"),
    "parquet": lambda: written(lambda file: pq.write_table(TABLE, file, row_group_size=2)),
    "feather": lambda: written(pl.DataFrame(DATA).write_ipc),
    "masked": lambda: {**DATA, "x": np.ma.array([1.5, 9, 3], mask=[0, 1, 0], dtype=">f8")},
}


@pytest.mark.filterwarnings("ignore:Arrow output on a DB-API result")
@pytest.mark.parametrize("form", FORMS)
def test_every_kind_of_table_is_read(form):
    with opened(FORMS[form](), "id", ["g"], ["x"], threads=2) as source:
        assert source.key_types == (pa.string(),)
        assert rows_of(source) == ROWS
    assert len(read(FORMS[form]())) == 3


def test_arrays_are_not_copied():
    data = {"id": np.arange(10), "x": np.ones(10, np.float32)}
    with opened(data, "id", numbers=["x"]) as source:
        batches = list(source.batches(4))
    assert [batch.rows for batch in batches] == [4, 4, 2]
    assert np.shares_memory(batches[1].unit.to_numpy(), data["id"])
    assert np.shares_memory(batches[1].numbers[0].to_numpy(), data["x"])


@pytest.mark.parametrize("frame", [dict, lambda data: pd.DataFrame(data, dtype=object)])
@pytest.mark.parametrize(
    ("usual", "odd"),
    [
        *((1, odd) for odd in ("abc", 2.5, 2.0, True, 2**70)),
        (date(2024, 1, 1), datetime(2024, 1, 1)),
        (datetime(2024, 1, 1), datetime(2024, 1, 1, tzinfo=UTC)),
    ],
)
def test_one_python_value_cannot_change_a_type(frame, usual, odd):
    assert column(frame({"a": [usual, None, np.nan, pd.NA]}), by=["a"]) == [usual] + [None] * 3
    with pytest.raises(DataError, match="types="):
        read(frame({"a": [usual, odd]}), by=["a"])
    alone = column(frame({"a": [usual]}), by=["a"], types={"a": str})
    assert column(frame({"a": [usual, odd]}), by=["a"], types={"a": str})[:1] == alone


def test_pandas_intervals_are_their_text():
    assert column(pd.DataFrame({"i": pd.cut([1], [0, 2])}), by=["i"]) == ["(0, 2]"]


def test_a_stream_is_never_read_short_the_second_time():
    with opened(TABLE.to_reader(), "id") as source:
        assert len(rows_of(source)) == 3
        with pytest.raises(DataError, match="only once"):
            rows_of(source)


def test_python_numbers_are_always_floats():
    for values in ([1], [1, 2.5], [1, "2,5", None, 10**400], []):
        with opened({"x": values}, numbers=["x"]) as source:
            assert source.number_types == (pa.float64(),)
            assert rows_of(source)[:1] == [(1,)][: len(values)]


@pytest.mark.parametrize(
    ("data", "error", "message"),
    [
        ({"id": [1], "x": [1, 2]}, DataError, "same number of rows"),
        ({"idd": [1]}, DataError, 'Did you mean "idd"'),
        ({"id": [None]}, DataError, "only missing values"),
        ({"id": np.ones((2, 2))}, ParameterError, "one-dimensional"),
        (pa.table({"id": [[1]]}), DataError, "not single values"),
        (7, ParameterError, "not int"),
        ([{"id": 1}], ParameterError, "not list"),
        ([], ParameterError, "at least one file"),
        ("absent*.csv", DataError, "no such file"),
    ],
)
def test_bad_data_is_refused(data, error, message):
    with pytest.raises(error, match=message):
        read(data, "id")


def test_a_file_is_read_once_however_it_is_named(tmp_path):
    (tmp_path / "a[1].csv").write_text("id,x\n1,2\n")
    (tmp_path / "b.csv").write_text("X;ID\n3,5;2\n")
    (tmp_path / "empty.csv").touch()
    (tmp_path / "_SUCCESS").write_text("done")
    (tmp_path / "link.csv").symlink_to("b.csv")
    for paths in (
        [tmp_path / "a[1].csv", tmp_path, f"{tmp_path}/*.csv"],
        iter(sorted(tmp_path.glob("*.csv"))),
    ):
        assert read(paths, "id", numbers=["x"]) == [("1", 2), ("2", 3.5)]


def test_partition_folders_give_text_columns(tmp_path):
    table = pa.table({"id": [1, 2, 3], "shop": ["007", "a/b", None]})
    pq.write_to_dataset(table, tmp_path, partition_cols=["shop"])
    assert sorted(read(tmp_path, "id", ["shop"])) == [(1, "007"), (2, "a/b"), (3, None)]
    assert set(column(tmp_path, by=["shop"])) == {"007", "a/b", None}
    (tmp_path / "_delta_log").mkdir()
    with pytest.raises(DataError, match="deleted rows"):
        read(tmp_path, "id")


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_one_person_never_becomes_two(tmp_path, suffix):
    for name, value in (("a", 17850), ("b", 17850.0)):
        frame = pd.DataFrame({"id": [value]})
        getattr(frame, f"to_{suffix}")(tmp_path / f"{name}.{suffix}", index=False)
    assert units_of(tmp_path, "id") == ["17850", "17850"]
    assert column(tmp_path, "id", types={"id": "int"}) == [17850, 17850]


def test_ids_with_a_decimal_comma_are_matched_but_thousands_are_not_guessed(save):
    paths = [save("id,x\n17850.0,1\n", "a.csv"), save("id;x\n17850,0;1\n", "b.csv")]
    assert units_of(paths, "id") == ["17850", "17850"]
    assert column(paths, "id", types={"id": int}) == [17850, 17850]
    with pytest.raises(DataError, match="not a whole number"):
        read(save("id;x\n17.000;1\n"), "id", types={"id": int})


def test_standard_input_and_pipes_can_be_read_twice(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"id\n1\n")))
    reader, writer = os.pipe()
    os.write(writer, b'{"id": 2}\n')
    os.close(writer)
    with opened(["-", f"/dev/fd/{reader}", "-"], "id") as source:
        assert rows_of(source) == rows_of(source) == [("1",), ("2",)]
    os.close(reader)


def test_a_huge_row_group_streams_on_one_thread(tmp_path):
    rows = 1 << 22
    path = tmp_path / "big.parquet"
    ids = pa.table({"id": np.arange(rows)})
    pq.write_table(ids, path, row_group_size=rows, compression="none", use_dictionary=False)
    before, threads, total = pa.total_allocated_bytes(), threading.active_count(), 0
    with opened(path, "id") as source:
        for batch in source.batches():
            assert pa.total_allocated_bytes() - before < ids.nbytes / 2
            assert threading.active_count() <= threads
            total += int(batch.unit.to_numpy().sum())
    assert total == rows * (rows - 1) // 2


def test_a_float_that_lost_digits_is_not_an_id():
    with pytest.raises(DataError, match="lost digits"):
        read(pa.table({"id": [float(123456789012345678)]}), "id", types={"id": int})
    assert column(pa.table({"id": [2.0**53 - 1]}), "id", types={"id": int}) == [2**53 - 1]


@pytest.mark.parametrize(("value", "word"), [(-999, "-999"), (-999.0, "-999"), (True, "true")])
def test_null_values_hold_whatever_else_a_list_has(value, word):
    for others in ([], [2.5], ["7"]):
        assert column({"x": [value, *others]}, numbers=["x"], null_values=word)[0] is None
    assert column(pa.table({"x": [value]}), numbers=["x"], null_values=word) == [None]


@pytest.mark.parametrize(
    ("value", "kind"),
    [(1e19, "uint64"), (-(2.0**63), "int"), (2**60 + 2**36 + 1, "float32"), ("nan(1)", "float")],
)
def test_a_bad_cell_does_not_change_how_an_odd_one_is_read(value, kind):
    options = {"by": ["g"], "types": {"g": kind}, "skip_bad_values": True}
    assert read({"g": [value, "bad"]}, **options) == read({"g": [value]}, **options)


def test_a_renamed_column_keeps_its_declared_type(save):
    assert column(save("a\n07\n"), "b", derive={"b": "a"}, types={"a": int}) == [7]


def test_a_glob_skips_what_writers_leave_behind(tmp_path):
    (tmp_path / "_temporary").mkdir()
    files = {"_1.csv": 1, "2.csv": 2, "~$2.csv": 3, "_temporary/2.csv": 4, "_metadata": 5}
    for name, value in files.items():
        (tmp_path / name).write_text(f"id\n{value}\n")
    (tmp_path / "none.csv.gz").write_bytes(pa.compress(b"", "gzip", asbytes=True))
    for pattern in ("*", "**/*.csv"):
        assert column(f"{tmp_path}/{pattern}", "id") == ["2", "1"]
    assert column(f"{tmp_path}/_temporary/*", "id") == ["4"]
    (tmp_path / "_delta_log").mkdir()
    with pytest.raises(DataError, match="deleted rows"):
        read(f"{tmp_path}/*.csv", "id")


def test_a_broken_link_is_named(tmp_path):
    (tmp_path / "a.csv").symlink_to("gone.csv")
    with pytest.raises(DataError, match=r"Cannot read .*a\.csv"):
        read(tmp_path, "id")
