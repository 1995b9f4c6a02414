"""The privacy unit of a query, as a column of its first table. Private joins must equate it."""

from dataclasses import replace

from dpfast.errors import ParameterError
from dpfast.sql_queries.queries import PrivateSelect, own_columns
from dpfast.sql_queries.relations import tables_in
from dpfast.sql_queries.rows import substituted
from dpfast.tables.expr.lineage import full_formula
from dpfast.tables.joins import DeclaredUnit
from dpfast.tables.tree import Node


def with_unit(select: PrivateSelect) -> tuple[PrivateSelect, Node, DeclaredUnit]:
    """Find the unit in the first table, and check that each private join equates it."""
    rows, name = select.rows, ".".join(select.options.unit)
    # Several private tables may have the name, if the joins equate them all.
    private = {table.number for table in rows.tables if not table.is_public}
    meanings = rows.scope.meanings(select.options.unit)
    meanings = [node for node in meanings if tables_in(node) <= private] or meanings
    unit = declared = min(meanings, key=lambda node: tables_in(node) != {rows.base.number})
    links = list(rows.links)
    for index, link in reversed(list(enumerate(links))):
        equal = [left for left, right in link.on if right == unit]
        if equal and not link.table.is_public:
            # A row without a match has no unit, so it is dropped, as by an inner join.
            unit, links[index] = equal[0], replace(link, side="")
    if rows.base.is_public or tables_in(unit) != {rows.base.number}:
        raise ParameterError(
            f"privacy_unit_column={name} must be a column of a private table, and every join "
            "between private tables must equate it."
        )
    units = {unit}
    for link in (each for each in links if not each.table.is_public):
        equal = [right for left, right in link.on if left in units]
        if not equal:
            raise ParameterError(
                f"The join to the private table {link.table.name} must equate the privacy unit, "
                f"{name}. Otherwise one person's rows could change another's."
            )
        units.update(equal)
    if not units.issuperset(meanings):
        raise ParameterError(
            f"privacy_unit_column={name} names several columns, and the joins do not equate them. "
            "Join private tables on the privacy unit, or put its table first, as in t.user."
        )

    def in_full(node: Node) -> Node | None:
        return (
            full_formula(str(node.value), rows.base.reading) if node.operator == "column" else None
        )

    path = select.options.unit
    is_qualified = len(path) > 1 and rows.scope.source(path[0]) is not None
    called = DeclaredUnit(
        ".".join(path[is_qualified:]), substituted(own_columns(declared), in_full)
    )
    return replace(select, rows=replace(rows, links=tuple(links))), unit, called
