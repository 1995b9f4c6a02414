"""Each audit of a release catches a fault planted in the code that it covers."""

from dataclasses import replace
from unittest import mock

import numpy as np
import pytest

from dpfast import Generator
from dpfast.audit.release_cases import release_cases
from dpfast.core.aggregates import distinct, octaves, per_unit, scaled
from dpfast.core.aggregates.counts import FULL_WEIGHT
from dpfast.core.bounding import norm
from dpfast.core.measurements.bounded import BoundedStatistic
from dpfast.core.measurements.counts import DistinctValues
from dpfast.core.selection import GroupSelection
from dpfast.engine.spec import Limits
from dpfast.mechanisms.groups import WeightedSelection


def plain_cut(selection, shard, rng):
    scores = shard[selection.score].values
    return selection.rule.select(scores, rng) * (scores >= selection.min_units)


def unclamped(out, block, values, has_value, grid):
    out.add(block.pairs.group, values.clip(0, 20 * grid.high))


def every_item(statistic):
    return (distinct.DistinctItems(statistic.column, 99, limits=statistic.all_rows),)


def threshold_for_one_group(rho, delta, cap, full, calibrated=WeightedSelection.calibrated):
    return replace(
        calibrated(rho, delta, cap, full), threshold=calibrated(rho, delta, 1, full).threshold
    )


def unlimited(statistic, *arguments, honest=BoundedStatistic.blocks):
    """The noise is for the stated limits, but the scan hardly applies any."""
    (block,) = honest(statistic, *arguments)
    loose = replace(statistic, limits=Limits(99, 99))
    return [replace(block, aggregates=loose.aggregates, read=loose.cells)]


FAULTS = {
    "min-units": mock.patch.object(GroupSelection, "select", plain_cut),
    "unit-mean": mock.patch.object(per_unit, "_add_clamped", unclamped),
    "distinct": mock.patch.object(DistinctValues, "aggregates", property(every_item)),
    "keys-only": mock.patch.object(WeightedSelection, "calibrated", threshold_for_one_group),
    "ratio": mock.patch.object(BoundedStatistic, "blocks", unlimited),
    "job": mock.patch.object(BoundedStatistic, "blocks", unlimited),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_is_caught(name):
    cases = {case.name: case for case in release_cases(Generator.insecure_from_seed(1))}
    with FAULTS[name]:
        assert (
            cases[f"aggregate-{name}"].audit(400_000 if name == "job" else 100_000, 0.999).violated
        )


def unscaled(starts, cells, steps, l2):
    cells.clip(-(2**55), 2**55, out=cells)


def unbounded(bound, blocks, l2, made=scaled._Scaling):
    scaling = made(bound, blocks, l2)
    scaling.factors[:], scaling.is_large[:] = 1, False
    return scaling


def spread_by_size(aggregate, out, block):
    """A unit's say in the choice of the norm grows with its size."""
    l1, l2, _ = aggregate.quantity.norms(block)
    out.values += int(((2 * l2 - l1) / aggregate.bound).clip(-999, 999).sum() * FULL_WEIGHT)


def every_item_of_a_unit(aggregate, out, block, honest=distinct.DistinctItems.add):
    honest(replace(aggregate, max_items=10**6, most_rows=np.inf), out, block)


UNSCALED = [(norm, "shrink_to_norm", unscaled), (scaled, "_Scaling", unbounded)]
AUTO_FAULTS = {
    "totals": UNSCALED,
    "giant": UNSCALED,
    "job": UNSCALED,
    "mean": UNSCALED,
    "median": UNSCALED,
    "norm": [(octaves.Concentration, "add", spread_by_size)],
    "distinct": [(distinct.DistinctItems, "add", every_item_of_a_unit)],
}


@pytest.mark.parametrize("name", AUTO_FAULTS)
def test_a_fault_planted_in_the_method_with_no_bounds_is_caught(name, monkeypatch):
    cases = {case.name: case for case in release_cases(Generator.insecure_from_seed(1))}
    for fault in AUTO_FAULTS[name]:
        monkeypatch.setattr(*fault)
    assert cases[f"aggregate-auto-{name}"].audit(20_000, 0.999).violated
