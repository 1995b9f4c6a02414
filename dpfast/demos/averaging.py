"""Noise that is drawn afresh can be averaged away; a ledger stops that twice over."""

from contextlib import suppress
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from dpfast.aggregation import EACH_ROW, Count, aggregate
from dpfast.demos.lesson import Lesson, table
from dpfast.errors import BudgetExceeded
from dpfast.ledger import Ledger
from dpfast.mechanisms.discrete import DiscreteLaplace
from dpfast.reports.demos import Chart
from dpfast.sampling import Generator

TRUTH, EPSILON, BUDGET, REPEATS, REPLAYS = 417, 0.1, 1, 100_000, 100


def run(rng: Generator) -> Lesson:
    fresh = DiscreteLaplace(epsilon=EPSILON, sensitivity=1).privatize([TRUTH] * REPEATS, rng)
    with TemporaryDirectory() as folder:
        ledger = Ledger.create(Path(folder, "budget.db"), epsilon=BUDGET)
        replayed = [_ask(ledger, "patients") for _ in range(REPLAYS)]
        spent_on_replays = ledger.spent.epsilon
        relabelled = replayed[:1]
        with suppress(BudgetExceeded):
            for attempt in count():
                relabelled.append(_ask(ledger, f"patients, attempt {attempt}"))

    ways = {"no ledger": fresh, "ledger, one label": replayed, "ledger, new labels": relabelled}
    spent = (EPSILON * REPEATS, spent_on_replays, EPSILON * len(relabelled))
    parts = [
        f"A count is {TRUTH}, and each answer has noise for epsilon {EPSILON}, with a standard "
        f"deviation of {fresh.std():.0f}. An attacker simply asks again, and takes the mean.",
        table(
            ("", "answers", "different", "their mean", "epsilon spent"),
            *(
                (way, f"{len(got):,}", len(set(got)), f"{np.mean(got):.2f}", f"{cost:,g}")
                for (way, got), cost in zip(ways.items(), spent, strict=True)
            ),
        ),
        "Without a ledger the noise cancels, and the exact count is back. A ledger answers the "
        "same question with the same stored answer, free, so there is nothing to average. Under "
        f"new labels each answer is charged, and a budget of {BUDGET} refuses question "
        f"{len(relabelled) + 1}. That mean is still uncertain by about "
        f"{fresh.std() / len(relabelled) ** 0.5:.1f}, where one person counts for 1.",
    ]
    chart = Chart(
        "lines",
        "Asking the same question again",
        "times asked",
        "mean of the answers so far",
        {way: np.cumsum(got) / np.arange(1, len(got) + 1) for way, got in ways.items()},
        x=np.arange(1, REPEATS + 1),
        levels={"the truth": TRUTH},
        log="x",
    )
    figures = {
        "averaged": fresh.mean(),
        "different_replays": len(set(replayed)),
        "admitted": len(relabelled),
    }
    return Lesson(parts, figures, [chart])


def _ask(ledger: Ledger, label: str) -> int:
    patients = {"patient": np.arange(TRUTH)}
    release = aggregate(
        patients, unit=EACH_ROW, metrics=[Count()], epsilon=EPSILON, ledger=ledger, label=label
    )
    return int(release.table["count"][0].as_py())
