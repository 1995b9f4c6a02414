"""Merge the partial sums of different units, for one grouping."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pyarrow as pa

from dpfast.engine.arrays import Array, Scratch
from dpfast.engine.exact import Diagnostics, ExactAggregates
from dpfast.engine.outputs import Places


def added(parts: Sequence[ExactAggregates]) -> ExactAggregates:
    """Add sums that list the same groups in the same order. The first is overwritten."""
    first, *others = parts
    for name, output in first.outputs.items():
        for other in others:
            output.merge(other.outputs[name], slice(None))
        output.finish()
    return replace(first, diagnostics=_diagnostics(parts))


def added_at(
    parts: Sequence[ExactAggregates], places: Sequence[Places], size: int, keys: pa.Table
) -> ExactAggregates:
    """Add the groups of each part at their places among `size` groups."""
    outputs = {aggregate: aggregate.zeros(size) for aggregate in parts[0].outputs}
    for name, output in outputs.items():
        for part, own in zip(parts, places, strict=True):
            output.merge(part.outputs[name], own)
        output.finish()
    return ExactAggregates(parts[0].grouping, size, keys, outputs, _diagnostics(parts))


def stacked(parts: Sequence[ExactAggregates]) -> ExactAggregates:
    """Join shards that have no group in common."""
    if len(parts) == 1:
        return parts[0]
    edges = np.cumsum([0, *(part.size for part in parts)]).tolist()
    places = [slice(start, stop) for start, stop in pairwise(edges)]
    return added_at(parts, places, edges[-1], pa.concat_tables(part.keys for part in parts))


def merged(parts: Sequence[ExactAggregates], threads: int = 1) -> ExactAggregates:
    """Add sums key by key."""
    from dpfast.engine.blocks import Part
    from dpfast.engine.chunks import KEY
    from dpfast.engine.encoding.groups import FoundGroups
    from dpfast.engine.encoding.key_columns import encode_column

    keys = pa.concat_tables(part.keys for part in parts)
    if len(parts) == 1 or not keys.num_rows:
        return stacked(parts)
    values, codes = {}, {}
    for name, column in zip(keys.column_names, keys.columns, strict=True):
        encoded = encode_column(column.chunks, column.type, threads)
        own = [encoded.codes(index, Scratch()) for index in range(column.num_chunks)]
        values[name], codes[KEY + name] = encoded.values, np.concatenate(own)
    rows = Part.of(codes, keys.num_rows)
    groups = FoundGroups(keys.column_names, values, lambda: [rows], keys.num_rows)
    places = np.split(groups.of(rows), np.cumsum([part.size for part in parts])[:-1])
    sums = added_at(parts, places, groups.size, pa.table({}))
    used = used_groups(sums)
    return replace(sums.take(used), keys=groups.keys(used))


def used_groups(sums: ExactAggregates) -> Array:
    """Return the groups whose sums are not all 0, so that a dropped row leaves no trace."""
    used = np.zeros(sums.size, bool)
    for output in sums.outputs.values():
        output.mark_used(used)
    return np.flatnonzero(used)


def in_shards(
    sums: ExactAggregates, shards: int, seed: np.uint64
) -> Iterator[tuple[int, ExactAggregates]]:
    """Split by a hash of the key. Shard 0 always comes, with the histograms and diagnostics."""
    from dpfast.engine.encoding.hashing import hashes_of_keys
    from dpfast.engine.reordering import order_by_hash

    order, edges = order_by_hash(hashes_of_keys(sums.keys.columns, sums.size, seed), shards)
    sums = replace(sums, keys=sums.keys.combine_chunks())
    for shard, (start, stop) in enumerate(pairwise(edges.tolist())):
        if shard == 0:
            yield shard, sums.take(order[start:stop])
        elif start < stop:
            part = replace(sums.take(order[start:stop]), diagnostics=Diagnostics())
            for output in part.outputs.values():
                output.clear_overall()
            yield shard, part


def _diagnostics(parts: Sequence[ExactAggregates]) -> Diagnostics:
    return sum((part.diagnostics for part in parts), Diagnostics())
