"""A private SELECT as the request that `aggregate` would make, and the steps that follow it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from dpfast.aggregation import query as requests
from dpfast.aggregation.release import Release, with_table
from dpfast.aggregation.request import Request
from dpfast.core.public_keys import crossed
from dpfast.errors import ParameterError
from dpfast.sql_queries.naming import Naming
from dpfast.sql_queries.parsing import parse_query
from dpfast.sql_queries.previews import first_values, is_integer
from dpfast.sql_queries.queries import PrivateSelect, QueryReader, own_columns
from dpfast.sql_queries.relations import Link, Relation
from dpfast.sql_queries.results import Presentation, RowSelection, is_released, released
from dpfast.sql_queries.rows import all_of, substituted
from dpfast.sql_queries.units import with_unit
from dpfast.tables.joins import Join
from dpfast.tables.options import ReadOptions
from dpfast.tables.readers.overlap import same_input
from dpfast.tables.tree import Node, call, literal, walk, written

MAX_PUBLIC_GROUPS = 10**7
_LAYOUT = ("names", "separator", "encoding", "sheet", "format")


@dataclass(frozen=True)
class Compiled:
    data: Any
    request: Request
    presentation: Presentation
    rows: Relation
    keys: Mapping[Node, Node]  # each key of the release, and its value in the rows
    sums: Mapping[Node, Node]  # likewise, each SUM whose bounds are whole or absent

    def validated(self) -> "Compiled":
        """Learn which sums are integers, and try HAVING and the like before anything is charged."""
        used = {node: self.keys[node] for node in self.presentation.operands() if node in self.keys}
        for node, key in used.items():
            if (cells := first_values(key, self.rows)) is not None:
                self.presentation.try_key(node, cells)
        whole = tuple(node for node, value in self.sums.items() if is_integer(value, self.rows))
        return replace(self, presentation=replace(self.presentation, whole=whole))

    def result(self, release: Release, intervals: bool) -> Release:
        table = self.presentation.table(release.table, release.explanation.interval, intervals)
        return with_table(release, table)


def compile_query(
    text: str,
    private: Mapping[str, Any],
    public: Mapping[str, Any],
    reading: ReadOptions,
    memory_limit: int | None = None,
) -> Compiled:
    """No private row is read here. With joins, the tables' headers may be."""
    try:
        select = QueryReader(private, public, reading).read(parse_query(text))
    except RecursionError:
        raise ParameterError("The query nests too deeply. See the limits in docs/sql.md.") from None
    for name, data in public.items():
        if any(same_input(data, other) for other in private.values()):
            raise ParameterError(f"The public table {name} is also given as a private one.")
    select, unit, declared = with_unit(select)
    options, rows = select.options, select.rows
    groups = _group_links(select)
    # Where a row has a public group, the two sides of the join are equal.
    same = {right: left for link in groups for left, right in link.on}
    keys = list(dict.fromkeys(substituted(key, same.get) for key in select.keys))
    _check_groups(select, keys, same)
    if not keys and options.min_units is not None:
        keys = [literal("all")]  # so that the one row can be withheld
    links = [link for link in rows.links if link not in groups]
    presentation, key_nodes = _presentation(select, keys, same, bool(groups))
    naming = Naming(select, links, same, reading)
    aliases = {node: name for name, node in reversed(presentation.outputs) if name}
    unit_name = naming.column(unit, "unit")
    by = [naming.key(key, aliases.get(key_nodes[key])) for key in keys]
    columns = dict(zip(key_nodes.values(), by, strict=True))
    metrics = []
    for aggregate, node in select.aggregates.items():
        word = aggregate.function.lower().replace(" ", "_")
        value = None if aggregate.value is None else naming.column(aggregate.value, f"{word}_input")
        columns[node] = naming.output(aliases.get(node) or word)
        metrics.append(aggregate.metric(value, columns[node], unit_name))
    # In SQL, NULL joins to nothing: a public NULL is a group, but an empty one.
    tests = [*rows.filters, *(call("not", call("is_null", key)) for key in same.values())]
    joins = [_join(link, naming)._for_unit(declared) for link in links]
    where = " and ".join(f"({t})" for t in (reading.where, all_of(naming.renamed(tests))) if t)
    request = requests.query(
        unit=unit_name,
        tables={"": requests.Table(metrics=metrics, by=by)},
        max_groups=options.max_groups,
        min_units=options.min_units,
        epsilon=options.epsilon,
        delta=options.delta,
        keys=_public_keys(groups, dict(zip(keys, by, strict=True))),
        join=joins or None,
        reading=replace(reading, derive=naming.derive(), where=where or None),
        data=rows.base.data,
        memory_limit=memory_limit,
    )
    unnamed = iter(range(len(presentation.outputs)))
    outputs = tuple((name or f"f{next(unnamed)}_", node) for name, node in presentation.outputs)
    sums = {
        node: each.value
        for each, node in select.aggregates.items()
        if each.function == "SUM" and each.value and all(type(b) is int for b in each.bounds)
    }
    presentation = replace(presentation, outputs=outputs, columns=columns)
    released_keys = {node: key for key, node in key_nodes.items()}
    return Compiled(rows.base.data, request, presentation, rows, released_keys, sums)


