"""Ids and codes that a workbook holds as numbers, which lack first zeros and last digits."""

import re
import zipfile
from collections.abc import Mapping
from typing import IO

import numpy as np
from numpy.typing import NDArray

from dpfast.errors import DataError

_CUT_FROM = 10**15  # Excel keeps 15 digits
_ZEROS = re.compile(r"(?:\[[^\]<>=]*\])*#*(0{2,30})(?:_.)?(?:;.*)?")
_STYLED_NUMBER = re.compile(
    rb"""(?P<tag><(?:\w+:)?c)(?P<attributes>(?=[^<>]* s=["'](?P<style>\d+)["']) [^<>]*)(?<!/)>"""
    rb"(?P<before>\s*(?:<(?:\w+:)?f\b[^<>]*(?:(?<=/)>|>[^<]*</(?:\w+:)?f>)\s*)?<(?:\w+:)?v>)"
    rb"(?P<digits>\d{1,15})(?:\.0+)?(?=<)"
)
_NUMBER_TYPE = re.compile(rb""" t=["']n["']""")
# The FORMAT record of an .xls file: its size, its id, and a text of one or two bytes a character.
_XLS_ZEROS = re.compile(
    rb"\x1e\x04.\0..(?P<length>[\x02-\x1e])\0(?:\0(?P<narrow>0+)|\x01(?P<wide>(?:0\0)+))", re.DOTALL
)


def padded_styles(archive: zipfile.ZipFile) -> dict[int, int]:
    """Return the number of digits of each cell style that has a format such as 00000."""
    from xml.etree import ElementTree

    if "xl/styles.xml" not in archive.namelist():
        return {}
    styles = ElementTree.fromstring(archive.read("xl/styles.xml").lstrip())
    widths = {
        each.get("numFmtId"): len(zeros[1])
        for each in styles.iterfind("{*}numFmts/{*}numFmt")
        if (zeros := _ZEROS.fullmatch(each.get("formatCode", "")))
    }
    formats = (each.get("numFmtId") for each in styles.iterfind("{*}cellXfs/{*}xf"))
    return {style: widths[each] for style, each in enumerate(formats) if each in widths}


def with_zeros(xml: bytes, styles: Mapping[int, int]) -> bytes:
    """Turn each number that is shown with leading zeros into that text."""

    def cell(found: re.Match[bytes]) -> bytes:
        digits = found["digits"].zfill(styles.get(int(found["style"]), 0))
        attributes = _NUMBER_TYPE.sub(b"", found["attributes"])
        if digits == found["digits"] or b" t=" in attributes:
            return found[0]
        return b'%s%s t="str">%s%s' % (found["tag"], attributes, found["before"], digits)

    return _STYLED_NUMBER.sub(cell, xml) if styles else xml


def xls_padding(raw: IO[bytes]) -> int:
    """Return the most digits that a format of an .xls file pads to. Its cells are not known."""
    widths = [
        found["length"][0]
        for found in _XLS_ZEROS.finditer(raw.read())
        if len(found["narrow"] or found["wide"][::2]) >= found["length"][0]
    ]
    raw.seek(0)
    return max(widths, default=0)


def refuse_lost_zeros(numbers: NDArray[np.float64], padding: int, name: str, sheet: str) -> None:
    if padding and ((numbers >= 0) & (numbers < 10.0 ** (padding - 1))).any():
        raise DataError(
            f'{sheet}: the numbers in column "{name}" may be shown with leading zeros, which '
            "cannot be read from an .xls file.\nSave it as .xlsx or CSV, or match them as numbers: "
            f"--type {name}:int (types=)."
        )


def refuse_lost_digits(numbers: NDArray[np.float64], name: str, sheet: str) -> None:
    """Other programs write 16 digits whole, which shows in the last digit of some."""
    long = numbers[abs(numbers) >= _CUT_FROM]
    if len(long) and all(float(f"{number:.15g}") == number for number in long):
        raise DataError(
            f'{sheet}: the numbers in column "{name}" may have lost digits, because Excel keeps '
            "only 15, so that many people share one id.\nExport them again, as text. If they are "
            f"amounts, pass --type {name}:float (types=)."
        )
