"""Running a request from the command line: progress, and what the operator is told."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import click

from dpfast.aggregation.explain import NO_GROUPS
from dpfast.aggregation.explanation import job_explanation
from dpfast.aggregation.outcome import Outcome
from dpfast.aggregation.pipeline import run
from dpfast.aggregation.request import Request
from dpfast.cli.aggregate_notes import operator_notes
from dpfast.cli.console import exact_note, note, printable
from dpfast.cli.output import progress_bar
from dpfast.core.rows import Resources
from dpfast.errors import DataError
from dpfast.ledger import Ledger
from dpfast.runtime.memory import checked_memory_limit
from dpfast.sampling import Generator


def run_request(
    data: Any,
    request: Request,
    write: Callable[[Outcome], None],
    *,
    ledger: str | None,
    label: str | None,
    dry_run: bool,
    memory_limit: int | None,
    threads: int | None,
    quiet: bool,
) -> None:
    """Make the releases, `write` them, and explain them. A dry run only explains."""
    opened = None if ledger is None else Ledger(ledger)
    with reading_resources(memory_limit, threads, quiet) as resources:
        outcome = run(data, request, resources, opened, label, dry_run)
    if dry_run:
        _show_dry_run(outcome, request, charged=ledger is not None)
        return
    try:
        write(outcome)
    except (DataError, OSError):
        if ledger is not None:
            note(
                "The answer is safe in the ledger. The same command gets it again, free, and so "
                "does `dpfast ledger get`."
            )
        raise
    _tell(outcome, quiet)


@contextmanager
def reading_resources(
    memory_limit: object, threads: int | None, quiet: bool
) -> Iterator[Resources]:
    """Show the reading's progress, and explain the wait if kernels must be compiled."""
    rng, limit = Generator(threads=threads), checked_memory_limit(memory_limit)
    with progress_bar("Reading") as progress, _compile_note(quiet) as reading_begins:
        yield Resources(rng, limit, lambda done: progress(reading_begins(done)))


def _show_dry_run(outcome: Outcome, request: Request, charged: bool) -> None:
    lines = _explanation(outcome).split("\n")
    if outcome.replay:
        lines.append(f"For the same rows, this would replay {outcome.replay}, free.")
    elif request.period and (refusal := request.period.refusal()):
        lines.append(f"A real run would be refused. {refusal}")
    elif charged:
        lines.append("This fits the ledger.")
    click.echo("\n".join(map(printable, [*lines, "Dry run: nothing was read or charged."])))


def _tell(outcome: Outcome, quiet: bool) -> None:
    """Explain the releases on standard error. Exact counts go only where `exact_note` allows."""
    if quiet:
        for name, release in outcome.releases.items():
            if NO_GROUPS in (groups := release.explanation.groups):
                note(f"{name}: {groups}" if name else groups)
    else:
        note(f"\n{_explanation(outcome)}")
    asked_for = "dpfast.notes" in click.get_current_context().meta
    if outcome.counts and (asked_for or not quiet):
        exact_note("\n" + "\n".join(operator_notes(outcome.counts)))
    if outcome.replay:
        note(f"Replayed {outcome.replay}. Nothing was charged.")


def _explanation(outcome: Outcome) -> str:
    explanations = {name: release.explanation for name, release in outcome.releases.items()}
    return str(explanations[""] if "" in explanations else job_explanation(explanations))


@contextmanager
def _compile_note(quiet: bool) -> Iterator[Callable[[float], float]]:
    """Start listening with the reading, so that a refusal never loads numba."""
    listening = quiet
    with ExitStack() as stack:

        def reading(done: float) -> float:
            nonlocal listening
            if not listening:
                from dpfast.runtime.jit import on_first_compile
                from dpfast.runtime.jit_cache import compile_note

                listening = True
                stack.enter_context(on_first_compile(lambda: note(compile_note())))
            return done

        yield reading
