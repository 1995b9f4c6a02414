"""A file of raw data that only its owner can read and that cannot outlive the process."""

import os
import tempfile
import threading
from typing import NamedTuple, Self

import pyarrow as pa

from dpfast.runtime.memory import free_memory, is_in_memory
from dpfast.tables.spark import PublicError

# By convention this is on a disk, even where /tmp is not.
_LARGE_FILES = "/var/tmp"
# What a file in memory must leave free, for the rows that are being worked on.
_HEADROOM = 64 * 2**20


class Extent(NamedTuple):
    offset: int
    size: int
    rows: int


class Spill:
    """Threads may share one.

    The file has mode 0600 and, on Linux, never has a name (elsewhere it loses its name before the
    first byte is written). So the system frees it when the process ends, however it ends.
    """

    def __enter__(self) -> Self:
        self._lock = threading.Lock()
        self._end, self._folder = 0, "TMPDIR"
        try:
            self._folder = _folder()
            self._is_in_memory = is_in_memory(self._folder)
            self._file = tempfile.TemporaryFile(prefix="dpfast-", buffering=0, dir=self._folder)
        except OSError as error:
            raise _failure(error, self._folder) from error
        return self

    def __exit__(self, *_: object) -> None:
        # A descriptor that is freed under a write could take raw rows to another file.
        with self._lock:
            self._file.close()

    def write(self, data: bytes | memoryview | pa.Buffer, rows: int = 0) -> Extent:
        rest = memoryview(data)
        with self._lock:
            extent = Extent(self._end, len(rest), rows)
            try:
                if self._is_in_memory and free_memory() < extent.size + _HEADROOM:
                    raise OSError("that folder is itself kept in memory")
                self._file.seek(self._end)
                while len(rest):
                    rest = rest[self._file.write(rest) :]
            except OSError as error:
                raise _failure(error, self._folder) from error
            self._end += extent.size
        return extent

    def read(self, extent: Extent) -> pa.Buffer:
        data = pa.allocate_buffer(extent.size)
        rest = memoryview(data)
        with self._lock:
            try:
                self._file.seek(extent.offset)
                while len(rest):
                    count = self._file.readinto(rest)
                    if not count:
                        raise OSError("it ends too soon")
                    rest = rest[count:]
            except OSError as error:
                raise _failure(error, self._folder) from error
        return data


def _folder() -> str:
    """Spilling into memory frees none. But raw rows never leave a folder that the user chose."""
    usual = tempfile.gettempdir()
    if usual != "/tmp" or "TMPDIR" in os.environ or not is_in_memory(usual):
        return usual
    return _LARGE_FILES if os.access(_LARGE_FILES, os.W_OK) else usual


def _failure(error: OSError, folder: str) -> PublicError:
    return PublicError(
        f"The job does not fit in memory, and its temporary file in {folder} "
        f"failed: {error.strerror or error}. Free some space there, set TMPDIR to a folder on a "
        "larger disk, or raise the memory limit."
    )
