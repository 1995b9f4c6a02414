from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from dpfast import DataError, ParameterError
from dpfast.tables.public_keys import read_keys
from dpfast.tables.writing import write_table
from tests.tables.reading import opened, rows_of


def matched(data, by, keys, **options):
    with opened(data, by=by, keys=keys, **options) as source:
        assert tuple(source.public_keys.schema.types) == source.key_types
        return [tuple(row.values()) for row in source.public_keys.to_pylist()], rows_of(source)


def test_a_dict_is_a_product_and_text_takes_its_types(save):
    keys, rows = matched(save("a,b\nx,02\n"), ["a", "b"], {"b": range(1, 3), "a": ["y", "x ", "x"]})
    assert keys == [("x", 1), ("x", 2), ("y", 1), ("y", 2)]
    assert rows == [("x", 2)]


def test_a_table_lists_its_groups_each_once():
    table = pd.DataFrame({"b": [0.0, -0.0, np.nan, None], "a": ["x", "x", "y", "y"], "z": 0})
    assert matched({"a": ["x"], "b": [0.0]}, ["a", "b"], table)[0] == [("x", 0), ("y", None)]


def test_a_file_of_keys_takes_the_types_of_typed_data(save):
    path = save("Groups\nG;month(t)\n02;2024-05\n2;2024-05-01\n", "keys.csv")
    data = {"g": np.int8([2]), "t": ["2024-05-09"]}
    assert matched(data, ["g", "month(t)"], path) == ([(2, date(2024, 5, 1))],) * 2


@pytest.mark.parametrize(
    ("cells", "keys", "found"),
    [
        (np.int8([1]), [1, 300], 1),
        (np.int64([1]), [1, 2.5], 1),
        (np.float32([0.1]), [0.1, 7.0], np.float32(0.1)),
        (np.array([True]), [False, True], True),
        (pa.array(["a"]).dictionary_encode(), np.array(["a", "b"]), "a"),
        ([1, "1"], [1, None], 1),
    ],
)
def test_keys_of_another_type_still_match(cells, keys, found):
    public, rows = matched({"g": cells}, ["g"], {"g": keys})
    assert len(public) == 2
    assert rows[0] == (found,)
    assert rows[0] in public


@pytest.mark.parametrize(
    ("keys", "by", "message"),
    [
        ({"a": [1]}, [], "needs --by"),
        ({"a": [1]}, ["a", "b"], "columns of by"),
        ({"a": "xy"}, ["a"], "must be a list"),
        ({"a": []}, ["a"], "empty"),
        (dict.fromkeys("abc", range(1000)), "abc", "limit"),
    ],
)
def test_bad_keys_are_refused(keys, by, message):
    with pytest.raises(ParameterError, match=message):
        read_keys(keys, by)


def test_keys_that_cannot_match_are_refused_and_never_skipped():
    with pytest.raises(ParameterError, match='"x" in column "g"'):
        matched({"g": np.arange(2)}, ["g"], ["1", "x"], skip_bad_values=True)


@pytest.mark.parametrize("encoding", ["cp1250", "utf-8", "utf-16"])
@pytest.mark.parametrize("separator", [":", ","])
def test_a_file_of_keys_has_the_encoding_of_the_data_and_any_separator(save, encoding, separator):
    data = save("a:b\nŁódź:x\n".encode(encoding))
    keys = save(f"a{separator}b\nŁódź{separator}x\n".encode(encoding), "keys.csv")
    found = matched(data, ["a", "b"], keys, encoding=encoding, separator=":", sheet="May")
    assert found == ([("Łódź", "x")],) * 2


def test_spaces_between_the_columns_of_the_data_do_not_split_a_key(save):
    keys = save("a\nNew York\n", "keys.csv")
    found = matched(save('a b\n"New York" 1\n'), ["a"], keys, separator="space")
    assert found == ([("New York",)],) * 2


def test_a_file_of_keys_is_decoded_strictly(save):
    with pytest.raises(DataError, match=r"keys\.csv, line 2.*\n.*--encoding"):
        read_keys(save("a\nŁódź\n".encode("cp1250"), "keys.csv"), ["a"])


@pytest.mark.parametrize("by", [["a"], ["a", "b"]])
def test_an_empty_key_is_the_null_group_and_is_written_so_that_it_reads_back(save, tmp_path, by):
    path = save("".join(",".join(row) + "\n" for row in (by, ['""'] * len(by), "x" * len(by))))
    assert read_keys(path, by)["a"].to_pylist() == [None, "x"]
    write_table(pa.table({"a": [None, "x"]}), tmp_path / "out.csv")
    assert read_keys(tmp_path / "out.csv", ["a"])["a"].to_pylist() == [None, "x"]


@pytest.mark.parametrize(
    ("keys", "row_bytes", "size"),
    [
        ({"a": range(10**8)}, 0, "100,000,000 groups, and a table of about 3,200 MB"),
        ({"a": range(10**4), "b": list(range(10**4))}, 0, "about 6,400 MB"),
        ({"a": range(10**6)}, 8000, "about 8,032 MB"),
        ({"a": range(10**30)}, 0, "limit is 100,000,000"),
    ],
)
def test_too_many_keys_are_refused_before_they_are_built(monkeypatch, keys, row_bytes, size):
    monkeypatch.delattr(np, "indices")
    with pytest.raises(ParameterError, match=size):
        read_keys(keys, list(keys), memory_limit=600_000_000, row_bytes=row_bytes)


def test_a_table_may_have_only_some_of_the_key_columns(save):
    files = [save("Title\nz;b\n0;x\n"), save('{"z": 0, "b": "x"}\n', "keys.jsonl")]
    for keys in (*files, {"b": ["x"]}, pa.table({"z": [0], "b": ["x"]})):
        assert read_keys(keys, ["a", "b"], some=True).to_pydict() == {"b": ["x"]}
        with pytest.raises((DataError, ParameterError), match="column"):
            read_keys(keys, ["c", "d"], some=True)
