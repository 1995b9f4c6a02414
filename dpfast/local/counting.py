"""From files of reports to a tally for each group."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from dpfast.errors import DataError
from dpfast.local.arrays import Array
from dpfast.local.inputs import Input, LineFile, TallyFile
from dpfast.local.questions.days import Days
from dpfast.local.randomizer import Randomizer
from dpfast.local.report_columns import REPORT, rows_at_once, tally_column, to_column
from dpfast.local.report_files import ReportFile
from dpfast.local.saved_tallies import Group, Tallies
from dpfast.local.schemes import Scheme
from dpfast.tables.arrays import from_numpy, to_numpy
from dpfast.tables.casts.cells import as_text, plain
from dpfast.tables.readers.files import DataFile

_MOST_COUNTERS = 2**27
_MOST_GROUPS = 2**16
_MOST_ROWS = 2**24
_SAMPLED_LINES = 2000


def tally_files(
    scheme: Scheme,
    files: Sequence[Input],
    by: Sequence[str],
    one_collection: bool,
    progress: Callable[[float], None],
) -> Tallies:
    """Files of permanent answers are tallied apart, unless `one_collection` is set."""
    randomizer, total = scheme.randomizer, Tallies(tuple(by))
    limit = _GroupLimit(randomizer)
    for file in files:
        if by and isinstance(file, ReportFile) and not scheme.is_outdated(file.header):
            for batch in file.batches(by, 2**20):
                limit.admit(_numbered([batch[name] for name in by])[0])
    for place, file in enumerate(files):
        if isinstance(file, TallyFile):
            found = _saved(scheme, file, by, limit, one_collection)
        else:
            found = _counted(scheme, file, by, limit, one_collection)
        total.malformed += found.malformed
        total.outdated += found.outdated
        total.fault = total.fault or found.fault
        is_permanent = isinstance(file, ReportFile) and "permanent_epsilon" in file.header
        for (collection, group), tally in found.groups.items():
            if is_permanent or scheme.permanent_reports(tally):
                collection = str(files[0].path) if one_collection else collection or str(file.path)
            total.add(collection, group, tally)
        limit.check(len(total.groups))
        progress((place + 1) / len(files))
    return total


class _GroupLimit:
    """Refuses groups that would not fit in memory, before their reports are counted."""

    def __init__(self, randomizer: Randomizer[Any]) -> None:
        rows = getattr(randomizer, "k", 1)
        self._most = min(_MOST_GROUPS, _MOST_COUNTERS // randomizer._counters, _MOST_ROWS // rows)
        self._seen: set[Group] = set()

    def admit(self, groups: Sequence[Group]) -> None:
        self._seen.update(groups)
        self.check(len(self._seen))

    def check(self, count: int) -> None:
        if count > max(self._most, 1):
            raise DataError(
                f"Too many groups: these reports allow {self._most:,}, and --by gives at least"
                f" {count:,}. Break down by a column with fewer values, or estimate fewer files."
            )


def _saved(
    scheme: Scheme, file: TallyFile, by: Sequence[str], limit: _GroupLimit, one_collection: bool
) -> Tallies:
    saved = file.tallies()
    if scheme.is_outdated(file.header):
        return Tallies(tuple(by), outdated=sum(tally.n for tally in saved.groups.values()))
    if not one_collection:
        _refuse_saved_days(scheme, file, saved, by)
    found = Tallies(tuple(by), {}, saved.malformed, saved.outdated)
    for (collection, cells), tally in saved.groups.items():
        group = tuple(cells[saved.by.index(name)] for name in by)
        limit.admit([group])
        found.add(collection, group, scheme.randomizer._checked_tally(tally))
    return found


def _refuse_saved_days(scheme: Scheme, file: TallyFile, saved: Tallies, by: Sequence[str]) -> None:
    permanent = [
        (collection, dict(zip(map(str, saved.by), group, strict=True)), reports)
        for (collection, group), tally in saved.groups.items()
        if (reports := scheme.permanent_reports(tally))
    ]
    days = Days(file.path, [(cells, reports) for _, cells, reports in permanent], by)
    for collection, cells, _ in permanent:
        for name in days.names:
            days.admit(name, [cells[name]], collection)


def _counted(
    scheme: Scheme,
    file: ReportFile | LineFile,
    by: Sequence[str],
    limit: _GroupLimit,
    one_collection: bool,
) -> Tallies:
    randomizer, found = scheme.randomizer, Tallies(tuple(by))
    if isinstance(file, LineFile):
        batches = _lines(file, found, one_collection)
    elif scheme.is_outdated(file.header):
        return Tallies(tuple(by), outdated=file.rows)
    else:
        names = [REPORT, *by]
        stored = file.batches(names, rows_at_once(randomizer))
        batches = ([batch[name] for name in names] for batch in stored)
    for reports, *keys in batches:
        groups, members = _numbered(keys) if keys else ([()], None)
        limit.admit(groups)
        try:
            for group, part in zip(groups, _split(reports, members), strict=True):
                found.add(None, group, tally_column(randomizer, part))
        except (DataError, pa.ArrowException) as error:
            raise DataError(f"{file.path}: {error}") from None
    return found


def _lines(file: LineFile, found: Tallies, one_collection: bool) -> Iterator[list[pa.Array]]:
    """Lines are parsed in small blocks, which stay in the cache, and counted in large ones."""
    questions = file.questions
    data, most = DataFile(str(file.path), file.path.stat().st_size), rows_at_once(questions)
    held: list[list[pa.Array]] = []
    count = 0
    try:
        with data.stream() as (stream, _):
            sampled = 0 if one_collection else _SAMPLED_LINES
            first = questions._line_reader([]).permanent_fields(stream, sampled)
            days = Days(file.path, ((fields, 1) for fields in first), found.by)
        reader = questions._line_reader([*found.by, *days.names])
        with data.stream() as (stream, _):
            for reports, kept in reader.read(stream):
                for name, cells in zip(days.names, kept[len(found.by) :], strict=True):
                    days.admit(name, cells.filter(from_numpy(reports[:, 0] == 1)).unique().tolist())
                held.append([to_column(questions, reports), *kept[: len(found.by)]])
                count += len(reports)
                if count >= most:
                    yield [pa.concat_arrays(column) for column in zip(*held, strict=True)]
                    held, count = [], 0
    except (OSError, pa.ArrowException) as error:
        raise DataError(f"{file.path} is damaged, or cannot be read: {error}") from None
    if count:
        yield [pa.concat_arrays(column) for column in zip(*held, strict=True)]
    found.malformed, found.outdated = reader.malformed, reader.outdated
    found.fault = reader.fault and f"{file.path}, {reader.fault}."


def _numbered(keys: Sequence[pa.Array]) -> tuple[list[Group], Array]:
    """Return the distinct groups, and each row's place among them."""
    try:
        columns = [as_text(plain(key)) for key in keys]
    except pa.ArrowException as error:
        raise DataError(f"A column of --by does not hold single values: {error}") from None
    members = np.zeros(len(keys[0]), np.int64)
    for column in columns:
        codes = to_numpy(column.dictionary_encode("encode").indices)
        members = to_numpy(from_numpy(members << 31 | codes).dictionary_encode().indices)
        members = members.astype(np.int64)
    examples = np.empty(members.max(initial=-1) + 1, np.int64)
    examples[members] = np.arange(len(members))
    cells = [column.take(from_numpy(examples)).to_pylist() for column in columns]
    return list(zip(*cells, strict=True)), members


def _split(reports: pa.Array, members: Array | None) -> list[pa.Array]:
    if members is None:
        return [reports]
    sizes = np.bincount(members)
    ordered = reports.take(from_numpy(np.argsort(members.astype(np.uint16), kind="stable")))
    return [
        ordered.slice(end - size, size) for end, size in zip(sizes.cumsum(), sizes, strict=True)
    ]
