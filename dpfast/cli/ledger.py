"""`dpfast ledger`: start a budget, see what is left of it, and get its answers."""

import sys
from collections.abc import Mapping
from fractions import Fraction
from typing import Any, cast

import click
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dpfast.cli.console import note
from dpfast.cli.numbers import NUMBER
from dpfast.cli.output import checked_output, emit, emit_release, output_flag
from dpfast.errors import ParameterError
from dpfast.ledger import Amount, Ledger
from dpfast.ledger_store import amounts
from dpfast.ledger_store.entries import EACH_ROW_UNIT
from dpfast.ledger_store.periods import RENEWALS
from dpfast.ledger_store.store import statement
from dpfast.runtime.files import refuse_overwriting

_QUERY_WIDTH = 50  # on a terminal; a pipe or a file gets the whole query
_TERMS = ("epsilon", "delta", "rho")
_SCHEMA = pa.schema(
    [(name, pa.string()) for name in ("entry", "label", "time")]
    + [(name, pa.float64()) for name in _TERMS]
    + [("query", pa.string())]
)


@click.group("ledger")
def command() -> None:
    """Keep a privacy budget that cannot be overspent."""


@command.command()
@click.argument("file")
@click.option("--epsilon", type=NUMBER, help="The total epsilon of all releases.")
@click.option("--delta", type=NUMBER, default="0", help="Their total delta. Default: 0.")
@click.option("--rho", type=NUMBER, help="A total in zCDP, instead of --epsilon.")
@click.option("--unit", metavar="COL", help="Who is protected. Default: as in the first release.")
@click.option(
    "--renew", type=click.Choice(RENEWALS), help="A budget for each such span of the data."
)
@click.option("--local", is_flag=True, help="Count what `dpfast privatize` costs a device.")
@click.option("--each-row", is_flag=True, help="Protect each row, instead of --unit.")
def create(
    file: str,
    epsilon: Fraction | None,
    delta: Fraction,
    rho: Fraction | None,
    unit: str | None,
    each_row: bool,
    renew: str | None,
    local: bool,
) -> None:
    """Start a budget in FILE. An existing file is never overwritten."""
    if each_row and unit is not None:
        raise ParameterError("Give --unit or --each-row, not both.")
    unit = EACH_ROW_UNIT if each_row else unit
    total = Ledger.create(
        file, epsilon=epsilon, delta=delta, rho=rho, unit=unit, renew=renew, local=local
    ).total
    each = f" for each {renew} of the data" if renew else " for each device" if local else ""
    note(f"Created {file}, with a budget of {_spelled(total)}{each}.")
    if not delta and not local:
        note("With no delta, its releases need public keys.")


@command.command()
@click.argument("file")
@output_flag
def show(file: str, output: str | None) -> None:
    """Show the history of FILE, what is spent and what remains."""
    refuse_overwriting([output], [file])
    state, history = statement(Ledger(file))
    rows: list[dict[str, Any]] = [
        {**vars(entry), "entry": str(number), "time": f"{entry.time:%Y-%m-%dT%H:%M:%SZ}"}
        for number, entry in enumerate(history, start=1)
    ]
    accounts = sorted(state.spans.items()) if state.renew else [(None, state.account)]
    for span, account in accounts:
        rows.append({"entry": "spent", "period": span, **vars(amounts.spent_of(account))})
        rows.append({"entry": "remaining", "period": span, **vars(amounts.remaining_of(account))})
    total = amounts.total_of(state.account.budget)
    lifetime = amounts.lifetime_of(state.account.budget, len(state.spans))
    rows.append({"entry": "total", **vars(total)})
    if state.renew:
        rows.append({"entry": "lifetime", **vars(lifetime)})
    schema = _SCHEMA
    if any(row.get("period") for row in rows):
        schema = schema.append(pa.field("period", pa.string()))
    if output is None and sys.stdout.isatty():
        names = sorted(schema.names, key="query".__eq__)
        for row in rows[: len(history)]:
            if len(row["query"]) > _QUERY_WIDTH:
                row["query"] = row["query"][: _QUERY_WIDTH - 3] + "..."
        emit(pa.table({name: [_cell(row.get(name)) for row in rows] for name in names}))
    else:
        emit(pa.Table.from_pylist(rows, schema), output)
    note(f"Unit: {state.unit or 'not fixed yet'}.")
    if state.renew:
        note(f"Date column: {state.date_column or 'not fixed yet'}.")
        note(f"For a unit's rows within one {state.renew}: {_spelled(total)}.")
        note(f"For a unit in every {state.renew} so far ({len(accounts)}): {_spelled(lifetime)}.")
    within = f" for {max(state.spans)}" if state.spans else ""
    note(f"The next release{within} may cost up to {amounts.room(state.latest)}.")


@command.command()
@click.argument("file")
@click.argument("label")
@click.option("-o", "--output", metavar="OUT", help="A file to write; for a job, a folder.")
def get(file: str, label: str, output: str | None) -> None:
    """Write the answer stored in FILE under LABEL. It needs no data, and costs nothing."""
    answer = Ledger(file).get(label)
    if isinstance(answer, Mapping):
        if output is None or output == "-":
            raise ParameterError(f'"{label}" is a job of several tables. Name a folder with -o.')
        cast(Any, answer).write(output)
        return
    output = checked_output(output)
    refuse_overwriting([output], [file])
    if hasattr(answer, "table"):
        emit_release(answer, output)
    else:
        emit(_array_table(np.asarray(answer)), output)


def _array_table(array: NDArray[Any]) -> pa.Table:
    """One row for each value. With several dimensions, the row says where the value stands."""
    indexes = np.indices(array.shape) if array.ndim > 1 else ()
    columns = {f"index_{axis}": index.ravel() for axis, index in enumerate(indexes)}
    return pa.table({**columns, "value": array.ravel()})


def _spelled(amount: Amount) -> str:
    size = f"rho {amount.rho:.15g}" if amount.epsilon is None else f"epsilon {amount.epsilon:.15g}"
    return f"{size} and delta {amount.delta:.15g}"


def _cell(value: object) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value or "")
