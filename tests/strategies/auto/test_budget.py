"""A release with no bounds spends all of its budget, and no more."""

import math
from fractions import Fraction
from unittest import mock

import numpy as np
import pytest
from dp_accounting.gaussian_mechanism import get_sigma_gaussian
from scipy import stats

import dpfast
from dpfast import Count, CountDistinct, Sum, Table
from dpfast.aggregation.plan import plan
from dpfast.aggregation.query import query
from dpfast.core import budget, measure
from dpfast.core.budget import NoiseBudget, Sensitivity
from dpfast.core.calibration import gaussian_rho
from dpfast.core.selection.rules import GroupSelection
from dpfast.mechanisms.groups import WeightedSelection
from dpfast.sampling import GaussianNoise, draw_noise
from dpfast.strategies.auto import estimators
from dpfast.strategies.auto.method import AutoMethod

WHO, GROUP = np.divmod(np.arange(60_000), 40)
# Each unit is in all 40 groups, so the L2 norm wins.
WIDE = {"who": WHO, "g": GROUP, "x": 1.0 + WHO % 7}
LISTED = {"keys": range(40)}


def released(data, metrics, **options):
    rng = dpfast.Generator.insecure_from_seed(1)
    return dpfast.aggregate(data, unit="who", by="g", metrics=metrics, rng=rng, **options)


def spent(data, metrics, **options):
    """Return the release, and the epsilon and mu squared of its noise. Tails are free."""
    with mock.patch.object(measure, "_noisy", side_effect=measure._noisy) as spy:
        release = released(data, metrics, **options)
    epsilon = mu_squared = Fraction(0)
    for each in (call.args[0] for call in spy.call_args_list):
        if getattr(each.statistic, "is_tail", False):
            continue
        if isinstance(each.noise, GaussianNoise):
            mu_squared += each.sensitivity.l2_squared / each.noise.sigma**2
        else:
            epsilon += each.sensitivity.l1 / each.noise.scale
    return release, float(epsilon), float(mu_squared)


def peers_mu(epsilon, delta):
    return 1 / get_sigma_gaussian(epsilon, delta)


def gaussian_delta(mu, epsilon):
    a = epsilon / mu - mu / 2
    return stats.norm.sf(a) - np.exp(epsilon) * stats.norm.sf(a + mu)


@pytest.mark.parametrize("epsilon", ["0.01", "1", "10", "100"])
@pytest.mark.parametrize("delta", ["1e-12", "1e-6", "0.3"])
def test_calibration_matches_the_peer(epsilon, delta):
    rho = gaussian_rho(Fraction(epsilon), Fraction(delta))
    assert 0.9999 < math.sqrt(2 * rho) / peers_mu(float(epsilon), float(delta)) < 1


def check_after_probes():
    _, epsilon, mu_squared = spent(WIDE, [Count()], epsilon=2, delta=1e-6, **LISTED)
    assert epsilon > 0
    assert 0.999 < math.sqrt(mu_squared) / peers_mu(2 - epsilon, 1e-6) < 1


def check_all_gaussian():
    options = {"epsilon": 1, "delta": 1e-6, "noise": "gaussian", **LISTED}
    release, epsilon, mu_squared = spent(WIDE, [Count(), Sum("x")], **options)
    assert epsilon == 0
    assert 0.999 * peers_mu(1, 1e-6) < math.sqrt(mu_squared) <= release.loss.mu
    assert release.loss.epsilon(1e-6) <= 1


def check_with_selection():
    with mock.patch.object(
        WeightedSelection, "select", autospec=True, side_effect=WeightedSelection.select
    ) as spy:
        release, _, mu_squared = spent(WIDE, [Count()], epsilon=1, delta=1e-6)
    rule = spy.call_args.args[0]
    mu = math.sqrt(mu_squared + (rule.weights[0] / rule.noise.sigma) ** 2)
    assert 0.999 < mu / peers_mu(1, 1e-6 - float(rule.delta)) < 1
    assert 0.999 < release.loss.epsilon(1e-6) <= 1


def check_narrow_noise():
    """The discrete noise's whole curve, summed directly, lies under the Gaussian's."""
    points, levels = np.arange(-200, 200), np.linspace(0, 4, 81)
    for mu, norm in [(0.25, 1), (1, 1), (2, 1), (2, 3)]:
        part = NoiseBudget(True, Fraction(mu) ** 2 / 2, in_gdp=True)
        sigma = float(part.noise(Sensitivity(norm, norm**2), gaussian=True).sigma)
        assert sigma**2 < (norm / mu) ** 2 + 0.7
        for shift in range(1, norm + 1):
            p, q = (np.exp(-(((points - at) / sigma) ** 2) / 2) for at in (0, shift))
            deltas = (p - np.exp(levels)[:, None] * q).clip(0).sum(axis=1) / p.sum()
            assert np.all(deltas <= gaussian_delta(mu * shift / norm, levels))


def check_null_metric():
    """The distinct count's probes are too faint to see anyone, so the count gets the rest."""
    metrics = [Count(), CountDistinct("x", weight=0.05)]
    release, epsilon, _ = spent(WIDE, metrics, epsilon=0.5, **LISTED)
    choosing, count, distinct = (part.share for part in release.explanation.budget)
    assert release.table.column(4).null_count == 40
    assert 0.5 * (1 - 1e-9) < epsilon <= 0.5
    assert (distinct, choosing + count) == (0, pytest.approx(1))


