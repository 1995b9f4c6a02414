"""Where the records and cells of delimited text begin and end.

Arrow's parser takes whatever follows a stray quote as one cell, other people's rows included.
So every quoted cell that spans lines is checked here before Arrow sees it.
"""

import re
from collections.abc import Iterator
from functools import cache
from typing import Literal

import numpy as np
import pyarrow.compute as pc

from dpfast.tables.arrays import cut_at

# Columns that spaces align: by gaps of two or more, so that cells may hold one, or by any.
WIDE_GAPS, GAPS = "  ", " "
Blank = Literal["spaces", "unquoted empty cells", "empty cells"]
_ROWS_IN_A_RUN = 5  # so many lines in a row that fit the header are not a note or an address


class Grammar:
    """The syntax of a file with one separator. `blank` says which lines are not rows."""

    def __init__(self, separator: str, blank: Blank) -> None:
        self.aligned = separator in (WIDE_GAPS, GAPS)
        self.delimiter = "\t" if self.aligned else separator
        mark = rb"\x%02x" % ord(separator[0])
        if self.aligned:
            word = rb"[^ \t\r\n]++"
            bare = word + (rb"(?: %s)*+" % word if separator == WIDE_GAPS else b"")
            self._cell = re.compile(rb'"(?:[^"\r\n]|"")*+"(?=\s|$)|' + bare)
            record = rb"[^\r\n]*+"
        else:
            rest = rb"[^%s\r\n]" % mark
            # Many programs escape no quotes in TSV. Rows between two stray ones would bring tabs.
            spanning = rb'[^"\t]' if separator == "\t" else rb'[^"]'
            cell = (
                rb' *+(?:"(?:%(spanning)s++|"")*+" *+(?=[%(mark)s\r\n]|$)'
                rb'|"(?:[^"\r\n]++|"")*+"%(rest)s*+|(?!")%(rest)s*+)'
            ) % {b"mark": mark, b"rest": rest, b"spanning": spanning}
            self._cell = re.compile(rb"(%s)%s" % (cell, mark))
            record = rb"%s(?:%s%s)*+" % (cell, mark, cell)
            # Cells that each stay on one line, for RE2, which is far quicker but cannot look ahead.
            quoted = r'"(?:[^"\r\n]|"")*"(?:[^"{0}\r\n][^{0}\r\n]*)?'.format(mark.decode())
            quick = r'\A(?:(?:{1}{2}| *(?:[^ "{0}\r\n][^{0}\r\n]*)?)[{0}\r\n])*\z'
            self._all_on_one_line = quick.format(mark.decode(), " *", quoted)
            self._all_unpadded = quick.format(mark.decode(), "", quoted)
            self._padded_quote = rf'(?:\A|[{mark.decode()}\r\n]) +"'
            self._open = re.compile(rb'(?:%s%s)*+ *+"(?:%s++|"")*+\Z' % (cell, mark, spanning))
        self._record = re.compile(rb"(%s)(?:\r\n|\r|\n)" % record)
        self._records = re.compile(rb"(?:%s[\r\n])*+" % record)
        space = b" " if separator == "\t" else rb"[ \t]"
        empty = rb'(?: *"" *|%s*)' % space
        nothing = {
            "spaces": rb"%s+" % space,
            "unquoted empty cells": rb"(?:%s|%s)+" % (space, mark),
            "empty cells": rb' *"" *|%s+|%s(?:%s%s)+' % (space, empty, mark, empty),
        }[blank]
        if self.aligned:
            nothing = rb"[ \t]+|[ \t]*[-=]{2}[-=+ \t]*"  # a rule, as under a header, is no row
        self._blank = re.compile(nothing)
        self._has_blank = rf"(?:\A|[\r\n])(?:{nothing.decode()})[\r\n]"

    def may_span_lines(self, lines: bytes) -> bool:
        return not self.aligned and b'"' in lines and not matches(lines, self._all_on_one_line)

    def whole(self, lines: bytes) -> tuple[int, bool]:
        """Return where the last whole record ends, and whether what follows may yet be one."""
        end = found.end() if (found := self._records.match(lines)) else 0
        return end, end == len(lines) or self._open.match(lines, end) is not None

    def hides_rows(self, record: bytes, width: int) -> bool:
        """Say whether a record that spans lines could be rows that two stray quotes have joined."""
        mark = self.delimiter.encode()
        # Only in the cells that span lines might the quotes be text, and separators real.
        cells = [
            cell if spans_lines(cell) else cell.replace(mark, b"_") for cell in self.cells(record)
        ]
        pairs = zip(record.splitlines(), mark.join(cells).splitlines(), strict=True)
        lines = [(line, bare) for line, bare in pairs if line and not self._blank.fullmatch(line)]
        fits = [
            _fits(bare.split(mark), width) or (b'"' in line and _fits(self.cells(line), width))
            for line, bare in lines
        ]
        if len(lines) > 2:  # A writer that escapes no quote may escape no separator either.
            fits[0], fits[-1] = (lines[end][1].count(mark) + 1 >= width for end in (0, -1))
        return all(fits) or b"\1" * _ROWS_IN_A_RUN in bytes(fits)

    def record_at(self, data: bytes, position: int) -> re.Match[bytes] | None:
        return self._record.match(data, position)

    def all_records(self, data: bytes) -> Iterator[re.Match[bytes]]:
        """Yield a match for each record and its line end, with the record as the first group."""
        return self._record.finditer(data)

    def records(self, data: bytes, blank: bool = False) -> Iterator[tuple[int, bytes]]:
        """Yield each record with its offset. Blank ones are left out, unless `blank`."""
        for found in self.all_records(data):
            if blank or (found[1] and not self._blank.fullmatch(found[1])):
                yield found.start(), found[1]

    def cells(self, record: bytes) -> list[bytes]:
        """Split a record. The cells keep their quotes."""
        if self.aligned:
            return self._cell.findall(record)
        return [cell.lstrip(b" ") for cell in self._cell.findall(record + self.delimiter.encode())]

    def spans(self, record: bytes) -> list[tuple[int, int]]:
        """Return where each aligned cell starts and ends, in characters."""
        ends = (found.span() for found in self._cell.finditer(record))
        return [(len(record[:a].decode()), len(record[:b].decode())) for a, b in ends]

    def needs_tidying(self, data: bytes) -> bool:
        """Say whether Arrow would misread a cell: to it, a quote after a space is just text."""
        if self.aligned or b'"' not in data:
            return self.aligned
        return matches(data, self._padded_quote) and not matches(data, self._all_unpadded)

    def has_blank_rows(self, data: bytes) -> bool:
        return matches(data, self._has_blank)


@cache
def grammar(separator: str, blank: Blank = "empty cells") -> Grammar:
    return Grammar(separator, blank)


def _fits(cells: list[bytes], width: int) -> bool:
    return len(cells) >= width and not b"".join(cells[width:]).strip()


def spans_lines(text: bytes) -> bool:
    return b"\n" in text or b"\r" in text


def unquoted(cell: bytes) -> bytes:
    cell = cell.strip()
    quoted = len(cell) > 1 and cell.startswith(b'"') and cell.endswith(b'"')
    return cell[1:-1].replace(b'""', b'"') if quoted else cell


def matches(data: bytes, pattern: str) -> bool:
    """Search with RE2, which takes linear time and releases the GIL."""
    cell = cut_at(np.array([0, len(data)]), data)
    return bool(pc.match_substring_regex(cell, pattern).true_count)
