"""Rows of totals in a report, which hold everyone's values a second time."""

import re
from collections.abc import Sequence

TAIL_ROWS = 5  # averages and notes may follow the totals
_TOTAL = (
    r"(?:grand[-_ ]?|sub[-_ ]?|overall )?totals?|total g[eé]n[eé]ral|totale|totaal"
    r"|(?:gesamt)?summe|gesamt(?:ergebnis)?|итого|合計|合计|総計|总计"
)
_LABEL = re.compile(rf"[-*=#( ]*(?:{_TOTAL}|sum)(?: ?\(.*\))?[-*=:.) ]*", re.IGNORECASE)
_LIKE_A_LABEL = re.compile(rf"(?:{_TOTAL})[ :].*|.* totals?|(?:all|overall):?", re.IGNORECASE)
_GRAND = re.compile(r"(?:grand|(?:.* )?sub)[-_ ]?totals?\b.*|zwischensumme\b.*", re.IGNORECASE)
_NUMBER = re.compile(r"\W*\d[\d\W]*")
_WORD = rf"(?i:{_TOTAL}|zwischensumme|sum|all|overall)"
# A line whose first filled cell might be a label.
MAY_HOLD_TOTALS = (
    rf'(?m)^[-*=#(,;|"\t ]*(?:{_WORD}(?:[^a-zA-Z]|$)|[^,;|\t\r\n]* (?i:(?:sub)?total))'
)
may_be_total = re.compile(MAY_HOLD_TOTALS).match


def total_rows(last_rows: Sequence[Sequence[str]]) -> list[int]:
    """Return which of a table's last rows look like totals, counted back from the end as -1.

    "Total" is also a brand and the start of titles. So any but a bare label in the very last row
    needs a second sign: an empty cell, as a total has under a column of text.
    """
    found = []
    for back, row in enumerate(last_rows[::-1][:TAIL_ROWS], 1):
        cells = [cell.strip() for cell in row]
        written = [cell for cell in cells if cell]
        if len(cells) < 2:
            continue  # a table of one column has no room for a sum
        label, has_gap = next(iter(written), ""), len(written) < len(cells)
        if (
            is_subtotal(cells, last_rows[-back - 1] if back < len(last_rows) else [])
            or (_LABEL.fullmatch(label) and (back == 1 or has_gap or _only_notes(last_rows, back)))
            or (_LIKE_A_LABEL.fullmatch(label) and back == 1 and has_gap)
        ):
            found.append(-back)
    return found


def is_subtotal(row: Sequence[str], above: Sequence[str]) -> bool:
    """Say whether a row anywhere in a table is a total, by its label and the row above it."""
    written = [(index, cell.strip()) for index, cell in enumerate(row) if cell.strip()]
    if len(row) < 2 or not written:
        return False
    column, label = written[0]
    if _GRAND.fullmatch(label):
        return True
    if len(written) < 2 or not (_LABEL.fullmatch(label) or _LIKE_A_LABEL.fullmatch(label)):
        return False
    if not all(_NUMBER.fullmatch(cell) for _, cell in written[1:]):
        return False
    # The label stands where a number should, or the row lacks the text that others have.
    return any(
        _NUMBER.fullmatch(over)
        if index == column
        else not own.strip() and re.search(r"[^\W\d]", over)
        for index, (own, over) in enumerate(zip(row, above, strict=False))
    ) or (column > 0 and any(cell.strip() for cell in above[:column]))


def _only_notes(rows: Sequence[Sequence[str]], back: int) -> bool:
    """Say whether each row after this one has one cell at most."""
    return all(sum(bool(cell.strip()) for cell in row) < 2 for row in rows[len(rows) - back + 1 :])
