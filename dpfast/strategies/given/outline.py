"""What the strategy for given bounds adds to an explanation."""

from collections.abc import Mapping, Sequence

from dpfast.estimators.estimands import QuantileOf
from dpfast.strategies.given.steps import PoolStep
from dpfast.strategies.strategy import Outline


def outline_of(
    steps: Sequence[PoolStep],
    gaussian: bool,
    deviations: Mapping[str, tuple[float, float]],
) -> Outline:
    if not steps:
        return Outline("Only the groups are released.", ())
    shares: dict[str, float] = {}
    for step in steps:
        purpose = " and ".join(metric.label for metric in step.metrics)
        shares[purpose] = shares.get(purpose, 0) + float(step.share)
    caveats = ["The 95% intervals cover the noise, not what bounding dropped or clamped."]
    if any(isinstance(metric.estimand, QuantileOf) for metric in steps[0].table.metrics):
        caveats.append("Quantiles are no finer than about 1/1,000 of their bounds' range.")
    return Outline(
        noise=f"Exact discrete {'Gaussian' if gaussian else 'Laplace'} noise.",
        budget=tuple(shares.items()),
        caveats=tuple(caveats),
        deviations=deviations,
    )
