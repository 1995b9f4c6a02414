import shutil
from datetime import date
from pathlib import Path

import pytest

import dpfast
from dpfast import BudgetExceeded, Ledger, ParameterError, accounting
from dpfast.ledger import Amount
from dpfast.ledger_store import spending
from dpfast.ledger_store.entries import ChargeRequest
from dpfast.ledger_store.periods import Period


def charge(ledger, period, epsilon=0.5, column="sold"):
    ledger.charge(accounting.pure(epsilon=epsilon), period=period, date_column=column)


@pytest.mark.parametrize(
    ("name", "first", "last"),
    [
        ("2024", "2024-01-01", "2024-12-31"),
        ("2024-Q3", "2024-07-01", "2024-09-30"),
        ("2024-02", "2024-02-01", "2024-02-29"),
        ("2025-W01", "2024-12-30", "2025-01-05"),
        ("2024-02-29", "2024-02-29", "2024-02-29"),
    ],
)
def test_a_period_knows_its_days(name, first, last):
    period = Period.parse("sold", name)
    assert (period.first, period.last) == (date.fromisoformat(first), date.fromisoformat(last))


@pytest.mark.parametrize(
    "name", ["", "2024-00", "2024-13", "2023-02-29", "2024-Q5", "2024-1", "0000"]
)
def test_what_is_no_period_is_refused(name):
    with pytest.raises(ParameterError, match="not a period"):
        Period.parse("sold", name)


@pytest.mark.parametrize(
    ("renew", "same", "next_span"),
    [
        ("year", "2024-12", "2025-01"),
        ("quarter", "2024-03", "2024-04"),
        ("month", "2024-01-31", "2024-02"),
    ],
)
def test_each_span_has_its_own_budget(path, renew, same, next_span):
    ledger = Ledger.create(path, epsilon=1, renew=renew)
    for period in ("2024-01", next_span, same):
        charge(ledger, period)
    with pytest.raises(BudgetExceeded, match="in 2024"):
        charge(ledger, "2024-01", 0.01)
    assert [spent.epsilon for spent in ledger.spans.values()] == [1, 0.5]
    assert [entry.period for entry in ledger.history()] == ["2024-01", next_span, same]


@pytest.mark.parametrize(
    ("budget", "lifetime"),
    [({"epsilon": 4}, Amount(12, 3e-6, None)), ({"rho": 0.5}, Amount(None, 3e-6, 1.5))],
)
def test_the_lifetime_composes_whole_budgets_and_not_what_was_spent(path, budget, lifetime):
    ledger = Ledger.create(path, **budget, delta=1e-6, renew="year")
    for year in ("2020", "2022", "2021", "2021"):
        charge(ledger, year, 0.01)
    assert ledger.lifetime == lifetime


def test_a_charge_must_lie_in_one_span_by_the_first_date_column(path):
    ledger = Ledger.create(path, epsilon=1, renew="month")
    charge(ledger, "2024-01")
    with pytest.raises(ParameterError, match='by "sold", not by "shipped"'):
        charge(ledger, "2024-02", column="shipped")
    for period in ("2024", "2024-W05"):
        with pytest.raises(ParameterError, match="within one month"):
            charge(ledger, period)
    with pytest.raises(ParameterError, match="name its period"):
        dpfast.DiscreteLaplace(epsilon=0.1, sensitivity=1).privatize(1, ledger=ledger)
    assert len(ledger.history()) == 1


def test_periods_share_the_budget_of_a_ledger_that_does_not_renew(ledger):
    charge(ledger, "2024", 1)
    with pytest.raises(BudgetExceeded):
        charge(ledger, "2025")
    assert (ledger.lifetime, ledger.spans) == (ledger.total, {})


def test_format_version_2_stays_readable(path):
    for suffix in ("", ".digests"):
        shutil.copyfile(Path(__file__).with_name(f"version-2.ledger{suffix}"), f"{path}{suffix}")
    ledger = Ledger(path)
    assert (ledger.renew, ledger.lifetime) == ("year", Amount(2, 0, None))
    assert {name: spent.epsilon for name, spent in ledger.spans.items()} == {
        "2024": 0.75,
        "2025": 0.5,
    }
    loss, period = accounting.pure(epsilon=0.5), Period.parse("sold", "2025-01")
    request = ChargeRequest(loss, "query", "January", period=period)
    stored = spending.spend(ledger, request, pytest.fail, pytest.fail, lambda: b"rows")
    assert stored.answer.content == b"answer"
    with pytest.raises(BudgetExceeded):
        charge(ledger, "2024-12")
