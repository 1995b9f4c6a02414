"""A charge to a long ledger, beside one to a short ledger."""

import itertools
from datetime import UTC, datetime
from fractions import Fraction

import pytest

from benchmarks.smoke import sized
from dpfast import Ledger, accounting
from dpfast.ledger_store import storage
from dpfast.ledger_store.filter import admit
from dpfast.ledger_store.records import Row, State


def step(number):
    """Every step has its own denominator, which is the hardest case for exact totals."""
    return accounting.pure(epsilon=Fraction(1, 10**6 + number))


def ledger_with(path, entries):
    """Fill a ledger in one transaction, to spare a sync of the disk for each entry."""
    ledger = Ledger.create(path, epsilon=4, delta=1e-6)
    with storage.transaction(path, write=True) as file:
        account = file.state().account
        for number in range(entries):
            account, charge = admit(account, step(number))
            row = Row(f"job {number}", datetime.now(UTC), "query", charge)
            file.append(State(account, None), row, None)
    return ledger


@pytest.mark.benchmark(group="ledger charge")
@pytest.mark.parametrize("entries", [10, sized(10**5, 100)])
def test_charge(benchmark, tmp_path, entries):
    ledger, numbers = ledger_with(tmp_path / "budget.db", entries), itertools.count(entries)

    def charge():
        number = next(numbers)
        ledger.charge(step(number), f"job {number}")

    benchmark.pedantic(charge, rounds=30, warmup_rounds=1)
