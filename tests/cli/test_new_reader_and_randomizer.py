"""A copy of the package gains a reader and a randomizer, in one file each."""

import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

import dpfast
from dpfast import local
from dpfast.errors import DataError
from dpfast.local.column_scheme import scheme_from

READER = """
import pyarrow as pa

from dpfast.tables.readers.parts import Format, Part, Piece


def _part(file, request):
    import sqlite3

    rows = sqlite3.connect(file.name).execute(f"SELECT {', '.join(request.names)} FROM events")
    batch = pa.record_batch(list(map(pa.array, zip(*rows))), request.names)
    pieces = [Piece(lambda: batch, lambda row: f"{file.name}, row {row}", 1)]
    fields = {field.name: field for field in batch.schema}
    return Part(file.name, fields, len(batch), lambda most: iter(pieces))


FORMAT = Format(_part, signatures=(b"SQLite format 3",))
"""
RANDOMIZER = """
from dpfast.local.response import RandomizedResponse


class Backwards(RandomizedResponse):
    _method = "backwards"
    _title = "backward response"

    def _fresh_reports(self, rng, values):
        return self._k - 1 - super()._fresh_reports(rng, values)

    def _count(self, reports):
        counters, n, malformed = super()._count(reports)
        return counters[::-1], n, malformed
"""
PRIVATIZE = "--each-row --column os --categories ios,web --epsilon 40 -o r.parquet"


@pytest.fixture
def package(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return shutil.copytree(Path(dpfast.__file__).parent, tmp_path / "dpfast")


def command(line):
    return subprocess.check_output([sys.executable, "-m", "dpfast", *line.split()], text=True)


def counts():
    command("estimate r.parquet -o counts.csv")
    rows = [line.split(",") for line in Path("counts.csv").read_text().splitlines()[1:]]
    return [round(float(row[1])) for row in rows]


def test_a_reader_is_one_file(package):
    (package / "tables/readers/formats/sqlite.py").write_text(READER)
    with closing(sqlite3.connect("data")) as database:
        database.executescript(
            "CREATE TABLE events (os); INSERT INTO events VALUES ('ios'), ('ios'), ('web')"
        )
    for flag in ("", "--format sqlite"):
        command(f"privatize data {PRIVATIZE} {flag}")
    assert counts() == [2, 1]


def test_a_randomizer_is_one_file_and_its_export(package):
    (package / "local/backwards.py").write_text(RANDOMIZER)
    with (package / "local/__init__.py").open("a") as exports:
        exports.write("from dpfast.local.backwards import Backwards\n")
    Path("data.csv").write_text("os\nios\nios\nweb\n")
    command(f"privatize data.csv {PRIVATIZE} --method backwards")
    assert counts() == [2, 1]


@pytest.mark.parametrize("method", ["this", "dpfast.local.spark", "Permanent", ["response"], None])
def test_a_stored_name_is_only_looked_up(method):
    with pytest.raises(DataError, match="is unknown"):
        scheme_from({"parameters": {"method": method, "epsilon": 1, "k": 2}}, "r.parquet")


def test_two_randomizers_cannot_share_a_name():
    with pytest.raises(TypeError, match="Two randomizers"):
        type("Twin", (local.UnaryEncoding,), {"_method": "response"})
