"""The tables of a query, and the column that each name in it means."""

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from dpfast.errors import ParameterError
from dpfast.tables.options import ReadOptions
from dpfast.tables.readers.inputs import open_parts
from dpfast.tables.readers.parts import ReadRequest
from dpfast.tables.spark import is_spark_frame
from dpfast.tables.syntax import folded
from dpfast.tables.tree import Node, column

_SEPARATOR = "\0"


@dataclass(eq=False)
class TableReference:
    """One use of a table. Until the request is built, its columns carry its number."""

    number: int
    name: str
    load: Callable[[], Any]
    is_public: bool
    reading: ReadOptions
    candidates: tuple[str, ...] = ()  # every name in the query
    distinct: tuple[str, ...] = ()  # its columns, if it comes from SELECT DISTINCT
    # For a list in the query: its length, and the most times that it has one row.
    listed: tuple[int, int] = (1, 1)
    _spellings: dict[str, str] = field(default_factory=dict)

    def column(self, name: str) -> Node:
        spelled = self._spellings.setdefault(folded(name), name)
        return column(f"{self.number}{_SEPARATOR}{spelled}")

    @property
    def used(self) -> list[str]:
        return list(self._spellings.values())

    @cached_property
    def data(self) -> Any:
        return self.load()

    @cached_property
    def present(self) -> frozenset[str] | None:
        """Return the query's names that are in its header, or None if it can be read only once."""
        if is_spark_frame(self.data):
            tops = set(map(folded, self.data.columns))
            return frozenset(n for n in map(folded, self.candidates) if n.split(".")[0] in tops)
        if is_stream(self.data):
            return None
        request = ReadRequest(self.candidates, self.reading, optional=frozenset(self.candidates))
        with ExitStack() as cleanup:
            names = [*open_parts(self.data, request, cleanup)[0][0].fields]
        return frozenset(map(folded, [*names, *dict(self.reading.derive)]))


def is_stream(data: Any) -> bool:
    if isinstance(data, list | tuple):
        return any(map(is_stream, data))
    if isinstance(data, str | os.PathLike):
        path = Path(data)
        return data == "-" or (path.exists() and not (path.is_file() or path.is_dir()))
    return any(hasattr(data, method) for method in ("__next__", "read", "read_next_batch"))


def origin(name: str) -> tuple[int, str]:
    """Return the number of a column's table, and its name there."""
    number, _, own = name.partition(_SEPARATOR)
    return int(number), own


@dataclass(frozen=True)
class Source:
    """What one item of FROM offers: named values, and all of some tables' columns, as * does."""

    alias: str = ""
    named: tuple[tuple[str, Node], ...] = ()
    stars: tuple[tuple[TableReference, frozenset[str]], ...] = ()  # each with the names left out

    def may_have(self, name: str) -> bool:
        name = folded(name)
        return any(folded(own) == name for own, _ in self.named) or any(
            name not in left_out and (table.present is None or name in table.present)
            for table, left_out in self.stars
        )

    def without_repeats(self) -> "Source":
        """A column that is selected twice under one name still means one thing."""
        named, stars = dict.fromkeys(self.named), dict.fromkeys(self.stars)
        return replace(self, named=tuple(named), stars=tuple(stars))

    def without(self, names: Iterable[str]) -> "Source":
        gone = frozenset(map(folded, names))
        return replace(
            self,
            named=tuple(pair for pair in self.named if folded(pair[0]) not in gone),
            stars=tuple((table, left_out | gone) for table, left_out in self.stars),
        )


def merged(sources: Sequence[Source], alias: str = "") -> Source:
    named = tuple(pair for source in sources for pair in source.named)
    return Source(alias, named, tuple(star for source in sources for star in source.stars))


@dataclass(frozen=True)
class Scope:
    sources: tuple[Source, ...]
    everything: Source  # for names without a table; USING has made two columns one

    def source(self, alias: str) -> Source | None:
        return next((s for s in self.sources if s.alias and folded(s.alias) == folded(alias)), None)

    def resolve(self, path: Sequence[str]) -> Node:
        found = self.meanings(path)
        if len(found) > 1:
            raise ParameterError(
                f"The name {'.'.join(path)} could mean several columns. Put its table first, as in "
                f"t.{path[-1]}."
            )
        return found[0]

    def meanings(self, path: Sequence[str]) -> list[Node]:
        """Return each column that a name could mean. There is at least one."""
        qualified = self.source(path[0]) if len(path) > 1 else None
        source, rest = (qualified, path[1:]) if qualified else (self.everything, path)
        name, head = ".".join(rest), folded(rest[0])
        found = [node for own, node in source.named if folded(own) == head]
        if len(rest) > 1:  # a field of a nested column
            whole = [str(node.value) for node in found if node.operator == "column"]
            found = [column(".".join([each, *rest[1:]])) for each in whole]
        tables = [table for table, left_out in source.stars if head not in left_out]
        if len(found) + len(tables) > 1:
            known = [table for table in tables if folded(name) in (table.present or ())]
            tables = known if known or found else [t for t in tables if t.present is None]
        found = list(dict.fromkeys([*found, *(table.column(name) for table in tables)]))
        if not found:
            listed = ", ".join(own for own, _ in source.named) if not source.stars else ""
            hint = f" There are: {listed}." if listed else ""
            raise ParameterError(f"There is no column {'.'.join(path)} in FROM.{hint}")
        return found


def scope_of(source: Source) -> Scope:
    return Scope((source,), source)
