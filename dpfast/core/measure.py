"""Step 4: select groups and add noise. This is the only step that is given exact sums."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dpfast.core.measurements.measurement import Measurement, Noisy
from dpfast.core.selection.rules import GroupSelection
from dpfast.core.selection.weights import SelectionWeights
from dpfast.engine.exact import Diagnostics, ExactAggregates
from dpfast.engine.spec import Grouping, ScanSpec
from dpfast.estimators.estimate import Reals
from dpfast.sampling import Generator, Noise, draw_noise
from dpfast.tables.sorting import key_order

# Working in slices keeps the temporary arrays small. A quantile has a thousand cells a group.
_GROUPS_AT_ONCE = 2**17
_CELLS_AT_ONCE = 2**20


@dataclass(frozen=True)
class Round:
    """What one scan of the data is for. Each grouping lists its groups, or has a selection."""

    measurements: Sequence[Measurement]
    selections: Mapping[Grouping, GroupSelection] = field(default_factory=dict)

    @cached_property
    def by_grouping(self) -> dict[Grouping, list[Measurement]]:
        found: dict[Grouping, list[Measurement]] = {grouping: [] for grouping in self.selections}
        for measurement in self.measurements:
            grouping = measurement.grouping
            if grouping.by and grouping.keys is None and grouping not in self.selections:
                raise ValueError("Groups found in the data must be selected before they get noise")
            found.setdefault(grouping, []).append(measurement)
        return found

    def scan(self, secret: bytes) -> ScanSpec:
        groupings = []
        for grouping, measurements in self.by_grouping.items():
            wanted = [each for m in measurements for each in m.statistic.aggregates]
            wanted += self.selections[grouping].aggregates if grouping in self.selections else []
            groupings.append(replace(grouping, aggregates=tuple(wanted)))
        return ScanSpec(tuple(groupings), secret)


@dataclass(frozen=True)
class NoisyAggregates:
    """`selected` has the sorted keys of each selection, and `weights` their noisy weights, if any.

    `diagnostics` are exact: never publish them.
    """

    values: dict[Measurement, Noisy] = field(default_factory=dict)
    selected: dict[Grouping, pa.Table] = field(default_factory=dict)
    weights: dict[Grouping, SelectionWeights] = field(default_factory=dict)
    diagnostics: dict[Grouping, Diagnostics] = field(
        default_factory=lambda: defaultdict(Diagnostics)
    )


def measure(round_: Round, shards: Iterable[ExactAggregates], rng: Generator) -> NoisyAggregates:
    from dpfast.engine.merging import stacked

    result, groupings = NoisyAggregates(), list(round_.by_grouping)
    released: dict[Grouping, list[NDArray[Any]]] = defaultdict(list)

    def kept(grouping: Grouping, parts: Iterable[ExactAggregates]) -> Iterator[ExactAggregates]:
        selection = round_.selections.get(grouping)
        for shard in parts:
            result.diagnostics[grouping] += shard.diagnostics
            if selection is None:
                yield shard
                continue
            outcomes = selection.select(shard, rng)
            groups = np.flatnonzero(outcomes)
            released[grouping].append(outcomes[groups])
            yield shard.take(groups)

    for index, parts in groupby(shards, lambda shard: shard.grouping):
        grouping = groupings[index]
        exact = stacked(list(kept(grouping, parts)))
        if selection := round_.selections.get(grouping):
            order = key_order(exact.keys)  # The engine's order depends on the data.
            exact = exact.take(order)
            result.selected[grouping] = exact.keys
            if weights := selection.weights(np.concatenate(released.pop(grouping))[order]):
                result.weights[grouping] = weights
        for measurement in round_.by_grouping[grouping]:
            result.values[measurement] = _noisy(measurement, exact, rng)
    return result


def with_noise(cells: NDArray[Any], noise: Noise, rng: Generator) -> Reals:
    """Add exactly, then round once: the floats depend on the noisy integers alone."""
    draws = draw_noise(rng, noise, cells.size).reshape(cells.shape)
    if cells.dtype.hasobject or draws.max(initial=0) >= 2**62 or draws.min(initial=0) <= -(2**62):
        return np.asarray(cells.astype(object) + draws.astype(object), np.float64)
    return np.asarray(cells + draws, np.float64)


def _noisy(measurement: Measurement, exact: ExactAggregates, rng: Generator) -> Noisy:
    statistic, noise = measurement.statistic, measurement.noise
    stride = min(_GROUPS_AT_ONCE, _CELLS_AT_ONCE // statistic.width)
    slices: Iterable[ExactAggregates] = [exact]
    if statistic.separable and exact.size > stride:
        outputs = {aggregate: exact[aggregate] for aggregate in statistic.aggregates}
        needed = replace(exact, keys=pa.table({}), outputs=outputs)
        starts = range(0, exact.size, stride)
        slices = (needed.take(np.arange(at, min(at + stride, exact.size))) for at in starts)
    parts, groups, last = [], 0, None
    for each in slices:
        cells = with_noise(statistic.cells(each), noise, rng)
        groups, last = groups + cells.shape[1], cells[:, -1:].flatten()
        parts.append(statistic.summary(cells, noise))
    # A statistic of all groups together has one column, and so no remainder.
    remainder = last if measurement.grouping.remainder and groups == exact.size else None
    return Noisy(parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1), noise, remainder)
