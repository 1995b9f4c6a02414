"""Choose the kind of noise for given bounds, and the largest budget that the accounts allow."""

import math
from collections.abc import Sequence
from fractions import Fraction

from dpfast.core.budget import BudgetOption, NoiseBudget, Spend
from dpfast.core.calibration import gaussian_rho, laplace_epsilon, meets
from dpfast.parameters import exact
from dpfast.strategies.given.method import GivenStrategy
from dpfast.strategies.given.steps import PoolStep, noise_variance, steps_for
from dpfast.strategies.selection import (
    likely_groups,
    metrics_share,
    selection_shares,
    selections_for,
)
from dpfast.strategies.workload import Workload

# With fewer Laplace steps, adding their epsilons is as good; with more, the search is slow.
_WORTH_COMPOSING = range(12, 10_000)


def given_strategy(workload: Workload, options: Sequence[BudgetOption]) -> GivenStrategy:
    """Take the kind of noise with the smaller error. Here rho buys Gaussian noise alone."""
    kinds = [
        gaussian
        for gaussian in (False, True)
        if workload.noise in ("auto", "gaussian" if gaussian else "laplace")
    ]
    steps = {gaussian: steps_for(workload, gaussian) for gaussian in kinds}
    candidates = [
        (_budget(workload, steps[gaussian], option, gaussian), option)
        for gaussian in kinds
        for option in options
        if option.in_rho or not gaussian
    ]
    budget, option = min(candidates, key=lambda c: _error(workload, steps[c[0].in_rho], *c))
    chosen = steps[budget.in_rho]
    # zCDP always holds. Tighter accounts may allow more, if they confirm it for the real noise.
    for other in options:
        if other.target and (
            larger := _budget_under_tighter_accounting(
                workload, chosen, budget, other, *other.target
            )
        ):
            tighter = GivenStrategy(workload, chosen, larger, other.delta)
            if meets(tighter.contract.loss, *other.target):
                return tighter
    return GivenStrategy(workload, chosen, budget, option.delta)


def _laplace_parts(workload: Workload, steps: list[PoolStep]) -> list[tuple[Fraction, int]]:
    """Return each Laplace step's share of epsilon, with the number of times it is repeated."""
    share, groups = metrics_share(workload, False), likely_groups(workload)
    parts = [
        (share * step.share / step.sensitivity_in_rows.l0, step.sensitivity_in_rows.l0)
        for step in steps
    ]
    return parts + [(each / groups, groups) for each in selection_shares(workload, False).values()]


def _budget(
    workload: Workload, steps: list[PoolStep], option: BudgetOption, gaussian: bool
) -> NoiseBudget:
    if gaussian or not option.in_rho:
        return NoiseBudget(gaussian, option.amount)
    # Laplace noise paid in rho: each part e of epsilon costs e**2 / 2.
    cost = sum(times * float(part) ** 2 for part, times in _laplace_parts(workload, steps))
    return NoiseBudget(False, exact(math.sqrt(2 * option.amount / cost) * (1 - 1e-12), "epsilon"))


def _budget_under_tighter_accounting(
    workload: Workload,
    steps: list[PoolStep],
    budget: NoiseBudget,
    option: BudgetOption,
    epsilon: Fraction,
    delta: Fraction,
) -> NoiseBudget | None:
    if budget.in_rho:
        amount = gaussian_rho(epsilon, delta - option.delta)
    else:
        parts = _laplace_parts(workload, steps)
        if len(workload.tables) > 1 or sum(times for _, times in parts) not in _WORTH_COMPOSING:
            return None
        amount = laplace_epsilon(tuple(parts), epsilon, delta - option.delta)
    return NoiseBudget(budget.in_rho, amount) if amount > budget.amount else None


def _error(
    workload: Workload, steps: list[PoolStep], budget: NoiseBudget, option: BudgetOption
) -> float:
    """Return the weighted variance of the noise, in rows; or for keys alone, the units needed."""
    gaussian = budget.in_rho
    if gaussian and option.target:
        budget = NoiseBudget(True, gaussian_rho(option.target[0], option.target[1] - option.delta))
    if not steps:
        # Under the weighted rule, a unit with k groups counts as 1 / sqrt(k).
        spread = math.sqrt(likely_groups(workload)) if gaussian else 1
        selections = selections_for(workload, Spend(budget, gaussian), option.delta)
        return spread * sum(selection.typical_units for selection in selections)
    return noise_variance(workload, steps, budget.part(metrics_share(workload, gaussian)))
