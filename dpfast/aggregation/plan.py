"""From a request and what it may spend to a strategy and its loss. No data comes near this."""

from dataclasses import dataclass

from dpfast.accounting.loss import Loss
from dpfast.aggregation.request import Request
from dpfast.core.budget import (
    BudgetOption,
    NoiseBudget,
    options_of,
    options_without_ledger,
    require,
)
from dpfast.core.measurements.bounded import BoundedStatistic
from dpfast.errors import ParameterError
from dpfast.ledger_store.spending import Allowance
from dpfast.strategies.given.planning import given_strategy
from dpfast.strategies.strategy import Strategy


@dataclass(frozen=True)
class Plan:
    """`options` are the ways to keep within the request's budget. The curator enforces them."""

    request: Request
    options: tuple[BudgetOption, ...]
    strategy: Strategy

    def __post_init__(self) -> None:
        # The curator checks this too, but a dry run and a ledger read the loss before there is one.
        require(self.strategy.contract.fits(self.options), "the plan costs more than the budget")

    @property
    def loss(self) -> Loss:
        return self.strategy.contract.loss

    def statistics(self, table: int) -> list[BoundedStatistic]:
        """Return what is measured of a table, if that is fixed in advance."""
        fixed = self.strategy.contract.measurements
        own = (
            []
            if isinstance(fixed, NoiseBudget)
            else [m.statistic for m in fixed if m.table == table]
        )
        return [each for each in own if isinstance(each, BoundedStatistic)]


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
        from dpfast.strategies.auto.method import AutoStrategy

        return Plan(request, options, AutoStrategy(request.workload, options))
    return Plan(request, options, given_strategy(request.workload, options))
