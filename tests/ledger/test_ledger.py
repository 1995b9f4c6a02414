import dataclasses
import pickle
import shutil
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

import dpfast
from dpfast import BudgetExceeded, DataError, Ledger, ParameterError, accounting
from dpfast.accounting.losses import randomized_response_loss, with_failure
from dpfast.ledger import Amount
from dpfast.ledger_store import charging, spending
from dpfast.ledger_store.entries import ChargeRequest

TENTH = dpfast.DiscreteLaplace(epsilon=0.1, sensitivity=1)


def gaussian_release(ledger, **request):
    """Spend an allowance in full, as a release with private group selection does."""
    allowed = spending.allowance(ledger, **request)
    loss = with_failure(accounting.zcdp(rho=allowed.rho), allowed.delta)
    spending.record(ledger, ChargeRequest(loss, "query", aim=allowed.aim))


def test_ten_tenths_fit_and_the_eleventh_gives_no_output(ledger):
    for _ in range(10):
        TENTH.privatize([1, 2], ledger=ledger)
    out = np.full(2, -1)
    for label in (None, "last"):
        with pytest.raises(BudgetExceeded, match="room for epsilon 0,"):
            TENTH.privatize([1, 2], out=out, ledger=ledger, label=label)
    assert out.tolist() == [0, 0]
    assert (ledger.spent, ledger.remaining) == (Amount(1, 0, None), Amount(0, 0, None))
    assert [entry.epsilon for entry in ledger.history()] == [0.1] * 10


@pytest.mark.parametrize(
    "budget", [{"epsilon": 4, "delta": 1e-6}, {"rho": 0.3, "delta": 1e-7}, {"rho": 0.3}]
)
def test_exactly_twelve_twelfths_fit(path, budget):
    ledger = Ledger.create(path, **budget)
    for _ in range(12):
        gaussian_release(ledger, share=Fraction(1, 12))
    with pytest.raises(BudgetExceeded):
        gaussian_release(ledger, share=Fraction(1, 10**9))
    assert dataclasses.astuple(ledger.spent) == pytest.approx(dataclasses.astuple(ledger.total))
    assert (ledger.remaining.rho, ledger.remaining.delta) == (0, 0)


@pytest.mark.parametrize("parts", [1, 4])
def test_requests_that_add_up_to_the_budget_fit(path, parts):
    ledger = Ledger.create(path, epsilon=4, delta=1e-6)
    for _ in range(parts):
        gaussian_release(ledger, epsilon=Fraction(4, parts), delta=Fraction(1, parts * 10**6))
    assert ledger.remaining.delta == 0


def test_shares_fit_after_the_switch_to_plain_addition(path):
    ledger = Ledger.create(path, epsilon=4, delta=1e-6)
    ledger.charge(accounting.approximate(epsilon=3, delta=7.5e-7))
    for _ in range(3):
        gaussian_release(ledger, share=Fraction(1, 12))
    assert ledger.remaining == Amount(0, 0, None)


def test_an_allowance_says_when_only_laplace_noise_fits(path):
    ledger = Ledger.create(path, epsilon=4, delta=1e-6)
    request = {"epsilon": Fraction(2), "delta": Fraction(1, 10**7)}
    assert not spending.allowance(ledger, **request).laplace_only
    ledger.charge(accounting.pure(epsilon=1))
    assert spending.allowance(ledger, **request).laplace_only
    assert spending.allowance(ledger, share=Fraction(1, 2)).laplace_only
    ledger.charge(accounting.pure(epsilon=2))
    assert not spending.allowance(ledger, **request).laplace_only


def test_a_local_ledger_takes_only_local_losses_and_refuses_one_too_many(path):
    ledger = Ledger.create(path, epsilon=2, local=True)
    with pytest.raises(ParameterError, match="for local losses"):
        TENTH.privatize([1], ledger=ledger)
    ledger.charge(randomized_response_loss(1))
    ledger.charge(accounting.pure(epsilon=1))
    with pytest.raises(BudgetExceeded):
        Ledger(path).charge(randomized_response_loss(0.01))