def _group_links(select: PrivateSelect) -> list[Link]:
    """Return the joins that only list public groups."""
    return [
        link
        for link in select.rows.links
        if select.options.public_groups
        and link.side == "RIGHT"
        and [right for _, right in sorted(link.on, key=lambda pair: str(pair[1]))]
        == sorted(map(link.table.column, link.table.distinct), key=str)
        and all(left in select.keys or right in select.keys for left, right in link.on)
    ]


def _check_groups(select: PrivateSelect, keys: list[Node], same: Mapping[Node, Node]) -> None:
    listed = list(same.values())
    if select.options.public_groups and (set(keys) != set(listed) or len(listed) > len(keys)):
        raise ParameterError(
            "With PUBLIC_GROUPS, GROUP BY must name just the columns of public groups, as in: "
            "FROM t RIGHT OUTER JOIN (SELECT DISTINCT k FROM public_table) USING (k) GROUP BY k."
        )


def _presentation(
    select: PrivateSelect, keys: list[Node], same: Mapping[Node, Node], lists_groups: bool
) -> tuple[Presentation, dict[Node, Node]]:
    """Rewrite all that follows the noise in terms of the release alone."""
    key_nodes = {key: released(len(select.aggregates) + index) for index, key in enumerate(keys)}
    variable = {key: node for key, node in key_nodes.items() if key.operator != "literal"}

    def rewritten(node: Node) -> Node:
        return substituted(substituted(node, same.get), variable.get)

    def strays(node: Node) -> list[Node]:
        return [n for n in walk(rewritten(node)) if n.operator == "column" and not is_released(n)]

    def safe(node: Node) -> Node:
        if found := strays(node):
            raise ParameterError(
                f"The column {written(own_columns(found[0]))} is neither in GROUP BY nor inside a "
                "private aggregate."
            )
        return rewritten(node)

    # A filter on public groups removes them from the result too.
    outer = select.rows.outer_filters if lists_groups else ()
    steps = [RowSelection(rewritten(test)) for test in outer if not strays(test)]
    for step in select.steps:
        order = tuple(replace(each, value=safe(each.value)) for each in step.order)
        steps.append(replace(step, test=step.test and safe(step.test), order=order))
    outputs = tuple((name, safe(node)) for name, node in select.scope.everything.named)
    presentation = Presentation(outputs, tuple(steps), {})
    presentation.check()
    return presentation, key_nodes


def _public_keys(groups: Sequence[Link], names: Mapping[Node, str]) -> pa.Table | None:
    tables = []
    for link in groups:
        own = [str(own_columns(right).value) for _, right in link.on]
        tables.append(link.table.data.select(own).rename_columns([names[a] for a, _ in link.on]))
    if len(tables) > 1 and math.prod(map(len, tables)) > MAX_PUBLIC_GROUPS:
        raise ParameterError(f"Several lists may make at most {MAX_PUBLIC_GROUPS:,} public groups.")
    return crossed(tables, tuple(names.values())) if tables else None


def _join(link: Link, naming: Naming) -> Join:
    reading, on = link.table.reading, []
    derive = dict(reading.derive)
    for index, (left, right) in enumerate(link.on):
        own = own_columns(right)
        name = str(own.value) if own.operator == "column" else f"join key {index + 1}"
        if own.operator != "column":
            derive[name] = written(own)
        on.append((naming.column(left, "join_key"), name))
    return Join(
        link.table.data,
        on,
        public=link.table.is_public,
        how="left" if link.side == "LEFT" else "inner",
        prefix=naming.prefixes[link.table.number],
        reading={
            **{name: getattr(reading, name) or None for name in _LAYOUT},
            "types": {
                name: reading.time_count(name) or reading.type_of(name) for name, _ in reading.types
            },
            "derive": derive,
            "where": all_of(list(map(own_columns, link.filters))),
        },
    )
