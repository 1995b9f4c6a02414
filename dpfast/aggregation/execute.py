"""Open the rows that a request needs."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from dpfast.aggregation.request import Request
from dpfast.core.rows import OpenRows, Resources, open_rows
from dpfast.errors import DataError
from dpfast.ledger_store.store import LedgerStore
from dpfast.tables.options import Columns

__all__ = ["Resources", "open_data"]

# The ledger keys each digest itself, and keeps it from all but the operator.
_DIGEST_SALT = b"dpfast input digest, version 1.."


@contextmanager
def open_data(
    data: Any, request: Request, resources: Resources, ledger: LedgerStore | None = None
) -> Iterator[OpenRows]:
    with open_rows(
        data,
        _columns(request),
        request.reading,
        resources,
        public_keys=request.key_tables,
        joins=request.joins,
        dated_joins=ledger is not None and ledger.renew is not None,
        salt=_DIGEST_SALT if ledger else None,
    ) as rows:
        # That an input or a period has rows at all is taken as public.
        if request.period and not rows.dataset.has_rows:
            raise DataError(
                f"No row has a {request.period.column} in {request.period.charged.name}, so "
                "nothing was charged or released. Check the period and the data."
            )
        if ledger and not rows.dataset.has_rows:
            raise DataError("The data has no rows, so nothing was charged or released. Check it.")
        yield rows


def _columns(request: Request) -> Columns:
    metrics = request.metrics
    return Columns(
        request.unit,
        request.key_columns,
        tuple(dict.fromkeys(name for metric in metrics for name in metric._numbers)),
        unit_per=request.unit_per,
        filters=tuple(dict.fromkeys(table.where for table in request.tables if table.where)),
        items=tuple(dict.fromkeys(name for metric in metrics for name in metric._items)),
        period=request.period.where if request.period else None,
    )