def test_what_remains_can_be_charged(ledger):
    ledger.charge(accounting.pure(epsilon=Fraction(1, 7)))
    ledger.charge(accounting.pure(epsilon=ledger.remaining.epsilon))
    assert ledger.spent.epsilon == pytest.approx(1)


def test_a_ledger_without_delta_says_why_it_refuses_gaussians(ledger):
    with pytest.raises(BudgetExceeded, match="no delta"):
        ledger.charge(accounting.gaussian(sigma=1000))


def test_a_bare_charge_is_never_free(ledger):
    ledger.charge(TENTH.loss, "q")
    ledger.charge(TENTH.loss, "q")
    assert ledger.spent.epsilon == 0.2
    for label in ("q", "unknown"):
        with pytest.raises(ParameterError, match="no answer"):
            ledger.get(label)


@pytest.mark.parametrize("label", [None, "q"])
@pytest.mark.parametrize("use_out", [False, True])
def test_the_charge_is_on_disk_before_out_changes(ledger, monkeypatch, label, use_out):
    out, seen, record = np.full(50, 10**9), [], charging.record

    def watched(*arguments):
        result = record(*arguments)
        seen.append((len(ledger.history()), set(out)))
        return result

    monkeypatch.setattr(charging, "record", watched)
    noisy = TENTH.privatize([0] * 50, out=out if use_out else None, ledger=ledger, label=label)
    assert seen == [(1, {10**9})]
    assert (noisy is out) == use_out
    assert 0 < np.abs(noisy).max() < 1000


@pytest.mark.parametrize("label", [None, "q"])
@pytest.mark.parametrize(
    "arguments",
    [
        {"values": [1, np.nan]},
        {"values": [1, np.nan], "out": np.zeros(2)},
        {"values": [1, 2], "out": np.zeros(3)},
        {"values": "text", "out": np.zeros(2)},
        {"values": [1, 2], "rng": dpfast.Generator.insecure_from_seed(1)},
        {"values": [1, 2], "rng": dpfast.Generator.insecure_from_seed(1), "out": np.zeros(2)},
        {"values": [1, 2], "rng": dpfast.Generator(timing_safe=True), "out": np.zeros(2)},
    ],
)
def test_a_failure_costs_nothing(ledger, arguments, label):
    mechanism = dpfast.Laplace(epsilon=1e-15, sensitivity=1)
    with pytest.raises((DataError, ParameterError)):
        mechanism.privatize(**arguments, ledger=ledger, label=label)
    assert ledger.history() == []


def test_what_cannot_fit_is_refused_before_the_values_are_read(ledger):
    class Unreadable:
        def __array__(self, *arguments, **options):
            raise AssertionError("read")

    for out in (None, np.zeros(1)):
        with pytest.raises(BudgetExceeded):
            dpfast.Laplace(epsilon=2, sensitivity=1).privatize(Unreadable(), None, out, ledger)


def test_the_first_release_fixes_the_unit(ledger):
    spending.check(ledger, ChargeRequest(TENTH.loss, "query", unit="shop"))
    ledger.charge(TENTH.loss)
    spending.record(ledger, ChargeRequest(TENTH.loss, "query", unit="user"))
    ledger.charge(TENTH.loss)
    with pytest.raises(ParameterError, match='protects the unit "user", not "shop"'):
        spending.check(ledger, ChargeRequest(TENTH.loss, "query", unit="shop"))
    assert len(ledger.history()) == 3


def test_the_unit_may_be_fixed_at_creation(path):
    ledger = Ledger.create(path, epsilon=1, unit=dpfast.EACH_ROW)
    with pytest.raises(ParameterError, match="each row"):
        spending.record(ledger, ChargeRequest(TENTH.loss, "query", unit="user"))


@pytest.mark.parametrize(
    "arguments",
    [(randomized_response_loss(0.1),), (0.1,), (TENTH,)]
    + [(TENTH.loss, label) for label in ("", 7, "a\0b", "\ud800", "x" * 1001)],
)
def test_wrong_charges_are_refused(ledger, arguments):
    with pytest.raises(ParameterError):
        ledger.charge(*arguments)
    assert ledger.history() == []


