"""Backups and other copies among the files of one input, which would count everyone twice."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import product
from pathlib import Path

import pyarrow as pa

from dpfast.errors import DataError
from dpfast.tables.readers.files import DataFile
from dpfast.tables.readers.parts import Part

_BACKUP = re.compile(
    r"(?:[~#]|\.(?:bak|bkp?|backup|old|orig|save|swp|tmp|copy)(?:[-_.~]?\d[-\d_]*~?)?)$"
)
_PACKED = re.compile(r"\.(?:gz|zst|bz2|lz4|zip)$")
# What file managers and people add to a stem: "v - Copy (2)", "Copy of v", "v_backup".
_COPY = re.compile(
    r"^(?:copy|backup)(?: of |[-_ ])|[-_. ]+\(?(?:copy|kopie|backup|bak)\)?[ (\d)]*$"
)
_MAYBE_COPY = re.compile(r" ?\(\d+\)$|[-_. ]+(?:old|orig|original)$")
_BACKUP_FOLDER = re.compile(r"backups?|bak|old|orig|copy", re.IGNORECASE)
_VERSION = re.compile(r"[-_. ]v\d+$")
_SAMPLE_BYTES = 1 << 16
_LEAST_RUNS = 20
_NAME_THEM = "Move one of them away. If both are data, name the files one by one."


def refuse_copies_by_name(files: Sequence[DataFile], named: Container[str]) -> None:
    """Refuse a file whose name marks it as a copy of another.

    A name that only suggests it, as v.parquet does beside v.csv, passes if the user `named` both.
    """
    paths = [Path(file.name) for file in files if file.spool is None]
    seen: dict[tuple[Path, str, str], Path] = {}
    stems: dict[tuple[Path, str], Path] = {}
    for path in sorted(paths, key=lambda path: len(path.name)):
        name = Path(_PACKED.sub("", _BACKUP.sub("", _PACKED.sub("", path.name.lower()))) or "_")
        stem = _COPY.sub("", name.stem)
        other = seen.setdefault((path.parent, stem, name.suffix), path)
        if other.name.lower() != path.name.lower():
            raise _copy(path, other, "Move one of them away, or name only the files to read.")
        if re.fullmatch(r"\.[a-z]+", name.suffix):  # not log.1 and log.2
            other = stems.setdefault((path.parent, _MAYBE_COPY.sub("", stem)), path)
            is_named = str(path) in named and str(other) in named
            if other.name.lower() != path.name.lower() and not is_named:
                raise _copy(path, other, _NAME_THEM)
    places = set(paths)
    for path in paths:
        original = path.parent.parent / path.name
        if (
            _BACKUP_FOLDER.fullmatch(path.parent.name)
            and original in places
            and str(path) not in named
        ):
            raise _copy(path, original, _NAME_THEM)
        if _BACKUP.search(path.name.lower()) and str(path) not in named:
            raise DataError(f"{path} looks like a backup copy.\nMove it away, or name the files.")


def refuse_copies_by_content(
    files: Sequence[DataFile], parts: Sequence[Part], named: Container[str]
) -> None:
    """Refuse files with the same bytes, unless the user `named` both.

    Files with under two rows, or in different partitions, may be equal by chance, and pass.
    """
    partitions = defaultdict(list)
    for file in files:
        partitions[tuple(file.partitions().items()), file.size].append(file)
    part_of = {file.name: part for file, part in zip(files, parts, strict=True)}
    for group in partitions.values():
        if not all(file.name in named for file in group):
            for first, second, *_ in identical_files(group):
                if part_of[first.name].count_rows(2) > 1:
                    raise _copy(Path(second.name), Path(first.name), _NAME_THEM)


def identical_files(files: Iterable[DataFile]) -> Iterator[list[DataFile]]:
    """Yield each set of files with the same bytes. The cheap comparisons come first."""
    for same_size in _repeated(files, lambda file: file.size):
        for same_start in _repeated(same_size, lambda file: _digest(file, _SAMPLE_BYTES)):
            yield from _repeated(same_start, lambda file: _digest(file, file.size))


def refuse_changed_copies(
    files: Sequence[DataFile], parts: Sequence[Part], named: Container[str]
) -> None:
    """Refuse a text file whose name extends another's, and whose first lines mostly match it.

    Neither sign is enough: v2.csv may continue v.csv, and daily files may list the same people.
    """
    originals: dict[tuple[Path, str], DataFile] = {}
    texts = [file for file, part in zip(files, parts, strict=True) if part.is_text]
    for file in sorted(texts, key=lambda file: len(file.name)):
        path = Path(file.name)
        stem = _VERSION.sub("", re.sub(r"\.[a-z]+$", "", _PACKED.sub("", path.name.lower())))
        folders = [path.parent] if "=" in path.parent.name else path.parents[:2]
        # Never cut inside a number: day10 is not a copy of day1.
        starts = [stem[:n] for n in range(1, len(stem) + 1) if not _is_in_number(stem, n)]
        for other in filter(None, map(originals.get, product(folders, starts))):
            if file.name not in named or other.name not in named:
                ours, theirs = _runs(file), _runs(other)
                if len(ours & theirs) >= max(_LEAST_RUNS, min(len(ours), len(theirs)) / 2):
                    raise _copy(path, Path(other.name), _NAME_THEM)
        originals.setdefault((path.parent, stem), file)


def _is_in_number(text: str, cut: int) -> bool:
    return cut < len(text) and text[cut - 1 : cut + 1].isdigit()


def _runs(file: DataFile) -> set[tuple[bytes, ...]]:
    """Return the triples of lines at a file's start. Single lines are often equal by chance."""
    lines: list[bytes] = []
    # A workbook has no lines, and the reader reports a damaged file.
    with suppress(DataError, OSError, pa.ArrowException), file.stream() as (stream, _):
        lines = stream.read(_SAMPLE_BYTES).splitlines()
    distinct = list(dict.fromkeys(lines))
    return set(zip(distinct, distinct[1:], distinct[2:], strict=False))


def _repeated(files: Iterable[DataFile], key: Callable[[DataFile], object]) -> list[list[DataFile]]:
    """Return the sets of two or more files that share a key."""
    groups = defaultdict(list)
    for file in files:
        groups[key(file)].append(file)
    return [group for group in groups.values() if len(group) > 1]


def _digest(file: DataFile, size: int) -> bytes:
    digest = hashlib.sha256()
    with file.open() as raw:
        while raw.tell() < size and (data := raw.read(1 << 16)):
            digest.update(data)
    return digest.digest()


def _copy(path: Path, other: Path, cure: str) -> DataError:
    return DataError(f"{path} looks like a copy of {other}, so rows would count twice.\n{cure}")
