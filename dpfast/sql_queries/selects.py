"""The clauses of one SELECT: its list, GROUP BY, and its choice of rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from sqlglot import exp

from dpfast.errors import ParameterError
from dpfast.sql_queries.aggregates import Aggregate, aggregate_of
from dpfast.sql_queries.parsing import only, shown, unsupported
from dpfast.sql_queries.results import Order, RowSelection, is_released, released
from dpfast.sql_queries.scalars import Translator, path_of, unbracketed
from dpfast.sql_queries.scopes import Scope, Source, merged
from dpfast.tables.syntax import folded
from dpfast.tables.tree import Node, walk

MAX_COLUMNS = 10_000  # as in BigQuery


@dataclass
class Aggregates:
    """Collects a SELECT's aggregates. One that is written twice is measured once."""

    scope: Scope
    found: dict[Aggregate, Node] = field(default_factory=dict)

    def __call__(self, node: exp.Expr) -> Node:
        aggregate = aggregate_of(node, Translator(self.scope.resolve))
        return self.found.setdefault(aggregate, released(len(self.found)))


def select_list(items: Sequence[exp.Expr], scope: Scope, translate: Translator) -> Source:
    """An item that has no name gets the name ""."""
    parts, count = [], 0
    for item in items:
        if isinstance(item, exp.Star) or (isinstance(item, exp.Column) and item.is_star):
            parts.append(_star(item, scope, translate))
        else:
            value = item.this if isinstance(item, exp.Alias) else item
            name = item.alias or "".join(path_of(unbracketed(value))[-1:])
            parts.append(Source(named=((name, translate(value)),)))
        count += len(parts[-1].named) + len(parts[-1].stars)
        if count > MAX_COLUMNS:
            raise ParameterError(f"A SELECT may list at most {MAX_COLUMNS:,} columns, with its *.")
    return merged(parts)


def _star(item: exp.Expr, scope: Scope, translate: Translator) -> Source:
    star, source = item, scope.everything
    if isinstance(item, exp.Column):
        only(item, "this", "table")
        found = scope.source(item.table)
        if found is None:
            raise ParameterError(f"There is no table {item.table} in FROM.")
        star, source = item.this, found
    only(star, "except_", "except", "replace")
    left_out = [each.name for each in star.args.get("except_") or star.args.get("except") or ()]
    changed = select_list(star.args.get("replace") or (), scope, translate)
    # A misspelt name would leave the real column as it was.
    for clause, names in (("EXCEPT", left_out), ("REPLACE", [name for name, _ in changed.named])):
        for name in names:
            if not source.may_have(name):
                raise ParameterError(
                    f"* {clause} names {name or 'nothing'}, which is not a column of *. Name each "
                    "column once, as in * EXCEPT (a) REPLACE (2 * b AS b)."
                )
        source = source.without(names)
    return merged([source, changed])


def _listed(node: exp.Expr, listed: Source, clause: str) -> Node | None:
    """Return the item of the SELECT list that a position or an alias means, if it is one."""
    if isinstance(node, exp.Literal):
        if not node.is_int or not 1 <= int(node.this) <= len(listed.named) or listed.stars:
            raise ParameterError(f"{clause} {shown(node)} is not a position in the SELECT list.")
        return listed.named[int(node.this) - 1][1]
    return _aliased(path_of(node), listed)


def _aliased(path: Sequence[str], listed: Source) -> Node | None:
    found = {node for name, node in listed.named if [folded(name)] == list(map(folded, path))}
    if len(found) > 1:
        raise ParameterError(f"The SELECT list has several columns named {path[0]}.")
    return next(iter(found), None)


def group_keys(group: exp.Expr | None, listed: Source, scope: Scope) -> list[Node]:
    if group is None:
        return []
    only(group, "expressions", "all")
    if group.args.get("all"):
        return [
            node
            for _, node in listed.named
            if not _aggregates(node) and any(each.operator == "column" for each in walk(node))
        ]
    keys = []
    for item in group.expressions:
        if isinstance(item, exp.Tuple) and not item.expressions:
            continue
        keys.append(_listed(item, listed, "GROUP BY") or Translator(scope.resolve)(item))
        if _aggregates(keys[-1]):
            raise ParameterError(f"GROUP BY {shown(item)} names an aggregate.")
    return keys


def _aggregates(node: Node) -> bool:
    return any(map(is_released, walk(node)))


def step_of(
    select: exp.Expr,
    listed: Source,
    scope: Scope,
    aggregate: Callable[[exp.Expr], Node] | None = None,
) -> RowSelection:
    """Read HAVING, ORDER BY and LIMIT, in which the SELECT list's names come first."""
    translate = Translator(lambda path: _aliased(path, listed) or scope.resolve(path), aggregate)
    having, order = select.args.get("having"), select.args.get("order")
    orders = []
    for item in order.expressions if order else ():
        only(item, "this", "desc", "nulls_first")
        value = _listed(item.this, listed, "ORDER BY") or translate(item.this)
        orders.append(Order(value, bool(item.args.get("desc")), bool(item.args.get("nulls_first"))))
    test = translate(having.this) if having else None
    return RowSelection(test, tuple(orders), _count(select, "offset") or 0, _count(select, "limit"))


def _count(select: exp.Expr, clause: str) -> int | None:
    node = select.args.get(clause)
    if node is None:
        return None
    only(node, "expression")
    if not isinstance(node.expression, exp.Literal) or not node.expression.is_int:
        raise unsupported(node, f"{clause} with anything but a whole number")
    return min(int(node.expression.this), 2**62)
