"""Plan a chain of joins: which table has each column, and whether each join is safe."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from dpfast.engine.backends.loading import Loading
from dpfast.engine.joins.join_keys import Side, keys_of
from dpfast.engine.joins.partitioned import PartitionedJoin
from dpfast.engine.joins.steps import ROW_NUMBER, Filter, JoinStep
from dpfast.engine.joins.tables import JoinedTable, open_table
from dpfast.errors import DataError, ParameterError
from dpfast.tables.expr.formulas import formulas_for
from dpfast.tables.joins import Join, compared_columns, inherited_reading
from dpfast.tables.options import Columns, ReadOptions
from dpfast.tables.owners import OwnerCheck, owner_checks
from dpfast.tables.readers.parts import ReadRequest
from dpfast.tables.syntax import folded
from dpfast.tables.transform import Transform, shared_transform


@dataclass(frozen=True)
class JoinPlan:
    """The data's rows pass `period`, get a ROW_NUMBER if that is the unit, and take each step."""

    data: JoinedTable
    period: Filter
    steps: Sequence[JoinStep]
    tables: Sequence[JoinedTable]
    # What to read from the joined rows, and their schema.
    columns: Columns
    schema: pa.Schema
    # Reads the data's ids, if it has several files. The joined rows hide how each stores them.
    ids: Transform | None

    @property
    def decimal_mark_ambiguous(self) -> bool:
        return any(table.decimal_mark_ambiguous for table in (self.data, *self.tables))


@dataclass(frozen=True)
class _Opened:
    table: JoinedTable
    options: ReadOptions
    filters: tuple[str, ...]
    sources: dict[str, str]


def plan_joins(data: Any, loading: Loading, cleanup: ExitStack) -> JoinPlan:
    columns, reading, joins = loading.columns, loading.reading, loading.joins
    compared = compared_columns(joins, columns.unit_parts, reading)
    periods = (columns.period,) if columns.period else ()
    # No join may decide a row's unit or its period.
    own = _inputs(reading, columns.unit_parts, periods)
    own += _inputs(reading, [name for pairs in compared[:1] for name, _ in pairs])
    lefts = _inputs(reading, [name for pairs in compared for name, _ in pairs])
    wanted = dict.fromkeys((*formulas_for(columns, reading).inputs, *lefts))
    others = [name for name in wanted if name not in own]
    # Each joined table's name for the unit's column, if it is joined on that.
    their_ids = [[right for left, right in pairs if left == columns.unit][:1] for pairs in compared]
    owner, *owners = owner_checks(joins, columns.unit_parts, reading)
    opened = [
        _open(join, each, others, ids, loading, cleanup)
        for join, each, ids in zip(joins, owners, their_ids, strict=True)
    ]

    # Look for a joined table's columns in the data too, to refuse a name that both have.
    added = [name for each in opened for name in each.sources]
    request = ReadRequest(
        tuple(dict.fromkeys((*own, *others))),
        reading,
        optional=frozenset(added),
        threads=loading.threads,
    )
    request = owner.widened(request)
    table = open_table(data, request, cleanup, _inputs(reading, columns.unit_parts[:1]))
    owner.check(table.name, table.schema.names)
    schema = table.schema
    side = Side(table.name, schema, reading, table.decimal_mark_ambiguous, (), 0, columns.unit)
    period = Filter(side.transform(Columns(filters=periods)) if periods else None)
    ids = _ids(table, columns.unit, reading) if columns.unit and len(table.parts) > 1 else None
    if columns.unit is None and joins:
        schema = schema.append(pa.field(ROW_NUMBER, pa.binary()))
        columns = replace(columns, unit=ROW_NUMBER)
    steps = []
    for join, right, pairs in zip(joins, opened, compared, strict=True):
        for name in right.sources.keys() & set(schema.names):
            raise DataError(
                f'Column "{name}" is in {right.table.name} and in a table that it is joined to.\n'
                f'Give the join a prefix, such as prefix="b.", and call its column "b.{name}".'
            )
        units = 0 if join.public else len(columns.unit_parts)
        side = replace(side, schema=schema, names=[name for name, _ in pairs], units=units)
        steps.append(_step(join, side, right, [name for _, name in pairs], loading.secret))
        schema = pa.schema([*schema, *steps[-1].join.right])
    tables = [each.table for each in opened]
    return JoinPlan(table, period, steps, tables, replace(columns, period=None), schema, ids)


