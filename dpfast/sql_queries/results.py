"""What follows the noise: arithmetic, HAVING, ORDER BY and LIMIT. It sees only a release."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from dpfast.errors import DataError
from dpfast.sql_queries.rows import check_types, computed
from dpfast.tables.expr.function import TRUTH
from dpfast.tables.tree import Node, call, column, walk

_NUMERAL = r"^-?[0-9]+(\.[0-9]+)?$"


def released(index: int) -> Node:
    """Stand for a key or an aggregate of the release."""
    return column(f"released {index}")


def is_released(node: Node) -> bool:
    return node.operator == "column" and str(node.value).startswith("released ")


@dataclass(frozen=True)
class Order:
    value: Node
    descending: bool
    nulls_first: bool


@dataclass(frozen=True)
class RowSelection:
    """One SELECT's choice of rows."""

    test: Node | None = None
    order: tuple[Order, ...] = ()
    offset: int = 0
    limit: int | None = None


@dataclass(frozen=True)
class Presentation:
    """`columns` gives the release's own name for each value that `released` stands for."""

    outputs: tuple[tuple[str, Node], ...]
    steps: tuple[RowSelection, ...]
    columns: Mapping[Node, str]
    whole: tuple[Node, ...] = ()  # the sums of integers

    def check(self) -> None:
        """Refuse a mistake now, before any budget is spent."""
        for _, node in self.outputs:
            check_types(node)
        for step in self.steps:
            for order in step.order:
                check_types(order.value)
            if step.test is not None:
                check_types(step.test, TRUTH)

    def operands(self) -> set[Node]:
        """Return the release's values that something is computed from."""
        return {each for node in self._formulas() for each in walk(node) if is_released(each)}

    def try_key(self, key: Node, cells: pa.Array) -> None:
        """Raise the error that a key with these cells would cause, as text does in `key > 5`."""
        names = [str(each.value) for each in self.columns]
        arrays = [cells if each == key else pa.nulls(len(cells)) for each in self.columns]
        try:
            computed(pa.table(arrays, names), [n for n in self._formulas() if key in walk(n)])
        except DataError as error:
            first_line = str(error).partition("\n")[0].split(": ", 1)[-1]
            cause = first_line.replace(str(key.value), self.columns[key])
            raise DataError(
                f"HAVING, ORDER BY or the SELECT list cannot be worked out: {cause}\n"
                "Nothing was charged. Correct the query, or use SAFE_CAST."
            ) from None

    def _formulas(self) -> list[Node]:
        nodes = [node for _, node in self.outputs]
        for step in self.steps:
            nodes += [order.value for order in step.order]
            nodes += [call("bool", step.test)] if step.test else []
        return [node for node in nodes if node.operands]

    def table(
        self, release: pa.Table, interval: Callable[[str], Sequence[str]], intervals: bool
    ) -> pa.Table:
        """`interval` names a value and the two ends of its interval."""
        for node in self.whole:
            release = _rounded(release, interval(self.columns[node]))
        for step in self.steps:
            if step.test is not None:
                release = release.filter(self._values(release, call("bool", step.test)))
            for order in reversed(step.order):  # each sort is stable
                release = release.take(_sorted(self._values(release, order.value), order))
            release = release.slice(min(step.offset, len(release)), step.limit)
        names: list[str] = []
        arrays = []
        for name, node in self.outputs:
            names.append(name)
            arrays.append(self._values(release, node))
            if intervals and node in self.columns:
                ends = zip(interval(name)[1:], interval(self.columns[node])[1:], strict=True)
                for shown, own in ends:
                    if own in release.column_names:
                        names.append(shown)
                        arrays.append(release[own])
        return pa.table(arrays, unique_names(names))

    def _values(self, release: pa.Table, node: Node) -> pa.Array:
        if node in self.columns:
            return release[self.columns[node]].combine_chunks()
        names = [str(each.value) for each in self.columns]
        inputs = release.select(list(self.columns.values())).rename_columns(names)
        return computed(inputs, [node])[0]


def _rounded(release: pa.Table, names: Sequence[str]) -> pa.Table:
    """Make a value an integer, if 64 bits hold it. Its interval may be endless, so stays floats."""
    value, low, high = names
    whole = {low: pc.floor(release[low]), high: pc.ceil(release[high])}
    with suppress(pa.ArrowInvalid):
        whole[value] = pc.round(release[value]).cast(pa.int64())
    return pa.table({name: whole.get(name, release[name]) for name in release.column_names})


def _sorted(values: pa.Array, order: Order) -> pa.Array:
    if values.type == pa.string() and not pc.match_substring_regex(values, _NUMERAL).false_count:
        values = values.cast(pa.float64())  # numbers, which a text file gave as text
    rows = pc.array_sort_indices(values, "descending" if order.descending else "ascending")
    present = len(rows) - values.null_count
    return pa.concat_arrays([rows[present:], rows[:present]]) if order.nulls_first else rows


def unique_names(names: Sequence[str]) -> list[str]:
    """As BigQuery does, call a second x x_1."""
    unique: dict[str, None] = {}
    for name in names:
        chosen, number = name, 0
        while chosen in unique or (number and chosen in names):
            number += 1
            chosen = f"{name}_{number}"
        unique[chosen] = None
    return list(unique)
