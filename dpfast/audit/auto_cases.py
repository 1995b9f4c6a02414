"""Audits of releases with no bounds given.

All groups share the bounds that dpfast chooses, so one release is only one draw. Instead, one real
release fixes the measurements of all its rounds, from the first probe to the tables. These must
keep within the budget whatever led to them, so they are then repeated on both inputs. The method
sees nothing but their noisy values, and a draw is the log-likelihood ratio of those.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpfast.aggregation import Count, CountDistinct, Mean, Quantile, Sum, Table
from dpfast.aggregation.execute import open_data
from dpfast.aggregation.metrics.metric import Metric
from dpfast.aggregation.plan import plan
from dpfast.aggregation.query import query
from dpfast.aggregation.request import Request
from dpfast.audit.case import Case
from dpfast.audit.outputs import Floats
from dpfast.core.curator import Curator
from dpfast.core.groups import Groups
from dpfast.core.measurements.measurement import CellBlock, Measurement, Noisy
from dpfast.core.noise import with_noise
from dpfast.core.rows import OpenRows, Resources
from dpfast.core.selection import GroupSelection
from dpfast.sampling import GaussianNoise, Generator, Noise

_UNITS, _GROUPS, _GIANT = 3000, 16, 20_000
# The noise of a measurement, and how far the added unit moves each of the cells that it moves.
_Shift = tuple[Noise, NDArray[Any]]


def auto_cases(rng: Generator) -> list[Case]:
    def case(
        name: str, about: str, tables: Mapping[str, Table], added: int = _GIANT, delta: float = 0
    ) -> Case:
        @cache
        def shifts() -> list[_Shift]:
            keys, is_job = {"group": range(_GROUPS)}, len(tables) > 1
            request = query(
                unit="unit", tables=tables, is_job=is_job, keys=keys, epsilon=1, delta=delta
            )
            return _shifts(request, added, rng)

        return Case(f"aggregate-auto-{name}", about, _draw(shifts, rng), (0, 1), 1, delta, cost=10)

    def one(*metrics: Metric) -> dict[str, Table]:
        return {"": Table(by="group", metrics=metrics)}

    both = one(Count(), Sum("value"))
    job = {"total": Table(metrics=Count()), "parts": Table(by="group", metrics=Count())}
    return [
        case("totals", "a count and a sum that share cells, with a large unit", both, added=12),
        case("giant", "a count and a sum, with a giant unit", both),
        case("norm", "a sum, with the private choice of its norm", one(Sum("value")), delta=1e-6),
        case("mean", "a mean, with a giant unit", one(Mean("value"))),
        case("median", "a median, with a giant unit", one(Quantile("value"))),
        case("distinct", "distinct values, with a giant unit", one(CountDistinct("value"))),
        case("job", "two tables that scale a large unit alike", job, added=12),
    ]


def _rows(added: int) -> dict[str, Any]:
    """Each ordinary unit has a row in each of three groups. The added one's are in the first."""
    rows, own = np.arange(3 * _UNITS), np.arange(added)
    return {
        "unit": np.append(rows // 3, 0 * own - 1),
        "group": np.append(rows % _GROUPS, 0 * own),
        "value": np.append(1 + rows % 7, 8 + own).astype(np.float64),
    }


def _shifts(request: Request, added: int, rng: Generator) -> list[_Shift]:
    with (
        open_data(_rows(0), request, Resources(rng)) as without,
        open_data(_rows(added), request, Resources(rng)) as other,
    ):
        planned = plan(request)
        curator = _RecordingCurator(without, planned.options, planned.strategy.contract)
        planned.strategy.run(curator)
        shifts = []
        for wanted in curator.rounds:
            blocks = [each for m in wanted for each in m.calibrated(curator.tables)]
            before, after = (
                _cells([block for block, _ in blocks], curator.tables, rows)
                for rows in (without, replace(other, secret=without.secret))
            )
            for (_, noise), cells, moved in zip(blocks, before, after, strict=True):
                shifts.append((noise, (moved - cells)[moved != cells]))
    return shifts


class _RecordingCurator(Curator):
    rounds: tuple[Sequence[Measurement], ...] = ()

    def measure(
        self, wanted: Sequence[Measurement], selections: Sequence[GroupSelection] = ()
    ) -> dict[Measurement, list[Noisy]]:
        self.rounds += (wanted,)
        return super().measure(wanted, selections)


def _cells(
    blocks: Sequence[CellBlock], tables: Sequence[Groups], rows: OpenRows
) -> list[NDArray[Any]]:
    order = sorted({block.table for block in blocks})
    scan = [
        (tables[at], [a for b in blocks if b.table == at for a in b.aggregates]) for at in order
    ]
    exact = dict(zip(order, rows.scan(scan), strict=True))
    return [block.read(exact[block.table]).astype(object) for block in blocks]


def _draw(shifts: Callable[[], Sequence[_Shift]], rng: Generator) -> Callable[[int, int], Floats]:
    def draw(has_unit: int, size: int) -> Floats:
        ratios = np.zeros(size)
        for noise, shift in shifts():
            moved = shift.astype(np.float64)
            noisy = (
                with_noise(np.zeros((size, len(shift)), np.int64), noise, rng) + has_unit * moved
            )
            if isinstance(noise, GaussianNoise):
                ratios += (noisy - moved / 2) @ moved / float(noise.sigma) ** 2
            else:
                ratios += (np.abs(noisy) - np.abs(noisy - moved)).sum(axis=1) / float(noise.scale)
        return ratios.round(3)  # The floats' last bits are this audit's own, not the release's.

    return draw
