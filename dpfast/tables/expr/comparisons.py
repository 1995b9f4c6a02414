"""Comparing two values, looking one up in a list, and choosing among several."""

from collections.abc import Callable, Sequence
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from dpfast.tables.arrays import from_numpy, scalar
from dpfast.tables.casts import exact
from dpfast.tables.casts.cells import CellReader, is_true, nulled, stripped
from dpfast.tables.casts.labels import text_form
from dpfast.tables.casts.timestamps import as_time, clock_of, is_temporal
from dpfast.tables.expr.function import NUMBER, TEXT, TIME, Type
from dpfast.tables.expr.times import aligned
from dpfast.tables.options import ReadOptions

TESTS: dict[str, Callable[..., pa.Array]] = {
    **{"==": pc.equal, "!=": pc.not_equal},
    **{"<": pc.less, "<=": pc.less_equal, ">": pc.greater, ">=": pc.greater_equal},
}


def compared(mark: str, kind: Type | None, a: pa.Array, b: pa.Array) -> pa.Array:
    test = TESTS[mark]
    if kind is NUMBER:
        return exact.compared(test, a, b)
    if kind is TEXT:
        return test(stripped(a), stripped(b))
    if kind is not TIME:
        return test(a, b)
    first, second = map(from_numpy, aligned(a, b))
    by_nanos = test(a.field("nanos"), b.field("nanos"))
    result = pc.if_else(pc.equal(first, second), by_nanos, test(first, second))
    return nulled(result, pc.or_(a.is_null(), b.is_null()))


def as_float32(numbers: pa.Array) -> pa.Array:
    """Round to the nearest float32. A number beyond that type's range stays as it is."""
    floats = exact.floats_of(numbers)
    near = floats.cast(pa.float32(), safe=False).cast(pa.float64())
    return pc.if_else(pc.or_(pc.is_inf(near), pc.equal(near, scalar(0.0))), floats, near)


def is_numeric(kind: pa.DataType) -> bool:
    checks = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
    return kind == exact.EXACT or any(check(kind) for check in checks)


def compared_columns(mark: str, a: pa.Array, b: pa.Array, reader: CellReader) -> pa.Array:
    """Compare cells when the expression does not say what they are. Each row decides alone."""
    if is_temporal(a.type) or is_temporal(b.type):
        return compared(mark, TIME, as_time(a, reader), as_time(b, reader))
    if is_numeric(a.type) and is_numeric(b.type):
        return compared(mark, NUMBER, exact.as_exact(a, reader), exact.as_exact(b, reader))
    first, second = stripped(text_form(a)), stripped(text_form(b))
    if mark in ("==", "!="):
        _refuse_other_spellings(first, second, reader)
        return TESTS[mark](first, second)
    lenient = reader.lenient()
    result = compared(mark, NUMBER, exact.as_exact(a, lenient), exact.as_exact(b, lenient))
    if lenient.skipped_rows is None:
        return result
    words = pc.invert(lenient.skipped_rows)
    lenient = reader.lenient()
    times = (as_time(nulled(cells, words), lenient) for cells in (first, second))
    result = pc.coalesce(result, compared(mark, TIME, *times))
    if lenient.skipped_rows is not None:
        pairs = pc.binary_join_element_wise(first, second, scalar('" and "'))
        reader.refuse_or_skip(
            nulled(pairs, pc.invert(lenient.skipped_rows)),
            pa.nulls(len(pairs)),
            "are not two numbers or two dates. To order text, write text(a) < text(b)",
        )
    return result


def _refuse_other_spellings(a: pa.Array, b: pa.Array, reader: CellReader) -> None:
    """Refuse cells whose text differs though they are one number or one time."""
    doubtful = pc.and_(pc.not_equal(a, b), pc.and_(*(pc.less(c, scalar(":")) for c in (a, b))))
    if not doubtful.true_count:  # numbers and ISO dates sort before ":"
        return
    a, b = (nulled(cells, pc.invert(is_true(doubtful))) for cells in (a, b))
    marks = reader.options.decimal or (",." if reader.decimal_mark_ambiguous else ".,")
    quiet = [
        CellReader(ReadOptions(skip_bad_values=True, decimal=mark, date_order="dmy"))
        for mark in marks
    ]
    numbers = (first_present([exact.as_exact(cells, each) for each in quiet]) for cells in (a, b))
    dated = pc.and_(*(pc.match_substring_regex(cells, r"^[0-9]{4}-[0-9]") for cells in (a, b)))
    times = (as_time(nulled(cells, pc.invert(dated)), quiet[0]) for cells in (a, b))
    reader.refuse(
        pc.coalesce(compared("==", NUMBER, *numbers), compared("==", TIME, *times)),
        pc.binary_join_element_wise(a, b, scalar('" and "')),
        "are one value, written in two ways",
        "Say how to compare them: number(a) = number(b), timestamp(a) = timestamp(b), or "
        "text(a) = text(b).",
    )


def is_among(kind: Type | None, cells: pa.Array, members: pa.Array) -> pa.Array:
    """Look each cell up in a set. Times among the members have no zone."""
    if kind is NUMBER:
        found = exact.is_among(cells, members)
    elif kind is TEXT:
        found = pc.is_in(stripped(cells), stripped(members))
    elif kind is TIME:
        whole = from_numpy(clock_of(cells).nanos == 0)
        found = pc.and_(pc.is_in(cells.field("micros"), members.field("micros")), whole)
    else:
        found = pc.is_in(cells, members)
    return nulled(found, cells.is_null())


def chosen(tests: Sequence[pa.Array], values: Sequence[pa.Array]) -> pa.Array:
    """Return the value of the first test that holds, or else the last value."""
    *choices, result = exact.alike(values)
    for test, value in zip(reversed(tests), reversed(choices), strict=True):
        result = pc.if_else(is_true(test), value, result)
    return result


def first_present(values: Sequence[pa.Array]) -> pa.Array:
    return chosen([value.is_valid() for value in values[:-1]], values)


def extreme(mark: str, kind: Type | None, values: Sequence[pa.Array]) -> pa.Array:
    """Return the least or the greatest of the values that are not missing."""

    def better(a: pa.Array, b: pa.Array) -> pa.Array:
        return chosen([pc.or_kleene(compared(mark, kind, a, b), b.is_null())], [a, b])

    return reduce(better, values)
