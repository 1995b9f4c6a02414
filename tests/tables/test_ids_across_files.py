import uuid

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dpfast.errors import DataError
from tests.tables.reading import column, units_of

ID = uuid.UUID("0a1b2c3d-0000-4000-8000-00000000abcd")


def two_files(folder, text, cells):
    (folder / "a.csv").write_text(f"u\n{text}\n")
    pq.write_table(pa.table({"u": cells}), folder / "b.parquet")
    return folder


@pytest.mark.parametrize("text", [ID.hex, ID.hex.upper(), f"{{{ID}}}"])
def test_text_matches_a_uuid_however_it_is_written(tmp_path, text):
    folder = two_files(tmp_path, text, pa.array([ID.bytes], pa.uuid()))
    assert column(folder, "u", types={"u": "text"}) == [str(ID)] * 2


def test_padded_ids_match_stored_numbers(tmp_path):
    folder = two_files(tmp_path, "007", [7])
    assert units_of(folder, "u") == units_of(folder, "u", types={"u": "text"}) == ["7", "7"]
    assert column(folder, "u", types={"u": "int"}) == [7, 7]


def test_a_decimal_export_has_whole_ids(tmp_path):
    folder = two_files(tmp_path, "0E-10\n7.0000000000", ["7"])
    assert column(folder, "u", types={"u": "int"}) == [0, 7, 7]
    assert units_of(folder, "u") == ["0", "7", "7"]


@pytest.mark.parametrize("copy", ["backup/a.csv", "a.csv.swp", "#a.csv#"])
def test_an_older_copy_is_refused(tmp_path, copy):
    (tmp_path / "backup").mkdir()
    (tmp_path / "a.csv").write_text("u\n1\n2\n")
    (tmp_path / copy).write_text("u\n1\n")
    with pytest.raises(DataError, match="copy"):
        column(tmp_path, "u")
