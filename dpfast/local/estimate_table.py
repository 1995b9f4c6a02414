"""From tallies to the table of estimates."""

from collections import Counter

import numpy as np
import pyarrow as pa

from dpfast.errors import DataError
from dpfast.local.saved_tallies import Group, Tallies
from dpfast.local.schemes import Scheme
from dpfast.local.tally import Tally
from dpfast.parameters import Number
from dpfast.tables.arrays import from_numpy, texts
from dpfast.tables.sorting import key_order


def kept_apart(tallies: Tallies) -> tuple[tuple[str, ...], dict[Group, Tally]]:
    """Return the key columns and each group's tally.

    A device repeats its permanent answer, so adding two collections would count it twice with
    the same noise. Where two meet in one group, the first key column names the collection.
    """
    permanent = Counter(group for collection, group in tallies.groups if collection is not None)
    if max(permanent.values(), default=0) > 1:
        name = "file" if "file" not in tallies.by else "file_of_reports"
        return (name, *tallies.by), {(c, *g): tally for (c, g), tally in tallies.groups.items()}
    merged = Tallies(tallies.by)
    for (_, group), tally in tallies.groups.items():
        merged.add(None, group, tally)
    return tallies.by, {group: tally for (_, group), tally in merged.groups.items()}


def check_usable(tallies: Tallies) -> None:
    """Refuse tallies that point to a wrong questions file, or a misspelt --by."""
    groups = [group for _, group in tallies.groups]
    if not groups and tallies.outdated:
        raise DataError(
            f"All {tallies.outdated:,} reports answer other questions, or another version of"
            " them. Pass the questions file that made them."
        )
    if not groups and tallies.malformed:
        raise DataError(
            f"None of the {tallies.malformed:,} lines is a report. Each must be a client's line of"
            " JSON, in UTF-8, plain or compressed with gzip, bzip2, zstd or lz4."
            + (f"\n{tallies.fault}" if tallies.fault else "")
        )
    for place, name in enumerate(tallies.by):
        if groups and all(group[place] is None for group in groups):
            raise DataError(f"No report has a kept column {name!r}. Check its name.")


def estimate_table(
    scheme: Scheme,
    by: tuple[str, ...],
    tallies: dict[Group, Tally],
    confidence: Number,
    consistent: bool,
) -> pa.Table:
    """Return the `by` columns and the estimates, with groups in order."""
    randomizer = scheme.randomizer
    given = tallies or {(None,) * len(by): randomizer.tally([])}
    groups = list(given)
    if by:
        keys = pa.table([texts(cells) for cells in zip(*groups, strict=True)], by)
        groups = [groups[place] for place in key_order(keys)]
    ordered = [given[group] for group in groups]
    parts = list(scheme.estimates(ordered, confidence, consistent))
    table = pa.concat_tables(parts)
    owners = from_numpy(np.repeat(np.arange(len(parts)), [part.num_rows for part in parts]))
    for place, name in enumerate(by):
        cells = texts([group[place] for group in groups]).take(owners)
        table = table.add_column(
            place, f"kept_{name}" if name in parts[0].schema.names else name, cells
        )
    return table if tallies or not by else table.slice(0, 0)
