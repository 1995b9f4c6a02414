"""How much a unit may weigh in a mean or a quantile, where a lost row costs little."""

from dataclasses import dataclass

import numpy as np

from dpfast.core.aggregates.scaled import NormBound
from dpfast.estimators.estimate import Reals
from dpfast.estimators.scaled import constants
from dpfast.estimators.scaled.bounds import Choice
from dpfast.estimators.scaled.clipping import Clipping, clipping, tail_sizes
from dpfast.estimators.scaled.shapes import NoisyShape, NoisyTable
from dpfast.estimators.scaled.sharing import Ranged, Shares, shared_out
from dpfast.estimators.scaled.sizes import Sizes, Summand


@dataclass(frozen=True)
class Weights:
    summand: Summand
    choice: Choice
    spread: float = 1.0
    sizes: Sizes | None = None

    @property
    def are_alike(self) -> bool:
        """Whether nearly all units seem to have one weight, so that their total is easy to tell."""
        if self.sizes is None:
            return self.summand.largest == 1
        return bool(self.sizes.units.max() > 0.9 * self.sizes.units.sum())

    def bound(self, l2: bool) -> NormBound:
        return self.choice.norm_bound(self.summand.quantity, [self.spread], l2)

    def measured(self, shape: NoisyShape, others: Sizes | None = None) -> "MeasuredWeights":
        """`others` are the sizes of the tail's units in another quantity."""
        tail, (table,) = (
            tail_sizes(self.summand, self.sizes, self.choice, shape, others),
            shape.tables,
        )
        total = float(table.cells.sum())
        observed = (
            np.array([[1.0, -1.0]]),
            np.array([total]),
            table.deviation * table.cells.size**0.5,
        )
        clipped = clipping(self.sizes, tail, self.choice, self.spread, shape.gaussian, observed)
        return MeasuredWeights(self, shape, tail, clipped, max(abs(total), 1e-300))


@dataclass(frozen=True)
class MeasuredWeights:
    """A noisy table of weights that add up to `kept`, and what bounding removed from it."""

    weights: Weights
    shape: NoisyShape
    tail: Sizes | None
    clipped: Clipping
    kept: float

    @property
    def is_exact(self) -> bool:
        return self.weights.choice.is_exact

    @property
    def factor(self) -> float:
        """The multiplier that restores the weight that scaling removed from the table."""
        return float(1 + self.clipped.lost.sum() / max(self.clipped.kept.sum(), self.kept))

    @property
    def lost(self) -> float:
        """The share of the whole weight that bounding took from the table."""
        return 1 - self.kept / (self.kept * self.factor + self._in_tail)

    @property
    def shares(self) -> Shares:
        (table,) = self.shape.tables
        return Shares.of(
            np.abs(table.cells) if self.weights.summand.signed else table.cells, table.deviation
        )

    def in_tail(self, shares: Shares) -> Ranged:
        """Return each cell's weight in the tail, where `shares` of it are expected."""
        if self.tail is None:
            return Ranged.around(0 * shares.values, 0)
        choice, (table,) = self.weights.choice, self.shape.tail_tables
        plus, *minus = (
            shared_out(self.tail, sign, choice.tail, table, shares, self.weights.spread)[0]
            for sign in range(1 + self.weights.summand.signed)
        )
        return plus - minus[0] if minus else plus

    def corrected(self) -> tuple[NoisyTable, Reals]:
        """Move weight to the cells where the tail has more than its share.

        Return that table, and for each group how much more one of its cells may hold.
        """
        (table,), shares, scale = self.shape.tables, self.shares, 1 - self.lost
        tail = self.in_tail(shares)
        moved = tail.values - self._in_tail * shares.values
        misplaced = tail.above.max(axis=0)
        if self.tail:
            # A population far beyond the tail's edge may have any values at all.
            fullest = int(self.tail.units[0].argmax())
            if self.tail.points[fullest] > 4 * self.weights.choice.tail:
                apart = self.tail.units[0] @ (
                    self.tail.points * (self.tail.points > 4 * self.weights.choice.tail)
                )
                misplaced = np.hypot(misplaced, apart * tail.values.sum(axis=0) / self._in_tail)
        return NoisyTable(table.cells + scale * moved, table.deviation), misplaced / self.factor

    def drift(self, weights: Reals, *, with_tail: bool = True) -> Reals:
        """Return the sd of what reweighting does to each mean, in sds of the units' own means."""
        shares = (weights.clip(0) / max(weights.clip(0).sum(), 1e-300)).clip(1e-9)
        moved, chance = self.clipped.moved.sum(), np.hypot(*self.clipped.chance)
        if with_tail and self.tail:
            squares = self.tail.units.sum(axis=0) @ (self.tail.points / self.tail.points[-1]) ** 2
            moved += self._in_tail
            chance = np.hypot(chance, self.tail.points[-1] * squares**0.5 / self.weights.spread)
        drift = np.hypot(constants.SYSTEMATIC * moved, chance / np.sqrt(shares))
        return np.asarray(
            (drift * (1 - self.lost) / self.kept).clip(max=constants.RANK_DRIFT if with_tail else 1)
        )

    @property
    def _in_tail(self) -> float:
        return float(self.tail.totals.sum()) if self.tail else 0.0
