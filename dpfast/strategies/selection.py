"""How much of the budget goes to selecting groups, and in how many groups a unit counts."""

from collections import defaultdict
from fractions import Fraction

from dpfast.core.budget import Spend
from dpfast.core.selection import GroupSelection
from dpfast.strategies.workload import Workload

# Groups per unit: the defaults for the unweighted and the weighted rule, then the weighted rule's
# limit when max_groups is given. The weighted threshold grows only slowly with its cap.
_USUAL_GROUPS = 8
_AUTO_CAP = 256
_LARGEST_CAP = 128


def selection_shares(workload: Workload, gaussian: bool) -> dict[tuple[int, ...], Fraction]:
    """Return a share of the budget for each set of tables that has the same groups."""
    # Noise scales as 1 / epsilon but 1 / sqrt(rho), so these two shares have a similar effect.
    usual, tables = Fraction(3, 10) if gaussian else Fraction(1, 2), workload.tables
    whole = sum(table.weight for table in tables)
    alike: dict[object, list[int]] = defaultdict(list)
    for at, table in enumerate(tables):
        if table.selects_groups:
            alike[table.by, table.where, table.min_units].append(at)
    weights = [table.weight * (usual if table.metrics else 1) for table in tables]
    return {
        tuple(each): sum((weights[at] for at in each), Fraction(0)) / whole
        for each in alike.values()
    }


def metrics_share(workload: Workload, gaussian: bool) -> Fraction:
    return Fraction(1) - sum(selection_shares(workload, gaussian).values())


def selections_for(workload: Workload, whole: Spend, delta: Fraction) -> tuple[GroupSelection, ...]:
    shares = selection_shares(workload, whole.gaussian)
    groups = _weighted_cap(workload) if whole.gaussian else likely_groups(workload)
    # With the metrics' own limit on rows, a scan that selects and measures bounds only once.
    counts_rows = any(metric.per_row for metric in workload.metrics)
    return tuple(
        GroupSelection(
            tables,
            whole.part(share),
            delta * share / sum(shares.values()),
            groups,
            workload.max_rows_per_group if counts_rows else None,
            workload.tables[tables[0]].min_units or 1,
        )
        for tables, share in shares.items()
    )


def likely_groups(workload: Workload) -> int:
    return workload.max_groups or _USUAL_GROUPS


def _weighted_cap(workload: Workload) -> int:
    """Weighted selection counts a unit in up to so many groups, which may exceed max_groups."""
    if workload.max_groups is None:
        return _AUTO_CAP
    return 1 if workload.max_groups == 1 else min(4 * workload.max_groups, _LARGEST_CAP)
