"""What the method for given bounds adds to an explanation."""

from collections.abc import Mapping, Sequence

from dpfast.aggregation.explanation import BudgetPart
from dpfast.aggregation.metrics import Quantile
from dpfast.aggregation.request import Query
from dpfast.strategies.given.steps import Step
from dpfast.strategies.strategy import Outline


def outline_of(
    table: Query,
    steps: Sequence[Step],
    gaussian: bool,
    deviations: Mapping[str, tuple[float, float]],
) -> Outline:
    if not steps:
        return Outline("Only the groups are released.", ())
    shares: dict[str, float] = {}
    for step in steps:
        purpose = " and ".join(metric._label for metric in step.metrics)
        shares[purpose] = shares.get(purpose, 0) + float(step.share)
    caveats = ["The 95% intervals cover the noise, not what bounding dropped or clamped."]
    if any(isinstance(metric, Quantile) for metric in table.metrics):
        caveats.append("Quantiles are no finer than about 1/1,000 of their bounds' range.")
    return Outline(
        noise=f"Exact discrete {'Gaussian' if gaussian else 'Laplace'} noise.",
        budget=tuple(BudgetPart(purpose, share) for purpose, share in shares.items()),
        caveats=tuple(caveats),
        deviations=deviations,
    )
