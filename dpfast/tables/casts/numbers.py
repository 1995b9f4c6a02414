"""Cells as numbers."""

from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dpfast.tables.arrays import from_numpy, scalar, texts, to_numpy
from dpfast.tables.casts.cells import (
    MISSING,
    MIXED,
    CellReader,
    as_text,
    bytes_of,
    filled,
    is_true,
    nulled,
    stripped,
)

DECIMAL_MARK, CURRENCY = "decimal mark", "currency"  # topics of evidence
COMMA, DOUBTFUL = "comma", "doubtful"

_EXPONENT = r"([eE][-+]?[0-9]+)?"
_WORDS = r"(?i:inf|infinity|nan(\([a-z0-9_]*\))?)"  # all that Arrow reads
_GAPS = " '\u00a0\u202f\u2009\u2019"
_EITHER = r"^[-+]?[1-9][0-9]{0,2}%s[0-9]{3}$"
_CODES = "USD|EUR|GBP|JPY|CHF|CAD|AUD|NZD|CNY|INR|BRL|MXN|SEK|NOK|DKK|PLN|CZK|ZAR|HKD|SGD|KRW"
_SYMBOL = rf"(?:[A-Z]{{0,2}}\p{{Sc}}|{_CODES}|kr\.?|zł|Kč)"
_SPACES = r"[\s\p{Zs}]*"
_MONEY = (
    rf"^(?P<sign>[-+(]?){_SPACES}(?P<before>{_SYMBOL}?){_SPACES}(?P<amount>.*?)"
    rf"{_SPACES}(?P<after>{_SYMBOL}?)(?P<end>\)?)$"
)
_COMMA_GROUPS = ("$", "US$", "£", "¥", "₹")  # before an amount, these make 1,234 a whole number


def number_type(kind: pa.DataType) -> pa.DataType | None:
    """Return the type that `as_number` gives, or None if it cannot read this type."""
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        return kind
    if pa.types.is_boolean(kind):
        return pa.uint8()
    readable = kind in (pa.string(), pa.binary(), pa.null(), MIXED) or pa.types.is_decimal(kind)
    return pa.float64() if readable else None


def as_number(cells: pa.Array, reader: CellReader) -> pa.Array:
    if cells.type == MIXED:
        text, numbers = cells.flatten()
        if numbers.null_count == text.null_count:
            return numbers
        return pc.coalesce(numbers, _parsed(nulled(text, numbers.is_valid()), reader))
    if pa.types.is_decimal(cells.type):
        return _decimals_as_floats(cells)
    kind = number_type(cells.type)
    if kind is None or cells.type in (pa.string(), pa.binary()):
        return _parsed(as_text(cells), reader)
    return cells if cells.type == kind else cells.cast(kind)


def _decimals_as_floats(cells: pa.Array) -> pa.Array:
    """Round each to the nearest float, which Arrow's direct cast does not.

    A decimal is an integer over a power of ten. Where both are exact as floats, one division
    rounds correctly (Clinger 1990). Otherwise go through text, which gives the same, more slowly.
    """
    if len(cells) and 0 <= cells.type.scale <= 22:
        width = cells.type.byte_width
        word = min(width, 8)
        words = np.frombuffer(
            cells.buffers()[1], f"i{word}", len(cells) * width // word, cells.offset * width
        ).reshape(len(cells), -1)
        low = words[:, 0]
        is_small = int(low.min()) >= -(2**53) and int(low.max()) <= 2**53
        # In a small integer, the higher words only repeat the sign.
        if is_small and all(np.array_equal(high, low >> 63) for high in words.T[1:]):
            valid = to_numpy(cells.is_valid()) if cells.null_count else None
            return from_numpy(low / float(10**cells.type.scale), valid)
    return cells.cast(pa.string()).cast(pa.float64())


def point_is_decimal(reader: CellReader) -> bool:
    """Say whether a point is surely the decimal mark, as Arrow assumes."""
    return reader.options.decimal == "." or not (
        reader.options.decimal or reader.decimal_mark_ambiguous
    )


def note_parsed_numbers(numbers: pa.Array, reader: CellReader) -> None:
    """Record if floats parsed from text may have been written like 1.234, which is ambiguous."""
    if reader.options.decimal:
        return
    for some in (numbers.slice(0, 64), numbers):
        sizes = abs(filled(some))
        if ((sizes >= 1) & (sizes < 1000)).any():
            reader.evidence[reader.column, DECIMAL_MARK, DOUBTFUL] = "numbers without a comma"
            return


