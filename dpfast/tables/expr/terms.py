"""Checks an expression's types, and makes it a term that is ready to compute. Needs no data.

A column has no type of its own: it is read as whatever stands beside it needs.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from dpfast.errors import DataError, ParameterError
from dpfast.tables.arrays import texts
from dpfast.tables.casts.cells import CellReader
from dpfast.tables.expr import arithmetic, strings, times
from dpfast.tables.expr.conversions import converted
from dpfast.tables.expr.function import (
    DATE,
    DURATION,
    NUMBER,
    QUOTED,
    TEXT,
    TIME,
    TRUTH,
    WHOLE,
    Function,
    Type,
)
from dpfast.tables.expr.literals import (
    has_zone,
    is_dated,
    is_fine,
    literal_cells,
    literal_type,
    mismatch,
    shown,
)
from dpfast.tables.options import TIME_COUNTS, ReadOptions
from dpfast.tables.tree import COMPARISONS, Node, call, literal

MAX_CHAIN = 150  # the nesting of an expression, with that of the derived columns that it uses

FUNCTIONS = {
    **arithmetic.FUNCTIONS,
    **strings.FUNCTIONS,
    **times.FUNCTIONS,
    "and": Function(lambda *tests: reduce(pc.and_kleene, tests), (TRUTH,), TRUTH, repeats=True),
    "or": Function(lambda *tests: reduce(pc.or_kleene, tests), (TRUTH,), TRUTH, repeats=True),
    "not": Function(pc.invert, (TRUTH,), TRUTH),
}
CONVERSIONS = {
    **{"number": NUMBER, "text": TEXT, "bool": TRUTH, "timestamp": TIME},
    **{"try_number": NUMBER, "try_bool": TRUTH, "try_timestamp": TIME},
    **dict.fromkeys(TIME_COUNTS, TIME),
}
CHOICES = ("if", "coalesce", "least", "greatest")
_NULL = literal(None)
_PYTHON_TYPES = {QUOTED: str, WHOLE: int}


@dataclass(frozen=True)
class Term:
    """A Node whose operands have the types that it needs. `kind` is None for unconverted cells."""

    operator: str
    kind: Type | None
    operands: tuple["Term", ...] = ()
    value: Any = None
    is_integer: bool = False  # of a literal


class Checker:
    """Makes terms. Each derived column gets one for each type that it is read as."""

    def __init__(self, derived: Mapping[str, Node], options: ReadOptions) -> None:
        self.derived = derived
        self.terms: dict[tuple[str, Type | None], Term] = {}
        self._options = options
        self._types: dict[str, Type | None] = {}
        self._heights: dict[str, int] = {}

    def checked(self, node: Node, wanted: Type | None) -> Term:
        self._height(node, (), 0)
        return self._term(node, wanted)

    def _height(self, node: Node, within: tuple[str, ...], depth: int) -> int:
        height, name = 0, str(node.value)
        if depth <= MAX_CHAIN and node.operator == "derived":
            if name in within:
                raise ParameterError(f"The derived columns {', '.join(within)} need each other.")
            if name not in self._heights:
                self._heights[name] = self._height(self.derived[name], (*within, name), depth + 1)
            height = 1 + self._heights[name]
        elif depth <= MAX_CHAIN:
            for operand in node.operands:
                height = max(height, 1 + self._height(operand, within, depth + 1))
        if depth + height > MAX_CHAIN:
            raise ParameterError(
                f"Derived columns may nest at most {MAX_CHAIN} deep, counting each operation and "
                "each column that uses another. Shorten the chain."
            )
        return height

    def type_of(self, node: Node) -> Type | None:
        """Return the type that an expression's text gives it, if any."""
        name = node.operator
        if name in ("column", "derived") and self._is_time(str(node.value)):
            return TIME
        if name == "derived":
            if node.value not in self._types:
                self._types[str(node.value)] = self.type_of(self.derived[str(node.value)])
            return self._types[str(node.value)]
        if name == "column":
            return None
        if name == "literal":
            return literal_type(node)
        if name in (*COMPARISONS, "in", "is_null"):
            return TRUTH
        if name in CHOICES:
            return self._shared(_values(node))
        if name == "-":
            found = {self.type_of(operand) for operand in node.operands}
            return DURATION if found & {DATE, TIME, TEXT} else NUMBER if found != {None} else None
        if name not in FUNCTIONS and name not in CONVERSIONS:
            known = {*FUNCTIONS, *CONVERSIONS, *CHOICES} - {"and", "or", "not", "negate"}
            raise ParameterError(
                f"There is no function {name!r}. There are: "
                f"{', '.join(sorted(filter(str.isidentifier, known)))}.\n"
                "Put a column's name in backticks if it has spaces or marks."
            )
        return CONVERSIONS.get(name) or FUNCTIONS[name].result

    def _is_time(self, name: str) -> bool:
        return self._options.time_count(name) is not None

    def _shared(self, nodes: Sequence[Node]) -> Type | None:
        found = {self.type_of(node) for node in nodes}
        return next((k for k in (TIME, DATE, DURATION, NUMBER, TEXT, TRUTH) if k in found), None)

    def _term(self, node: Node, wanted: Type | None) -> Term:
        name, found = node.operator, self.type_of(node)
        if name == "literal":
            kind = wanted or found
            is_integer = not isinstance(node.value, float)
            return Term("literal", kind, (), literal_cells([node], kind), is_integer)
        if name in CHOICES and found is TEXT and wanted in (DATE, TIME):
            found = wanted  # its quoted values are dates
        if wanted is not None and found is not None and found is not wanted:
            if (found, wanted) not in ((TRUTH, NUMBER), (DATE, TIME)):
                raise mismatch(node, found, wanted)
            return Term("convert", wanted, (self._term(node, found),), shown(node))
        kind = wanted or found
        if name == "column":
            return Term(name, kind, value=node.value)
        if name == "derived":
            key = str(node.value), kind
            if key not in self.terms:
                counted = self._is_time(key[0])
                self.terms[key] = self._term(self.derived[key[0]], None if counted else kind)
            return Term(name, kind, value=node.value)
        if name in (*COMPARISONS, "in"):
            return self._comparison(node)
        if name in CHOICES:
            return self._choice(node, kind)
        if name == "is_null" or name in CONVERSIONS:
            _check_count(node, 1, 1)
            return Term(name, kind, (self._term(node.operands[0], None),), shown(node.operands[0]))
        if name == "not" and node.operands and _lists_null(node.operands[0]):
            raise ParameterError(
                f"{shown(node)} is never true. Leave out null: a missing value passes neither "
                "in nor not in."
            )
        if name == "-" and kind is DURATION:
            name = "time_between"
        elif name == "-" and kind is not None and kind is not NUMBER:
            raise mismatch(node, NUMBER, kind)
        return self._call(node, name)

    def _call(self, node: Node, name: str) -> Term:
        function, count = FUNCTIONS[name], len(FUNCTIONS[name].operands)
        _check_count(node, count - function.optional, None if function.repeats else count)
        operands, constants = [], []
        for index, operand in enumerate(node.operands):
            kind = function.operands[min(index, count - 1)]
            if kind not in (QUOTED, WHOLE):
                operands.append(self._term(operand, kind))
            elif operand.operator == "literal" and type(operand.value) is _PYTHON_TYPES[kind]:
                constants.append(operand.value)
            else:
                raise ParameterError(f"{name} needs {kind.value} in place of {shown(operand)}.")
        if QUOTED in function.operands:  # try the pattern or zone
            cell = converted(texts(["2024-01-31"]), function.operands[0], CellReader(self._options))
            try:
                function.compute(cell, *constants)
            except (pa.ArrowInvalid, DataError) as error:
                raise ParameterError(f"Cannot use {shown(node)}: {error}") from None
        return Term(name, function.result, tuple(operands), tuple(constants))

    def _choice(self, node: Node, kind: Type | None) -> Term:
        _check_count(node, 3 if node.operator == "if" else 2, None)
        if node.operator == "if" and len(node.operands) % 2 == 0:
            raise ParameterError("if takes pairs of a test and a value, and then one last value.")
        if node.operator in ("least", "greatest"):
            kind = kind or NUMBER
        tests = node.operands[:-1:2] if node.operator == "if" else ()
        operands = [self._term(test, TRUTH) for test in tests]
        operands += [self._term(value, kind) for value in _values(node)]
        return Term(node.operator, kind, tuple(operands), len(tests))

    def _comparison(self, node: Node) -> Term:
        _check_count(node, 2, None)
        left, *members = node.operands
        if _lists_null(node) and (known := [each for each in members if each != _NULL]):
            # As in SQL, a value that is not listed might be the missing one.
            return self._term(call("or", call("in", left, *known), _NULL), TRUTH)
        literals = [operand for operand in node.operands if operand.operator == "literal"]
        if any(operand.value is None for operand in literals):
            raise ParameterError(f"{shown(node)} is never true. Write: x is null.")
        kind = self._shared(node.operands)
        is_open = any(self.type_of(operand) is None for operand in node.operands)
        dated = kind is TEXT and is_open and literals
        if kind is DATE or (dated and all(map(is_dated, literals))):
            kind = TIME
        if kind is DURATION:
            raise ParameterError(f"In {shown(node)}, give a unit, as in days(b - a) > 3.")
        if node.operator != "in":
            pair = [left, members[0]]
            if kind is TIME and any(has_zone(operand) for operand in literals):
                pair = [call("in_zone", operand, literal("UTC")) for operand in pair]
            terms = tuple(self._term(operand, kind) for operand in pair)
            return Term(node.operator, TRUTH, terms, shown(node))
        listed: list[Node] = []
        others: list[Node] = []
        for member in members:
            simple = member.operator == "literal" and not (kind is TIME and is_fine(member))
            (listed if simple else others).append(member)
        tests = [self._comparison(call("==", left, other)) for other in others]
        if listed:
            tests.append(Term("in", TRUTH, (self._term(left, kind),), literal_cells(listed, kind)))
        return tests[0] if len(tests) == 1 else Term("or", TRUTH, tuple(tests), ())


def _lists_null(node: Node) -> bool:
    members = node.operands[1:] if node.operator == "in" else ()
    return any(each.operator == "literal" and each.value is None for each in members)


def _values(choice: Node) -> tuple[Node, ...]:
    operands = choice.operands
    return (*operands[1::2], *operands[-1:]) if choice.operator == "if" else operands


def _check_count(node: Node, least: int, most: int | None) -> None:
    count = len(node.operands)
    if count < least or count > (most or count):
        wanted = least if least == most else f"{least} or {most or 'more'}"
        raise ParameterError(f"{node.operator} takes {wanted} value(s), not {count}.")
