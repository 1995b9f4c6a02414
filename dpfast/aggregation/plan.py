"""Step 2: from a request and what it may spend, to the loss. No data comes near this module."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

import pyarrow as pa

from dpfast.accounting import losses
from dpfast.accounting.loss import Loss
from dpfast.aggregation.request import Request
from dpfast.core.budget import BudgetOption, NoiseBudget, options_of, options_without_ledger
from dpfast.core.calibration import gaussian_rho, laplace_epsilon, meets
from dpfast.core.selection.rules import (
    GroupSelection,
    likely_groups,
    selection_shares,
    selections_for,
)
from dpfast.core.selection.weights import SelectionWeights
from dpfast.engine.spec import Grouping
from dpfast.errors import ParameterError
from dpfast.ledger.spending import Allowance
from dpfast.parameters import exact
from dpfast.strategies.given.method import GivenBounds
from dpfast.strategies.given.steps import NoisyStep, Step, noise_variance, steps_for
from dpfast.strategies.strategy import Method

# With fewer Laplace steps, adding their epsilons is as good; with more, the search is slow.
_WORTH_COMPOSING = range(12, 10_000)


@dataclass(frozen=True)
class Plan:
    """`budget` is what selection leaves for the metrics: `share` of the whole.

    With given bounds, `steps` fix every noise. Otherwise the metrics count as any mechanism within
    their budget, so the loss holds however earlier noisy values steer the later ones.
    """

    request: Request
    selections: tuple[GroupSelection, ...]
    budget: NoiseBudget
    share: Fraction
    steps: tuple[NoisyStep, ...] | None

    @property
    def loss(self) -> Loss:
        parts = [selection.rule.loss for selection in self.selections]
        parts += [self.budget.loss] if self.steps is None else [step.loss for step in self.steps]
        return losses.central(sum(parts, Loss()))

    def method(
        self,
        groupings: Sequence[Grouping],
        keys: Sequence[pa.Table],
        weights: Mapping[int, SelectionWeights] | None = None,
    ) -> Method:
        """`keys` are the request's key tables, in the data's types if it has been read.

        `weights` has, by the table's place, what weighted selection found.
        """
        request = replace(self.request, key_tables=tuple(keys))
        if self.steps is not None:
            return GivenBounds(request, groupings, self.steps, self.budget.in_rho)
        from dpfast.strategies.auto import AutoMethod

        return AutoMethod(request, groupings, self.budget, weights or {})


def plan(request: Request, allowed: Allowance | None = None) -> Plan:
    """`allowed` is the request's budget in the terms of its ledger, if it has one."""
    if allowed is None:
        options = options_without_ledger(request.budget, request.selects_groups)
    elif allowed.laplace_only and allowed.rho is not None and request.noise != "gaussian":
        epsilon = allowed.epsilon or NoiseBudget(True, allowed.rho).epsilon
        options = options_of(epsilon, None, allowed.delta)
    else:
        options = options_of(allowed.epsilon, allowed.rho, allowed.delta)
    if request.selects_groups and not any(option.delta for option in options):
        raise ParameterError(
            "Which groups exist is private too, and selecting them needs a delta above 0, such as "
            "1e-6. Or list the groups that you want with keys (--keys), which needs none."
        )
    if request.noise == "gaussian" and not any(option.in_rho for option in options):
        raise ParameterError(
            'Gaussian noise needs a delta above 0, or rho. Give one, or use noise="laplace".'
        )
    if request.has_auto_bounds and request.metrics:
        return _auto_plan(request, options)
    return _given_plan(request, options)


def _auto_plan(request: Request, options: Sequence[BudgetOption]) -> Plan:
    from dpfast.strategies.auto import AutoMethod

    offered = {_auto_budget(option): option.delta for option in options}
    if request.noise != "auto":
        wanted = {b: d for b, d in offered.items() if b.in_rho == (request.noise == "gaussian")}
        offered = wanted or offered
    elif not request.selects_groups and (target := options[-1].target):
        offered[NoiseBudget(False, *target)] = Fraction(0)
    budget = AutoMethod.choose_budget(request, list(offered))
    gaussian = budget.in_rho and request.noise != "laplace"
    selections = selections_for(request, budget, offered[budget], gaussian)
    share = Fraction(1) - sum(selection.share for selection in selections)
    return Plan(request, selections, budget.part(share), share, None)