def _parsed(text: pa.Array, reader: CellReader) -> pa.Array:
    text = stripped(text)
    text = nulled(text, pc.is_in(text, texts(MISSING)))
    if point_is_decimal(reader):
        with suppress(pa.ArrowInvalid):
            text.slice(0, 64).cast(pa.float64())  # Arrow is slow to refuse many cells
            numbers = text.cast(pa.float64())
            _note_doubtful(text, reader)
            return numbers
    encoded = text.dictionary_encode()
    numerals = plain_numerals(encoded, reader)
    numbers = numerals.cast(pa.float64()).take(encoded.indices)
    reader.refuse_or_skip(text, numbers, "is not a number")
    return numbers


def _note_doubtful(text: pa.Array, reader: CellReader) -> None:
    if reader.options.decimal or not (bytes_of(text) == ord(".")).any():
        return
    points = filled(pc.find_substring(text, "."), -1)
    some = text.filter(from_numpy((points > 0) & (points == filled(pc.binary_length(text)) - 4)))
    for cells in (some.slice(0, 64), some):
        if (reader.column, DECIMAL_MARK, DOUBTFUL) not in reader.evidence:
            doubtful = pc.match_substring_regex(cells, _EITHER % r"\.")
            reader.note(DECIMAL_MARK, DOUBTFUL, cells, doubtful)


def plain_numerals(encoded: pa.DictionaryArray, reader: CellReader) -> pa.Array:
    """Return each distinct cell as Arrow reads numbers, or null if it is no number."""
    cells = encoded.dictionary
    amounts, symbols, leading = _amounts(pc.replace_substring(cells, "\u2212", "-"))
    if reader.options.decimal:
        numerals = _with_mark(amounts, reader.options.decimal)
    else:
        with_point, with_comma = _with_mark(amounts, "."), _with_mark(amounts, ",")
        point_first = pc.is_in(leading, texts(_COMMA_GROUPS))
        one_point = pc.match_substring_regex(amounts, _EITHER % r"\.")
        one_comma = pc.match_substring_regex(amounts, _EITHER % ",")
        other_money = pc.and_not(pc.not_equal(symbols, scalar("")), point_first)
        unclear = (
            pc.or_(one_point, one_comma)
            if reader.decimal_mark_ambiguous
            else pc.or_(pc.and_(one_point, other_money), pc.and_not(one_comma, point_first))
        )
        if unclear.true_count:
            reader.refuse(
                unclear.take(encoded.indices),
                encoded,
                "may have a decimal mark or a thousands mark",
                "Name the decimal mark: --decimal . or --decimal , (decimal=).",
            )
        only_comma = pc.and_(with_point.is_null(), with_comma.is_valid())
        reader.note(DECIMAL_MARK, COMMA, cells, only_comma)
        reader.note(DECIMAL_MARK, DOUBTFUL, cells, pc.or_(one_point, one_comma))
        numerals = pc.coalesce(with_point, with_comma)
    symbols = nulled(symbols, numerals.is_null())
    for symbol in filter(None, symbols.unique().to_pylist()):
        reader.note(CURRENCY, symbol, cells, pc.equal(symbols, scalar(symbol)))
    return numerals


def _amounts(text: pa.Array) -> tuple[pa.Array, pa.Array, pa.Array]:
    """Return the cells without currencies, each one's currency, and any leading currency.

    As in accounts, an amount in brackets is negative, and a currency with a dash is zero.
    """
    empty = scalar("")
    if not pc.match_substring_regex(text, rf"{_SYMBOL}|\(").true_count:
        return text, pa.repeat(empty, len(text)), pa.repeat(empty, len(text))
    sign, before, amount, after, end = pc.extract_regex(text, _MONEY).flatten()
    symbols = pc.binary_join_element_wise(before, after, empty)
    dash = pc.and_(pc.equal(amount, scalar("-")), pc.not_equal(symbols, empty))
    amount = pc.binary_join_element_wise(sign, pc.if_else(dash, scalar("0"), amount), end, empty)
    amount = pc.replace_substring_regex(amount, r"^\(([0-9.,].*)\)$", r"-\1")
    twice = pc.and_(pc.not_equal(before, empty), pc.not_equal(after, empty))
    usable = is_true(pc.invert(twice))
    return tuple(pc.if_else(usable, part, empty) for part in (amount, symbols, before))


def _with_mark(text: pa.Array, mark: str) -> pa.Array:
    """Rewrite the cells that are numbers with this decimal mark. The others become null."""
    group = "[" + ("," if mark == "." else ".") + _GAPS + "]"
    lakhs = r"|[1-9][0-9]?(,[0-9]{2})+,[0-9]{3}" if mark == "." else ""  # as in India
    whole = rf"([0-9]+|[1-9][0-9]{{0,2}}({group}[0-9]{{3}})+{lakhs})"
    number = rf"^[-+]?(({whole}([{mark}][0-9]*)?|[{mark}][0-9]+){_EXPONENT}|{_WORDS})$"
    valid = nulled(text, pc.invert(pc.match_substring_regex(text, number)))
    return pc.replace_substring(pc.replace_substring_regex(valid, group, ""), ",", ".")
