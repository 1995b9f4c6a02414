"""An expression as a tree, and the tree as text."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass

Value = str | int | float | bool | None
KEYWORDS = ("and", "or", "not", "in", "is", "null", "none", "true", "false")
COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
_BINARY = ("+", "-", "*", "/", "%", "and", "or", *COMPARISONS)
_UNARY = {"not": "not {}", "negate": "-{}", "is_null": "{} is null"}
_INFIX = (*_BINARY, *_UNARY, "in")


@dataclass(frozen=True)
class Node:
    """A "column", "derived" column or "literal" with its value, or a function with its operands."""

    operator: str
    operands: tuple["Node", ...] = ()
    value: Value = None

    def __str__(self) -> str:
        """Return the canonical text, which identifies a query. It must never change."""
        if self.operator == "column":
            return "`" + str(self.value).replace("`", "``") + "`"
        if self.operator == "literal":
            return json.dumps(self.value, ensure_ascii=False)
        if self.operator in _BINARY:
            return "(" + f" {self.operator} ".join(map(str, self.operands)) + ")"
        return f"{self.operator}({', '.join(map(str, self.operands))})"


def column(name: str) -> Node:
    return Node("column", value=name)


def literal(value: Value) -> Node:
    return Node("literal", value=value)


def call(operator: str, *operands: Node) -> Node:
    return Node(operator, operands)


def walk(node: Node) -> Iterator[Node]:
    yield node
    for operand in node.operands:
        yield from walk(operand)


def written(node: Node) -> str:
    """Return text that `parse` reads as this tree."""
    name, value = node.operator, node.value
    if name in ("column", "derived"):
        bare = re.fullmatch(r"[A-Za-z_]\w*(\.[A-Za-z_]\w*)*", str(value), re.ASCII)
        is_bare = bare and str(value).lower() not in KEYWORDS
        return str(value) if is_bare else str(column(str(value)))
    if name == "literal":
        if isinstance(value, str):
            return "'" + value.replace("'", "''") + "'"
        return str(node).replace("Infinity", "1e999")
    if name not in _INFIX:
        return f"{name}({', '.join(map(written, node.operands))})"
    parts = [f"({written(o)})" if o.operator in _INFIX else written(o) for o in node.operands]
    if name == "in":
        return f"{parts[0]} in ({', '.join(parts[1:])})"
    return _UNARY[name].format(*parts) if name in _UNARY else f" {name} ".join(parts)
