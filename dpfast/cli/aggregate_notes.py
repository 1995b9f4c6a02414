"""What the operator hears of a release. These figures are exact, and not private."""

from collections.abc import Iterator

from dpfast.aggregation.outcome import ExactCounts
from dpfast.aggregation.request import Query
from dpfast.core.measurements.moments import Moments
from dpfast.engine.exact import Diagnostics


def operator_notes(counts: ExactCounts) -> Iterator[str]:
    request, first = counts.plan.request, counts.tables[0]
    rows = first.rows + counts.rows_without_unit
    yield "NOT PRIVATE, for the operator only:"
    units = f" of {first.units:,} units" if request.unit else ""
    yield f"  {rows:,} rows{units} {'pass the filter' if request.reading.where else 'in all'}."
    if counts.rows_without_unit:
        unit = " or no ".join([str(request.unit), *request.unit_per])
        yield f"  {share_of(counts.rows_without_unit, rows)} of rows dropped with no {unit}."
    if counts.skipped_cells:
        yield f"  {counts.skipped_cells:,} bad cells left out."
    for table, diagnostics in zip(request.tables, counts.tables, strict=True):
        indent = f"  {table.name}: " if request.is_job else "  "
        yield from (indent + line for line in _table_notes(counts, table, diagnostics, rows))


def share_of(part: float, whole: float) -> str:
    share = part / whole if whole else 0.0
    return "<0.1%" if 0 < share < 0.001 else f"{share:.1%}"


def _table_notes(counts: ExactCounts, table: Query, seen: Diagnostics, rows: int) -> Iterator[str]:
    if outside := seen.rows - seen.in_groups:
        reason = "by its filter or its keys" if table.where else "in groups not listed"
        yield f"{share_of(outside, rows)} of rows dropped {reason}."
    statistics = counts.plan.statistics(counts.plan.request.tables.index(table))
    if not statistics:
        return
    limits = next((each.limits for each in statistics if each.per_row), statistics[0].all_rows)
    beyond = {
        "--max-groups": seen.over_max_groups[limits],
        "--max-rows-per-group": seen.over_max_rows[limits],
    }
    for flag, dropped in beyond.items():
        if dropped:
            yield f"{share_of(dropped, rows)} of rows dropped beyond {flag}."
    yield f"{share_of(seen.kept(limits), rows)} of rows kept."
    for moments in statistics:
        if isinstance(moments, Moments) and (clamped := seen.clamped[moments.total]):
            what = f"{share_of(clamped, seen.kept(limits))} of kept rows"
            if not moments.per_row:
                what = f"{clamped:,} units' own values"
            yield f"{what} clamped in {moments.column}."
    if 4 * sum(beyond.values()) > rows:
        yield "So counts and sums are well below the truth. `dpfast bounds` shows the trade-off."
