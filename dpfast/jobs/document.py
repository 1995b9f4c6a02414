"""A job file's TOML, within limits that keep parsing and error messages cheap."""

import re
import tomllib
from pathlib import Path
from typing import Any

from dpfast.errors import DataError, ParameterError

MAX_FILE_BYTES = 50 * 10**6
MAX_DEPTH = 16
MAX_DIGITS = 100
_TOO_LARGE = 10**MAX_DIGITS
_STRING_OR_COMMENT = re.compile(
    r'"""(?:[^"\\]++|\\.|"(?!""))*+"{0,5}'
    r"|'''(?:[^']++|'(?!''))*+'{0,5}"
    r'|"(?:[^"\\\n]++|\\.)*+"?'
    r"|'[^'\n]*+'?"
    r"|#[^\n]*+",
    re.DOTALL,
)
# tomllib takes memory in the square of a key's parts, so such a key must be found before it runs.
_LONG_KEY = re.compile(rf"(?:\.[\w \t-]++){{{MAX_DEPTH}}}")
_TOO_DEEP = f"has keys or lists more than {MAX_DEPTH} deep. Quote a name that has dots in it."
_TOO_LONG = f"has an integer of more than {MAX_DIGITS} digits. Shorten it, or quote it as text."


def read_document(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise DataError(f"There is no job file {path}.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise ParameterError(f"{path} is over 50 MB. Keep long lists of keys in their own files.")
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ParameterError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    if _LONG_KEY.search(_STRING_OR_COMMENT.sub("_", text)):
        raise ParameterError(f"{path} {_TOO_DEEP}")
    try:
        document = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ParameterError(f"{path} is not a valid TOML file: {error}.") from None
    except ValueError:  # Python's own limit on the digits of an integer
        raise ParameterError(f"{path} {_TOO_LONG}") from None
    _check_values(document, path)
    return document


def _check_values(value: object, path: Path, depth: int = 0) -> None:
    if depth > MAX_DEPTH:
        raise ParameterError(f"{path} {_TOO_DEEP}")
    if isinstance(value, int) and abs(value) >= _TOO_LARGE:
        raise ParameterError(f"{path} {_TOO_LONG}")
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            _check_values(each, path, depth + 1)
