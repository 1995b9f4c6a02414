import os
import sqlite3
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest

import dpfast
from dpfast import BudgetExceeded, DataError, Ledger
from dpfast.ledger_store import storage
from dpfast.ledger_store.filter import admit
from dpfast.ledger_store.records import Answer, Row, State

TENTH = dpfast.DiscreteLaplace(epsilon=0.1, sensitivity=1)


def hazard(scenario, path):
    command = [sys.executable, "-m", "tests.ledger.hazards", scenario, path]
    root = Path(__file__).parents[2]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, cwd=root)
    assert (done.returncode, done.stderr) == (0, "")
    return [line.split(" ", 1) for line in done.stdout.splitlines()]


def execute(path, statement):
    with closing(sqlite3.connect(path)) as database:
        database.executescript(statement)


def assert_refused(ledger, message):
    out = np.zeros(5000, np.int64)
    with pytest.raises(DataError, match=message):
        TENTH.privatize(np.full(5000, 10**6), out=out, ledger=ledger, label="refused")
    assert not out.any()


def test_eight_racing_processes_never_overspend(ledger, path):
    lines = hazard("race", path)
    assert sum(label == "BudgetExceeded" for label, _ in lines) == 8
    answers = {(label, value) for label, value in lines if label != "BudgetExceeded"}
    assert len(answers) == len(ledger.history()) == 100
    assert all(ledger.get(label)[0] == int(value) for label, value in answers)


def test_a_child_forked_while_a_thread_reads_can_charge(ledger, path):
    assert [label for label, _ in hazard("fork_while_a_thread_reads", path)] == ["child"]


def test_ctrl_c_ends_the_wait_for_a_lock(ledger, path):
    assert hazard("interrupt_while_locked", path) == [["interrupted", "at once"]]


def test_threads_may_share_one_ledger(ledger):
    def attempt(_):
        with suppress(BudgetExceeded):
            return TENTH.privatize([0], ledger=ledger)

    with ThreadPoolExecutor(8) as pool:
        assert sum(result is not None for result in pool.map(attempt, range(24))) == 10


@pytest.mark.parametrize("scenario", ["kill_at_each_statement", "kill_at_any_time"])
def test_killing_loses_no_charge(path, scenario):
    ledger = Ledger.create(path, epsilon=1000)
    lines = hazard(scenario, path)
    assert lines
    assert all(ledger.get(label)[0] == int(value) for label, value in lines)
    history = ledger.history()
    assert all(ledger.get(entry.label).shape == (3,) for entry in history)
    assert ledger.spent.epsilon == len(history) / 100
    hundredth = dpfast.DiscreteLaplace(epsilon=0.01, sensitivity=1)
    for entry in history:
        with pytest.warns(UserWarning, match="stored"):
            hundredth.privatize([0, 0, 0], ledger=ledger, label=entry.label)


def test_a_commit_cut_short_is_undone(ledger, path):
    ledger.charge(TENTH.loss)
    before = path.read_bytes()
    assert hazard("kill_within_the_commit", path) == []
    assert path.read_bytes() != before
    assert Ledger(path).spent.epsilon == 0.1
    assert path.read_bytes() == before


def test_a_failed_write_gives_no_output_and_costs_nothing(ledger, path):
    [(error, message)] = hazard("no_space", path)
    assert error == "DataError"
    assert "disk is full" in message
    assert ledger.history() == []


def test_a_full_disk_gives_no_output_and_costs_nothing(ledger, monkeypatch):
    connect = sqlite3.connect

    def cramped(*arguments, **options):
        database = connect(*arguments, **options)
        database.execute("PRAGMA max_page_count = 1")
        return database

    monkeypatch.setattr(sqlite3, "connect", cramped)
    assert_refused(ledger, "the disk is full. Free")
    assert ledger.history() == []


def test_a_read_only_file_can_be_read_but_not_charged(ledger, path):
    answer = TENTH.privatize(5, ledger=ledger, label="q")
    path.chmod(0o444)
    assert_refused(ledger, "read-only")
    assert (Ledger(path).get("q"), ledger.spent.epsilon) == (answer, 0.1)


@pytest.mark.parametrize(("file_mode", "folder_mode"), [(0o464, 0o777), (0o666, 0o555)])
def test_an_ordinary_user_without_write_access_is_refused(file_mode, folder_mode):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "budget.db")
        ledger = Ledger.create(path, epsilon=1)
        if os.getuid() == 0:
            os.chown(path, 65534, -1)
        path.chmod(file_mode)
        path.parent.chmod(folder_mode)
        [(error, message)] = hazard("unprivileged", path)
        assert error == "DataError"
        assert "writable" in message
        assert ledger.history() == []


