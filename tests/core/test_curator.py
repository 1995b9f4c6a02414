"""A faulty strategy gets an error, and nothing is released or charged."""

from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from unittest import mock

import numpy as np
import pytest

import dpfast
from dpfast.core import noise
from dpfast.core.aggregates.distinct import DistinctItems
from dpfast.core.aggregates.octaves import SizeHistogram
from dpfast.core.aggregates.scaled import NormBound, ScaledBins, ScaledSums
from dpfast.core.bounding.quantities import RowCount, ValueSum
from dpfast.core.budget import BudgetOption, NoiseBudget, RefusedError, Spend
from dpfast.core.contract import Contract
from dpfast.core.curator import Curator
from dpfast.core.groups import Groups, Limits
from dpfast.core.measurements.counts import CountStatistic
from dpfast.core.measurements.measurement import Measurement
from dpfast.core.measurements.moments import Moments
from dpfast.core.measurements.unbounded import DistinctCounts, ScaledTables, UnitHistogram
from dpfast.core.rows import OpenRows, Resources, open_rows
from dpfast.strategies.auto.method import AutoStrategy
from dpfast.strategies.given.method import GivenStrategy
from dpfast.strategies.given.steps import PoolStep
from dpfast.tables.options import Columns, ReadOptions

DATA = {"who": np.arange(3000) // 3, "g": np.arange(3000) % 4}
ONE, HALF, DELTA = Fraction(1), Fraction(1, 2), Fraction(1, 10**6)
GIVEN = {"max_groups": 3, "max_rows_per_group": 1}
COUNT = CountStatistic(limits=Limits(1, 1))
TOTAL, UNSELECTED = 0, 1


def final_times_100(strategy, final, honest=AutoStrategy._final_spends):
    return {each: spend.part(Fraction(100)) for each, spend in honest(strategy, final).items()}


def planned_times_100(step, budget, honest=PoolStep.measurement):
    return honest(step, budget.part(Fraction(100)))


def asked_times_100(strategy, curator):
    (step,) = strategy.contract.measurements
    curator.measure([replace(step, spend=step.spend.part(Fraction(100)))])


def one_more_scan(strategy, curator, honest=GivenStrategy.run):
    found = honest(strategy, curator)
    with suppress(RefusedError):  # Catching the refusal must not save the release.
        curator.measure([])
    return found


@pytest.mark.parametrize("budget", [{"epsilon": 1}, {"epsilon": 1, "delta": 1e-6}, {"rho": 0.1}])
@pytest.mark.parametrize(
    ("owner", "name", "fault", "bounds"),
    [
        (AutoStrategy, "_final_spends", final_times_100, {}),
        (PoolStep, "measurement", planned_times_100, GIVEN),
        (GivenStrategy, "run", asked_times_100, GIVEN),
        (GivenStrategy, "run", one_more_scan, GIVEN),
    ],
)
def test_a_faulty_strategy_releases_nothing(owner, name, fault, bounds, budget, tmp_path):
    ledger = dpfast.Ledger.create(tmp_path / "budget.db", epsilon=50, delta=1e-5)
    options = {"unit": "who", "by": "g", "keys": range(4), "metrics": dpfast.Count()}
    options |= bounds | budget
    for billing in ({}, {"ledger": ledger, "label": "a"}):
        with mock.patch.object(owner, name, fault), pytest.raises(RefusedError):
            dpfast.aggregate(DATA, **options, **billing)
    assert not dpfast.aggregate(DATA, **options, ledger=ledger, label="a").replayed
    assert len(ledger.history()) == 1


@contextmanager
def curator_of(budget, scans=9):
    option = BudgetOption(False, ONE, Fraction(0), (ONE, DELTA))
    contract = Contract((Groups((), 1), Groups(("g",), None)), (), budget, scans)
    resources = Resources(dpfast.Generator())
    with open_rows(DATA, Columns("who", ("g",)), ReadOptions(), resources) as rows:
        yield Curator(rows, [option], contract)


def laplace(epsilon, statistic=COUNT, table=TOTAL):
    return Measurement(statistic, table, Spend(NoiseBudget(False, Fraction(epsilon)), False))


def gaussian(mu):
    budget = NoiseBudget(True, Fraction(mu) ** 2 / 2, in_gdp=True)
    return Measurement(COUNT, TOTAL, Spend(budget, True))


def scaled(shares=(ONE,), tails=(), l2=False, tables=(TOTAL,)):
    sums = ScaledSums((NormBound(RowCount(), (2.0,), 4.0),), l2, 2**20, tables)
    return ScaledTables(sums, shares, tails)


@dataclass(frozen=True)
class Spy(RowCount):
    pass


class Forged(Measurement):
    pass


SIGNED_BINS = ScaledBins(
    (NormBound(ValueSum("g"), (2.0,)),), False, 2**20, (TOTAL,), column="g", edges=(0.0,)
)


@pytest.mark.parametrize(
    ("wanted", "reason"),
    [
        ([laplace(HALF), laplace(HALF), laplace(1e-9)], "cannot pay"),
        ([laplace(-1), laplace(2)], "cannot pay"),
        ([gaussian(0.1)], "own measure"),
        ([laplace(1, table=UNSELECTED)], "must be selected"),
        ([laplace(1, CountStatistic(limits=Limits(1)))], "needs max_rows"),
        ([laplace(1, CountStatistic(limits=Limits(None, 1)))], "needs max_groups"),
        ([laplace(1, DistinctCounts(DistinctItems("g", 1)))], "needs max_groups"),
        ([laplace(1, Moments("g", 0, 1, 2, per_row=False, limits=Limits(1)))], "do not fit"),
        ([laplace(1, scaled(l2=True))], "L1 norm"),
        ([laplace(1, scaled(shares=(ONE + HALF,)))], "at most 1"),
        ([laplace(1, scaled(tails=((ONE, HALF),)))], "at most 1"),
        ([laplace(1, scaled((HALF, HALF), tables=(TOTAL, TOTAL)))], "in order"),
        ([laplace(1, UnitHistogram(SizeHistogram(Spy())))], "own classes"),
        ([Forged(**vars(laplace(1)))], "own classes"),
        ([laplace(1, replace(COUNT, resolution=1.5))], "integers"),
        ([laplace(1, DistinctCounts(DistinctItems("g", 1.5, limits=Limits(1))))], "integers"),
        ([laplace(1, ScaledTables(SIGNED_BINS, (ONE,)))], "count rows"),
    ],
)
def test_a_refusal_comes_before_any_scan_or_noise_and_is_final(wanted, reason):
    with (
        curator_of(NoiseBudget(False, ONE)) as curator,
        mock.patch.object(OpenRows, "scan") as scan,
        mock.patch.object(noise, "with_noise") as draw,
    ):
        with pytest.raises(RefusedError, match=reason):
            curator.measure(wanted)
        with pytest.raises(RefusedError, match="earlier request"):
            curator.measure([laplace(1e-3)])
    assert scan.call_count == draw.call_count == 0


def test_a_table_and_its_tails_cost_one_charge():
    with curator_of(NoiseBudget(False, ONE)) as curator:
        (blocks,) = curator.measure([laplace(1, scaled(tails=((HALF, HALF),)))]).values()
        assert len(blocks) == 3
        assert curator.close().epsilon() == 1


def test_the_scans_are_limited():
    with curator_of(NoiseBudget(False, ONE), scans=1) as curator:
        curator.measure([laplace(HALF)])
        with pytest.raises(RefusedError, match="scans"):
            curator.measure([laplace(HALF)])


def test_gaussian_noise_gets_only_what_the_laplace_steps_left():
    from dp_accounting.gaussian_mechanism import get_sigma_gaussian

    mu, whole = 1 / get_sigma_gaussian(0.5, 1e-6), NoiseBudget(False, ONE, DELTA)
    with curator_of(whole) as curator:
        curator.measure([laplace(HALF), gaussian(0.999 * mu)])
        with pytest.raises(RefusedError, match="own measure"):
            curator.measure([laplace(1e-9)])
    with curator_of(whole) as curator, pytest.raises(RefusedError, match="cannot pay"):
        curator.measure([laplace(HALF), gaussian(1.001 * mu)])


@pytest.mark.parametrize(
    "budget",
    [
        NoiseBudget(False, 2 * ONE),
        NoiseBudget(False, ONE, 2 * DELTA),
        NoiseBudget(True, HALF),
        NoiseBudget(True, HALF, in_gdp=True),
    ],
)
def test_a_contract_beyond_the_budget_is_refused(budget):
    with pytest.raises(RefusedError, match="more than the budget"), curator_of(budget):
        pass


@pytest.mark.parametrize(
    "make",
    [
        lambda: Limits(1.5),
        lambda: NoiseBudget(in_rho=False, amount=ONE, in_gdp=True),
    ],
)
def test_values_that_would_misstate_the_loss_cannot_be_made(make):
    with pytest.raises((ValueError, RefusedError)):
        make()
