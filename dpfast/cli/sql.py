"""`dpfast sql`: a private table from a query."""

from typing import IO, Any

import click

from dpfast.aggregation.outcome import Outcome
from dpfast.cli import aggregate_flags as flags
from dpfast.cli.aggregate_run import run_request
from dpfast.cli.output import emit_release, output_flag
from dpfast.cli.reading import reading_flags, text_of
from dpfast.errors import ParameterError
from dpfast.runtime.files import refuse_overwriting
from dpfast.runtime.memory import checked_memory_limit
from dpfast.tables.options import ReadOptions


@click.command()
@click.argument("query", required=False)
@click.option(
    "-f", "--file", type=click.File(encoding="utf-8-sig"), help="Read the query from this file."
)
@click.option("--table", multiple=True, metavar="NAME=FILE", help="A private table.")
@click.option("--public", multiple=True, metavar="NAME=FILE", help="A table of no one's data.")
@click.option("--intervals", is_flag=True, help="Add each aggregate's 95% interval.")
@flags.ledger_flags
@click.option("--dry-run", is_flag=True, help="Show the cost and the noise; read no private rows.")
@output_flag
@flags.note_flags
@reading_flags
@flags.resource_flags
def command(
    *,
    query: str | None,
    file: IO[str] | None,
    table: tuple[str, ...],
    public: tuple[str, ...],
    intervals: bool,
    output: str | None,
    reading: ReadOptions,
    memory_limit: str | None,
    **given: Any,
) -> None:
    """Run a SELECT WITH DIFFERENTIAL_PRIVACY query on files."""
    from dpfast.sql_queries.compiler import compile_query  # sqlglot would slow --help

    if (query is None) == (file is None):
        raise ParameterError("Give either a QUERY or -f FILE.")
    private, listed = _files("--table", table), _files("--public", public)
    paths = [path for files in (*private.values(), *listed.values()) for path in files]
    refuse_overwriting([output], [*paths, given["ledger"], getattr(file, "name", None)])
    limit = checked_memory_limit(memory_limit)
    text = text_of(file, "-f") if file else query or ""
    plan = compile_query(text, private, listed, reading, limit)
    plan = plan if given["dry_run"] else plan.validated()

    def write(outcome: Outcome) -> None:
        emit_release(plan.result(outcome.release, intervals), output)

    run_request(plan.data, plan.request, write, memory_limit=limit, **given)


def _files(flag: str, given: tuple[str, ...]) -> dict[str, list[str]]:
    """A name that is given again gets another file."""
    files: dict[str, list[str]] = {}
    for text in given:
        name, _, path = text.partition("=")
        if not name or not path:
            raise ParameterError(f"{flag} takes NAME=FILE, not {text!r}.")
        files.setdefault(name, []).append(path)
    return files
