"""One person, found in the difference of two counts."""

import math

import numpy as np

from dpfast.demos.lesson import Lesson, table
from dpfast.mechanisms.discrete import DiscreteLaplace
from dpfast.reports.demos import Chart
from dpfast.sampling import Generator

BEFORE, EPSILON, TRIALS = 416, 0.2, 200_000


def run(rng: Generator) -> Lesson:
    noise = DiscreteLaplace(epsilon=EPSILON, sensitivity=1)
    is_ill = np.arange(TRIALS) % 2 == 0
    exact = np.array([np.full(TRIALS, BEFORE), BEFORE + is_ill])
    noisy = noise.privatize(exact, rng)
    exact_change, noisy_change = exact[1] - exact[0], noisy[1] - noisy[0]
    figures = {
        "exact": float(np.mean((exact_change > 0) == is_ill)),
        "noisy": float(np.mean((noisy_change > 0) == is_ill)),
        "limit": 1 / (1 + math.exp(-EPSILON)),
    }
    parts = [
        f"A clinic publishes how many of its patients have an illness: {BEFORE}. One new patient "
        f"joins, and the next report says {BEFORE + 1}. Both are totals over hundreds of people, "
        "yet whoever knows who joined now knows their diagnosis.",
        f"With discrete Laplace noise at epsilon {EPSILON} on each count, the reports are still "
        f"within {noise.margin(0.95)} of the truth 95% of the time. Here are six ways it could go:",
        table(
            ("the newcomer is", "before", "after", "change"),
            *(
                ("ill" if is_ill[trial] else "well", *noisy[:, trial], f"{noisy_change[trial]:+}")
                for trial in range(6)
            ),
        ),
        f'In {TRIALS:,} trials, half with an ill newcomer, guessing "ill" when the count rises is '
        f"right {figures['exact']:.0%} of the time on exact counts, and {figures['noisy']:.1%} on "
        f"noisy ones. A coin gets 50%, and at this epsilon no attack can beat "
        f"{figures['limit']:.1%}.",
    ]
    charts = [
        Chart(
            "histograms",
            title,
            "change in the published count",
            "% of trials",
            {"the newcomer is well": change[~is_ill], "the newcomer is ill": change[is_ill]},
        )
        for title, change in (
            ("Exact counts tell the two apart", exact_change),
            (f"At epsilon {EPSILON} they look alike", noisy_change),
        )
    ]
    return Lesson(parts, figures, charts)