def _ids(table: JoinedTable, unit: str, reading: ReadOptions) -> Transform:
    formulas = formulas_for(Columns(unit=unit), replace(reading, where=None))
    files = [(part.name, {n: part.fields[n] for n in formulas.inputs}) for part in table.parts]
    return shared_transform(formulas, files, None)


def _open(
    join: Join,
    owner: OwnerCheck,
    wanted: Iterable[str],
    ids: Sequence[str],
    loading: Loading,
    cleanup: ExitStack,
) -> _Opened:
    options, period = inherited_reading(join, loading.reading), loading.columns.period
    is_dated = bool(period and loading.dated_joins and not join.public)
    filters = tuple(filter(None, [options.where, period if is_dated else None]))
    shared = {folded(left) for left, right in join.on if folded(left) == folded(right)}
    sources = {
        name: name[len(join.prefix) :]
        for name in wanted
        if name.casefold().startswith(join.prefix.casefold())
        and (join.prefix or folded(name) not in shared)
    }
    derived = [name for name in sources.values() if name in dict(options.derive)]
    plain = [name for name in sources.values() if name not in derived]
    needed = _inputs(options, [*(name for _, name in join.on), *derived], [options.where])
    dates = _inputs(options, (), filters)
    request = ReadRequest(
        tuple(dict.fromkeys((*needed, *dates, *plain))),
        options,
        optional=frozenset((*dates, *([] if join.prefix else plain))) - set(needed),
        threads=loading.threads,
        is_public=join.public,
    )
    table = open_table(join.data, owner.widened(request), cleanup, ids)
    owner.check(table.name, table.schema.names)
    for name in set(dates) - set(table.schema.names):
        raise ParameterError(
            f'The private table {table.name} has no column "{name}", so its rows belong to no '
            "period and would count in each of them. Give it that date, or leave out the join."
        )
    found = {*derived, *table.schema.names}
    return _Opened(table, options, filters, {n: own for n, own in sources.items() if own in found})


def _step(join: Join, left: Side, opened: _Opened, names: Sequence[str], secret: bytes) -> JoinStep:
    table, options = opened.table, opened.options
    unit = names[left.names.index(left.unit)] if left.unit in left.names else None
    right = Side(
        table.name, table.schema, options, table.decimal_mark_ambiguous, names, left.units, unit
    )
    tests = right.transform(Columns(filters=opened.filters)) if opened.filters else None
    if tests and unit and left.unites_spellings:
        tests = tests.testing_ids_of(right.transform(Columns(unit)))
    # The columns that the join itself derives or types are made now. The rest stay as stored.
    converted = dict(options.derive).keys() | dict(join.reading.types).keys()
    outputs = tuple(name for name in dict.fromkeys(opened.sources.values()) if name in converted)
    kinds = right.transform(Columns(keys=outputs)).key_types
    numbers = tuple(n for n, kind in zip(outputs, kinds, strict=True) if kind == pa.float64())
    items = tuple(name for name in outputs if name not in numbers)
    derived = right.transform(Columns(numbers=numbers, items=items))
    types = dict(zip((*items, *numbers), (*derived.item_types, *derived.number_types), strict=True))
    added = pa.schema(
        pa.field(name, types[own]) if own in types else table.schema.field(own).with_name(name)
        for name, own in opened.sources.items()
    )
    return JoinStep(
        table.schema,
        *keys_of(left, right),
        Filter(tests),
        derived,
        opened.sources,
        PartitionedJoin(left.schema, added, join.how == "left", not join.public, secret),
    )


def _inputs(
    options: ReadOptions, names: Iterable[str], filters: Iterable[str | None] = ()
) -> tuple[str, ...]:
    """Return the table's own columns that these names and expressions read."""
    columns = Columns(items=tuple(names), filters=tuple(filter(None, filters)))
    return formulas_for(columns, replace(options, where=None)).inputs
