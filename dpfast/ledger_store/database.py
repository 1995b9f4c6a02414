"""SQLite transactions that are safe with threads, forks and Ctrl-C, and fail in plain words."""

import os
import re
import sqlite3
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from dpfast.errors import DataError
from dpfast.ledger_store.records import Damaged

WAIT_SECONDS = 120
# Ctrl-C cannot interrupt SQLite while it waits for a lock, so it waits in short turns.
_TURN_SECONDS = 0.05

READ_ONLY = "is read-only, so no charge can be recorded. Make it and its folder writable."
_DAMAGED = "is damaged, so what was spent is unknown. Restore a copy made since its last charge."
# SQLite has no codes of their own for these.
_WRONG_CONTENT = re.compile(
    r"no such (table|column)|table \w+ has|Could not decode|unsupported file format|UNIQUE"
)
_CAUSES = {
    sqlite3.SQLITE_BUSY: "is locked by another program. Try again when that has finished.",
    sqlite3.SQLITE_CANTOPEN: "cannot be opened. Check that it and its folder are writable.",
    sqlite3.SQLITE_CORRUPT: _DAMAGED,
    sqlite3.SQLITE_FULL: "cannot grow: the disk is full. Free some space and try again.",
    sqlite3.SQLITE_NOTADB: "is not a dpfast ledger, or is damaged. Check the path.",
    sqlite3.SQLITE_READONLY: READ_ONLY,
}

# Held while a connection is open. SQLite forbids a fork at such a time: the child would inherit
# locks that nothing releases. So a fork waits for this too.
_in_use = threading.RLock()
if sys.platform != "win32":
    os.register_at_fork(
        before=lambda: _in_use.acquire(),
        after_in_parent=lambda: _in_use.release(),
        after_in_child=lambda: globals().update(_in_use=threading.RLock()),
    )


@contextmanager
def transaction(path: Path, *, write: bool) -> Iterator[sqlite3.Connection]:
    """Commit when the block ends, and undo everything if it raises. The file must exist."""
    deadline = time.monotonic() + WAIT_SECONDS
    # mode=rw never creates a file.
    uri = f"{path.as_uri()}?mode=rw"
    try:
        while True:
            with (
                _in_use,
                closing(sqlite3.connect(uri, uri=True, timeout=_TURN_SECONDS)) as connection,
            ):
                if _begin(connection, write, deadline):
                    yield connection
                    connection.commit()
                    return
            time.sleep(_TURN_SECONDS / 10)
    except (sqlite3.Error, Damaged, UnicodeDecodeError) as error:
        raise DataError(f"The file {path} {_cause(error)}") from error


@contextmanager
def in_memory() -> Iterator[sqlite3.Connection]:
    """Give an empty database. Its `serialize()` is the content of a new file."""
    with _in_use, closing(sqlite3.connect(":memory:")) as connection:
        yield connection


def check_writable(connection: sqlite3.Connection) -> None:
    """Write and undo, to learn before any work whether the file and its folder take writes."""
    connection.execute("PRAGMA user_version = 0")
    connection.rollback()


def _begin(connection: sqlite3.Connection, write: bool, deadline: float) -> bool:
    """Take every lock that the transaction will need, or return False to try again."""
    try:
        # EXTRA also syncs the journal's removal, which is the commit.
        connection.executescript("PRAGMA synchronous = EXTRA; PRAGMA fullfsync = ON")
        # A writer locks the file before it reads the totals, so racing charges take turns.
        connection.execute("BEGIN EXCLUSIVE" if write else "BEGIN")
        connection.execute("PRAGMA user_version").fetchone()
    except sqlite3.OperationalError as error:
        if _code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
            raise
        return False
    return True


def _cause(error: Exception) -> str:
    """Claim damage only on evidence: restoring an old copy would forget what was spent."""
    if not isinstance(error, sqlite3.Error) or _WRONG_CONTENT.match(str(error)):
        return _DAMAGED
    name = getattr(error, "sqlite_errorname", type(error).__name__)
    return _CAUSES.get(_code(error)) or (
        f'cannot be read or written: SQLite says "{error}" ({name}). '
        "Keep it on a local disk, and see whether the disk is full or failing."
    )


def _code(error: Exception) -> int:
    return int(getattr(error, "sqlite_errorcode", 0)) & 0xFF