@pytest.mark.parametrize(
    "budget",
    [{}, {"epsilon": 1, "rho": 1}, {"epsilon": 0}, {"rho": np.inf}, {"epsilon": 1, "delta": 1}],
)
def test_a_wrong_budget_makes_no_file(path, budget):
    with pytest.raises(ParameterError):
        Ledger.create(path, **budget)
    assert list(path.parent.iterdir()) == []


@pytest.mark.parametrize("epsilon", [1e-9, 1e12, 1e308])
@pytest.mark.parametrize("delta", [0, 1e-6])
def test_any_epsilon_works(path, epsilon, delta):
    ledger = Ledger.create(path, epsilon=epsilon, delta=delta)
    ledger.charge(accounting.pure(epsilon=epsilon))
    assert ledger.history()[0].epsilon == ledger.total.epsilon == epsilon >= ledger.spent.epsilon


def test_a_ledger_survives_pickling_and_a_change_of_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ledger = Ledger.create("a b?#%41é.db", epsilon=1)
    monkeypatch.chdir("/")
    pickle.loads(pickle.dumps(ledger)).charge(TENTH.loss)
    assert ledger.spent.epsilon == 0.1
    assert [file.name for file in tmp_path.iterdir()] == ["a b?#%41é.db"]


def test_format_version_1_stays_readable(path):
    shutil.copyfile(Path(__file__).with_name("version-1.ledger"), path)
    ledger = Ledger(path)
    assert [(entry.label, entry.epsilon, entry.delta, entry.rho) for entry in ledger.history()] == [
        ("counts", 0.1, 0, 0.005),
        (None, None, 1e-7, 0.02),
    ]
    assert (ledger.total.epsilon, ledger.total.delta, ledger.spent.rho) == (4, 1e-6, 0.025)
    with pytest.raises(DataError, match="ledger get"):
        TENTH.privatize([0, 0, 0], ledger=ledger, label="counts")
    assert ledger.get("counts").tolist() == [3, -1, 4]
    with pytest.raises(ParameterError, match='"user"'):
        spending.check(ledger, ChargeRequest(TENTH.loss, "query", unit="shop"))
    ledger.charge(TENTH.loss)
    assert ledger.spent.rho == 0.03


@pytest.mark.parametrize("kind", [dpfast.Gaussian, dpfast.DiscreteGaussian])
def test_under_plain_addition_a_mechanism_costs_what_it_says(path, kind):
    ledger = Ledger.create(path, epsilon=4, delta=1e-6)
    ledger.charge(accounting.approximate(epsilon=1, delta=6e-7))
    for _ in range(4):
        kind(epsilon=0.75, delta=1e-7, sensitivity=1).privatize(1, ledger=ledger)
    assert ledger.remaining == Amount(0, 0, None)


def test_odd_paths_get_a_clear_error(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("loop").symlink_to("loop")
    for name in ("loop", "x" * 300, "~budget.db"):
        with pytest.raises(DataError, match="Check the path"):
            Ledger(name)
    Ledger.create("~budget.db", epsilon=1)
    assert (tmp_path / "~budget.db").is_file()


def test_show_never_writes_over_its_ledger(tmp_path, run):
    ledger = Ledger.create(tmp_path / "budget.csv", epsilon=1)
    name = str(tmp_path / "budget.csv")
    assert run("ledger", "show", name, "-o", name).status == 2
    assert ledger.remaining.epsilon == 1


def test_a_rho_far_past_its_limit_leaves_none(path):
    ledger = Ledger.create(path, epsilon=2e200, delta=1e-6)
    ledger.charge(accounting.pure(epsilon=1e200))
    assert (ledger.remaining.epsilon, ledger.remaining.rho) == (1e200, 0)
    with pytest.raises(BudgetExceeded, match="room for"):
        ledger.charge(accounting.pure(epsilon=2e200))
