"""A pass over a workbook's XML, for what calamine does not tell.

calamine holds a whole sheet as a grid, whatever its size. It gives an empty cell for a formula that
has no saved value, and a number without the zeros that its format shows.
"""

import re
import zipfile
from array import array
from collections.abc import Iterator
from contextlib import ExitStack
from typing import IO

import numpy as np

from dpfast.errors import DataError
from dpfast.tables.readers.files import temporary_file
from dpfast.tables.readers.parts import MAX_CELL_BYTES, too_long
from dpfast.tables.readers.workbook_numbers import padded_styles, with_zeros

MAX_CELLS = 20_000_000
MAX_TEXT_BYTES = 1 << 30
UNSAVED = "#UNSAVED FORMULA!"

_LAST_CELL = re.compile(rb".*(<(?:\w+:)?(?:c|si)[ >])", re.DOTALL)
_CELL_END = re.compile(rb"\A[^>]*/>|</(?:\w+:)?(?:c|si)>")
_ADDRESS = re.compile(rb""" r=["']([A-Z]+)(\d+)["'][^<>]*(?<!/)>""")
_SHARED = re.compile(rb"<(?:\w+:)?si\b[^>]*(?:(?<=/)>|>.*?</(?:\w+:)?si>)", re.DOTALL)
_SHARED_USE = re.compile(rb""" t=["']s["'][^<>]*>\s*<(?:\w+:)?v>(\d{1,9})<""")
_TYPE = re.compile(rb""" t=["'](\w+)["']""")
_HAS_FORMULA = re.compile(rb"<(?:\w+:)?f[ >/]")
_FORMULA = re.compile(
    rb"<(?P<prefix>(?:\w+:)?)c(?P<attributes>(?: [^<>]*)?)(?<!/)>\s*"
    rb"<(?P=prefix)f\b[^>]*(?:(?<=/)>|>[^<]*</(?P=prefix)f>)\s*"
    rb"(?P<saved><(?P=prefix)v\b[^>]*(?:(?<=/)>|>(?P<value>[^<]*)</(?P=prefix)v>))?\s*"
    rb"</(?P=prefix)c>"
)
_RECALCULATE = re.compile(rb"""fullCalcOnLoad=["'](?:1|true)""")


def checked_workbook(raw: IO[bytes], name: str, cleanup: ExitStack) -> IO[bytes]:
    """Refuse a workbook past a limit. Return it, or a copy in which the lost cells are text."""
    with zipfile.ZipFile(raw) as archive:
        members = archive.namelist()
        if "xl/workbook.xml" not in members:
            raise DataError(f"{name} is not an .xlsx workbook. Save it as .xlsx or CSV.")
        lengths = array("q")
        for member in filter(lambda member: member.lower().endswith("strings.xml"), members):
            for chunk in _chunks(archive, member, name):
                lengths.extend(map(len, _SHARED.findall(chunk)))
        size = sum(member.file_size for member in archive.infolist() if "xml" in member.filename)
        _check_text(size, name)
        with archive.open("xl/workbook.xml") as book:
            recalculates = bool(_RECALCULATE.search(book.read(MAX_CELL_BYTES)))
        repairs, styles = {}, padded_styles(archive)
        for member in filter(re.compile(r"xl/worksheets/[^/]+$").match, members):
            loses_cells, only_zeros = _survey(archive, member, name, np.array(lengths, np.int64))
            # XlsxWriter, and so pandas, saves 0 for every formula and leaves the work to Excel.
            if styles or loses_cells or (only_zeros and recalculates):
                repairs[member] = only_zeros and recalculates
        if repairs:
            with temporary_file(cleanup) as raw, zipfile.ZipFile(raw, "w") as copy:
                for member in filter(lambda member: member.endswith((".xml", ".rels")), members):
                    with copy.open(member, "w") as target:
                        for chunk in _chunks(archive, member, name):
                            if member in repairs:
                                chunk = with_zeros(_repaired(chunk, repairs[member]), styles)
                            target.write(chunk)
    raw.seek(0)
    return raw


def _chunks(archive: zipfile.ZipFile, member: str, name: str) -> Iterator[bytes]:
    """Yield the XML in pieces that cut no cell and no tag."""
    rest = b""
    with archive.open(member) as stream:
        while chunk := stream.read(MAX_CELL_BYTES):
            data = rest + chunk
            last = _LAST_CELL.match(data)
            is_open = last is not None and not _CELL_END.search(data[last.start(1) :])
            cut = last.start(1) if last and is_open else data.rfind(b">") + 1
            yield data[:cut]
            rest = data[cut:]
            if len(rest) > MAX_CELL_BYTES + 1024:  # with room for its tags
                raise too_long(f"A cell of {name}")
    yield rest


def _survey(
    archive: zipfile.ZipFile, member: str, name: str, lengths: np.typing.NDArray[np.int64]
) -> tuple[bool, bool]:
    """Say whether calamine would lose a cell of this sheet, and whether its formulas all give 0."""
    rows = columns = text_bytes = 0
    loses_cells, values = False, set()
    for chunk in _chunks(archive, member, name):
        if addresses := _ADDRESS.findall(chunk):
            letters, numbers = zip(*addresses, strict=True)
            rows = max(rows, *map(int, set(numbers)))
            columns = max(columns, *map(_column_number, set(letters)))
        if rows * columns > MAX_CELLS:
            raise DataError(
                f"A sheet of {name} spans at least {rows:,} rows and {columns:,} columns, and the "
                f"limit is {MAX_CELLS:,} cells.\nClear any stray cell, or save the table as CSV."
            )
        if len(lengths):  # calamine copies a shared string into every cell that uses it
            uses = np.fromiter(map(int, _SHARED_USE.findall(chunk)), np.int64)
            text_bytes += int(lengths.take(uses, mode="clip").sum())
            _check_text(text_bytes, name)
        for formula in _FORMULA.finditer(chunk) if _HAS_FORMULA.search(chunk) else ():
            loses_cells = loses_cells or _is_unsaved(formula)
            values.add(formula["value"] == b"0")
    return loses_cells, values == {True}


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(letters[::-1]))


def _check_text(size: int, name: str) -> None:
    if size > MAX_TEXT_BYTES:
        raise DataError(
            f"{name} unpacks to more than the limit of {MAX_TEXT_BYTES:,} bytes. "
            "Save the table as CSV."
        )


def _is_unsaved(formula: re.Match[bytes]) -> bool:
    is_text = _TYPE.findall(formula["attributes"]) == [b"str"]
    return not formula["value"] and not (formula["saved"] and is_text)


def _repaired(chunk: bytes, no_value_counts: bool) -> bytes:
    def cell(formula: re.Match[bytes]) -> bytes:
        if not (no_value_counts or _is_unsaved(formula)):
            return formula[0]
        prefix, attributes = formula["prefix"], _TYPE.sub(b"", formula["attributes"])
        value = b"<%sv>%s</%sv>" % (prefix, UNSAVED.encode(), prefix)
        return b'<%sc%s t="str">%s</%sc>' % (prefix, attributes, value, prefix)

    return _FORMULA.sub(cell, chunk)
