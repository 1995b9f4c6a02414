"""Whether one column's 95% intervals hold the truth too seldom, and how to say so."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dpfast.estimators.estimate import Reals

Flags = NDArray[np.bool_]

PROMISED = 0.95
TOO_SELDOM = 0.90
"""Many runs can prove that 94% is under 95%, but that is no reason to withhold a column."""
FALSE_ALARMS = 0.01
MANY_LEFT_OUT = 0.10
"""Above this share of nulls and open intervals, coverage does not speak for the column."""
_STAKES = np.array([1, 1 / 2, 1 / 4, 1 / 8])
"""The high ones win when every run misses a little, the low ones when some runs miss it all."""

_WIDEN = (
    "They allow for the noise alone, not for the rows that your bounds drop. Raise max_groups or "
    "max_rows_per_group, or leave them out, or do not publish this column."
)
_BOUND = "Give its bounds, raise the budget, or do not publish this column."


@dataclass(frozen=True)
class Finding:
    """`kind` goes in the table. `text` follows the column's name in a sentence."""

    kind: str
    text: str


class Tally:
    """How often a set of intervals held, and the evidence that they break their promise.

    Runs are independent, but the groups of one run are not, so each run is one bet. A stake s on a
    run that misses a share m multiplies the wealth by 1 - s + s * m / 0.05. If the promise holds,
    that is at most 1 on average, however the groups depend on each other. So by Markov's
    inequality, the wealth reaches 1 / p with probability at most p.
    """

    def __init__(self) -> None:
        self.held = self.size = 0
        self._log_wealth = np.zeros(len(_STAKES))

    def add(self, held: Flags) -> None:
        if len(held):
            self.held += int(held.sum())
            self.size += len(held)
            with np.errstate(divide="ignore"):
                self._log_wealth += np.log(1 - _STAKES + _STAKES * (~held).mean() / (1 - PROMISED))

    @property
    def share(self) -> float:
        return self.held / self.size

    def is_too_seldom(self, false_alarms: float) -> bool:
        log_mean = np.logaddexp.reduce(self._log_wealth) - np.log(len(_STAKES))
        return bool(log_mean >= -np.log(false_alarms)) and self.share < TOO_SELDOM


class Coverage:
    """Closed and open intervals are tallied apart, since an open end holds anything."""

    def __init__(self, largest: NDArray[np.int64]) -> None:
        self._closed, self._open, self._values = Tally(), Tally(), 0
        self._largest = {int(group): Tally() for group in largest}

    def add(
        self, groups: NDArray[np.int64], true: Reals, value: Reals, low: Reals, high: Reals
    ) -> None:
        """Take one run's groups that have a true value. A null is NaN."""
        # The true values are added up in floats, so an interval of no width gets some slack.
        slack = 1e-12 * abs(true)
        held = ~(true + slack < low) & ~(true - slack > high)
        answered, closed = ~np.isnan(value), np.isfinite(low) & np.isfinite(high)
        self._values += len(groups)
        self._closed.add(held[answered & closed])
        self._open.add(held[answered & ~closed])
        for group, tally in self._largest.items():
            tally.add(held[answered & (groups == group)])

    def shares(self) -> dict[str, float | None]:
        closed, open_, values = self._closed, self._open, self._values
        return {
            "coverage": closed.share if closed.size else None,
            "nulls": (values - closed.size - open_.size) / values if values else None,
            "open": open_.size / values if values else None,
        }

    def findings(self, given_bounds: bool, named: Callable[[int], str]) -> Iterator[Finding]:
        """Yield what is wrong, the gravest first. `named` spells a group's key."""
        cure = _WIDEN if given_bounds else _BOUND
        # The tests share the false alarms: half for the closed intervals, a quarter for the open
        # ones, and a quarter among the largest groups.
        missed = [
            (tally.share, group)
            for group, tally in self._largest.items()
            if tally.is_too_seldom(FALSE_ALARMS / 4 / len(self._largest))
        ]
        if self._closed.is_too_seldom(FALSE_ALARMS / 2):
            yield Finding("low coverage", f"the 95% intervals {_held(self._closed)}. {cure}")
        elif self._open.is_too_seldom(FALSE_ALARMS / 4):
            yield Finding("low coverage", f"the open 95% intervals {_held(self._open)}. {cure}")
        elif missed:
            _, worst = min(missed)
            tally, others = self._largest[worst], len(missed) - 1
            more = f", and too seldom for {others} more of them" if others else ""
            yield Finding(
                "large group missed",
                f"the 95% intervals for {named(worst)}, one of the largest groups, held the truth "
                f"in only {tally.held} of {tally.size} runs{more}. {cure}",
            )
        if self._values - self._closed.size > MANY_LEFT_OUT * self._values:
            shares = self.shares()
            yield Finding(
                "nulls or open",
                f"{shares['nulls']:.0%} of the values were null and {shares['open']:.0%} had an "
                "open interval, and the coverage leaves those out. Raise the budget, "
                f"{'narrow the' if given_bounds else 'give its'} bounds, or use fewer groups.",
            )


def _held(tally: Tally) -> str:
    return f"held the truth only {tally.share:.0%} of the time"
