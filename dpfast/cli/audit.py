"""`dpfast audit`: test a privacy claim by experiment."""

import json
import runpy
import sys
from collections.abc import Callable
from difflib import get_close_matches
from fractions import Fraction
from pathlib import Path
from typing import Any

import click

from dpfast.audit import Report, auditor
from dpfast.audit.case import Case
from dpfast.audit.tradeoff_chart import tradeoff_figure
from dpfast.cli.console import note
from dpfast.cli.numbers import NUMBER
from dpfast.errors import DataError, Error, ParameterError
from dpfast.parameters import whole
from dpfast.reports.figures import check_chart_path, save_figure

FAILED = 4  # the exit status when a claim is refuted, or a check of the auditor itself fails
_HEADER = (
    "                                 the claim   epsilon       would have seen\n"
    "case                      epsilon    delta  at least    epsilon    a leak  result"
)


@click.command()
@click.argument("names", metavar="[NAME]...", nargs=-1)
@click.option("--all", "everything", is_flag=True, help="Audit every built-in case.")
@click.option("--function", metavar="FILE.py:NAME", help="Audit a function of your own.")
@click.option("--inputs", metavar="A B", nargs=2, help="Its two neighbouring inputs, as JSON.")
@click.option("--epsilon", type=NUMBER, help="The epsilon that it claims.")
@click.option("--delta", type=NUMBER, help="The delta that it claims.  [default: 0]")
@click.option("--batched", is_flag=True, help="It takes (input, size) and returns size outputs.")
@click.option("--draws", type=NUMBER, default="1e6", show_default=True, help="On each input.")
@click.option("--confidence", type=NUMBER, default=str(auditor.CONFIDENCE), show_default=True)
@click.option("--plot", metavar="FILE", help="Save the trade-off curve as .png, .svg or .pdf.")
def command(
    names: tuple[str, ...],
    everything: bool,
    function: str | None,
    inputs: tuple[str, str] | None,
    epsilon: Fraction | None,
    delta: Fraction | None,
    batched: bool,
    draws: Fraction,
    confidence: Fraction,
    plot: str | None,
) -> None:
    """Measure a lower bound on a mechanism's epsilon.

    Name built-in cases, or give a function of your own; with neither, list the cases. The exit
    status is 4 if a claim is refuted, or a planted fault is missed.
    """
    if bool(names) + everything + (function is not None) > 1:
        raise ParameterError("Give only one of: names of cases, --all, --function.")
    count = whole(draws, "--draws", least=100, most=auditor.MOST_NUMBERS)
    if plot is not None:
        check_chart_path(plot)
    if function is not None:
        if inputs is None or epsilon is None:
            raise ParameterError("--function needs --inputs A B, and the --epsilon it claims.")
        report = auditor.run(
            _loaded(function),
            *map(_parsed, inputs),
            epsilon=epsilon,
            delta=delta or 0,
            draws=count,
            confidence=confidence,
            batched=batched,
        )
        click.echo(report)
        reports, passed = {function: report}, not report.violated
    elif batched or (inputs, epsilon, delta) != (None, None, None):
        raise ParameterError(
            "--inputs, --epsilon, --delta and --batched go with --function. "
            "A built-in case has its own inputs and claim."
        )
    else:
        from dpfast.audit.catalogue import all_cases

        cases = {case.name: case for case in all_cases()}
        if not names and not everything:
            click.echo("\n".join(f"{name:<26}{case.about}" for name, case in cases.items()))
            note("Run `dpfast audit NAME` or `dpfast audit --all`; see --help for your own code.")
            return
        reports, passed = _audit(
            [_named(name, cases) for name in names or cases], count, confidence
        )
    if plot is not None:
        save_figure(tradeoff_figure(reports), plot)
    if not passed:
        raise click.exceptions.Exit(FAILED)


def _audit(cases: list[Case], draws: int, confidence: Fraction) -> tuple[dict[str, Report], bool]:
    reports: dict[str, Report] = {}
    all_passed = True
    for case in cases:
        report = case.audit(draws, confidence)
        passed, verdict = case.verdict(report)
        if len(cases) == 1:
            click.echo(f"{case.name}: {case.about}\n{report}\nResult:   {verdict}")
        else:
            if not reports:
                click.echo(_HEADER)
            click.echo(
                f"{case.name:<25}{report.epsilon:8.4g}{report.delta:9.3g}"
                f"{report._bound_text(3):>10}{report.detectable_epsilon:11.3f}"
                f"{report.detectable_leak:10.2g}  {verdict}"
            )
        reports[case.name] = report
        all_passed &= passed
    return reports, all_passed


def _named(name: str, cases: dict[str, Case]) -> Case:
    if name not in cases:
        hint = "".join(f" Did you mean {near}?" for near in get_close_matches(name, cases, 1))
        raise ParameterError(f'There is no case "{name}".{hint} `dpfast audit` lists them.')
    return cases[name]


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        raise ParameterError(
            f"--inputs takes JSON, such as 1, [1, 2] or '\"text\"', not {text}."
        ) from None


def _loaded(target: str) -> Callable[..., Any]:
    file, _, name = target.rpartition(":")
    if not file or not name:
        raise ParameterError(f"--function takes FILE.py:NAME, not {target}.")
    if not Path(file).is_file():
        raise DataError(f"There is no file {file}.")
    # As when Python runs a script, it can import its neighbours.
    sys.path.insert(0, str(Path(file).resolve().parent))
    function = _explained(runpy.run_path, file)(file).get(name)
    if not callable(function):
        raise ParameterError(f"{file} defines no function {name}.")
    return _explained(function, target)


def _explained(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    def call(*arguments: Any) -> Any:
        try:
            return function(*arguments)
        except Error:
            raise
        except Exception as error:
            raise DataError(f"{name} raised {type(error).__name__}: {error}") from error

    return call
