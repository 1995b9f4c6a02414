import json
import shutil
import uuid
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dpfast
from dpfast.local.collecting import collect
from dpfast.local.collection import Collection
from dpfast.local.column_scheme import ColumnScheme
from tests.tables import stored_ids
from tests.tables.reading import column, units_of

ID = uuid.UUID("0a1b2c3d-0000-4000-8000-00000000abcd")
SPELLINGS = {
    "7": ["007", " +7", "7.0", "07,00", "7.000"],
    "0": ["000", "-0", "0.0", "0E-10"],
    "-7": ["-007", "-7.0"],
    "17850": ["17,850", "17,850.00", "1.7850E+04"],
    "100000": ["1e+05"],
    "p1@example.org": ["P1@Example.org"],
    "é@x.fr": ["É@x.fr"],
    str(ID): [ID.hex, ID.hex.upper(), f"{{{ID}}}", str(ID).upper()],
    **{other: [] for other in ["A007", "0a1", "Bob", "@Bob", "1.10", "1e5", "10.0.0.0", "Z" * 32]},
}
PAIRS = [(cell, form) for form, cells in SPELLINGS.items() for cell in [form, *cells]]
EXACT = {"metrics": [dpfast.Count()], "epsilon": 1e9}


def count(data, most=1, **more):
    release = dpfast.aggregate(data, unit="u", max_rows_per_group=most, **EXACT, **more)
    return round(release.table["count"][0].as_py())


def test_an_id_has_one_form_whatever_stands_beside_it():
    cells, forms = map(list, zip(*PAIRS, strict=True))
    for cell, form in PAIRS:
        assert units_of({"u": [cell]}, "u") == [form]
    assert units_of(pa.table({"u": [None, "", *cells]}).slice(1), "u") == [None, *forms]
    assert units_of({"u": ["00", None, "10"]}, "u") == ["0", None, "10"]


@pytest.mark.parametrize("encoded", [False, True])
def test_one_person_is_one_unit_unless_the_type_is_text(encoded):
    ids = pa.array(["007", "7", "p1@example.org", "P1@Example.org"] * 2)
    data = pa.table({"u": ids.dictionary_encode() if encoded else ids, "d": [1] * 8})
    assert count(data) == count(data, unit_per=["d"]) == 2
    assert count(data, types={"u": "text"}) == 4


def test_keys_keep_their_spelling():
    assert column({"g": ["007", "A@x.org"]}, by=["g"]) == ["007", "A@x.org"]


def test_files_may_store_ids_in_different_types(tmp_path):
    (tmp_path / "a.csv").write_text("u\n007\nguest\n")
    (tmp_path / "b.jsonl").write_text('{"u": 7}\n')
    pq.write_table(pa.table({"u": [7.0, 8.0]}), tmp_path / "c.parquet")
    files = sorted(tmp_path.iterdir())
    assert count(files) == 3
    assert count(files, join=[dpfast.Join(files, on="u")]) == 3


@pytest.mark.parametrize("public", [False, True])
def test_a_join_matches_ids_as_the_data_does(public):
    data = {"u": ["007", "A@x.org", "08"]}
    joins = [dpfast.Join({"id": ["7", "a@X.org", "08"]}, on={"u": "id"}, public=public)]
    assert count(data, join=joins) == 3
    assert count(data, join=joins, types={"u": "text"}) == 1


def test_a_private_row_never_joins_two_units():
    joins = [dpfast.Join({"id": ["7"]}, on={"u": "id"})]
    assert count({"u": ["007", "7"]}, join=joins, types={"u": "text"}) == 1


@pytest.mark.parametrize(
    "test", ["u not in ('A@X.org', '07')", "u != 'A@X.org' and '07' != u", "not gone"]
)
def test_an_opt_out_covers_every_spelling(test):
    data = {"u": ["a@x.org", "A@x.org", "007", "b@x.org"]}
    reading = {"where": test, "derive": {"gone": "u in ('A@X.org', '07')"}}
    assert count(data, **reading) == 1
    assert count(data, join=[dpfast.Join(data, on="u", reading=reading)]) == 1
    assert count(data, types={"u": "text"}, **reading) == 4


@pytest.mark.parametrize("table", ["t", "(SELECT u FROM t)", "t JOIN s USING (u)"])
def test_sql_unites_spellings(table):
    ids = {"u": ["007", "7", "A@x.org", "b@x.org"]}
    release = dpfast.sql(
        "SELECT WITH DIFFERENTIAL_PRIVACY OPTIONS(epsilon=1e9, delta=0, privacy_unit_column=u) "
        f"COUNT(*, contribution_bounds_per_group => (0, 1)) AS n FROM {table} "
        "WHERE u NOT IN ('a@X.org')",
        tables={"t": ids, "s": ids},
    )
    assert round(release.table["n"][0].as_py()) == 2


def reports(ids, path, **more):
    scheme = ColumnScheme(more.pop("randomizer"), tuple("abcd"), "v")
    collection = Collection(scheme, "u", keep=("k",), **more)
    data = {"u": ids, "v": ["a"] * len(ids), "k": list(range(len(ids)))}
    collect(data, collection, path, dpfast.Generator(), lambda _: None, lambda _: None)
    return pq.read_table(path).sort_by("k")["report"].to_pylist()


def test_a_device_reports_once_and_keeps_its_permanent_answer(tmp_path):
    randomizer = dpfast.local.RandomizedResponse(k=4, epsilon=0.1)
    permanent = dpfast.local.Permanent(randomizer, key=bytes(32), question="v")
    for more in ({}, {"permanent": permanent}):
        assert len(reports(["007", "7"], tmp_path / "a", randomizer=randomizer, **more)) == 1
    ids = stored_ids.IDS["padded"]
    found = reports(ids, tmp_path / "b", randomizer=randomizer, permanent=permanent)
    assert found == permanent.privatize([0] * len(ids), ids).tolist()


def test_labels_stored_for_other_spellings_replay(tmp_path):
    for path in Path(__file__).parent.glob("spelled-ids.*"):
        shutil.copy(path, tmp_path)
    expected = json.loads((tmp_path / "spelled-ids.json").read_text())
    ledger = dpfast.Ledger(tmp_path / "spelled-ids.ledger")
    assert dict(stored_ids.answers(ledger, tmp_path)) == expected
