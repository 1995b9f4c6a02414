import uuid
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dpfast import DataError
from dpfast.tables.options import Columns, read_options
from dpfast.tables.readers.parts import GAPPED_INTEGERS
from dpfast.tables.transform import plan_transform
from tests.tables.reading import column, opened, units_of

UUID = uuid.UUID(int=0xABCDEF << 90)


@pytest.mark.parametrize(
    ("text", "cells"),
    [
        ("100", pa.array([100], pa.decimal128(38, 2))),
        ("100.00", pa.array([100], pa.decimal128(38, 2))),
        ("100", pa.array([100], pa.decimal256(60, 20))),
        ("0.0000001", pa.array([Decimal("1e-7")], pa.decimal128(38, 10))),
        ("100.0", pa.array([100], pa.int16())),
        ("100", pa.array([100.0])),
        (str(UUID), pa.array([UUID.bytes], pa.uuid())),
        (str(UUID).upper(), pa.array([UUID.bytes], pa.binary(16))),
        ("a", pa.array([" a\t"])),
        ("Zu\u0308rich", pa.array(["Z\u00fcrich"])),
        ("\ud55c", pa.array(["\u1112\u1161\u11ab"])),
        ("a", pa.array(["a\u00a0"]).dictionary_encode()),
        ("é", pa.array(["é".encode()])),
    ],
)
def test_an_id_has_one_form_in_any_file(tmp_path, text, cells):
    (tmp_path / "a.csv").write_text(f"u,x\n{text},1\n", encoding="utf-8")
    pq.write_table(pa.table({"u": cells}), tmp_path / "b.parquet")
    first, second = column(tmp_path, "u", types={"u": "text"})
    assert first == second is not None


def test_spaces_around_a_key_matter_nowhere():
    with opened({"g": [" a", "", "b "]}, by=["g"], keys=["a ", "a"], where="g != 'b'") as source:
        assert source.public_keys["g"].to_pylist() == ["a"]
        assert next(source.batches()).keys[0].to_pylist() == ["a", None]


@pytest.mark.parametrize("kind", [pa.decimal32(5, 1), pa.decimal64(12, 1)])
def test_narrow_decimals_are_keys(kind):
    assert column(pa.table({"g": pa.array([Decimal("2.5")], kind)}), by=["g"]) == [Decimal("2.5")]


@pytest.mark.parametrize("types", [{}, {"u": "text"}, {"u": "int"}])
def test_words_for_nothing_are_no_ones_id(save, types):
    path = save("u,g\nNA,NA\nNULL,a\n\\N,a\nnan,a\n7,a\n")
    assert [u and str(u) for u in column(path, "u", types=types)] == [None] * 4 + ["7"]
    assert column(path, by=["g"])[0] == "NA"


@pytest.mark.parametrize("types", [{}, {"u": "text"}, {"u": "int"}, {"u": "float"}])
@pytest.mark.parametrize(
    "cells",
    [
        *([cell] for cell in ("1.23457E+15", "1,23457E+11", "1.23457e+06", "1E+15", "1.2345E18")),
        np.array([2.0**53]),
        np.array([2.0**24], np.float32),
        pa.array(["1.23457E+15"]).dictionary_encode(),
    ],
)
def test_ids_that_lost_digits_are_refused(cells, types):
    with pytest.raises(DataError, match="lost digits"):
        column({"u": cells}, "u", types=types, skip_bad_values=True)


def test_ids_that_only_look_rounded_are_read():
    ids = ["12e45678", "1e+05", "1.2345678E7", "a.b+c@example.org"]
    assert units_of({"u": ids}, "u") == ["12e45678", "100000", "12345678", "a.b+c@example.org"]


@pytest.mark.parametrize("keys", [[1, 2], [1.0, 2.0], ["1", "2"], ["1", "2.5"]])
def test_a_gap_does_not_change_the_type_of_public_keys(keys):
    public = pa.table({"g": keys})
    gapped = pa.field("g", pa.float64(), metadata={GAPPED_INTEGERS: b""})
    types = {
        plan_transform(pa.schema([field]), Columns(keys=("g",)), public_keys=public).key_types
        for field in (gapped, pa.field("g", pa.int64()), pa.field("g", pa.float64()))
    }
    assert len(types) == 1


def test_integers_with_a_gap_are_an_id_but_no_key():
    schema = pa.schema([pa.field("g", pa.float64(), metadata={GAPPED_INTEGERS: b""})])
    options = read_options(derive={"next": "g + 1"})
    assert plan_transform(schema, Columns("g")).unit_type == pa.float64()
    for key in ("g", "next"):
        with pytest.raises(DataError, match="types="):
            plan_transform(schema, Columns(keys=(key,)), options)


def test_a_fraction_matches_no_public_integer():
    first, second = column({"g": np.array([1.0, 1.5])}, by=["g"], keys=[1, 2, None])
    assert first == 1
    assert second not in (1, 2, None)


def test_dictionaries_pass_through_and_their_unused_entries_do_no_harm():
    def encoded(values):
        return pa.DictionaryArray.from_arrays([0, 0, 1], values)

    batch = pa.record_batch({"u": encoded(["7", "8", "1.2E+15"]), "g": encoded([" a", ""])})
    result = plan_transform(batch.schema, Columns("u", ("g",), dictionaries=True))(batch)
    assert result.unit.to_pylist() == ["7", "7", "8"]
    assert result.keys[0].dictionary.to_pylist() == ["a", None]


def test_lists_are_joined():
    batch = pa.record_batch({"f": [["x"], ["a", None, "b"], [], None]}).slice(1)
    result = plan_transform(batch.schema, Columns(keys=("f",), lists=("f",)))(batch)
    assert result.keys[0].to_pylist() == ["a|b", None, None]
