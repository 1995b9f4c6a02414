"""What FROM and WHERE describe: a first table, the tables joined to it, and filters."""

import math
from dataclasses import dataclass, replace

from sqlglot import exp

from dpfast.errors import ParameterError
from dpfast.sql_queries.functions import NULL
from dpfast.sql_queries.parsing import only, shown, unsupported
from dpfast.sql_queries.rows import columns_in
from dpfast.sql_queries.scalars import MAX_GENERATED, Translator
from dpfast.sql_queries.scopes import Scope, Source, TableReference, merged, origin
from dpfast.tables.syntax import folded
from dpfast.tables.tree import Node, call, literal

_Pairs = tuple[tuple[Node, Node], ...]


@dataclass(frozen=True)
class Link:
    """A joined table. `side` is "" for an inner join, or the side whose rows are all kept."""

    table: TableReference
    on: _Pairs
    side: str
    filters: tuple[Node, ...] = ()  # of this table, before matching

    @property
    def copies(self) -> int:
        """The most rows that a list in the query makes of one row."""
        length, repeats = self.table.listed
        matched = {right for _, right in self.on if right.operator == "column"}
        return max(1, repeats if len(matched) >= max(1, len(self.table.distinct)) else length)


@dataclass(frozen=True)
class Relation:
    base: TableReference
    scope: Scope
    links: tuple[Link, ...] = ()
    filters: tuple[Node, ...] = ()
    outer_filters: tuple[Node, ...] = ()  # those that follow a RIGHT JOIN

    @property
    def tables(self) -> list[TableReference]:
        return [self.base, *(link.table for link in self.links)]

    @property
    def is_public(self) -> bool:
        return all(table.is_public for table in self.tables)

    def holds(self, node: Node) -> bool:
        """Say whether an expression reads this relation's columns and no others."""
        numbers = tables_in(node)
        return bool(numbers) and numbers <= {table.number for table in self.tables}

    def where(self, tests: list[Node]) -> "Relation":
        outer = tests if any(link.side == "RIGHT" for link in self.links) else []
        return replace(
            self, filters=(*self.filters, *tests), outer_filters=(*self.outer_filters, *outer)
        )


def tables_in(node: Node) -> set[int]:
    return {origin(name)[0] for name in columns_in(node)}


def conjuncts(test: Node) -> list[Node]:
    if test.operator != "and":
        return [test]
    return [part for operand in test.operands for part in conjuncts(operand)]


def joined(left: Relation, right: Relation, join: exp.Join) -> Relation:
    only(join, "this", "on", "using", "side", "kind")
    # Only a list in the query may be crossed: with a table, the rows could grow without limit.
    is_crossed = join.kind == "CROSS" and isinstance(join.this, exp.Unnest)
    if join.side == "FULL" or not (is_crossed or join.kind in ("", "INNER", "OUTER")):
        raise unsupported(
            join, f"{join.side or join.kind} JOIN", "Write an inner or left JOIN with ON or USING."
        )
    aliases = [folded(s.alias) for s in (*left.scope.sources, *right.scope.sources) if s.alias]
    if len(set(aliases)) < len(aliases):
        raise ParameterError(f"Two tables have one name in {shown(join)}. Give one an alias.")
    using = [name.name for name in join.args.get("using") or ()]
    pairs = [(left.scope.resolve([name]), right.scope.resolve([name])) for name in using]
    others = []
    if join.args.get("on"):
        both = _together(left.scope, right.scope, [])
        for test in conjuncts(Translator(both.resolve)(join.args["on"])):
            orders = (test.operands, test.operands[::-1]) if test.operator == "==" else ()
            pair = [(a, b) for a, b in orders if left.holds(a) and right.holds(b)]
            pairs += pair
            others += [] if pair else [test]
    if is_crossed:
        pairs.append((literal(1), literal(1)))
    if not pairs:
        raise ParameterError(
            f"{shown(join)} is not supported: a join must equate a column of each side, and "
            "between private tables their privacy units."
        )
    # The first table must be private, and it is never the side that may lack a match.
    side, first, second = join.side, left, right
    swaps = (left.is_public and not right.is_public) or (
        side == "RIGHT" and (left.is_public or not right.is_public)
    )
    if swaps:
        first, second = right, left
        side = {"LEFT": "RIGHT", "RIGHT": "LEFT"}.get(side, "")
        pairs = [(b, a) for a, b in pairs]
    shared = [(name, a) for name, (a, _) in zip(using, pairs, strict=False)]
    inner = _null_unless_matched(second.scope, pairs[0][1]) if side == "LEFT" else second.scope
    scopes = (inner, first.scope) if swaps else (first.scope, inner)
    linked = _linked(first, second, tuple(pairs), side, others, join)
    if math.prod(link.copies for link in linked.links) > MAX_GENERATED:
        raise ParameterError(
            f"The joins to UNNEST may make at most {MAX_GENERATED:,} copies of a row in all. "
            "Use fewer or shorter lists."
        )
    return replace(linked, scope=_together(*scopes, shared))


def _linked(
    first: Relation, second: Relation, on: _Pairs, side: str, others: list[Node], join: exp.Join
) -> Relation:
    if second.links and (side or any(tables_in(b) != {second.base.number} for _, b in on)):
        raise unsupported(join, "This join to another join", "Join one table at a time.")
    if side == "LEFT":
        if not all(map(second.holds, others)):
            raise unsupported(
                join,
                "This condition of an outer join",
                "Besides equalities, it may test only the table that can lack a match.",
            )
        link = Link(second.base, on, side, (*second.filters, *others))
        return replace(first, links=(*first.links, link))
    if side and others:
        raise unsupported(join, "A RIGHT JOIN on more than equalities", "Move the rest to WHERE.")
    # A public row with no match has no unit, so RIGHT JOIN can only add groups, never rows.
    outer = second.filters if side else second.outer_filters
    return replace(
        first,
        links=(*first.links, Link(second.base, on, side), *second.links),
        filters=(*first.filters, *second.filters, *others),
        outer_filters=(*first.outer_filters, *outer),
    )


def _null_unless_matched(scope: Scope, key: Node) -> Scope:
    """A subquery's computed columns are worked out after the join, so they need this guard."""

    def guarded(source: Source) -> Source:
        def value(node: Node) -> Node:
            return node if node.operator == "column" else call("if", missing, NULL, node)

        return replace(source, named=tuple((name, value(node)) for name, node in source.named))

    if key.operator != "column" and any(
        node.operator != "column" for _, node in scope.everything.named if node != key
    ):
        raise ParameterError(
            "An outer join on a computed value, to a subquery that computes other columns, is "
            "not supported. Compute them after the join."
        )
    missing = call("is_null", key)
    return Scope(tuple(map(guarded, scope.sources)), guarded(scope.everything))


def _together(left: Scope, right: Scope, shared: list[tuple[str, Node]]) -> Scope:
    rest = merged([left.everything, right.everything]).without(name for name, _ in shared)
    return Scope((*left.sources, *right.sources), merged([Source(named=tuple(shared)), rest]))
