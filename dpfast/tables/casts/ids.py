"""The ids of privacy units."""

import re
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from dpfast.tables.arrays import scalar, texts
from dpfast.tables.casts.canonical import SCIENTIFIC, dashed_uuids, may_have_notation
from dpfast.tables.casts.cells import (
    MISSING_WORDS,
    MIXED,
    CellReader,
    as_text,
    bytes_of,
    has_all_digits,
    lengths_of,
    nulled,
    trimmed,
)
from dpfast.tables.casts.exact import EXACT
from dpfast.tables.casts.labels import as_label, text_form

_UUID = r"^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$"
_LOST = "may have lost digits, so that many people share it"
_EXPORT = "Export the ids again, as text or as integers."


def as_id(
    cells: pa.Array,
    kind: pa.DataType,
    reader: CellReader,
    *,
    beside_numbers: bool = False,
    beside_uuids: bool = False,
) -> pa.Array:
    """Return ids as they are spelled. As `as_label`, but words such as NA are missing.

    `canonical` turns these into units. Permanent answers and ledgers' digests are made from this
    spelling, so it must never change.

    `beside_numbers` says that another file holds these ids as numbers, and `beside_uuids` as UUIDs.
    """
    _check_floats(cells, reader)
    if cells.type in (pa.string(), MIXED, EXACT):
        text = trimmed(text_form(cells))
        cells = _text_ids(dashed_uuids(text) if beside_uuids else text)
        check_digits(cells, reader)
        if beside_numbers and may_have_notation(cells).true_count:
            cells = _beside_numbers(cells, reader)
        if kind == pa.string():
            return cells
    ids = as_label(cells, kind, reader)
    if cells.type != kind:
        _check_floats(ids, reader)
        if kind == pa.string() and not pa.types.is_integer(cells.type):
            return _text_ids(ids)
    return ids


def _check_floats(cells: pa.Array, reader: CellReader) -> None:
    if pa.types.is_floating(cells.type):
        large = pc.and_not(pc.invert(has_all_digits(cells)), pc.is_nan(cells))
        reader.refuse(large, cells, f"is a float that {_LOST}", _EXPORT)


def _text_ids(ids: pa.Array) -> pa.Array:
    data = bytes_of(ids)
    if data.min(initial=127) >= ord("0") and data.max(initial=0) <= ord("9"):
        return ids
    lengths = lengths_of(ids)
    if lengths.min(initial=5) <= max(map(len, MISSING_WORDS)):
        ids = nulled(ids, pc.is_in(ids, texts(MISSING_WORDS)))
    if (lengths == 36).any() and ((data >= ord("A")) & (data <= ord("F"))).any():
        ids = pc.if_else(pc.match_substring_regex(ids, _UUID), pc.ascii_lower(ids), ids)
    return ids


def _beside_numbers(ids: pa.Array, reader: CellReader) -> pa.Array:
    reader.refuse(
        pc.match_substring_regex(ids, r"^-?[0-9]+\.[0-9]*[1-9]0+$"),
        ids,
        "ends in a zero, which the same id loses in the files that hold it as a number",
        _EXPORT,
    )
    return pc.replace_substring_regex(ids, r"^(-?[0-9]+)\.0+$", r"\1")


def check_digits(ids: pa.Array, reader: CellReader) -> None:
    """Refuse text that is a rounded number."""
    some = ids.filter(may_have_notation(ids))
    if bytes_of(some).max(initial=0) >= ord("E"):
        cells = some.filter(pc.match_substring_regex(some, SCIENTIFIC)).unique().to_pylist()
        if lost := list(filter(_is_rounded, cells)):
            reader.refuse(pc.is_in(ids, texts(lost)), ids, _LOST, _EXPORT)


def _is_rounded(cell: str) -> bool:
    """Spreadsheets write 1.23457E+15. R writes 1e+05, and Java 1.2345678E7, with no loss."""
    decimals, exponent = re.findall(SCIENTIFIC, cell)[0]
    if not decimals:
        return int(exponent) >= 11
    return len(decimals) < int(exponent) or abs(float(cell.replace(",", "."))) >= 2**53


def composite_id(parts: Sequence[pa.Array]) -> pa.Array:
    """Return one id for each combination of the parts, or null where any part is missing.

    Each part follows its length, so two ids are equal only if all their parts are.
    """
    pieces = []
    for part in parts:
        cells = part if part.type == pa.binary() else as_text(part).view(pa.binary())
        pieces += [pc.binary_length(cells).cast(pa.string()).view(pa.binary()), cells]
    return pc.binary_join_element_wise(*pieces, scalar(":").cast(pa.binary()))
