"""Randomized response by two coins, and what a trusted curator would gain over it."""

import math

import numpy as np

from dpfast.demos.lesson import Lesson, table
from dpfast.local import OneBitMean, RandomizedResponse
from dpfast.mechanisms.discrete import DiscreteLaplace
from dpfast.mechanisms.real import Laplace
from dpfast.reports.demos import Chart
from dpfast.sampling import Generator

PEOPLE, YES, SURVEYS, MOST_HOURS = 2000, 500, 1000, 10
EPSILON = math.log(3)
_COINS = ("tails: tell the truth", "heads, heads: say yes", "heads, tails: say no")


def run(rng: Generator) -> Lesson:
    truths = np.arange(PEOPLE) < YES
    first, second = rng.bernoulli(0.5, (2, PEOPLE))
    answers = np.where(first, second, truths)
    falls = (~first, first & second, first & ~second)
    cases = {
        name: [int(np.count_nonzero(group & fall)) for fall in falls]
        for name, group in (("truly yes", truths), ("truly no", ~truths))
    }
    two_coins = RandomizedResponse(epsilon=EPSILON)
    estimate = two_coins.estimate(answers)
    low, high = (ends[1] for ends in estimate.interval())

    local_counts = np.array(
        [two_coins.estimate(two_coins.privatize(truths, rng)).counts[1] for _ in range(SURVEYS)]
    )
    central_counts = DiscreteLaplace(epsilon=EPSILON, sensitivity=1).privatize([YES] * SURVEYS, rng)
    hours = np.random.default_rng(0).uniform(0, MOST_HOURS, PEOPLE)
    one_bit = OneBitMean(epsilon=EPSILON, low=0, high=MOST_HOURS)
    local_means = [one_bit.estimate(one_bit.privatize(hours, rng)).mean for _ in range(SURVEYS)]
    on_sum = Laplace(epsilon=EPSILON, sensitivity=MOST_HOURS)
    central_sums = on_sum.privatize([hours.sum()] * SURVEYS, rng)
    errors = {
        "count": (local_counts.std(), central_counts.std()),
        "sum": (np.std(local_means) * PEOPLE, central_sums.std()),
        "mean": (np.std(local_means), central_sums.std() / PEOPLE),
    }

    parts = [
        f"{PEOPLE:,} people are asked a delicate question, and for {YES} the truth is yes. Each "
        "tosses a coin in private. On tails they tell the truth; on heads a second coin answers "
        "for them. So an answer is true with probability 3/4, and a yes is only 3 times as likely "
        f"from one kind of person as from the other: epsilon = ln 3 = {EPSILON:.3f}.",
        table(("people", *cases), *zip(_COINS, *cases.values(), strict=True)),
        f"{answers.sum()} said yes, and each of them can blame the coins. A quarter of everyone "
        f"says yes by chance and half tell the truth, so the estimate is 2 x ({answers.sum()} - "
        f"{PEOPLE // 4}) = {estimate.counts[1]:.0f}, with a 95% interval of {low:.0f} to "
        f"{high:.0f}. Over {SURVEYS:,} such surveys the estimates average "
        f"{local_counts.mean():.1f}, with a standard deviation of {local_counts.std():.1f}.",
        "If people can trust a curator with the truth, one draw of Laplace noise on the total "
        "protects them all. At the same epsilon, for the count of yes, and for the sum and the "
        f"mean of a number from 0 to {MOST_HOURS}:",
        table(
            ("error (sd)", "each adds noise", "the curator does", "ratio"),
            *((name, f"{a:.4g}", f"{b:.3g}", f"{a / b:.0f}x") for name, (a, b) in errors.items()),
        ),
    ]
    figures = {"estimate": estimate.counts[1], "said_yes": answers.sum()}
    for name, (local, central) in errors.items():
        figures |= {f"local_{name}": local, f"central_{name}": central}
    ways = ("each adds noise", "the curator does")
    charts = [
        Chart(
            "bars",
            "One survey: the six cases",
            "",
            "people",
            cases,
            x=[coins.replace(": ", ":\n") for coins in _COINS],
        ),
        Chart(
            "histograms",
            f"{SURVEYS:,} surveys, where the truth is {YES}",
            "estimated number of yes",
            "% of surveys",
            dict(zip(ways, (local_counts.round(), central_counts), strict=True)),
        ),
        Chart(
            "bars",
            "Error at the same epsilon",
            "",
            "standard deviation",
            dict(zip(ways, np.array(list(errors.values())).T, strict=True)),
            x=list(errors),
            log="y",
        ),
    ]
    return Lesson(parts, figures, charts)
