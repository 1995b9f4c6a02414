"""The text of an expression, parsed into a tree. Nothing in it is ever run as Python."""

import re
import unicodedata
from collections.abc import Callable
from functools import lru_cache

from dpfast.errors import ParameterError
from dpfast.parameters import MAX_DIGITS, checked_text
from dpfast.tables.tree import COMPARISONS, KEYWORDS, Node, call, column, literal

MAX_LENGTH = 10_000_000
MAX_TERMS = 10_000  # not counting the values listed after `in`
MAX_LISTED = 1_000_000
MAX_DEPTH = 100

_TOKEN = re.compile(
    r"""\s*+(?: (?P<quoted>`(?:[^`]++|``)++`)
    | (?P<text>'(?:[^']++|'')*+'|"(?:[^"]++|"")*+")
    | (?P<number>(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?)
    | (?P<word>[^\W\d]\w*+(?:\.[^\W\d]\w*+)*+)
    | (?P<mark><=|>=|==|!=|<>|[-+*/%<>=(),\[\]])
    | (?P<end>\Z) )""",
    re.VERBOSE,
)
_SYNONYMS = {"=": "==", "<>": "!=", "none": "null"}
_CONSTANTS = {"null": None, "true": True, "false": False}
_CLOSERS = {"(": ")", "[": "]"}
_OR, _AND, _NOT, _TEST, _SUM, _PRODUCT, _SIGN = range(7)
_STRENGTHS = {
    **{"or": _OR, "and": _AND, "+": _SUM, "-": _SUM},
    **dict.fromkeys((*COMPARISONS, "in", "not", "is"), _TEST),
    **dict.fromkeys("*/%", _PRODUCT),
}


