"""What a strategy may spend, fixed before any data is read, and the account that enforces it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property

from dpfast.accounting import losses
from dpfast.accounting.charges import Charge
from dpfast.accounting.loss import Loss
from dpfast.core.budget import BudgetOption, NoiseBudget, require
from dpfast.core.calibration import gaussian_rho, meets
from dpfast.core.groups import Groups
from dpfast.core.measurements.bounded import BoundedStatistic
from dpfast.core.measurements.measurement import Measurement
from dpfast.core.selection import GroupSelection
from dpfast.sampling import GaussianNoise


@dataclass(frozen=True, eq=False)
class Contract:
    """The tables, their selections, the measurements and the most scans of one release.

    `measurements` is either a list that is fixed now, which allows tight accounting, or a budget
    for any that the strategy chooses later from noisy values.
    """

    tables: tuple[Groups, ...]
    selections: tuple[GroupSelection, ...]
    measurements: tuple[Measurement, ...] | NoiseBudget
    max_scans: int

    @cached_property
    def loss(self) -> Loss:
        parts = [selection.rule.loss for selection in self.selections]
        if isinstance(self.measurements, NoiseBudget):
            parts.append(self.measurements.loss)
        else:
            parts += map(self._loss_of, self.measurements)
        return losses.central(sum(parts, Loss()))

    @cached_property
    def _charge(self) -> Charge:
        return losses.charge_of(self.loss)

    def fits(self, options: Sequence[BudgetOption]) -> bool:
        """Whether `loss` fits at least one of the budget options."""
        if isinstance(self.measurements, NoiseBudget):
            return any(self._budget_fits(self.measurements, option) for option in options)
        charge = self._charge
        for option in options:
            amount = charge.rho if option.in_rho else charge.epsilon
            if amount is not None and amount <= option.amount and charge.delta <= option.delta:
                return True
        return any(option.target and meets(self.loss, *option.target) for option in options)

    def _budget_fits(self, budget: NoiseBudget, option: BudgetOption) -> bool:
        parts = [budget, *(selection.spend.budget for selection in self.selections)]
        if any(part.amount < 0 or not part.is_like(budget) for part in parts):
            return False
        amount = sum(part.amount for part in parts)
        failure = sum((selection.delta for selection in self.selections), Fraction(0))
        if not budget.in_gdp and not budget.delta:
            is_within = amount <= option.amount and failure <= option.delta
            return is_within and budget.in_rho == option.in_rho
        if option.target is None:
            return False
        epsilon, delta = option.target
        if budget.delta:
            is_alone = not self.selections and not budget.in_rho
            return is_alone and amount <= epsilon and budget.delta <= delta
        return failure < delta and amount <= gaussian_rho(epsilon, delta - failure)

    def _loss_of(self, measurement: Measurement) -> Loss:
        statistic = measurement.statistic
        require(isinstance(statistic, BoundedStatistic), "only bounded statistics can be fixed")
        assert isinstance(statistic, BoundedStatistic)
        ((block, noise),) = measurement.calibrated(self.tables)
        moved = block.sensitivity
        if isinstance(noise, GaussianNoise):
            groups = statistic.groups_reached(self.tables[block.table])
            cells = groups * statistic.layers * block.width
            return losses.discrete_gaussian_loss(noise.sigma, moved.l2_squared, cells)
        return moved.l0 * losses.discrete_laplace_loss(noise.scale, moved.l1 // moved.l0)


class Account:
    """What is left of a contract. Each method takes its price, or refuses.

    Steps whose epsilons, or rhos, are chosen adaptively but always add up to at most a fixed total
    are private with that total (Rogers et al. 2016; Feldman and Zrnic 2021). The same holds for
    the squares of mu in Gaussian DP: see `NoiseBudget`.

    An (epsilon, delta) starts with Laplace steps, whose epsilons add up to some e. The first step
    in rho converts all the rest, once, to what is (epsilon - e, delta)-DP. Whenever that happens,
    the whole is (epsilon, delta)-DP by basic composition.
    """

    def __init__(self, contract: Contract) -> None:
        self._scans = contract.max_scans
        self._fixed: list[GroupSelection | Measurement] = list(contract.selections)
        self._left: NoiseBudget | None = None
        if isinstance(contract.measurements, NoiseBudget):
            self._left = contract.measurements
        else:
            self._fixed += contract.measurements

    def charge_scan(self) -> None:
        require(self._scans > 0, "the limit on scans is reached")
        self._scans -= 1

    def charge(self, step: GroupSelection | Measurement) -> None:
        left = self._left
        if left is None or isinstance(step, GroupSelection):
            require(step in self._fixed, "this step is not in the budget, or was taken already")
            self._fixed.remove(step)
            return
        price = step.spend.budget
        if left.delta and price.in_rho:
            left = NoiseBudget.for_gaussian(left.amount, left.delta)
        require(price.is_like(left), "a step must be paid for in the budget's own measure")
        require(0 < price.amount <= left.amount, "the budget cannot pay for this step")
        self._left = replace(left, amount=left.amount - price.amount)
