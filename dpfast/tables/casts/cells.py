"""What every conversion of cells shares: their text form, and what happens to a bad one.

Each conversion in this package is a function of one cell and the options. A quick path for a
whole array may be tried first only if it gives each cell the value that the slow path would.
"""

import unicodedata
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dpfast.errors import DataError
from dpfast.tables.arrays import from_numpy, offsets_and_bytes, scalar, texts, to_numpy
from dpfast.tables.options import ReadOptions

# Cells that each have a type of their own, as in JSON or a workbook: the text of each, and its
# value too if it is a number.
MIXED = pa.struct([("text", pa.string()), ("number", pa.float64())])
MISSING = ("", "NA", "N/A", "na", "n/a", "null", "NULL", "Null", "None", "#N/A", "<NA>", "\\N")
MISSING_WORDS = (*MISSING, "NaN", "nan")  # with those that are floats
ARROW_REFUSALS = (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError)
_SKIP = "Correct the cell, or pass --skip-bad-values (skip_bad_values=True) to leave it out."
_UUID_DIGITS = np.delete(np.arange(36), [8, 13, 18, 23])

# An example of each way that a column writes its values, by (column, topic, way).
Evidence = dict[tuple[str, str, str], str]


class BadCell(DataError):
    """A cell that cannot be read. Whoever knows where its batch came from adds the place."""

    def __init__(self, message: str, row: int = 0) -> None:
        super().__init__(message)
        self.row = row


@dataclass
class CellReader:
    """The rules for one batch, and the cells left out of it."""

    options: ReadOptions
    decimal_mark_ambiguous: bool = False  # whether 1.234 may mean 1234
    column: str = ""
    evidence: Evidence = field(default_factory=dict)
    skipped: int = 0
    skipped_rows: pa.Array | None = None

    def refuse(self, bad: pa.Array, cells: pa.Array, problem: str, cure: str) -> None:
        if bad.true_count:
            row = pc.indices_nonzero(bad)[0].as_py()
            raise BadCell(
                f'"{shortened(str(cells[row]))}" in column "{self.column}" {problem}.\n{cure}', row
            )

    def refuse_or_skip(self, cells: pa.Array, converted: pa.Array, problem: str) -> None:
        """Deal with the cells that a conversion made null."""
        if converted.null_count == cells.null_count:
            return
        bad = pc.and_(cells.is_valid(), converted.is_null())
        if not self.options.skip_bad_values:
            self.refuse(bad, cells, problem, _SKIP)
        self.skipped += bad.true_count
        self.mark_skipped(bad)

    def mark_skipped(self, rows: pa.Array | None) -> None:
        if rows is not None:
            earlier = self.skipped_rows
            self.skipped_rows = rows if earlier is None else pc.or_(earlier, rows)

    def lenient(self) -> "CellReader":
        """Return a reader that makes bad cells null, and keeps its own count of them."""
        options = replace(self.options, skip_bad_values=True)
        return CellReader(options, self.decimal_mark_ambiguous, self.column, self.evidence)

    def note(self, topic: str, way: str, cells: pa.Array, found: pa.Array) -> None:
        if found.true_count:
            example = cells[pc.indices_nonzero(found)[0].as_py()]
            self.evidence.setdefault((self.column, topic, way), f'"{shortened(str(example))}"')


def shortened(text: str) -> str:
    return text if len(text) <= 60 else text[:57] + "..."


def plain_type(kind: pa.DataType) -> pa.DataType:
    """Return the type of the values, whatever their layout."""
    if pa.types.is_dictionary(kind) or pa.types.is_run_end_encoded(kind):
        return plain_type(kind.value_type)
    if kind in (pa.large_string(), pa.string_view(), pa.uuid()):
        return pa.string()
    if isinstance(kind, pa.BaseExtensionType):
        return pa.bool_() if kind == pa.bool8() else plain_type(kind.storage_type)
    if kind in (pa.large_binary(), pa.binary_view()):
        return pa.binary()
    if pa.types.is_decimal(kind) and kind.bit_width < 128:
        return pa.decimal128(kind.precision, kind.scale)
    return pa.float32() if kind == pa.float16() else kind


def plain(cells: pa.Array) -> pa.Array:
    """Return the values alone: a dictionary's order and unused entries tell of other rows."""
    if pa.types.is_dictionary(cells.type):
        if len(cells.dictionary) > len(cells) and cells.type.value_type != pa.string_view():
            return plain(cells.dictionary_decode())
        return plain(cells.dictionary).take(cells.indices)
    if pa.types.is_run_end_encoded(cells.type):
        return plain(pc.run_end_decode(cells))
    kind = plain_type(cells.type)
    if isinstance(cells, pa.ExtensionArray):
        stored = plain(cells.storage)
        return _uuid_text(stored) if cells.type == pa.uuid() else stored.cast(kind)
    if kind == cells.type:
        return cells
    # A slice keeps its parent's offsets, which may not fit in 32 bits.
    return (pa.concat_arrays([cells]) if cells.offset else cells).cast(kind)


def nulled(cells: pa.Array, mask: pa.Array) -> pa.Array:
    if not mask.true_count:
        return cells
    return pc.if_else(mask, pa.nulls(len(cells), cells.type), cells)


def is_true(tests: pa.Array) -> pa.Array:
    return pc.coalesce(tests, scalar(False)) if tests.null_count else tests


def one_zero_no_nan(cells: pa.Array) -> pa.Array:
    """Give equal floats equal bits, or the sign of a group's key would tell of one row."""
    if not pa.types.is_floating(cells.type):
        return cells
    return pc.add(nulled(cells, pc.is_nan(cells)), scalar(0.0).cast(cells.type))


