"""The keys on which two tables match, in one form on both sides."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from dpfast.errors import DataError
from dpfast.tables.casts.canonical import canonical, in_digits
from dpfast.tables.casts.cells import CellReader
from dpfast.tables.casts.ids import as_id, check_digits, composite_id
from dpfast.tables.casts.labels import as_label
from dpfast.tables.expr.comparisons import is_numeric
from dpfast.tables.options import Columns, ReadOptions
from dpfast.tables.transform import Transform, plan_transform

_OTHER_SPELLING = r"^(\+[0-9]+|-?0[0-9]+|[-+]?[0-9]+[.,]0+)$"


@dataclass(frozen=True)
class Side:
    """The columns of one table that a join compares. The first `units` of them are its unit."""

    place: str
    schema: pa.Schema
    options: ReadOptions
    decimal_mark_ambiguous: bool
    names: Sequence[str]
    units: int
    unit: str | None  # the column of ids, which a public join may compare too

    @property
    def unites_spellings(self) -> bool:
        return self.unit is not None and self.transform(Columns(self.unit)).unites_spellings

    def transform(self, columns: Columns) -> Transform:
        plan = plan_transform(self.schema, columns, replace(self.options, where=None))
        return replace(plan, decimal_mark_ambiguous=self.decimal_mark_ambiguous)


@dataclass(frozen=True)
class _Comparison:
    name: str
    kind: pa.DataType
    is_unit: bool
    is_canonical: bool
    # Text that no `types` entry settles may spell one number in two ways.
    is_open_text: bool
    beside_numbers: bool


@dataclass(frozen=True)
class Keys:
    """Gives the rows of one side their unit, if the join is private, and their whole key.

    Either is null if any of its parts is, and null matches nothing.
    """

    transform: Transform
    comparisons: Sequence[_Comparison]

    def __call__(self, rows: pa.RecordBatch) -> tuple[pa.Array | None, pa.Array]:
        batch = self.transform(rows)
        cells = zip((*batch.unit_parts, *batch.items), self.comparisons, strict=True)
        parts = [self._converted(own, comparison) for own, comparison in cells]
        units = len(batch.unit_parts)
        return _joined(parts[:units]) if units else None, _joined(parts)

    def _converted(self, cells: pa.Array, comparison: _Comparison) -> pa.Array:
        options = self.transform.formulas.options
        reader = CellReader(options, self.transform.decimal_mark_ambiguous, comparison.name)
        if comparison.beside_numbers and cells.type == pa.string():
            reader.refuse(
                pc.match_substring_regex(cells, _OTHER_SPELLING),
                cells,
                "is text, which may or may not be the number that the joined table has",
                _cure(comparison.name),
            )
        if comparison.is_open_text:
            check_digits(cells, reader)
            cells = in_digits(cells)
        if cells.type != comparison.kind:
            if comparison.is_canonical and is_numeric(comparison.kind):
                cells = canonical(cells)
            cells = (as_id if comparison.is_unit else as_label)(cells, comparison.kind, reader)
        return canonical(cells) if comparison.is_canonical else cells


def keys_of(left: Side, right: Side) -> tuple[Keys, Keys]:
    plans = [side.transform(_columns(side)) for side in (left, right)]
    comparisons = []
    for place, (name, other) in enumerate(zip(left.names, right.names, strict=True)):
        ours, theirs = ((*plan.unit_part_types, *plan.item_types)[place] for plan in plans)
        declared = plans[0].formulas.declared_type(name) or plans[1].formulas.declared_type(other)
        is_unit, is_text = place < left.units, ours == pa.string()
        # A type that made one key of two of the data's units would give a private row to both.
        kind = ours if is_unit and (is_text or declared) else declared or _shared(ours, theirs)
        if kind is None:
            raise DataError(
                f'Column "{name}" is {ours} in {left.place}, but "{other}" is {theirs} in '
                f"{right.place}.\n{_cure(name)}"
            )
        # For the same reason, the data alone decides whether spellings are united.
        is_free = declared is None or (is_unit and kind == pa.string())
        is_canonical = is_free and name == left.unit and left.unites_spellings
        is_open = not is_canonical and declared is None
        # The parts of a unit after its id are told apart by their spelling.
        is_open_text = is_open and kind == pa.string() and not is_unit and ours == theirs
        beside_numbers = is_open and kind == pa.string() and theirs != pa.string()
        comparisons.append(
            _Comparison(name, kind, is_unit, is_canonical, is_open_text, beside_numbers)
        )
    first, second = (Keys(plan, comparisons) for plan in plans)
    return first, second


def _columns(side: Side) -> Columns:
    units, others = side.names[: side.units], side.names[side.units :]
    return Columns(next(iter(units), None), unit_per=tuple(units[1:]), items=tuple(others))


def _shared(ours: pa.DataType, theirs: pa.DataType) -> pa.DataType | None:
    """Return the type in which to compare two columns. No two numbers become one in it."""
    both = {ours, theirs}
    if len(both) == 1:
        return ours
    if pa.string() in both:
        (typed,) = both - {pa.string()}
        return pa.int64() if pa.types.is_signed_integer(typed) else typed
    is_number = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal
    are_numbers = all(any(test(kind) for test in is_number) for kind in both)
    return pa.int64() if are_numbers and any(map(pa.types.is_integer, both)) else None


def _joined(parts: Sequence[pa.Array]) -> pa.Array:
    return parts[0] if len(parts) == 1 else composite_id(parts)


def _cure(name: str) -> str:
    return f'Say how to match them, such as --type {name}:int (types={{"{name}": "int"}}).'
