"""The ledger's file: its tables, and how they are read and written."""

import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from dpfast.errors import DataError
from dpfast.formats import check_version
from dpfast.ledger_store import database, records
from dpfast.ledger_store.records import Answer, Damaged, Row, State, checksum
from dpfast.runtime.files import atomic_write

# Version 2 added periods, renewing budgets and local budgets, and stores no paths.
FORMAT_VERSION = 2
_APPLICATION_ID = int.from_bytes(b"dpfL")
# SQLite holds at most 10^9 bytes in one value, so an answer is stored in pieces.
_PIECE_BYTES = 2**24
_SCHEMA = f"""
    PRAGMA application_id = {_APPLICATION_ID};
    PRAGMA user_version = {FORMAT_VERSION};
    CREATE TABLE state (record TEXT NOT NULL, checksum BLOB NOT NULL);
    CREATE TABLE entries (
        number INTEGER PRIMARY KEY, label TEXT, record TEXT NOT NULL, checksum BLOB NOT NULL);
    CREATE INDEX labels ON entries (label) WHERE label IS NOT NULL;
    CREATE TABLE answers (entry INTEGER PRIMARY KEY, record TEXT NOT NULL, checksum BLOB NOT NULL);
    CREATE TABLE pieces (
        entry INTEGER NOT NULL, position INTEGER NOT NULL, content BLOB NOT NULL,
        PRIMARY KEY (entry, position));
"""


@dataclass(frozen=True)
class Transaction:
    _database: sqlite3.Connection

    def state(self) -> State:
        rows = self._database.execute("SELECT record, checksum FROM state").fetchall()
        if len(rows) != 1 or checksum(rows[0][0]) != rows[0][1]:
            raise Damaged
        state = records.state_from(rows[0][0])
        (last,) = self._database.execute("SELECT max(number) FROM entries").fetchone()
        if (last or 0) != state.charges:
            raise Damaged
        return state

    def rows(self) -> list[Row]:
        found = self._database.execute("SELECT * FROM entries ORDER BY number")
        rows = [_checked_row(*columns) for columns in found]
        if len(rows) != self.state().charges:
            raise Damaged
        return rows

    def labelled(self, label: str) -> tuple[Row, Answer | None] | None:
        select = self._database.execute
        found = select("SELECT * FROM entries WHERE label = ? LIMIT 1", (label,)).fetchone()
        if found is None:
            return None
        row, key = _checked_row(*found), (found[0],)
        header = select("SELECT record, checksum FROM answers WHERE entry = ?", key).fetchone()
        if header is None:
            return row, None
        pieces = select(
            "SELECT CAST(content AS BLOB) FROM pieces WHERE entry = ? ORDER BY position", key
        )
        content = b"".join(piece or b"" for (piece,) in pieces)
        if checksum(header[0], content) != header[1]:
            raise Damaged
        return row, Answer(json.loads(header[0])["kind"], content)

    def append(self, state: State, row: Row, answer: Answer | None) -> None:
        number, run = state.charges, self._database.execute
        text = records.row_text(row)
        entry = (number, row.label, text)
        run("INSERT INTO entries VALUES (?, ?, ?, ?)", (*entry, checksum(*entry)))
        if answer is not None:
            header = json.dumps({"kind": answer.kind})
            digest = checksum(header, answer.content)
            run("INSERT INTO answers VALUES (?, ?, ?)", (number, header, digest))
            content = memoryview(answer.content)
            for start in range(0, len(content), _PIECE_BYTES):
                piece = content[start : start + _PIECE_BYTES]
                run("INSERT INTO pieces VALUES (?, ?, ?)", (number, start, piece))
        text = records.state_text(state)
        run("UPDATE state SET record = ?, checksum = ?", (text, checksum(text)))
        run(f"PRAGMA user_version = {FORMAT_VERSION}")

    def check_writable(self) -> None:
        database.check_writable(self._database)


@contextmanager
def transaction(path: Path, *, write: bool = False) -> Iterator[Transaction]:
    """Commit when the block ends, and undo everything if it raises."""
    _check_present(path)
    with database.transaction(path, write=write) as connection:
        if connection.execute("PRAGMA application_id").fetchone() != (_APPLICATION_ID,):
            raise DataError(f"{path} is not a dpfast ledger. Check the path.")
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        check_version("ledger", FORMAT_VERSION, version, path)
        # The system lets root write anyway, but whoever cleared these bits meant to freeze it.
        if write and not path.stat().st_mode & 0o222:
            raise DataError(f"The ledger {path} {database.READ_ONLY}")
        yield Transaction(connection)


def create(path: Path, state: State) -> None:
    """The file appears whole, and never replaces another."""
    with database.in_memory() as draft:
        draft.executescript(_SCHEMA)
        text = records.state_text(state)
        draft.execute("INSERT INTO state VALUES (?, ?)", (text, checksum(text)))
        draft.commit()
        content = draft.serialize()
    try:
        if not os.path.lexists(path) and Path(f"{path}-journal").exists():
            raise DataError(
                f"{path}-journal is left from an earlier ledger, and would damage a new one.\n"
                "Put that ledger back, or choose another name."
            )
        with atomic_write(path, replace=False) as file:
            file.write(content)
    except FileExistsError:
        raise DataError(
            f"{path} already exists, and a ledger never overwrites: that would forget what was "
            "spent.\nUse the existing ledger, or choose another name."
        ) from None
    except OSError as error:
        raise DataError(
            f"Cannot create the ledger {path}: {error.strerror}.\n"
            "Choose a folder that exists and is writable."
        ) from None


def _check_present(path: Path) -> None:
    try:
        present = path.is_file()
    except OSError as error:
        raise DataError(
            f"Cannot reach the ledger {path}: {error.strerror}. Check the path and its permissions."
        ) from None
    if not present:
        raise DataError(
            f"There is no ledger at {path}.\n"
            "Check the path. To start a new budget, use `dpfast ledger create` or Ledger.create."
        )


def _checked_row(number: int, label: str | None, text: str, digest: bytes) -> Row:
    if checksum(number, label, text) != digest:
        raise Damaged
    return records.row_from(label, text)
