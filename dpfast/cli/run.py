"""`dpfast run`: the tables of a job file, for one read and one charge."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from dpfast.aggregation.outcome import Outcome
from dpfast.cli import aggregate_flags as flags
from dpfast.cli.aggregate_run import run_request
from dpfast.cli.console import note
from dpfast.errors import ParameterError
from dpfast.jobs.job import Job, file_names
from dpfast.jobs.job_file import JobFile, read_job
from dpfast.runtime.files import refuse_overwriting
from dpfast.runtime.folders import check_folder, clear_drafts, write_folder


@click.command()
@click.argument("path", metavar="JOB.toml")
@click.option("--period", metavar="2026-01", help="The period to run a recurring job for.")
@flags.whole_period_flags
@click.option("--label", metavar="TEXT", help="Its name in the ledger. Default: from the file.")
@click.option("--dry-run", is_flag=True, help="Show each table's share and noise; read no data.")
@flags.note_flags
@flags.resource_flags
def command(
    *,
    path: str,
    period: str | None,
    complete_through: str | None,
    partial: bool,
    label: str | None,
    dry_run: bool,
    quiet: bool,
    memory_limit: str | None,
    threads: int | None,
) -> None:
    """Make the private tables of a job file, and write them to a folder with a page."""
    job = read_job(
        path,
        period,
        complete_through=complete_through,
        partial=partial or None,
        label=label,
        memory_limit=memory_limit,
        threads=threads,
    )
    has_period = job.request.period is not None
    if job.output is not None:
        if not dry_run:
            clear_drafts(job.output, nested=has_period)
        _check_output(job, job.output)
    elif not dry_run:
        raise ParameterError(f'{path}: Name a folder for the results, as in output = "out".')

    def write(outcome: Outcome) -> None:
        assert job.output is not None
        writers = Job(outcome.releases)._writers(job.output, job.title)
        with _once(job) as replace:
            write_folder(job.output, writers, replace=replace, nested=has_period)

    run_request(
        job.data,
        job.request,
        write,
        ledger=job.ledger,
        label=job.label,
        dry_run=dry_run,
        memory_limit=job.memory_limit,
        threads=job.threads,
        quiet=quiet,
    )
    if job.output is not None and not (dry_run or quiet):
        note(f"Wrote {job.output}. Its page is {job.output / 'report.html'}.")


def _check_output(job: JobFile, folder: Path) -> None:
    """Refuse, before the charge, a folder that could not be written after it."""
    names = file_names(table.name for table in job.request.tables)
    refuse_overwriting([str(folder / name) for name in names], [*job.inputs, job.ledger])
    for source in map(Path, job.data):
        if source.is_dir() and folder.resolve().is_relative_to(source.resolve()):
            raise ParameterError(
                f"The output {folder} is inside the data {source}, so the next run would read it. "
                "Name a folder elsewhere."
            )
    with _once(job) as replace:
        check_folder(folder, names, replace=replace)


@contextmanager
def _once(job: JobFile) -> Iterator[bool]:
    """Give whether the job may replace its folder. With no ledger, that alone records a period."""
    try:
        yield job.request.period is None or job.ledger is not None
    except FileExistsError:
        raise ParameterError(
            f"{job.output} has this period already, and a second run would cost its privacy again. "
            'Add a line ledger = "FILE" to make retries free, or remove that folder.'
        ) from None
