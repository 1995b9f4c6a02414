"""Which of a job's tables show their remainder row. This is post-processing of noisy values."""

import math
from collections.abc import Sequence

import numpy as np

from dpfast.aggregation.request import Request
from dpfast.core.measurements.measurement import Noisy
from dpfast.engine.spec import Grouping
from dpfast.mechanisms import noise_shape
from dpfast.strategies.strategy import NoisyValues

# How often, at most, a job whose keys are complete shows a remainder of noise alone.
_FALSE_ALARM = 1e-4


def shown_remainders(
    request: Request, groupings: Sequence[Grouping], rounds: Sequence[NoisyValues]
) -> list[bool]:
    """Selected groups always have the row. Listed ones have it if it stands clear of its noise.

    A row that is outside the keys of one table is outside those of each finer table too.
    """
    measured = [
        (table, noisy)
        for table, grouping in zip(request.tables, groupings, strict=True)
        if not table.selects_groups
        for values in rounds
        for measurement, noisy in values.items()
        if measurement.grouping is grouping and noisy.remainder is not None
    ]
    clear = [table for table, noisy in measured if _is_clear(noisy, _FALSE_ALARM / len(measured))]
    return [
        request.has_remainder_row(table)
        or (
            request.measures_remainder(table)
            and any(each.where == table.where and set(each.by) <= set(table.by) for each in clear)
        )
        for table in request.tables
    ]


def _is_clear(noisy: Noisy, chance: float) -> bool:
    """Test each cell, and their sum: a histogram's rows may be spread thinly over its bins."""
    cells = noisy.remainder
    assert cells is not None
    margin = noise_shape.margin(noisy.noise, 1 - chance / (len(cells) + (len(cells) > 1)))
    return bool(max(np.abs(cells).max(), abs(cells.sum()) / math.sqrt(len(cells))) > margin)
