"""Measurements in rounds, each chosen from the noisy values of those before.

A procedure is a generator: it yields one round's measurements, and is sent their noisy values.
Each metric has its own, since each decides whether to look again. `together` merges their scans.
"""

from collections.abc import Generator, Mapping, Sequence
from fractions import Fraction
from typing import TypeAlias, TypeVar

from dpfast.core.budget import Spend
from dpfast.core.curator import Curator
from dpfast.core.measurements.measurement import Measurement, Noisy
from dpfast.strategies.remainders import remainder_of

NoisyValues: TypeAlias = Mapping[Measurement, Sequence[Noisy]]
Result = TypeVar("Result")
Rounds: TypeAlias = Generator[list[Measurement], NoisyValues, Result]


def together(procedures: Sequence[Rounds[Result]]) -> Rounds[list[Result]]:
    """Run procedures side by side, so that each round is one scan of the data."""
    results: dict[int, Result] = {}
    noisy: NoisyValues | None = None
    while True:
        wanted: list[Measurement] = []
        for index, procedure in enumerate(procedures):
            if index not in results:
                try:
                    wanted += next(procedure) if noisy is None else procedure.send(noisy)
                except StopIteration as end:
                    results[index] = end.value
        if len(results) == len(procedures):
            return [results[index] for index in range(len(procedures))]
        noisy = yield wanted


def run_together(curator: Curator, procedures: Sequence[Rounds[None]]) -> list[Noisy]:
    """Run procedures to their end, with one scan for each round. Return the noisy remainders."""
    rounds, remainders = together(procedures), []
    wanted = next(rounds, None)
    while wanted is not None:
        noisy = curator.measure(wanted)
        remainders += [
            r for blocks in noisy.values() for each in blocks for r in remainder_of(each)
        ]
        try:
            wanted = rounds.send(noisy)
        except StopIteration:
            break
    return remainders


class RemainingBudget:
    """What is left of one estimator's budget. Shares are parts of what it began with."""

    def __init__(self, whole: Spend) -> None:
        self.whole = whole
        self.left = Fraction(1)

    def take(self, share: float | Fraction) -> Spend:
        """Spend a share on a probe: at most 9/10 at first, then at most 1/3 of what is left."""
        most = self.left / 3 if self.left < 1 else Fraction(9, 10)
        taken = min(Fraction(share).limit_denominator(10**9) or Fraction(1, 10**9), most)
        self.left -= taken
        return self.whole.part(taken)

    def share_for(self, deviation: float) -> float:
        """Return the share that buys noise of this size, for a norm of 1."""
        ratio = min(self.whole.deviation / deviation, 1e6)
        return ratio**2 if self.whole.budget.in_rho else ratio
