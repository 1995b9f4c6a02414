"""Computing expressions on rows that are public: constants, public tables and noisy results."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from dpfast.errors import DataError, ParameterError
from dpfast.tables.expr.function import DURATION, Type
from dpfast.tables.expr.terms import Checker
from dpfast.tables.options import Columns, ReadOptions
from dpfast.tables.source import open_source
from dpfast.tables.syntax import MAX_DEPTH, MAX_TERMS
from dpfast.tables.tree import Node, call, walk, written


def bounded(node: Node) -> Node:
    """Refuse an expression that is too large. A name in it stands for a whole expression."""
    level, terms = [node], 0
    for _ in range(MAX_DEPTH // 2):  # its text may have a bracket at each level
        level = [operand for each in level for operand in each.operands if operand.operands]
        terms += len(level)
        if not level:
            return node
        if terms > MAX_TERMS:
            break
    raise ParameterError(
        f"An expression may nest at most {MAX_DEPTH // 2} deep and have {MAX_TERMS:,} terms, "
        "with the columns of subqueries written out."
    )


def columns_in(*nodes: Node) -> list[str]:
    names = (str(each.value) for node in nodes for each in walk(node) if each.operator == "column")
    return list(dict.fromkeys(names))


def type_of(node: Node) -> Type | None:
    return Checker({}, ReadOptions()).type_of(node)


def check_types(node: Node, wanted: Type | None = None) -> None:
    if Checker({}, ReadOptions()).checked(node, wanted).kind is DURATION:
        raise ParameterError("A difference of two times needs a unit. Use DATE_DIFF(a, b, DAY).")


def all_of(tests: Sequence[Node]) -> str | None:
    return written(call("and", *tests) if len(tests) > 1 else tests[0]) if tests else None


def computed(
    data: Any,
    nodes: Sequence[Node],
    tests: Sequence[Node] = (),
    reading: ReadOptions | None = None,
) -> list[pa.Array]:
    """Return the expressions' values, in the rows that pass all the tests."""
    names = [f"value {index + 1} of the query" for index in range(len(nodes))]
    derive = tuple(zip(names, map(written, nodes), strict=True))
    options = replace(reading or ReadOptions(), derive=derive, where=all_of(tests))
    with open_source(data, Columns(keys=tuple(names)), options, threads=1) as source:
        batches = [batch.keys for batch in source.batches()]
        empty = [pa.nulls(0, kind) for kind in source.key_types]
    return [pa.concat_arrays(chunks) for chunks in zip(empty, *batches, strict=True)]


def one_row() -> pa.Table:
    return pa.table([pa.nulls(1)], ["nothing"])


def constant(node: Node) -> Any:
    """Return the value of an expression that has no column."""
    if node.operator == "literal":
        return node.value
    try:
        return computed(one_row(), [node])[0][0].as_py()
    except DataError as error:
        raise ParameterError(f"Cannot compute {written(node)}: {error}") from None


def substituted(node: Node, replacement: Callable[[Node], Node | None]) -> Node:
    """Replace the largest parts of an expression that have a replacement."""
    if (new := replacement(node)) is not None:
        return new
    return replace(node, operands=tuple(substituted(each, replacement) for each in node.operands))
