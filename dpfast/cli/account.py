"""`dpfast account`: what a plan of releases costs, by every method."""

import math
from collections.abc import Callable
from fractions import Fraction

import click
import pyarrow as pa

from dpfast.accounting import comparison, losses
from dpfast.accounting.loss import Loss
from dpfast.cli.console import note
from dpfast.cli.numbers import NUMBER
from dpfast.cli.output import emit, output_flag
from dpfast.errors import ParameterError
from dpfast.mechanisms.discrete import DiscreteGaussian, DiscreteLaplace
from dpfast.parameters import non_negative, probability, whole
from dpfast.reports.composition import composition_figure
from dpfast.reports.figures import check_chart_path, save_figure

_Command = Callable[..., None]


class Release(click.ParamType[Loss]):
    """Reads `VALUE`, `VALUE:SECOND` or either followed by `xCOUNT`, as a loss."""

    name = "release"

    def __init__(self, build: Callable[..., Loss], least: int, most: int) -> None:
        self._build, self._lengths = build, range(least, most + 1)

    def convert(
        self, value: object, param: click.Parameter | None, ctx: click.Context | None
    ) -> Loss:
        text, times, count = str(value).partition("x")
        numbers = [NUMBER.convert(part, param, ctx) for part in text.split(":")]
        if len(numbers) not in self._lengths:
            self.fail(f"{value!r} is not of the form {getattr(param, 'metavar', '')}.", param, ctx)
        try:
            repeats = whole(NUMBER.convert(count, param, ctx), "the count") if times else 1
            return repeats * self._build(*numbers)
        except ParameterError as error:
            self.fail(str(error), param, ctx)


def _release_flag(
    flag: str, form: str, build: Callable[..., Loss], text: str
) -> Callable[[_Command], _Command]:
    most = form.count(":") + 1
    kind = Release(build, most - form.count("["), most)
    return click.option(flag, type=kind, multiple=True, metavar=f"{form}[xN]", help=text)


@click.command()
@_release_flag(
    "--gaussian",
    "SIGMA[:L2]",
    lambda sigma, l2=1: losses.gaussian(sigma=sigma, sensitivity=l2),
    "Gaussian noise; the sensitivity defaults to 1.",
)
@_release_flag(
    "--laplace",
    "SCALE[:L1]",
    lambda scale, l1=1: losses.laplace(scale=scale, sensitivity=l1),
    "Laplace noise.",
)
@_release_flag(
    "--discrete-gaussian",
    "SIGMA[:L2]",
    lambda sigma, l2=1: DiscreteGaussian(sigma=sigma, sensitivity=l2).loss,
    "Discrete Gaussian noise on integers.",
)
@_release_flag(
    "--discrete-laplace",
    "SCALE[:L1]",
    lambda scale, l1=1: DiscreteLaplace(scale=scale, sensitivity=l1).loss,
    "Discrete Laplace noise on integers.",
)
@_release_flag("--pure", "EPSILON", lambda e: losses.pure(epsilon=e), "Any epsilon-DP release.")
@_release_flag(
    "--approximate",
    "EPSILON:DELTA",
    lambda epsilon, delta: losses.approximate(epsilon=epsilon, delta=delta),
    "Any (epsilon, delta)-DP release.",
)
@_release_flag("--zcdp", "RHO", lambda rho: losses.zcdp(rho=rho), "Any rho-zCDP release.")
@_release_flag("--gdp", "MU", lambda mu: losses.gdp(mu=mu), "Any mu-Gaussian DP release.")
@click.option("--sample-rate", type=NUMBER, help="Run each step on its own Poisson sample.")
@click.option("--steps", type=NUMBER, default="1", help="Repeat all the releases so many times.")
@click.option("--delta", type=NUMBER, help="Give epsilon at this delta.")
@click.option("--epsilon", type=NUMBER, help="Give delta at this epsilon.")
@click.option("--plot", metavar="CHART", help="Draw epsilon against steps: .png, .svg or .pdf.")
@output_flag
def command(
    sample_rate: Fraction | None,
    steps: Fraction,
    delta: Fraction | None,
    epsilon: Fraction | None,
    plot: str | None,
    output: str | None,
    **releases: tuple[Loss, ...],
) -> None:
    """Show what a plan of releases costs, by every method.

    One step is all the releases that the flags name. Each flag can be repeated, and xN makes N
    releases of its kind.

    \b
    dpfast account --gaussian 20x1000 --pure 0.1x50 --delta 1e-6
    dpfast account --gaussian 1 --sample-rate 0.01 --steps 10000 --delta 1e-6
    """
    parts = [loss for given in releases.values() for loss in given]
    if not parts:
        raise click.UsageError("Name at least one release, such as --gaussian 20 or --pure 0.1.")
    if (delta is None) == (epsilon is None):
        raise click.UsageError("Give either --delta, to get epsilon, or --epsilon, to get delta.")
    step = sum(parts, Loss())
    if sample_rate is not None:
        step = step.sampled(sample_rate)
    count = whole(steps, "--steps")
    if delta is not None:
        probability(delta, "--delta", one=False)
        if plot is not None:
            check_chart_path(plot)
            save_figure(composition_figure(step, count, delta), plot)
        asked, verdicts = "epsilon", comparison.epsilons(count * step, delta)
    elif plot is not None:
        raise click.UsageError("--plot draws epsilon, so it needs --delta in place of --epsilon.")
    else:
        level = non_negative(epsilon, "--epsilon")
        asked, verdicts = "delta", comparison.deltas(count * step, level)
    emit(_table(asked, verdicts), output)
    note((count * step).explain())


def _table(asked: str, verdicts: list[comparison.Verdict]) -> pa.Table:
    best = min(verdict.bound for verdict in verdicts if verdict.bound is not None)

    def remark(verdict: comparison.Verdict) -> str:
        if verdict.bound is None:
            return f"does not apply: {verdict.reason}"
        if math.isinf(verdict.bound):
            return "no finite epsilon at this delta"
        return "best" if verdict.bound == best else ""

    return pa.table(
        {
            "method": [verdict.method for verdict in verdicts],
            asked: pa.array([verdict.bound for verdict in verdicts], pa.float64()),
            "note": [remark(verdict) for verdict in verdicts],
        }
    )
