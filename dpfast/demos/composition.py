"""What many steps cost, and why only a worst-case guarantee composes."""

import numpy as np
from numpy.typing import NDArray

from dpfast import audit
from dpfast.demos.lesson import Lesson, table
from dpfast.mechanisms.discrete import DiscreteLaplace
from dpfast.reports.demos import Chart
from dpfast.sampling import Generator

EPSILON, DELTA, OTHERS, DRAWS = 0.1, 1e-6, 20, 100_000
METHODS = ("basic", "advanced", "optimal", "zcdp", "rdp", "gdp", "pld")
_CHARTED = (1, 2, 3, *range(5, 101, 5))
_PRINTED = (1, 10, 100, 1000)


def run(rng: Generator) -> Lesson:
    step = DiscreteLaplace(epsilon=EPSILON, sensitivity=1).loss
    costs = {
        method: {steps: (steps * step).epsilon(DELTA, method) for steps in {*_CHARTED, *_PRINTED}}
        for method in METHODS
    }
    leaks = _parity_leaks(rng)
    first, second, both, worst = leaks.values()
    parts = [
        f"Each step is a count with discrete Laplace noise at epsilon {EPSILON}. Every method "
        f"below is a valid bound on the total epsilon at delta {DELTA}, and dpfast reports the "
        "least. Plain addition grows with the steps; the others at first with their square root.",
        table(
            ("steps", *(f"{steps:,}" for steps in _PRINTED)),
            *((name, *(f"{cost[n]:.3f}" for n in _PRINTED)) for name, cost in costs.items()),
        ),
        "These bounds hold because each step is private whatever the data is. Being private on "
        f"average is not enough. One person and {OTHERS} others each hold a random bit. Mechanism "
        "A says whether the sum of all the bits is odd, and B says that of the others' bits. On "
        "random data each is a fair coin, whatever the person's bit. An audit measures:",
        table(
            ("", "epsilon is at least"), *((name, f"{leak:.2f}") for name, leak in leaks.items())
        ),
        "A and B differ exactly when the person's bit is 1, so together they reveal it every time; "
        f"only the number of draws keeps the figure at {both:.0f}. A worst-case test, with the "
        "others' bits held fixed, rejects A before it is ever combined with anything.",
    ]
    charts = [
        Chart(
            "lines",
            f"Steps of epsilon {EPSILON}, at delta {DELTA}",
            "steps",
            "total epsilon",
            {method: [cost[n] for n in _CHARTED] for method, cost in costs.items()},
            x=_CHARTED,
        ),
        Chart(
            "bars",
            "Harmless on average, revealing together",
            "",
            "epsilon is at least",
            {"audit": list(leaks.values())},
            x=[name.replace(", ", ",\n") for name in leaks],
        ),
    ]
    figures = {method: cost[100] for method, cost in costs.items()}
    figures |= {"alone": max(first, second), "together": both, "worst_case": worst}
    return Lesson(parts, figures, charts)


def _parity_leaks(rng: Generator) -> dict[str, float]:
    def parities(bit: int, size: int, chance: float = 0.5) -> NDArray[np.int64]:
        others = rng.bernoulli(chance, (size, OTHERS)).sum(axis=1)
        return np.column_stack([(others + bit) % 2, others % 2])

    mechanisms = {
        "A, on average": lambda bit, size: parities(bit, size)[:, 0],
        "B, on average": lambda bit, size: parities(bit, size)[:, 1],
        "A and B, on average": parities,
        "A, worst case": lambda bit, size: parities(bit, size, chance=0)[:, 0],
    }
    return {
        name: audit.run(mechanism, 0, 1, epsilon=0, draws=DRAWS, batched=True).lower_bound
        for name, mechanism in mechanisms.items()
    }