def _auto_budget(option: BudgetOption) -> NoiseBudget:
    """Only a plain (epsilon, delta) has a target. A ledger and `rho` count in zCDP."""
    if option.target is None:
        return NoiseBudget(option.in_rho, option.amount)
    epsilon, delta = option.target
    return NoiseBudget.for_gaussian(epsilon, delta - option.delta)


def _given_plan(request: Request, options: Sequence[BudgetOption]) -> Plan:
    """Take the kind of noise with the smaller error. Here rho buys Gaussian noise alone."""
    kinds = [
        gaussian
        for gaussian in (False, True)
        if request.noise in ("auto", "gaussian" if gaussian else "laplace")
    ]
    steps = {gaussian: steps_for(request, gaussian) for gaussian in kinds}
    candidates = [
        (_budget(request, steps[gaussian], option, gaussian), option)
        for gaussian in kinds
        for option in options
        if option.in_rho or not gaussian
    ]
    budget, option = min(candidates, key=lambda c: _error(request, steps[c[0].in_rho], *c))
    chosen = steps[budget.in_rho]
    # zCDP always holds. Tighter accounts may allow more, if they confirm it for the real noise.
    for other in options:
        if other.target and (roomier := _roomier(request, chosen, budget, other, *other.target)):
            tighter = _calibrated(request, chosen, roomier, other.delta)
            if meets(tighter.loss, *other.target):
                return tighter
    return _calibrated(request, chosen, budget, option.delta)


def _calibrated(request: Request, steps: list[Step], budget: NoiseBudget, delta: Fraction) -> Plan:
    selections = selections_for(request, budget, delta, budget.in_rho)
    share = _metrics_share(request, budget.in_rho)
    rest = budget.part(share)
    return Plan(request, selections, rest, share, tuple(step.calibrated(rest) for step in steps))


def _metrics_share(request: Request, gaussian: bool) -> Fraction:
    return Fraction(1) - sum(selection_shares(request, gaussian).values())


def _laplace_parts(request: Request, steps: list[Step]) -> list[tuple[Fraction, int]]:
    """Return the parts of epsilon that are spent one by one, each with how often it is."""
    share, groups = _metrics_share(request, False), likely_groups(request)
    parts = [(share * step.share / step.sensitivity.l0, step.sensitivity.l0) for step in steps]
    return parts + [(each / groups, groups) for each in selection_shares(request, False).values()]


def _budget(
    request: Request, steps: list[Step], option: BudgetOption, gaussian: bool
) -> NoiseBudget:
    if gaussian or not option.in_rho:
        return NoiseBudget(gaussian, option.amount)
    # Laplace noise paid in rho: each part e of epsilon costs e**2 / 2.
    cost = sum(times * float(part) ** 2 for part, times in _laplace_parts(request, steps))
    return NoiseBudget(False, exact(math.sqrt(2 * option.amount / cost) * (1 - 1e-12), "epsilon"))


def _roomier(
    request: Request,
    steps: list[Step],
    budget: NoiseBudget,
    option: BudgetOption,
    epsilon: Fraction,
    delta: Fraction,
) -> NoiseBudget | None:
    if budget.in_rho:
        amount = gaussian_rho(epsilon, delta - option.delta)
    else:
        parts = _laplace_parts(request, steps)
        if len(request.tables) > 1 or sum(times for _, times in parts) not in _WORTH_COMPOSING:
            return None
        amount = laplace_epsilon(tuple(parts), epsilon, delta - option.delta)
    return NoiseBudget(budget.in_rho, amount) if amount > budget.amount else None


def _error(request: Request, steps: list[Step], budget: NoiseBudget, option: BudgetOption) -> float:
    """Return the weighted variance of the noise, in rows; or for keys alone, the units needed."""
    gaussian = budget.in_rho
    if gaussian and option.target:
        budget = NoiseBudget(True, gaussian_rho(option.target[0], option.target[1] - option.delta))
    if not steps:
        # Under the weighted rule, a unit with k groups counts as 1 / sqrt(k).
        spread = math.sqrt(likely_groups(request)) if gaussian else 1
        selections = selections_for(request, budget, option.delta, gaussian)
        return spread * sum(selection.typical_units for selection in selections)
    return noise_variance(request, steps, budget.part(_metrics_share(request, gaussian)))
