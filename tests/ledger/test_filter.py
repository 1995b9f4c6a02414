import math
from fractions import Fraction
from functools import cache

import pytest

from dpfast import DiscreteGaussian, Gaussian, accounting
from dpfast.accounting.losses import with_failure
from dpfast.accounting.zcdp_conversion import largest_rho
from dpfast.ledger_store.filter import Account, Budget, admit

MILLIONTH = Fraction(1, 10**6)


def fresh(epsilon=4, delta=MILLIONTH):
    return Account(Budget.of_epsilon(Fraction(epsilon), Fraction(delta)))


def after(account, losses):
    """Return the account after as many of the losses as it admits."""
    for loss in losses:
        admitted = admit(account, loss)
        if admitted is None:
            break
        account = admitted[0]
    return account


def best_attack(start):
    """Return the largest delta that an adaptive analyst reaches, by searching every strategy.

    Each step is the worst of its kind: randomized response, or a chance of revealing everything.
    """
    budget = start.budget
    menu = [(Fraction(1, n), 0) for n in (1, 2, 4)] + [(0, budget.delta / n) for n in (1, 2)]

    @cache
    def moves(account):
        tried = (
            (e, d, admit(account, accounting.approximate(epsilon=e, delta=d))) for e, d in menu
        )
        return [(e, d, admitted[0]) for e, d, admitted in tried if admitted]

    @cache
    def value(account, loss):
        best = max(0, 1 - math.exp(budget.epsilon - loss))
        for epsilon, delta, following in moves(account):
            truth = 1 / (1 + math.exp(-epsilon))
            up, down = value(following, loss + epsilon), value(following, loss - epsilon)
            best = max(best, delta + (1 - delta) * (truth * up + (1 - truth) * down))
        return best

    return value(start, 0)


def test_no_adaptive_analyst_exceeds_delta():
    delta = Fraction(1, 10)
    assert delta / 2 < best_attack(fresh(1, delta)) <= delta + 1e-12
    using_delta_twice = Budget(Fraction(1), largest_rho(Fraction(1), delta), delta, delta)
    assert best_attack(Account(using_delta_twice)) > 1.1 * delta


def test_small_steps_cost_about_the_root_of_their_number():
    step = accounting.pure(epsilon=0.05)
    admitted = after(fresh(), [step] * 1000).charges
    assert admitted >= 200
    assert (admitted * step).epsilon(1e-6, method="optimal") <= 4
    assert after(fresh(delta=0), [step] * 1000).charges == 80


def test_large_pure_steps_still_add_up_plainly():
    assert after(fresh(), [accounting.pure(epsilon=1)] * 5).charges == 4


@pytest.mark.parametrize(
    "whole",
    [
        lambda: accounting.pure(epsilon=4),
        lambda: accounting.approximate(epsilon=4, delta=1e-6),
        lambda: Gaussian(epsilon=4, delta=1e-6, sensitivity=1).loss,
        lambda: DiscreteGaussian(epsilon=4, delta=1e-6, sensitivity=3).loss,
    ],
)
def test_the_whole_budget_fits_once_and_only_first(whole):
    small = accounting.pure(epsilon=0.001)
    assert after(fresh(), [whole(), small]).charges == 1
    assert after(fresh(), [small, whole()]).charges == 1


def test_the_switch_to_plain_addition_is_for_good():
    first = accounting.approximate(epsilon=1, delta=6e-7)
    assert after(fresh(), [first] + [accounting.pure(epsilon=0.05)] * 200).charges == 1 + 60


def test_plain_addition_charges_a_point_on_a_gaussians_curve():
    account = after(fresh(), [accounting.approximate(epsilon=1, delta=6e-7)])
    loss = accounting.gaussian(sigma=5)
    false_aim = (Fraction(1, 100), Fraction(1, 10**7))
    _, charge = admit(account, loss, false_aim)
    assert charge.epsilon > 0.5
    assert loss.delta(charge.epsilon) <= charge.delta * (1 + 1e-6)
    assert admit(account, loss, (Fraction(2), false_aim[1]))[1].epsilon == 2


def test_totals_stay_short_and_shares_still_fit():
    account = fresh()
    share, chance = account.budget.rho / 12, account.budget.step_delta / 12
    shy = [share - Fraction(1, prime**700) for prime in (3, 7, 11, 13, 17, 19)]
    losses = [with_failure(accounting.zcdp(rho=rho), chance) for rho in shy + [share] * 7]
    account = after(account, losses)
    assert account.charges == 12
    assert sum(shy) + 6 * share <= account.total.rho


def test_unlike_fractions_are_rounded_up_to_a_bounded_size():
    epsilons = [Fraction(1, 10**9 + n) for n in range(500)]
    total = after(fresh(), [accounting.pure(epsilon=e) for e in epsilons]).total
    assert sum(epsilons) <= total.epsilon <= sum(epsilons) + Fraction(1, 10**100)
    assert max(amount.denominator.bit_length() for amount in total) < 2000
    assert sum(epsilons).denominator.bit_length() > 10_000
