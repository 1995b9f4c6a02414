"""Computes terms on one batch. Each column is converted, and each derived one computed, once."""

from collections.abc import Container, Mapping
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc

from dpfast.tables.arrays import texts
from dpfast.tables.casts.cells import (
    MISSING_WORDS,
    MIXED,
    CellReader,
    as_text,
    one_zero_no_nan,
    plain,
    plain_type,
    stripped,
    trimmed,
)
from dpfast.tables.casts.epochs import from_count
from dpfast.tables.casts.labels import as_label, text_form
from dpfast.tables.casts.nulls import without_null_values
from dpfast.tables.casts.timestamps import as_time
from dpfast.tables.expr import comparisons
from dpfast.tables.expr.conversions import converted, shared_type
from dpfast.tables.expr.function import NUMBER, TEXT, Type
from dpfast.tables.expr.terms import CHOICES, CONVERSIONS, FUNCTIONS, Term
from dpfast.tables.options import TIME_COUNTS

_Key = tuple[str, str, Type | None]
# These keep a float32's relative precision, so their result is as good as a float32.
_SCALING = ("*", "/", "negate", "abs", "number", "try_number", *CHOICES)


class Evaluator:
    def __init__(
        self,
        cells: Mapping[str, pa.Array],
        rows: int,
        derived: Mapping[tuple[str, Type | None], Term],
        reader: CellReader,
        words_missing: Mapping[str, bool | None],
        inferred: Container[str],
    ) -> None:
        """`words_missing` says, for columns of text files, whether NA and the like are missing.

        The `inferred` columns were Python objects, and have the type of their values.
        """
        self._inferred = inferred
        self._words_missing = words_missing
        self.stored = cells
        self.rows = rows
        self.reader = reader
        self._derived = derived
        self._float32: dict[tuple[str, Type | None], bool | None] = {}
        self._plain: dict[str, pa.Array] = {}
        self._known: dict[_Key, tuple[pa.Array, pa.Array | None]] = {}  # with the rows skipped

    def of_rows(self, kept: pa.Array) -> Self:
        """Return an evaluator of the rows with these numbers, which keeps what is computed."""
        cells = {name: _taken(column, kept) for name, column in self.stored.items()}
        narrowed = type(self)(
            cells, len(kept), self._derived, self.reader, self._words_missing, self._inferred
        )
        narrowed._known = {
            key: (values.take(kept), None if skipped is None else skipped.take(kept))
            for key, (values, skipped) in self._known.items()
            if key[0] == "derived" or values.type != self.stored[key[1]].type
        }
        self.reader.skipped_rows = None
        return narrowed

    def cells(self, name: str) -> pa.Array:
        """Return a column as it is stored, but for its `null_values`."""
        if name not in self._plain:
            self._plain[name] = without_null_values(plain(self.stored[name]), self.reader)
        return self._plain[name]

    def value(self, term: Term) -> pa.Array:
        name, reader = term.operator, self.reader
        if name == "literal":
            return pa.repeat(term.value[0], self.rows)
        if name in ("column", "derived"):
            return self._named(term)
        if name in (*comparisons.TESTS, "in") and self._compares_float32(term):
            cells, *others = (comparisons.as_float32(self.value(o)) for o in term.operands)
            if name == "in":
                return comparisons.is_among(NUMBER, cells, comparisons.as_float32(term.value))
            return comparisons.compared(name, NUMBER, cells, others[0])
        if name in comparisons.TESTS and _is_plain_literal(term.operands[1]):
            cells, value = self.value(term.operands[0]), term.operands[1].value
            if cells.type == value.type:  # the usual filter needs no column of the literal
                tidy = stripped if value.type == pa.string() else lambda same: same
                return comparisons.TESTS[name](tidy(cells), tidy(value)[0])
            operands = [cells, self.value(term.operands[1])]
        else:
            operands = list(map(self.value, term.operands))
        if name == "parse_time":
            times = FUNCTIONS[name].compute(*operands, *term.value)
            reader.refuse_or_skip(trimmed(operands[0]), times, f"does not fit {term.value[0]}")
            return times
        if name in FUNCTIONS:
            return FUNCTIONS[name].compute(*operands, *term.value)
        if name in CHOICES:
            operands = list(map(self._untyped, term.operands, operands))
            return self._chosen(term, operands[: term.value], operands[term.value :])
        if name == "in":
            return comparisons.is_among(term.operands[0].kind, operands[0], term.value)
        if name == "is_null":
            return self._is_null(term.operands[0], operands[0])
        reader.column = term.value
        if name in TIME_COUNTS:
            return from_count(operands[0], name, reader)
        if name in CONVERSIONS or name == "convert":
            return converted(operands[0], term.kind, reader.lenient() if "try" in name else reader)
        kind = term.operands[0].kind or term.operands[1].kind
        if kind is None and all(map(self._is_declared_text, term.operands)):
            kind = TEXT
        if kind is None:
            a, b = map(self._untyped, term.operands, operands)
            return comparisons.compared_columns(name, a, b, reader)
        first, second = (
            cells if operand.kind is kind else converted(cells, kind, reader)
            for operand, cells in zip(term.operands, operands, strict=True)
        )
        return comparisons.compared(name, kind, first, second)

    def _compares_float32(self, test: Term) -> bool:
        """A constant beside a float32 means the nearest float32, as in pandas and DuckDB."""
        if any(operand.kind is not NUMBER for operand in test.operands):
            return False
        found = set(map(self._is_float32, test.operands))
        return found == ({True} if test.operator == "in" else {True, None})

    def _is_float32(self, term: Term) -> bool | None:
        """Return None for a constant, which has no precision of its own."""
        if term.operator == "literal":
            return None
        if term.operator == "column":
            is_typed = term.value not in self._inferred
            return is_typed and plain_type(self.stored[term.value].type) == pa.float32()
        if term.operator == "derived":
            if (key := (term.value, term.kind)) not in self._float32:
                self._float32[key] = self._is_float32(self._derived[key])
            return self._float32[key]
        values = term.operands[term.value if term.operator in CHOICES else 0 :]
        found = set(map(self._is_float32, values)) - {None}
        return (found == {True} and term.operator in _SCALING) if found else None

    def _resolved(self, term: Term) -> Term:
        while term.operator == "derived":
            term = self._derived[term.value, term.kind]
        return term

    def _untyped(self, term: Term, cells: pa.Array) -> pa.Array:
        """Hide a type that one odd row could have changed, where types choose the operation."""
        term = self._resolved(term)
        is_open = term.operator == "column" and term.kind is None and term.value in self._inferred
        is_open = is_open and self.reader.options.type_of(term.value) is None
        return text_form(cells) if is_open else cells

    def _is_null(self, term: Term, cells: pa.Array) -> pa.Array:
        cells = as_text(cells) if cells.type == MIXED else cells
        if cells.type != pa.string():
            return one_zero_no_nan(cells).is_null()
        cells = trimmed(cells)
        term = self._resolved(term)
        missing = term.operator == "column" and self._words_missing.get(term.value, False)
        if missing is False:
            return cells.is_null()
        words = pc.is_in(cells, texts(MISSING_WORDS))
        if missing is None:
            self.reader.column = term.value
            cure = (
                "If it is missing, pass it to --null-value (null_values=). "
                f'If it is text, pass --type {term.value}:text (types={{"{term.value}": "text"}}).'
            )
            self.reader.refuse(words, cells, "may be text or a missing value", cure)
        return pc.or_(cells.is_null(), words)

    def _is_declared_text(self, term: Term) -> bool:
        return term.operator == "column" and self.reader.options.type_of(term.value) == pa.string()

    def _named(self, term: Term) -> pa.Array:
        key, reader = (term.operator, term.value, term.kind), self.reader
        earlier, reader.skipped_rows = reader.skipped_rows, None
        if key not in self._known:
            if term.operator == "derived":
                values = self.value(self._derived[term.value, term.kind])
            else:
                values = self.cells(term.value)
            reader.column = term.value
            if count := reader.options.time_count(term.value):
                values = from_count(values, count, reader)
            elif term.operator == "column":
                values = converted(self._declared(values), term.kind, reader)
            self._known[key] = values, reader.skipped_rows
        values, reader.skipped_rows = self._known[key]
        reader.mark_skipped(earlier)
        return values

    def _declared(self, cells: pa.Array) -> pa.Array:
        declared = self.reader.options.type_of(self.reader.column)
        if declared is not None and pa.types.is_timestamp(declared):
            return as_time(cells, self.reader)  # which keeps its own clock
        return cells if declared is None else as_label(cells, declared, self.reader)

    def _chosen(self, term: Term, tests: list[pa.Array], values: list[pa.Array]) -> pa.Array:
        kind = term.kind
        if kind is None:
            kind = shared_type([cells.type for cells in values])
            values = [converted(cells, kind, self.reader) for cells in values]
        if term.operator == "if":
            return comparisons.chosen(tests, values)
        if term.operator == "coalesce":
            return comparisons.first_present(values)
        return comparisons.extreme("<" if term.operator == "least" else ">", kind, values)


def _is_plain_literal(term: Term) -> bool:
    return term.operator == "literal" and term.value.type in (pa.float64(), pa.string())


def _taken(cells: pa.Array, rows: pa.Array) -> pa.Array:
    return (cells if pa.types.is_dictionary(cells.type) else plain(cells)).take(rows)
