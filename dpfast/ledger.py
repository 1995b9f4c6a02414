"""A durable privacy budget that cannot be overspent."""

from typing import Any

from dpfast.errors import DataError
from dpfast.ledger_store.amounts import Amount
from dpfast.ledger_store.store import Entry, LedgerStore

__all__ = ["Amount", "Entry", "Ledger"]


class Ledger(LedgerStore):
    """The privacy budget of one data set, in a file. Threads and processes may share it."""

    def get(self, label: str) -> Any:
        """Return, free, the answer stored under a label: a Release, a job or an array."""
        stored = self._stored(label)
        # The decoders load on first use, which keeps the other ledger commands quick.
        if stored.answer.kind == "array":
            from dpfast.mechanisms.stored import read_answer as read_array

            return read_array(stored)
        if stored.answer.kind in ("release", "job"):
            from dpfast.jobs.job import read_answer as read_tables

            return read_tables(stored)
        raise DataError(f'The answer "{label}" was stored by a newer dpfast. Upgrade dpfast.')
