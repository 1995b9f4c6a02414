"""The rows that a survey's export has between its header and its answers."""

import re
from collections.abc import Sequence

SURVEY_ROWS = 2
_IMPORT_ID = re.compile(r"""\s*\{.*["']ImportId["']\s*:.*\}\s*""", re.DOTALL)


def survey_rows(header: Sequence[str], first_rows: Sequence[Sequence[str]]) -> int:
    """Count the rows that belong to Qualtrics' header: the questions' texts, then their ids.

    No respondent can write such a row, because it takes the cells that Qualtrics itself fills.
    """
    for count, row in enumerate(first_rows[:SURVEY_ROWS], 1):
        cells = [cell for cell in row if cell.strip()]
        if cells and all(map(_IMPORT_ID.fullmatch, cells)):
            return count
    # Its workbooks have no row of ids.
    labels = zip(header, first_rows[0] if first_rows else (), strict=False)
    return int(("ResponseId", "Response ID") in labels)
