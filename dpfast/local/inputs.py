"""The files that `estimate` reads: Parquet reports, clients' lines and saved tallies."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from dpfast.errors import DataError, ParameterError
from dpfast.local.column_scheme import scheme_from
from dpfast.local.questions.questionnaire import Questions
from dpfast.local.questions_scheme import QuestionsScheme
from dpfast.local.report_files import ReportFile, open_reports
from dpfast.local.saved_tallies import Tallies, load_tallies
from dpfast.local.schemes import Scheme
from dpfast.tables.readers.copies import identical_files
from dpfast.tables.readers.files import DataFile

_REPORTS = re.compile(
    r"([^._].*\.(?:parquet|jsonl|ndjson))(?:\.(?:gz|bz2|zst|lz4))?", re.IGNORECASE
)
_ROTATED = re.compile(r"[^._].*\.(?:jsonl|ndjson)[-._][0-9].*", re.IGNORECASE)
_STORED = re.compile(rb'\s*\{\s*"format"\s*:\s*"dpfast-')


@dataclass(frozen=True)
class LineFile:
    path: Path
    questions: Questions


@dataclass(frozen=True)
class TallyFile:
    path: Path
    header: dict[str, Any]
    kept: tuple[str, ...]

    def tallies(self) -> Tallies:
        return load_tallies(self.path)[1]


Input: TypeAlias = ReportFile | LineFile | TallyFile


def open_inputs(
    names: Sequence[str], questions: Questions | None, by: Sequence[str]
) -> tuple[Scheme, list[Input]]:
    """Open files, and folders of them, and check that they go together."""
    files: dict[object, Input] = {}
    for path in _paths(names):
        status = path.stat()
        identity = (status.st_dev, status.st_ino) if status.st_ino else path.resolve()
        if identity in files:
            raise ParameterError(f"{path} is named twice, and would be counted twice.")
        files[identity] = _opened(path, questions)
    _refuse_copies([file.path for file in files.values() if _must_be_unique(file)])
    described = [file for file in files.values() if not isinstance(file, LineFile)]
    scheme: Scheme = (
        QuestionsScheme(questions)
        if questions
        else scheme_from(described[0].header, described[0].path)
    )
    for file in described:
        scheme.check_header(file.header, file.path, described[0].path)
        if scheme.is_outdated(file.header):
            continue
        for column in by:
            if column not in file.kept:
                cure = (
                    "Save it with --by" if isinstance(file, TallyFile) else "Privatize with --keep"
                )
                raise DataError(
                    f"{file.path} has no kept column {column!r}"
                    f" (it has {', '.join(map(str, file.kept)) or 'none'}). {cure}."
                )
    return scheme, list(files.values())


def _must_be_unique(file: Input) -> bool:
    """Small files may be equal by chance, and files of permanent answers are equal by design."""
    if isinstance(file, ReportFile):
        return file.rows >= 1000 and "permanent_epsilon" not in file.header
    return isinstance(file, LineFile) and file.path.stat().st_size >= 1 << 17


def _refuse_copies(paths: Sequence[Path]) -> None:
    files = [DataFile(str(path), path.stat().st_size) for path in paths]
    for first, second, *_ in identical_files(files):
        raise DataError(
            f"{second.name} is a copy of {first.name}, so reports would count twice. Leave one out."
        )


def _paths(names: Sequence[str]) -> Iterator[Path]:
    for name in map(Path, names):
        if not name.exists():
            raise DataError(f"{name}: no such file or folder.")
        if not name.is_dir():
            yield name
            continue
        listed = sorted(path.name for path in name.iterdir())
        for rotated in filter(_ROTATED.fullmatch, listed):
            if not _REPORTS.fullmatch(rotated):
                raise DataError(
                    f"{name / rotated} may be a rotated log of reports, or a copy. Name the files"
                    " to read."
                )
        found = [match for each in listed if (match := _REPORTS.fullmatch(each))]
        if len({match[1] for match in found}) < len(found):
            raise DataError(f"{name} has a file and its compressed copy. Name the files to read.")
        # Saved tallies beside reports would count them twice.
        paths = [name / match[0] for match in found] or sorted(name.glob("*.json"))
        if not paths:
            raise DataError(f"The folder {name} has no .parquet, .jsonl or .json files.")
        yield from paths


def _opened(path: Path, questions: Questions | None) -> Input:
    if not path.is_file():
        raise DataError(f"{path} is not a regular file. Save the reports in one first.")
    with path.open("rb") as file:
        start = file.read(64)
    if start.startswith(b"PAR1") or path.suffix.lower() == ".parquet":
        return open_reports(path)
    if _STORED.match(start):
        header, tallies = load_tallies(path)
        return TallyFile(path, header, tallies.by)
    if questions is None:
        raise DataError(
            f"{path} is not a Parquet file or a tally. For a client's lines, pass --questions."
        )
    return LineFile(path, questions)
