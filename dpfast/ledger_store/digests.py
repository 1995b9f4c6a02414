"""What each labelled answer was computed from, in a file that only the operator can read.

A digest of the data lets its reader test whether someone is in that data. So it is kept beside the
ledger, and the ledger itself can be published.
"""

import hmac
import os
import secrets
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from dpfast.errors import DataError
from dpfast.formats import check_version
from dpfast.ledger_store import database
from dpfast.ledger_store.records import Answer, checksum
from dpfast.runtime.files import atomic_write

FORMAT_VERSION = 1
_SCHEMA = f"""
    PRAGMA user_version = {FORMAT_VERSION};
    CREATE TABLE digests (
        answer BLOB PRIMARY KEY, salt BLOB NOT NULL, query BLOB NOT NULL, input BLOB NOT NULL);
"""
# Only a ledger that renews has this table. See `clocks.py`.
_EXTENTS = "CREATE TABLE IF NOT EXISTS extents (name TEXT PRIMARY KEY, spans TEXT NOT NULL)"


@dataclass(frozen=True)
class SaltedDigest:
    salt: bytes
    query: bytes
    input: bytes

    def is_of_query(self, query: str) -> bool:
        return self.query == _salted(self.salt, ascii(query).encode())

    def is_of_input(self, input_digest: bytes) -> bool:
        return self.input == _salted(self.salt, input_digest)


def path_of(ledger: Path) -> Path:
    return ledger.with_name(f"{ledger.name}.digests")


def key_of(label: str, answer: Answer) -> bytes:
    """Tie a digest to one answer, so that it cannot vouch for another ledger's under that label."""
    return checksum(label, answer.content)


def find(ledger: Path, key: bytes) -> SaltedDigest | None:
    if not path_of(ledger).exists():
        return None
    with _transaction(ledger, write=False) as file:
        select = "SELECT salt, query, input FROM digests WHERE answer = ?"
        found = file.execute(select, (key,)).fetchone()
    return None if found is None else SaltedDigest(*found)


def keep(ledger: Path, key: bytes, query: str, input_digest: bytes = b"") -> None:
    """Put a digest on disk. Call it with the ledger locked, before the charge is committed."""
    salt = secrets.token_bytes(32)
    row = (salt, _salted(salt, ascii(query).encode()), _salted(salt, input_digest))
    _create(ledger)
    with _transaction(ledger, write=True) as file:
        file.execute("REPLACE INTO digests VALUES (?, ?, ?, ?)", (key, *row))


def find_extents(ledger: Path, column: str) -> str | None:
    if not path_of(ledger).exists():
        return None
    with _transaction(ledger, write=True) as file:
        file.execute(_EXTENTS)
        found = file.execute("SELECT spans FROM extents WHERE name = ?", (column,)).fetchone()
    return None if found is None else str(found[0])


def keep_extents(ledger: Path, column: str, spans: str) -> None:
    _create(ledger)
    with _transaction(ledger, write=True) as file:
        file.execute(_EXTENTS)
        file.execute("REPLACE INTO extents VALUES (?, ?)", (column, spans))


def check_writable(ledger: Path) -> None:
    """Raise now what `keep` would raise. A missing file needs only the ledger's own folder."""
    if path_of(ledger).exists():
        with _transaction(ledger, write=True) as file:
            database.check_writable(file)


def _create(ledger: Path) -> None:
    if path_of(ledger).exists():
        return
    with database.in_memory() as empty:
        empty.executescript(_SCHEMA)
        content = empty.serialize()
    with (
        suppress(FileExistsError),
        atomic_write(path_of(ledger), replace=False, private=True) as file,
    ):
        file.write(content)


@contextmanager
def _transaction(ledger: Path, *, write: bool) -> Iterator[sqlite3.Connection]:
    path = path_of(ledger)
    if not os.access(path, os.R_OK):
        raise DataError(
            f"Only its owner can read {path}, which labels need. Run this as that user."
        )
    try:
        with database.transaction(path, write=write) as file:
            (version,) = file.execute("PRAGMA user_version").fetchone()
            check_version("digests", FORMAT_VERSION, version, path)
            yield file
    except DataError as error:
        if "damaged" not in str(error).replace(str(path), ""):
            raise
        raise DataError(
            f"The file {path} is damaged. Restore it, or delete it: the totals lose nothing, but "
            "the earlier answers then come only from `dpfast ledger get`."
        ) from None


def _salted(salt: bytes, content: bytes) -> bytes:
    return hmac.digest(salt, content, "sha256")
