"""A query's tree, from its tables up to its private SELECT and whatever selects from that."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa
from sqlglot import exp

from dpfast.errors import ParameterError
from dpfast.sql_queries.aggregates import Aggregate
from dpfast.sql_queries.options import PrivacyOptions, privacy_options, value_of
from dpfast.sql_queries.parsing import CLAUSE, MAX_TABLES, function_name, only, unsupported
from dpfast.sql_queries.relations import Relation, conjuncts, joined
from dpfast.sql_queries.results import RowSelection
from dpfast.sql_queries.rows import computed, substituted
from dpfast.sql_queries.scalars import Translator, array_items, path_of
from dpfast.sql_queries.scopes import Scope, Source, TableReference, origin, scope_of
from dpfast.sql_queries.selects import Aggregates, group_keys, select_list, step_of
from dpfast.tables.casts.cells import ARROW_REFUSALS
from dpfast.tables.casts.matching import distinct_rows
from dpfast.tables.options import ReadOptions
from dpfast.tables.syntax import folded
from dpfast.tables.tree import Node, column

MAX_SELECTS = 64
_Named = Mapping[str, tuple[exp.Expr, Any]]  # each WITH query, and those that it may use
_CLAUSES = ("expressions", "from_", "from", "with_", "with", "joins", "where")


@dataclass(frozen=True)
class PrivateSelect:
    """Its `scope` and `steps` are in terms of aggregates and of the expressions in `keys`."""

    options: PrivacyOptions
    rows: Relation
    keys: tuple[Node, ...]
    aggregates: Mapping[Aggregate, Node]
    scope: Scope
    steps: tuple[RowSelection, ...]


class QueryReader:
    def __init__(
        self, private: Mapping[str, Any], public: Mapping[str, Any], reading: ReadOptions
    ) -> None:
        self._given = {folded(name): (name, data, False) for name, data in private.items()}
        self._given |= {folded(name): (name, data, True) for name, data in public.items()}
        if len(self._given) < len(private) + len(public):
            raise ParameterError("Two of the tables have one name. Rename one.")
        self._reading = reading
        self._names: tuple[str, ...] = ()
        self._tables = self._selects = 0

    def read(self, tree: exp.Expr) -> PrivateSelect:
        paths = (".".join(path_of(node)) for node in tree.find_all(exp.Column, exp.Dot))
        names = [*paths, *(name.name for name in tree.find_all(exp.Identifier))]
        self._names = tuple({folded(name): name for name in names if name.strip()}.values())
        result = self._query(tree, {})
        if not isinstance(result, PrivateSelect):
            raise ParameterError(f"Only private queries run. The result must come from {CLAUSE}.")
        return result

    def _query(self, node: exp.Expr, named: _Named) -> Relation | PrivateSelect:
        self._selects += 1
        if self._selects > MAX_SELECTS:
            raise ParameterError(f"A query may use at most {MAX_SELECTS} subqueries.")
        if isinstance(node, exp.Subquery):
            only(node, "this", "alias")
            return self._query(node.this, named)
        if not isinstance(node, exp.Select):
            raise unsupported(node)
        if definitions := node.args.get("with_") or node.args.get("with"):
            only(definitions, "expressions")
            for each in definitions.expressions:
                only(each, "this", "alias")
                named = {**named, folded(_alias(each)): (each.this, named)}
        source = node.args.get("from_") or node.args.get("from")
        if source is None:
            raise unsupported(node, "SELECT without FROM")
        rows = self._from(source.this, node.args.get("joins"), named)
        is_private = bool(node.expressions) and function_name(node.expressions[0]) == CLAUSE
        tests = []
        if where := node.args.get("where"):
            tests = conjuncts(Translator(rows.scope.resolve)(where.this))
        if isinstance(rows, PrivateSelect):
            only(node, *_CLAUSES, "order", "limit", "offset")
            listed = select_list(node.expressions, rows.scope, Translator(rows.scope.resolve))
            steps = (*rows.steps, *map(RowSelection, tests), step_of(node, listed, rows.scope))
            return replace(rows, scope=scope_of(listed), steps=steps)
        return (_private if is_private else self._row_by_row)(node, rows.where(tests))

    def _row_by_row(self, node: exp.Expr, rows: Relation) -> Relation:
        if not rows.is_public and (merging := node.args.get("distinct") or node.args.get("group")):
            what = "DISTINCT" if isinstance(merging, exp.Distinct) else "GROUP BY"
            cure = "A subquery of private rows works row by row. Public groups need a public table."
            raise unsupported(node, f"{what} on a private table", cure)
        only(node, *_CLAUSES, "distinct", "group")
        listed = select_list(node.expressions, rows.scope, Translator(rows.scope.resolve))
        if not node.args.get("distinct") and not node.args.get("group"):
            return replace(rows, scope=scope_of(listed.without_repeats()))
        values = [value for _, value in listed.named]
        if group := node.args.get("group"):
            if set(group_keys(group, listed, rows.scope)) != set(values):
                raise unsupported(group, "GROUP BY on other columns than a subquery selects")
        else:
            only(node.args["distinct"])
        if listed.stars or rows.links:
            raise unsupported(node, "SELECT DISTINCT with * or a join")

        def load() -> pa.Table:
            values_, tests = (list(map(own_columns, nodes)) for nodes in (values, rows.filters))
            arrays = computed(rows.base.data, values_, tests, rows.base.reading)
            return distinct_rows(pa.table(arrays, names))

        names = [f"column {index + 1}" for index in range(len(values))]
        table = self._table(rows.base.name, load, True)
        table.distinct, table.listed = tuple(names), (rows.base.listed[0], 1)
        pairs = zip(listed.named, map(table.column, names), strict=True)
        return Relation(table, scope_of(Source(named=tuple((n, c) for (n, _), c in pairs))))

    def _from(self, first: exp.Expr, joins: Any, named: _Named) -> Relation | PrivateSelect:
        rows = self._item(first, named)
        for join in joins or ():
            other = self._item(join.this, named)
            if isinstance(rows, PrivateSelect) or isinstance(other, PrivateSelect):
                raise unsupported(join, "A join to a private query's result")
            rows = joined(rows, other, join)
        return rows

    def _item(self, node: exp.Expr, named: _Named) -> Relation | PrivateSelect:
        if isinstance(node, exp.Unnest):
            return self._unnested(node)
        if isinstance(node, exp.Subquery) and isinstance(node.this, exp.Table):  # (a JOIN b ...)
            only(node, "this")
            first = node.this.copy()
            return self._from(first, first.args.pop("joins", None), named)
        alias = _alias(node)
        if isinstance(node, exp.Table) and isinstance(node.this, exp.Identifier):
            only(node, "this", "db", "catalog", "alias")
            name, alias = ".".join(part.name for part in node.parts), alias or node.name
            rows = (
                self._query(*named[folded(name)]) if folded(name) in named else self._stored(name)
            )
        elif isinstance(node, exp.Subquery):
            rows = self._query(node, named)
        else:
            raise unsupported(node, "This item of FROM")
        return replace(rows, scope=scope_of(replace(rows.scope.everything, alias=alias)))

    def _stored(self, name: str) -> Relation:
        found = self._given.get(folded(name)) or self._given.get(folded(name.split(".")[-1]))
        if found is None:
            raise ParameterError(
                f"There is no table {name}. Give it with --table {name}=FILE (tables=), or with "
                "--public (public=) if it holds no one's data."
            )
        own, data, is_public = found
        table = self._table(own, lambda: _typed(data) if is_public else data, is_public)
        return Relation(table, scope_of(Source(stars=((table, frozenset()),))))

    def _unnested(self, node: exp.Unnest) -> Relation:
        alias = node.args.get("alias")
        name = "".join(each.name for each in alias.columns) if alias else ""
        values = [value_of(item, "An item of UNNEST") for item in array_items(node)]
        table = self._table(name or "list", lambda: _typed({"item": values}), True)
        table.listed = len(values), max(Counter(values).values(), default=0)
        return Relation(table, scope_of(Source(named=((name, table.column("item")),))))

    def _table(self, name: str, load: Any, is_public: bool) -> TableReference:
        self._tables += 1
        if self._tables > 2 * MAX_TABLES:
            raise ParameterError(f"A query may join at most {MAX_TABLES} tables.")
        reading = self._reading
        if is_public:  # the other arguments describe the private files
            reading = replace(reading, derive=(), where=None, names=(), sheet=None, format=None)
        return TableReference(self._tables, name, load, is_public, reading, self._names)


def _typed(public: Any) -> Any:
    """These values are public, so one may decide the type of all: [0, 1.5] are floats."""
    if isinstance(public, dict) and all(isinstance(each, list) for each in public.values()):
        with suppress(OverflowError, *ARROW_REFUSALS):
            return pa.table(public)
    return public


def _alias(node: exp.Expr) -> str:
    if alias := node.args.get("alias"):
        only(alias, "this")
    return node.alias


def own_columns(node: Node) -> Node:
    """Name each column as its own table does."""
    return substituted(
        node, lambda each: column(origin(str(each.value))[1]) if each.operator == "column" else None
    )


def _private(node: exp.Expr, rows: Relation) -> PrivateSelect:
    only(node, *_CLAUSES, "group", "having", "order", "limit", "offset")
    clause, *items = node.expressions
    options = privacy_options(clause)
    aggregates = Aggregates(rows.scope)
    listed = select_list(items, rows.scope, Translator(rows.scope.resolve, aggregates))
    if listed.stars or not listed.named:
        raise ParameterError("A private SELECT must list its groups and aggregates, without *.")
    keys = group_keys(node.args.get("group"), listed, rows.scope)
    step = step_of(node, listed, rows.scope, aggregates)
    if not keys and not aggregates.found:
        raise ParameterError("A private SELECT needs an aggregate or GROUP BY.")
    return PrivateSelect(options, rows, tuple(keys), aggregates.found, scope_of(listed), (step,))
