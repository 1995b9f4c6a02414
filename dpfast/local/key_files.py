"""The secret key behind permanent answers, and its file."""

from pathlib import Path

from dpfast.errors import DataError
from dpfast.formats import from_json, to_json
from dpfast.runtime.files import atomic_write
from dpfast.sampling import checked_generator, secret_key

KEY_BYTES = 32
_VERSION = 1


def create_key(path: str | Path) -> bytes:
    """Make a key, and save it in a new file that only its owner can read."""
    key = secret_key(checked_generator(None))
    try:
        with atomic_write(path, replace=False, private=True) as file:
            file.write(to_json("key", _VERSION, {"key": key.hex()}))
    except FileExistsError:
        raise DataError(
            f"{path} exists. Keep using it: a new key makes every device pay again."
        ) from None
    return key


def read_key(path: str | Path) -> bytes:
    """Return the key in a file that `create_key` made."""
    fields = from_json("key", _VERSION, Path(path).read_bytes(), path)
    try:
        key = bytes.fromhex(fields["key"])
    except (KeyError, TypeError, ValueError):
        key = b""
    if len(key) != KEY_BYTES:
        raise DataError(f"{path} is damaged: it holds no key. Restore it from a backup.")
    return key
