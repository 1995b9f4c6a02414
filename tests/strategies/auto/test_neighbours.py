"""Add one unit, and give the method the same noisy values: the shifts must fit its budget.

The method's choices depend on noisy values alone. So with those replayed, a neighbouring input gets
the same measurements, and the privacy loss of that transcript is the sum over their shifts.
"""

from fractions import Fraction
from unittest import mock

import numpy as np
import pytest

import dpfast
from dpfast import Count, CountDistinct, Histogram, Mean, Quantile, Ratio, Sum, Units, Variance
from dpfast.core import noise as noising
from dpfast.core.aggregates import octaves, scaled
from dpfast.sampling import GaussianNoise

RANDOM = np.random.default_rng(0)
WHO = np.repeat(np.arange(1500), RANDOM.geometric(0.2, 1500))
BASE = {
    "who": WHO,
    "g": RANDOM.integers(6, size=len(WHO)),
    "h": WHO % 2,
    "x": RANDOM.gamma(2, 10, len(WHO)),
    "signed": RANDOM.normal(1, 5, len(WHO)),
    "rare": (WHO < 5).astype(float),
}
# Each unit's groups and values. Sizes that are powers of two fill their octaves.
GIANT = [2] * 4096, [4096.0] * 4096
UNITS = [
    (list(range(6)) * 32, [float(value) for value in range(-64, 128)]),
    GIANT,
    ([0, 1, 2, 3], [np.inf, -np.inf, np.nan, 25.0]),
]
TABLES = {
    "total": dpfast.Table(metrics=[Count(), Sum("signed")]),
    "g": dpfast.Table(by=["g"], metrics=[Count(), Sum("signed"), Units()]),
    "gh": dpfast.Table(by=["g", "h"], metrics=[Count()]),
    "some": dpfast.Table(by=["g"], metrics=[Count()], where="x > 5"),
}
QUERIES = {
    "count": [Count()],
    "pair": [Count(), Sum("x")],
    "signed": [Sum("signed"), Sum("x", 0, 40, per="unit")],
    "mean": [Mean("x"), Mean("signed", per="unit")],
    "rare": [Count(), Sum("rare", 0, 1)],
    "variance": [Variance("x")],
    "ratio": [Ratio("signed", "x")],
    "bins": [Quantile("x"), Histogram("x", [0, 10, 30, 99])],
    "distinct": [CountDistinct("x"), Units()],
    "job": TABLES,
    "ungrouped": (Count(), Sum("signed"), Mean("x"), Variance("signed"), Ratio("signed", "x")),
}


def run(data, query, budget, replayed=None):
    """Return each draw's exact cells, noise and noisy cells."""
    draws, with_noise = [], noising.with_noise

    def spy(cells, noise, rng):
        noisy = replayed[len(draws)][2] if replayed else with_noise(cells, noise, rng)
        draws.append((cells, noise, noisy))
        return noisy

    options = {"unit": "who", "rng": dpfast.Generator.insecure_from_seed(1), **budget}
    with mock.patch.object(noising, "with_noise", spy):
        if isinstance(query, dict):
            dpfast.aggregate_many(data, tables=query, keys={"g": range(6), "h": [0, 1]}, **options)
        elif isinstance(query, tuple):
            dpfast.aggregate(data, metrics=query, **options)
        else:
            dpfast.aggregate(data, by="g", keys=np.unique(BASE["g"]), metrics=query, **options)
    return draws


def losses(query, budget, units=UNITS):
    """Yield, for each added unit, the epsilon of the Laplace draws and the rho of the Gaussian."""
    draws = run(BASE, query, budget)
    for groups, values in units:
        own = {"who": [-1] * len(groups), "g": groups, "h": [0] * len(groups)}
        own |= {"x": values, "signed": values, "rare": values}
        others = run(
            {name: np.append(BASE[name], own[name]) for name in BASE}, query, budget, draws
        )
        epsilon = rho = Fraction(0)
        for (cells, noise, _), (other, other_noise, _) in zip(draws, others, strict=True):
            assert noise == other_noise
            shift = (cells - other)[cells != other].astype(object)
            if isinstance(noise, GaussianNoise):
                rho += (shift**2).sum() / (2 * noise.sigma**2)
            else:
                epsilon += abs(shift).sum() / noise.scale
        yield epsilon, rho


@pytest.mark.parametrize("name", QUERIES)
def test_no_unit_costs_more_than_epsilon(name):
    assert 0.4 < max(e for e, _ in losses(QUERIES[name], {"epsilon": 2})) / 2 <= 1


@pytest.mark.parametrize("name", ["mean", "bins", "distinct", "job", "ungrouped"])
def test_no_unit_costs_more_than_rho(name):
    assert 0.2 < max(rho for _, rho in losses(QUERIES[name], {"rho": 1}, UNITS[:2])) <= 1


def test_the_private_choice_of_gaussian_noise_fits_what_the_probes_left():
    """The units spread over 40 groups, so the L2 norm wins. The peer gives the rest's epsilon."""
    from dp_accounting import gaussian_mechanism

    wide = {name: np.resize(column, 60_000) for name, column in BASE.items()}
    wide["who"], wide["g"] = np.divmod(np.arange(60_000), 40)
    budget = {"epsilon": 2, "delta": 1e-6}
    with mock.patch.dict(BASE, wide):
        found = list(losses([Count()], budget, UNITS[:2]))
    assert all(rho for _, rho in found)
    totals = [e + gaussian_mechanism.get_epsilon_gaussian((2 * r) ** -0.5, 1e-6) for e, r in found]
    assert 1.5 < max(totals) <= 2


def test_a_giant_uses_the_whole_budget():
    """So the tests above are sharp: any less noise would fail them."""
    ((epsilon, _),) = losses(QUERIES["pair"], {"epsilon": 2}, [GIANT])
    assert 1.999 < epsilon <= 2


def staying_in_the_table(self, scalings, index, unit, honest=scaled.ScaledSums._proposed):
    for scaling in scalings:
        scaling.factors[scaling.factors == 0] = 1
    return honest(self, scalings, index, unit)


def doubled(out, sizes, totals, honest=octaves.add_sizes):
    honest(out, np.repeat(sizes, 2), np.repeat(totals, 2))


@pytest.mark.parametrize(
    ("owner", "name", "fault"),
    [
        (scaled.ScaledSums, "_proposed", staying_in_the_table),
        (octaves, "add_sizes", doubled),
    ],
)
def test_a_planted_fault_is_caught(owner, name, fault, monkeypatch):
    monkeypatch.setattr(owner, name, fault)
    units = [GIANT, *(([2] * 4096, [total / 4096] * 4096) for total in (1024, 2048))]
    assert max(e for e, _ in losses(QUERIES["pair"], {"epsilon": 2}, units)) > 2
