"""One form for all the spellings of an id, so that one person is one unit.

The form depends on the cell alone. Each step first looks at the bytes, since most ids need none.
"""

import re
from collections.abc import Callable
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dpfast.tables.arrays import from_numpy, offsets_and_bytes, scalar, texts
from dpfast.tables.casts.cells import bytes_of, is_true, lengths_of

SCIENTIFIC = r"^[-+]?[1-9](?:[.,]([0-9]+)[eE]\+?|[eE]\+)([0-9]{1,3})$"
_THOUSANDS = r"^[-+]?[1-9][0-9]{0,2}(,[0-9]{3})+(\.0+)?$"
_UUID = r"(?i)^\{?[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}\}?$"
_EMAIL = r"^[^@\s]+@[^@\s]+$"
_Change = Callable[[pa.Array], pa.Array]


def canonical(ids: pa.Array) -> pa.Array:
    """Write whole numbers as plain digits, and e-mail addresses and UUIDs in lower case."""
    if isinstance(ids, pa.DictionaryArray):
        return pa.DictionaryArray.from_arrays(ids.indices, canonical(ids.dictionary), safe=False)
    if ids.type != pa.string() or not len(data := bytes_of(ids)):
        return ids
    if data.min() >= ord("0") and data.max() <= ord("9"):
        return dashed_uuids(_changed(ids, from_numpy(_first_bytes(ids) == ord("0")), _unpadded))
    ids = in_digits(ids)
    ids = _changed(ids, from_numpy(_first_bytes(ids) <= ord("0")), _without_padding)
    ids = dashed_uuids(ids)
    if (data == ord("@")).any() and (data.min() < 0 or _has(data, "A", "Z")):
        ids = _matching(ids, _EMAIL, pc.utf8_lower)
    return ids


def in_digits(ids: pa.Array) -> pa.Array:
    """Write 17850.0, 17,850 and 1.7850E+04 as 17850."""
    return _changed(ids, may_have_notation(ids), _without_notation)


def may_have_notation(ids: pa.Array) -> pa.Array:
    """Few other ids start like a number, and a pattern costs far more than this test."""
    data = bytes_of(ids)
    if data.min(initial=127) <= ord("."):
        starts = _first_bytes(ids) <= ord("9")
        if starts.any() and (_has(data, "+", ",") or (data == ord(".")).any() or _has_zero(ids)):
            return from_numpy(starts)
    return from_numpy(np.zeros(len(ids), bool))


def dashed_uuids(ids: pa.Array) -> pa.Array:
    """Write each UUID in lower case, with dashes and without braces."""
    lengths, data = lengths_of(ids), bytes_of(ids)
    if lengths.max(initial=0) < 32:
        return ids
    is_short_hex = (lengths == 32).all() and data.min() >= ord("0") and data.max() <= ord("f")
    if is_short_hex and not _has(data, ":", "`"):
        return _with_dashes(ids)
    others = (lengths >= 32) & (lengths <= 38)
    if not _has(data, "A", "F") and data.max() < ord("{"):
        others &= lengths != 36
    return _changed(ids, from_numpy(others), lambda some: _matching(some, _UUID, _rewritten_uuids))


def _rewritten_uuids(ids: pa.Array) -> pa.Array:
    return _with_dashes(pc.replace_substring(pc.ascii_trim(pc.ascii_lower(ids), "{}"), "-", ""))


def _with_dashes(ids: pa.Array) -> pa.Array:
    for place in (20, 16, 12, 8):
        ids = pc.binary_replace_slice(ids, place, place, "-")
    return ids


def _has_zero(ids: pa.Array) -> bool:
    """Decimal columns are exported with 0E-10 for zero."""
    return bool(pc.starts_with(ids, "0E-").true_count)


def _without_notation(ids: pa.Array) -> pa.Array:
    if (bytes_of(ids) == ord(",")).any():
        ids = _matching(ids, _THOUSANDS, lambda some: pc.replace_substring(some, ",", ""))
    if bytes_of(ids).max(initial=0) >= ord("E"):
        ids = _matching(ids, f"{SCIENTIFIC}|^0E-[0-9]{{1,2}}$", _without_exponent)
    return _matching(
        ids, r"^[-+]?[0-9]+[.,]0+$", lambda some: pc.ascii_rtrim(pc.ascii_rtrim(some, "0"), ".,")
    )


def _without_exponent(ids: pa.Array) -> pa.Array:
    encoded = ids.dictionary_encode()
    cells = encoded.dictionary.to_pylist()
    digits = [re.sub(r"\.0*$", "", f"{Decimal(cell.replace(',', '.')):f}") for cell in cells]
    return texts(digits).take(encoded.indices)


def _without_padding(ids: pa.Array) -> pa.Array:
    ids = _changed(ids, pc.ascii_is_decimal(ids), _unpadded)
    return _changed(ids, from_numpy(_first_bytes(ids) < ord("0")), _signed)


def _signed(ids: pa.Array) -> pa.Array:
    ids = _matching(ids, r"^(\+[0-9]+|-0+)$", _unpadded)
    return _matching(ids, r"^-0[0-9]+$", lambda some: pc.replace_substring_regex(some, "-0+", "-"))


def _unpadded(ids: pa.Array) -> pa.Array:
    ids = pc.ascii_ltrim(ids, "+-0")
    return ids if lengths_of(ids).all() else pc.if_else(pc.equal(ids, scalar("")), scalar("0"), ids)


def _first_bytes(ids: pa.Array) -> NDArray[np.uint8]:
    """Return each cell's first byte, or 255 if it is empty."""
    offsets, data = offsets_and_bytes(ids)
    if not len(data):
        return np.full(len(ids), 255, np.uint8)
    firsts: NDArray[np.uint8] = data.take(offsets[:-1], mode="clip")
    firsts[offsets[1:] == offsets[:-1]] = 255
    return firsts


def _has(data: NDArray[np.int8], first: str, last: str) -> bool:
    return bool((data.view(np.uint8) - np.uint8(ord(first)) <= ord(last) - ord(first)).any())


def _matching(ids: pa.Array, pattern: str, change: _Change) -> pa.Array:
    return _changed(ids, pc.match_substring_regex(ids, pattern), change)


def _changed(ids: pa.Array, chosen: pa.Array, change: _Change) -> pa.Array:
    if not chosen.true_count:
        return ids
    if chosen.true_count == len(ids):
        return change(ids)
    chosen = is_true(chosen)
    some = ids.filter(chosen)
    new = change(some)
    return ids if new is some else pc.replace_with_mask(ids, chosen, new)
