import errno
import os
import sqlite3

import pytest

import dpfast
from dpfast.cli import aggregate_run
from dpfast.cli.main import main

JOB = """
data = "a.csv"
each_row = true
epsilon = 1
period = "month(t)"
output = "out"
tables.total.count = true
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.csv").write_text("t,g\n2024-01-09,a\n2999-01-09,b\n")
    (tmp_path / "job.toml").write_text(JOB)
    return tmp_path


def run(period, *flags):
    return main(["run", "job.toml", "--period", period, *flags])


def test_of_two_runs_at_once_only_one_publishes(folder, monkeypatch):
    compute, pages = aggregate_run.run, []

    def overtaken(*arguments):
        monkeypatch.setattr(aggregate_run, "run", compute)
        assert run("2024-01") == 0
        pages.append((folder / "out/2024-01/report.html").stat().st_ino)
        return compute(*arguments)

    monkeypatch.setattr(aggregate_run, "run", overtaken)
    assert run("2024-01") == 2
    assert pages == [(folder / "out/2024-01/report.html").stat().st_ino]


@pytest.mark.parametrize("flag", ["--partial", "--complete-through=2999-01-31"])
def test_a_month_that_is_not_over_needs_a_flag(flag):
    one = ["aggregate", "a.csv", "--each-row", "--count", "--epsilon=1"]
    one += ["--period=month(t)=2999-01"]
    assert [run("2999-01"), main(one), run("2999-01", "--dry-run")] == [2, 2, 0]
    assert [run("2999-01", flag), main([*one, flag])] == [0, 0]
    assert main(["evaluate", "job.toml", "--period", "2999-01", "--runs", "2"]) == 0


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("a." * 16_000 + "a = 1", "deep"),
        ("[" + "'a' . " * 2000 + "a]", "deep"),
        ("title = " + "{a.a.a.a=" * 100 + "1" + "}" * 100, "deep"),
        ("threads = " + "9" * 5000, "digits"),
        ("threads = 0x" + "f" * 5000, "digits"),
        ('ledger = "~no-such-user/o"', "unknown user"),
        ('keys = "~no-such-user/o"', "unknown user"),
        ('ledger = "a\\u0000"', "null"),
        ('join = [{ data = "a\\u0000", on = "g" }]', "null"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_job_file_is_refused_in_one_line(folder, capsys, line, cause):
    (folder / "job.toml").write_text(JOB + line)
    assert run("2024-01") == 2
    (message,) = capsys.readouterr().err.splitlines()
    assert cause in message


def test_dots_in_text_and_comments_are_no_keys(folder):
    dots = "a." * 50
    (folder / "job.toml").write_text(f'{JOB}title = """\n"{dots}""" # {dots}')
    assert run("2024-01", "--dry-run") == 0


def test_reports_that_do_not_reach_the_disk_cost_nothing(folder, monkeypatch):
    ledger = dpfast.Ledger.create("d.db", epsilon=4, local=True)

    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    flags = ["--each-row", "--column=g", "--categories=a,b", "--epsilon=1", "--ledger=d.db"]
    assert main(["privatize", "a.csv", *flags, "-o", "r.parquet"]) == 1
    assert not ledger.history()
    assert not (folder / "r.parquet").exists()


def test_an_unlisted_error_of_sqlite_is_quoted(monkeypatch):
    dpfast.Ledger.create("d.db", epsilon=4)

    def refuse(*_, **__):
        raise sqlite3.OperationalError("invalid uri authority: server")

    monkeypatch.setattr(sqlite3, "connect", refuse)
    with pytest.raises(dpfast.DataError, match="invalid uri authority"):
        dpfast.Ledger("d.db")
