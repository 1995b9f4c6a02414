"""Measurements in rounds, each chosen from the noisy values of those before.

A procedure is a generator: it yields one round's measurements, and is sent their noisy values.

Why the budget holds: every measurement is paid for from a `RemainingBudget`, which never gives out
more than it began with. Steps whose epsilons, or rhos, are chosen adaptively but always add up to
at most a fixed total are private with that total (Rogers et al. 2016; Feldman and Zrnic 2021).
The same holds for the squares of mu in Gaussian DP: see `NoiseBudget`.
"""

from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import TypeAlias, TypeVar

import pyarrow as pa

from dpfast.core.budget import NoiseBudget, Sensitivity
from dpfast.core.measurements.measurement import Measurement
from dpfast.core.selection.weights import SelectionWeights
from dpfast.engine.spec import Grouping, Limits
from dpfast.strategies.strategy import NoisyValues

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


@dataclass(frozen=True)
class Spend:
    """A budget, and the kind of noise that it is to buy."""

    budget: NoiseBudget
    gaussian: bool

    def part(self, share: Fraction) -> "Spend":
        return replace(self, budget=self.budget.part(share))

    @property
    def deviation(self) -> float:
        """The standard deviation of the noise for a norm of 1."""
        return self.budget.deviation(Sensitivity(1, 1), self.gaussian)


class RemainingBudget:
    """What is left of one estimator's budget. Shares are parts of what it began with."""

    def __init__(self, whole: Spend) -> None:
        self.whole = whole
        self.left = Fraction(1)

    def take(self, share: float | Fraction) -> Spend:
        """Spend a share on choosing bounds, but keep most of what is left for the answer."""
        most = self.left / 3 if self.left < 1 else Fraction(9, 10)
        taken = min(Fraction(share).limit_denominator(10**9) or Fraction(1, 10**9), most)
        self.left -= taken
        return self.whole.part(taken)

    def share_for(self, deviation: float) -> float:
        """Return the share that buys noise of this size, for a norm of 1."""
        ratio = min(self.whole.deviation / deviation, 1e6)
        return ratio**2 if self.whole.budget.in_rho else ratio


@dataclass(frozen=True)
class Scope:
    """The tables that an estimator measures, and the contribution bounds that the user gave."""

    tables: tuple[int, ...]
    groupings: tuple[Grouping, ...]
    limits: Limits
    each_row: bool
    # Rows that are their own units have no ids, even where a join repeats them.
    has_ids: bool
    auto_share: Fraction
    # For each table, what weighted selection measured. It is already paid for.
    selection_weights: tuple[SelectionWeights | None, ...] = ()
    key_tables: tuple[pa.Table, ...] = ()
    # For each table, whether its groups were selected privately.
    selected: tuple[bool, ...] = ()

    @property
    def groups(self) -> list[int]:
        return [grouping.fixed_size or 1 for grouping in self.groupings]