def has_all_digits(floats: pa.Array) -> pa.Array:
    """Test for floats so small that every whole number near them has a float of its own."""
    return pc.less(pc.abs(floats), scalar(2.0 ** (24 if floats.type == pa.float32() else 53)))


def as_text(cells: pa.Array) -> pa.Array:
    """Return each cell's text. Equal numbers have equal text, whether int, decimal or float.

    A float beyond 2^53 keeps its exponent: as an id, it has probably lost digits.
    """
    kind = cells.type
    if kind == pa.string():
        return cells
    if kind == MIXED:
        return cells.flatten()[0]
    if pa.types.is_floating(kind):
        cells = one_zero_no_nan(cells)
        whole = pc.and_(pc.equal(pc.floor(cells), cells), has_all_digits(cells.cast(pa.float64())))
        digits = nulled(cells, pc.invert(whole)).cast(pa.int64(), safe=False).cast(pa.string())
        return pc.coalesce(digits, cells.cast(pa.string())) if whole.false_count else digits
    if pa.types.is_decimal(kind):
        return _decimal_text(cells)
    if kind == pa.binary(16):  # how Parquet stores a UUID
        return _uuid_text(cells)
    if pa.types.is_binary(kind) or pa.types.is_fixed_size_binary(kind):
        return _utf8(cells.cast(pa.binary()))
    if pa.types.is_timestamp(kind) and kind.tz:
        in_utc = as_text(cells.view(pa.timestamp(kind.unit)))
        return pc.binary_join_element_wise(in_utc, scalar("Z"), scalar(""))
    text = cells.cast(pa.string())
    is_time = pa.types.is_timestamp(kind) or pa.types.is_time(kind)
    return _without_zeros(text) if is_time and kind.unit != "s" else text


def _without_zeros(text: pa.Array) -> pa.Array:
    """Drop the zeros that end a fraction. Every cell must have a point."""
    return pc.ascii_rtrim(pc.ascii_rtrim(text, "0"), ".")


def _decimal_text(cells: pa.Array) -> pa.Array:
    text = cells.cast(pa.string())
    if cells.type.scale == 0:
        return text
    scientific = is_true(pc.match_substring(text, "E"))
    if scientific.true_count:
        encoded = text.filter(scientific).dictionary_encode()
        digits = texts([f"{Decimal(cell):f}" for cell in encoded.dictionary.to_pylist()])
        text = pc.replace_with_mask(text, scientific, digits.take(encoded.indices))
    return _without_zeros(text) if cells.type.scale > 0 else text


def _uuid_text(cells: pa.Array) -> pa.Array:
    start = 16 * cells.offset
    stored = memoryview(cells.buffers()[1] or b"")[start : start + 16 * len(cells)]
    letters = np.full((len(cells), 36), ord("-"), np.uint8)
    letters[:, _UUID_DIGITS] = np.frombuffer(stored.hex().encode(), np.uint8).reshape(-1, 32)
    text = pa.Array.from_buffers(pa.binary(36), len(cells), [None, pa.py_buffer(letters)])
    return nulled(text.cast(pa.binary()).view(pa.string()), cells.is_null())


def _utf8(cells: pa.Array) -> pa.Array:
    try:
        return cells.cast(pa.string())
    except pa.ArrowInvalid:
        raise DataError(
            "A column of bytes is read as text, but is not UTF-8.\n"
            "Leave out its --type (types=), or store it as text."
        ) from None


def bytes_of(text: pa.Array) -> NDArray[np.int8]:
    """View the bytes of all the cells, for quick tests. Bytes beyond ASCII are negative."""
    offsets, data = offsets_and_bytes(text)
    return data[offsets[0] : offsets[-1]].view(np.int8)


def lengths_of(text: pa.Array) -> NDArray[Any]:
    """Return each cell's length in bytes. That of a null cell means nothing."""
    return np.diff(offsets_and_bytes(text)[0])


def stripped(text: pa.Array) -> pa.Array:
    """Drop the spaces around each cell, and join its accents to their letters."""
    data = bytes_of(text)
    lowest = data.min(initial=127)
    if lowest > ord(" "):
        return text
    text = pc.utf8_trim_whitespace(text)
    # Every character that can combine starts with a byte of 0xCC or more.
    return _composed(text) if lowest < 0 and data.view(np.uint8).max() >= 0xCC else text


def _composed(text: pa.Array) -> pa.Array:
    """Return Unicode's NFC form. macOS writes the u and its dots apart."""
    apart = is_true(pc.match_substring_regex(text, r"[\p{M}\x{1100}-\x{11FF}]"))
    if not apart.true_count:
        return text
    encoded = text.filter(apart).dictionary_encode()
    cells = [unicodedata.normalize("NFC", cell) for cell in encoded.dictionary.to_pylist()]
    return pc.replace_with_mask(text, apart, texts(cells).take(encoded.indices))


def trimmed(text: pa.Array) -> pa.Array:
    """Drop the spaces around each cell, and make empty cells null."""
    text = stripped(text)
    lengths = lengths_of(text)
    if lengths.min(initial=1):
        return text
    return nulled(text, pc.and_(from_numpy(lengths == 0), text.is_valid()))


def filled(cells: pa.Array, value: float = 0) -> NDArray[Any]:
    """Return numbers for NumPy, with this value in place of nulls."""
    if cells.null_count:
        cells = pc.coalesce(cells, scalar(value).cast(cells.type))
    return to_numpy(cells)
