"""The attack of Dinur and Nissim (2003), solved by least squares."""

import math

import numpy as np

from dpfast.demos.lesson import Lesson, table
from dpfast.mechanisms.discrete import DiscreteGaussian, DiscreteLaplace
from dpfast.reports.demos import Chart
from dpfast.sampling import Generator

PEOPLE, QUERIES, TRIALS = 200, 1024, 50
EPSILON, DELTA = 1, 1e-6


def run(rng: Generator) -> Lesson:
    chance = np.random.default_rng(0)
    secrets = chance.integers(2, size=(PEOPLE, TRIALS))
    subsets = chance.integers(2, size=(QUERIES, PEOPLE))
    counts = subsets @ secrets
    each = DiscreteLaplace(epsilon=EPSILON, sensitivity=1)
    # One person can move every count by 1, which is sqrt(QUERIES) in the L2 norm.
    whole = DiscreteGaussian(epsilon=EPSILON, delta=DELTA, sensitivity=math.isqrt(QUERIES))
    answers = {
        "exact counts": counts,
        f"epsilon {EPSILON} for each count": each.privatize(counts, rng),
        f"epsilon {EPSILON} for all together": whole.privatize(counts, rng),
    }

    asked = [16, 32, 64, 96, 128, 160, 256, 320, 400, 512, 768, QUERIES]
    recovered: dict[str, list[float]] = {way: [] for way in answers}
    for number in asked:
        solver = np.linalg.pinv(subsets[:number])
        for way, answer in answers.items():
            guesses = solver @ (answer[:number] - subsets[:number].sum(axis=1)[:, None] / 2) > 0
            recovered[way].append(100 * float(np.mean(guesses == secrets)))

    exact, lax, budgeted = (shares[-1] for shares in recovered.values())
    parts = [
        f"{PEOPLE} people each have a secret bit. An attacker asks for the number of ones in "
        f"{QUERIES:,} random halves of them, never about one person, and solves for the bits by "
        f"least squares. Over {TRIALS} such columns:",
        table(
            ("answers", "noise (sd)", "bits recovered"),
            *(
                (way, f"{(answer - counts).std():.1f}", f"{recovered[way][-1]:.1f}%")
                for way, answer in answers.items()
            ),
        ),
        f"Noise that protects one count does not protect {QUERIES:,}: their epsilons add up. Under "
        f"one total budget (delta {DELTA}) the noise grows with the square root of the number of "
        "questions, and the attack is little better than a coin. These counts are then useless "
        "too: no method can answer so many questions about so few people accurately and keep "
        "their secrets.",
    ]
    chart = Chart(
        "lines",
        f"Solving for {PEOPLE} secret bits",
        "subset counts used",
        "% of bits recovered",
        recovered,
        x=asked,
        levels={"a coin": 50},
    )
    return Lesson(parts, {"exact": exact, "each": lax, "budget": budgeted}, [chart])