def folded(name: str) -> str:
    """Return what all the spellings of one column's name share."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


@lru_cache(maxsize=32)  # a long list takes a second, and several steps read it
def parse(text: str) -> Node:
    if len(text) > MAX_LENGTH:
        raise ParameterError(f"An expression may have at most {MAX_LENGTH:,} characters.")
    parser = _Parser(checked_text(text, "An expression"))
    tree = parser.expression(_OR, 0)
    parser.expect("end")
    level = [tree]
    for _ in range(MAX_DEPTH):
        level = [operand for node in level for operand in node.operands if operand.operands]
    _check_depth(MAX_DEPTH + bool(level))
    return tree


def _check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise ParameterError(
            f"An expression may nest at most {MAX_DEPTH} deep. Give a part of it a name with "
            "--derive (derive=)."
        )


class _Parser:
    """Precedence climbing. `kind` is the next token: a mark, a keyword, or the name of a class."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.kind = self.token = ""
        self.start = self.end = self.terms = self.listed = self.repeated = 0
        self.advance()

    def advance(self) -> str:
        passed, self.start = self.token, self.end
        found = _TOKEN.match(self.text, self.end)
        if found is None:
            raise self.error()
        self.kind, self.end = str(found.lastgroup), found.end()
        self.token = found[self.kind]
        if self.kind == "mark" or (self.kind == "word" and self.token.lower() in KEYWORDS):
            self.kind = self.token = _SYNONYMS.get(self.token.lower(), self.token.lower())
        return passed

    def accept(self, kind: str) -> bool:
        found = self.kind == kind
        if found:
            self.advance()
        return found

    def expect(self, kind: str) -> None:
        if not self.accept(kind):
            raise self.error()

    def error(self) -> ParameterError:
        rest = self.text[self.start : self.start + 30].strip()
        return ParameterError(
            f"Cannot read the expression {self.text[:100]!r} at {repr(rest) if rest else 'its end'}"
            ".\nWrite it like: price * quantity > 0 and country != 'UK'. "
            "Put a name with spaces or marks in backticks: `Time spent (minutes)`."
        )

    def count(self, terms: int = 0, listed: int = 0, repeated: int = 0) -> None:
        self.terms += terms
        self.listed += listed
        self.repeated += repeated
        if self.terms > MAX_TERMS or self.repeated > MAX_LENGTH:
            raise ParameterError(
                f"An expression may have at most {MAX_TERMS:,} terms, where b counts twice in "
                "a < b < c. Give a part of it a name with --derive (derive=). "
                "To test for many values, write x in (a, b, ...)."
            )
        if self.listed > MAX_LISTED:
            raise ParameterError(f"An expression may list at most {MAX_LISTED:,} values.")

    def size(self) -> tuple[int, int, int]:
        return self.terms, self.listed, self.start + self.repeated

    def expression(self, weakest: int, depth: int) -> Node:
        _check_depth(depth)
        self.count(terms=1)
        left = self.operand(weakest, depth)
        while (strength := _STRENGTHS.get(self.kind, -1)) >= weakest:
            if strength == _TEST:
                left = self.test(left, depth)
            elif strength in (_OR, _AND):
                joiner, parts = self.kind, [left]
                while self.accept(joiner):
                    parts.append(self.expression(strength + 1, depth + 1))
                left = call(joiner, *parts)
            else:
                left = call(self.advance(), left, self.expression(strength + 1, depth + 1))
        return left

    def test(self, left: Node, depth: int) -> Node:
        links = []
        while self.kind in COMPARISONS:  # a < b < c
            mark, before = self.advance(), self.size()
            right = self.expression(_SUM, depth + 1)
            if self.kind in COMPARISONS:  # the tree holds it twice
                self.count(*(now - then for now, then in zip(self.size(), before, strict=True)))
            links.append(call(mark, left, right))
            left = right
        if links:
            node, inverted = links[0] if len(links) == 1 else call("and", *links), False
        elif self.accept("is"):
            node, inverted = call("is_null", left), self.accept("not")
            self.expect("null")
        else:
            inverted = self.accept("not")
            self.expect("in")
            if self.kind in _CLOSERS:
                members = self.several(_CLOSERS[self.advance()], lambda: self.member(depth))
            else:
                members = [self.expression(_SUM, depth + 1)]
            node = call("in", left, *members)
        if _STRENGTHS.get(self.kind) == _TEST:
            raise self.error()
        return call("not", node) if inverted else node

    def member(self, depth: int) -> Node:
        terms = self.terms
        node = self.expression(_OR, depth + 1)
        if node.operator == "literal":
            self.count(terms=terms - self.terms, listed=1)
        return node

    def several(self, closer: str, item: Callable[[], Node]) -> list[Node]:
        items = []
        while not self.accept(closer):
            items.append(item())
            if self.kind != closer:
                self.expect(",")
        return items

    def operand(self, weakest: int, depth: int) -> Node:
        kind = self.kind
        if kind == "not" and weakest <= _NOT:
            return call(self.advance(), self.expression(_NOT, depth + 1))
        if kind not in ("(", "-", "quoted", "text", "number", "word", *_CONSTANTS):
            raise self.error()
        token = self.advance()
        if kind == "(":
            inner = self.expression(_OR, depth + 1)
            self.expect(")")
            return inner
        if kind == "-":
            return negated(self.expression(_SIGN, depth + 1))
        if kind in ("quoted", "text"):
            content = token[1:-1].replace(token[0] * 2, token[0])
            return column(content) if kind == "quoted" else literal(content)
        if kind == "number":
            return literal(number_in(token))
        if kind in _CONSTANTS:
            return literal(_CONSTANTS[kind])
        if self.accept("("):
            return call(token.lower(), *self.several(")", lambda: self.expression(_OR, depth + 1)))
        return column(token)


def number_in(digits: str) -> int | float:
    if len(digits) > MAX_DIGITS:
        raise ParameterError(f"A number may have at most {MAX_DIGITS:,} digits.")
    return int(digits) if digits.isdigit() and len(digits) <= 76 else float(digits)


def negated(node: Node) -> Node:
    value = node.value
    if node.operator == "literal" and isinstance(value, int | float) and type(value) is not bool:
        return literal(-value)
    return call("negate", node)