def weights_of(data, min_units=None, **options):
    tables = {
        "total": Table(metrics=Count()),
        "g": Table(by="g", metrics=Count(), min_units=min_units),
    }
    rng = dpfast.Generator.insecure_from_seed(2)
    with mock.patch.object(estimators, "_estimator", side_effect=estimators._estimator) as spy:
        made = dpfast.aggregate_many(data, unit="who", tables=tables, rng=rng, **options)
    total, weights = spy.call_args.args[0].selection_weights
    assert total is None
    return made["g"].table["g"].drop_null().to_pylist(), weights


def check_weights():
    """Groups come unsorted. 300 have enough units, each in no other group, and 300 have one."""
    sizes = np.append(100 + np.arange(300), np.ones(300, int))
    group = np.repeat(np.random.default_rng(0).permutation(600), sizes)
    data = {"who": np.arange(len(group)), "g": group}
    keys, weights = weights_of(data, min_units=20, epsilon=4, delta=1e-6)
    assert len(keys) == len(weights.values) == 300
    errors = (weights.values - np.bincount(group)[keys]) / weights.deviation
    assert stats.kstest(errors, "norm").pvalue > 0.01


def check_weights_under_ceilings():
    """n units weigh 1/4 each. With min_units m the score is (n - m + 1) / 4, and m - 1 is added."""
    who, group = np.divmod(np.arange(16 * 200), 16)
    _, weights = weights_of({"who": who, "g": group}, min_units=41, epsilon=1e6, delta=1e-6)
    assert weights.values == pytest.approx([160 / 4 + 40] * 16, abs=0.02)


def check_one_draw():
    """The weights are the draws that selected: fresh noise would be a second measurement."""
    rule = WeightedSelection.calibrated(Fraction(1, 50), Fraction(1, 10**6), 1, 2**24)
    noisy = rule.select(np.full(1000, rule.threshold), dpfast.Generator.insecure_from_seed(3))
    assert 400 < np.count_nonzero(noisy) < 600
    assert noisy[noisy != 0].min() >= rule.threshold


def too_much(epsilon, delta):
    return gaussian_rho(epsilon, delta) * Fraction(101, 100)


def all_of_delta(epsilon, delta):
    return gaussian_rho(epsilon, 2 * delta)


def kept_by_each(method):
    return {each: each.budget.left for each in method._estimators if each.is_measurable}


def given_twice(method, honest=AutoMethod._final_shares):
    return {each: 2 * share - each.budget.left for each, share in honest(method).items()}


def unsorted(selection, scores, honest=GroupSelection.weights):
    return honest(selection, scores[::-1])


def without_the_cut(selection, shard, rng):
    return selection.rule.select(shard[selection.score].values, rng)


def drawn_again(rule, scores, rng, honest=WeightedSelection.select):
    kept = honest(rule, scores, rng) > 0
    return kept * (scores + draw_noise(rng, rule.noise, len(scores)))


FAULTS = [
    (check_after_probes, budget, "gaussian_rho", too_much),
    (check_after_probes, budget, "_LARGEST_GDP_RHO", 0),
    (check_all_gaussian, budget, "gaussian_rho", too_much),
    (check_with_selection, budget, "gaussian_rho", all_of_delta),
    (check_narrow_noise, budget, "rho_within_gdp", lambda _, mu_squared: mu_squared / 2),
    (check_null_metric, AutoMethod, "_final_shares", kept_by_each),
    (check_null_metric, AutoMethod, "_final_shares", given_twice),
    (check_weights, GroupSelection, "weights", unsorted),
    (check_weights_under_ceilings, GroupSelection, "select", without_the_cut),
    (check_one_draw, WeightedSelection, "select", drawn_again),
]


@pytest.mark.parametrize("check", dict.fromkeys(check for check, *_ in FAULTS))
def test_it_holds(check):
    check()


@pytest.mark.parametrize(("check", "owner", "name", "fault"), FAULTS)
def test_a_planted_fault_is_caught(check, owner, name, fault, monkeypatch):
    monkeypatch.setattr(owner, name, fault)
    with pytest.raises(AssertionError):
        check()


@pytest.mark.parametrize("keys", [None, {"g": range(3)}])
@pytest.mark.parametrize("epsilon", [1e-4, 0.3, 10, 12, 1e3, 1e9])
@pytest.mark.parametrize("delta", [1e-30, 1e-6, 0.5])
def test_the_loss_meets_the_target(epsilon, delta, keys):
    tables = {"": Table(by="g", metrics=Count())}
    options = {"epsilon": epsilon, "delta": delta, "noise": "gaussian"}
    request = query(unit="who", tables=tables, is_job=False, keys=keys, **options)
    assert plan(request).loss.epsilon(delta) <= epsilon


def test_rho_and_ledgers_count_in_zcdp(tmp_path):
    ledger = dpfast.Ledger.create(tmp_path / "budget.db", epsilon=3, delta=1e-5)
    for options in ({"rho": 0.1}, {"epsilon": 1, "delta": 1e-6, "ledger": ledger}):
        options |= {"noise": "gaussian", "dry_run": True, **LISTED}
        release = dpfast.aggregate(WIDE, unit="who", by="g", metrics=Count(), **options)
        assert release.loss.mu == math.inf


def test_with_no_answer_the_rest_is_unspent():
    few = {name: column[:80] for name, column in WIDE.items()}
    release, epsilon, _ = spent(few, [CountDistinct("x")], epsilon=1, **LISTED)
    shares = {part.purpose: part.share for part in release.explanation.budget}
    assert shares == pytest.approx({"choosing bounds": epsilon, "unspent": 1 - epsilon})