def test_a_lock_that_is_never_released_is_an_error(ledger, path, monkeypatch):
    monkeypatch.setattr("dpfast.ledger_store.database.WAIT_SECONDS", 0)
    with closing(sqlite3.connect(path)) as database:
        database.execute("BEGIN IMMEDIATE")
        assert_refused(ledger, "locked")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.unlink(), "no ledger at"),
        (lambda path: (path.unlink(), path.mkdir()), "no ledger at"),
        (lambda path: path.write_bytes(b""), "not a dpfast ledger"),
        (lambda path: path.write_text("a,b\n1,2\n" * 100), "not a dpfast ledger"),
        (lambda path: (path.unlink(), execute(path, "CREATE TABLE t (x)")), "not a dpfast ledger"),
        (lambda path: execute(path, "PRAGMA user_version = 3"), "Upgrade"),
        (lambda path: os.truncate(path, 6000), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes().replace(b"1/10", b"1/90")), "damaged"),
        (lambda path: execute(path, "DELETE FROM entries"), "damaged"),
        (lambda path: execute(path, "DROP TABLE state"), "damaged"),
    ],
)
def test_an_unusable_file_is_refused_and_left_alone(ledger, path, spoil, message):
    ledger.charge(TENTH.loss)
    spoil(path)
    before = path.is_file() and path.read_bytes()
    with pytest.raises(DataError, match=message):
        Ledger(path)
    assert_refused(ledger, message)
    assert (path.is_file() and path.read_bytes()) == before


def test_no_changed_byte_changes_what_is_read(ledger, path):
    def reading():
        return ledger.spent, ledger.history(), ledger.get("q").tolist()

    TENTH.privatize([1, 2, 3], ledger=ledger, label="q")
    original, truth, refusals = path.read_bytes(), reading(), 0
    for position in np.flatnonzero(np.frombuffer(original, np.uint8))[::3]:
        changed = bytearray(original)
        changed[position] ^= 1 << position % 8
        path.write_bytes(changed)
        try:
            assert reading() == truth
        except dpfast.Error:
            refusals += 1
    assert refusals > 100


@pytest.mark.parametrize("hard_links", [True, False])
def test_create_never_overwrites(path, monkeypatch, hard_links):
    def unsupported(source, target):
        raise PermissionError

    if not hard_links:
        monkeypatch.setattr("dpfast.runtime.files._open_nameless", lambda *_: None)
        monkeypatch.setattr(os, "link", unsupported)
    Ledger.create(path, epsilon=1).charge(TENTH.loss)
    with pytest.raises(DataError, match="already exists"):
        Ledger.create(path, epsilon=5)
    assert Ledger(path).remaining.epsilon == 0.9
    assert list(path.parent.iterdir()) == [path]


def test_create_needs_a_folder_and_no_stale_journal(path):
    with pytest.raises(DataError, match="no folder"):
        Ledger.create(path / "budget.db", epsilon=1)
    Path(f"{path}-journal").touch()
    with pytest.raises(DataError, match="earlier ledger"):
        Ledger.create(path, epsilon=1)
    assert not path.exists()


def test_a_charge_reads_no_more_of_a_long_history(tmp_path, monkeypatch):
    """Count SQLite's instructions, which a scan of the entries would multiply."""
    connect, executed = sqlite3.connect, []

    def counting(*arguments, **options):
        database = connect(*arguments, **options)
        database.set_progress_handler(lambda: executed.append(None), 1)
        return database

    def instructions(entries):
        path = tmp_path / f"{entries}.db"
        ledger = Ledger.create(path, epsilon=entries)
        with storage.transaction(path, write=True) as file:
            state = file.state()
            for number in range(entries):
                account, charge = admit(state.account, TENTH.loss)
                state = State(account, None)
                row = Row(f"job {number}", datetime.now(UTC), "query", charge)
                file.append(state, row, Answer("array", b"answer"))
        executed.clear()
        with monkeypatch.context() as patch:
            patch.setattr(sqlite3, "connect", counting)
            TENTH.privatize(1, ledger=ledger, label="new")
        return len(executed)

    assert 0 < instructions(2000) < 1.1 * instructions(10)
