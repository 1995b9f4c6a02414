"""Cells of a line whose columns are aligned with spaces. Only the header and that line decide."""

import re
from collections.abc import Sequence
from functools import cached_property
from itertools import islice, pairwise

from dpfast.tables.readers.records import GAPS, WIDE_GAPS, grammar, unquoted

Span = tuple[int, int]
# Two numbers, dates or codes are two cells. A date and its time of day are one.
_CODES = re.compile(rb'[^\s":]*\d[^\s":]*+(?: (?=[^\s":]*\d)[^\s":]++)+')


class AmbiguousLine(Exception):
    """The line fits the header whether or not a single space parts two cells."""


class Alignment:
    """Splits the lines under one header, which is empty if the file has none."""

    def __init__(self, header: bytes, separator: str) -> None:
        self._header = header
        self._grammar = grammar(separator)
        self._spans = self._grammar.spans(header)

    @cached_property
    def _words_in_names(self) -> list[int]:
        return [len(grammar(GAPS).cells(name)) for name in self._grammar.cells(self._header)]

    def cells(self, line: bytes) -> list[bytes]:
        """Split a line at its gaps, or else by positions, or else at every space.

        The widest value of a column leaves only one space beside it, and an empty cell no mark.
        """
        cells = self._grammar.cells(line)
        if self._spans and b"\t" not in line:
            if len(cells) != len(self._spans):
                cells = _by_position(line, self._spans) or self._by_words(line) or cells
            elif any(b" " in cell for cell in cells):
                cells = self._settled(line, cells)
        return [unquoted(cell) for cell in cells]

    def _by_words(self, line: bytes) -> list[bytes] | None:
        """Return the cells if the line has one word for each word of the header."""
        words = grammar(GAPS).cells(line)
        if len(words) != sum(self._words_in_names):
            return None
        rest = iter(words)
        return [b" ".join(islice(rest, count)) for count in self._words_in_names]

    def _settled(self, line: bytes, by_gaps: list[bytes]) -> list[bytes]:
        """Choose for a line such as "17 19970101  1  9.5" under "id  date n  value"."""
        by_words = self._by_words(line)
        if by_words is None or by_words == by_gaps:
            return by_gaps
        spans = self._grammar.spans(line)
        if _names_above(spans, self._spans) == [[column] for column in range(len(spans))]:
            return by_gaps
        if any(_CODES.fullmatch(cell) for cell in by_gaps if len(cell) < 100):
            return by_words
        if _gaps(spans) == _gaps(self._spans):
            return by_gaps
        raise AmbiguousLine


def _gaps(spans: Sequence[Span]) -> list[int]:
    return [start - end for (_, end), (start, _) in pairwise(spans)]


def _names_above(spans: Sequence[Span], header: Sequence[Span]) -> list[list[int]]:
    return [[i for i, (a, b) in enumerate(header) if a < end and start < b] for start, end in spans]


def _by_position(line: bytes, header: Sequence[Span]) -> list[bytes] | None:
    """Return the cells if each starts or ends exactly where its column's name does."""
    text = line.decode()
    words = grammar(GAPS).spans(line)
    # A word belongs to the name above it. One under no name must join a neighbour.
    owners = _names_above(words, header)
    if any(len(above) > 1 for above in owners):
        return None
    for leaning in (range(len(words)), range(len(words) - 1, -1, -1)):
        columns = [above[0] if above else None for above in owners]
        for before, word in pairwise(leaning):
            columns[word] = columns[before] if columns[word] is None else columns[word]
        for before, word in pairwise(leaning[::-1]):
            columns[word] = columns[before] if columns[word] is None else columns[word]
        cells = [b""] * len(header)
        for column, (left, right) in enumerate(header):
            own = [word for word, owner in zip(words, columns, strict=True) if owner == column]
            if own:
                start, end = own[0][0], own[-1][1]
                cells[column] = text[start:end].encode()
                is_one = len(grammar(WIDE_GAPS).cells(cells[column])) == 1
                if not (is_one and (start == left or end == right)):
                    break
        else:
            return None if None in columns else cells
    return None
