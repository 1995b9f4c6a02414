"""Which of a job's tables show their remainder row. This is post-processing of noisy values."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dpfast.core.measurements.measurement import Noisy
from dpfast.strategies.workload import Workload

# The largest probability of showing a remainder row when the public keys cover every row.
_FALSE_ALARM = 1e-4


def remainder_of(noisy: Noisy) -> list[Noisy]:
    """Return a copy of the remainder's cells, if there are any, so that the rest can be freed."""
    return [replace(noisy, cells=noisy.cells[:, -1:].copy())] if noisy.has_remainder else []


def shown_remainders(workload: Workload, remainders: Sequence[Noisy]) -> list[bool]:
    """Show an allowed remainder if groups are selected, or if it is significantly nonzero.

    A row that is outside the keys of one table is outside those of each finer table too.
    """
    owners = ((workload.tables[noisy.table], noisy) for noisy in remainders)
    measured = [(table, noisy) for table, noisy in owners if not table.selects_groups]
    clear = [table for table, noisy in measured if _is_clear(noisy, _FALSE_ALARM / len(measured))]
    return [
        (table.shows_remainder and table.selects_groups)
        or (
            table.shows_remainder
            and any(each.where == table.where and set(each.by) <= set(table.by) for each in clear)
        )
        for table in workload.tables
    ]


def _is_clear(noisy: Noisy, chance: float) -> bool:
    """Test each cell, and their sum: a histogram's rows may be spread thinly over its bins."""
    cells = noisy.cells[:, -1]
    margin = noisy.margin(1 - chance / (len(cells) + (len(cells) > 1)))
    return bool(max(np.abs(cells).max(), abs(cells.sum()) / math.sqrt(len(cells))) > margin)
