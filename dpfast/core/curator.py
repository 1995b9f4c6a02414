"""The curator: the only holder of the rows, the generator and the budget during a release."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np
import pyarrow as pa

from dpfast.accounting.loss import Loss
from dpfast.core.budget import BudgetOption, NoiseBudget, Spend, require
from dpfast.core.contract import Account, Contract
from dpfast.core.groups import Groups
from dpfast.core.measurements.measurement import CellBlock, Measurement, Noisy
from dpfast.core.noise import noisy_slices
from dpfast.core.rows import OpenRows, OperatorNotes
from dpfast.core.selection import GroupSelection, SelectionWeights
from dpfast.engine.exact import Diagnostics, ExactAggregates
from dpfast.sampling import Noise
from dpfast.tables.sorting import key_order

_Paid = tuple[Measurement, CellBlock, Noise]
# A subclass could read exact values, or buy less noise than it pays for.
_TRUSTED = {Measurement, GroupSelection, Spend, NoiseBudget}


class Curator:
    """Answers a strategy's requests with noise, within `contract`, which must fit `options`.

    Every request is checked and charged in full before its scan. After a refusal, or any other
    error, the curator answers nothing more. Requests name tables by number, so the only keys are
    the public ones and those that were selected here.

    Exact counts go to `notes`, which the caller keeps and no method returns. `check_size` is shown
    the tables after a selection, and may raise if they are too large.
    """

    def __init__(
        self,
        rows: OpenRows,
        options: Sequence[BudgetOption],
        contract: Contract,
        notes: OperatorNotes | None = None,
        check_size: Callable[[Sequence[Groups]], None] | None = None,
    ) -> None:
        require(contract.fits(options), "the plan costs more than the budget")
        self._rows, self._rng, self._check_size = rows, rows.resources.rng, check_size
        self._loss, self._account, self._is_ready = contract.loss, Account(contract), True
        self._tables = [rows.with_public_keys(groups) for groups in contract.tables]
        self._weights: dict[int, SelectionWeights] = {}
        self._notes = notes or OperatorNotes()
        self._notes.tables = [Diagnostics() for _ in self._tables]

    @property
    def tables(self) -> tuple[Groups, ...]:
        """Each table's groups, with their keys if those are public or have been selected."""
        return tuple(self._tables)

    @property
    def key_tables(self) -> tuple[pa.Table, ...]:
        """The public keys, in the types of the data's columns."""
        return tuple(self._rows.dataset.public_keys)

    @property
    def selection_weights(self) -> Mapping[int, SelectionWeights]:
        """By table, the noisy weights that weighted selection has released."""
        return dict(self._weights)

    def select(self, selections: Sequence[GroupSelection]) -> None:
        """Select groups in one scan. Their keys are then in `tables`."""
        if selections:
            self.measure((), selections)

    def measure(
        self, wanted: Sequence[Measurement], selections: Sequence[GroupSelection] = ()
    ) -> dict[Measurement, list[Noisy]]:
        """Scan once, and return each measurement's noisy blocks. `selections` share the scan."""
        paid = self._charge(wanted, selections)
        slices: dict[CellBlock, list[Noisy]] = {block: [] for _, block, _ in paid}
        for _, block, noisy in self._release(paid, selections):
            slices[block].append(noisy)
        found: dict[Measurement, list[Noisy]] = {measurement: [] for measurement in wanted}
        for measurement, block, _ in paid:
            *others, last = slices.pop(block)
            if others:
                last = replace(last, cells=np.hstack([each.cells for each in (*others, last)]))
            found[measurement].append(last)
        return found

    def measure_in_slices(
        self, wanted: Sequence[Measurement], selections: Sequence[GroupSelection] = ()
    ) -> Iterator[tuple[Measurement, Noisy]]:
        """Like `measure`, a few groups at a time, so that the caller need not hold all cells."""
        released = self._release(self._charge(wanted, selections), selections)
        return ((measurement, noisy) for measurement, _, noisy in released)

    def close(self) -> Loss:
        """End the release and return its loss. Raise if a request failed, even a caught one."""
        self._begin()
        return self._loss

    def _begin(self) -> None:
        """Start a request. The curator refuses later ones unless this one completes."""
        was_ready, self._is_ready = self._is_ready, False
        self._request = object()  # Stops the slices of any earlier request.
        require(was_ready, "an earlier request was refused or left unfinished")

    def _charge(
        self, wanted: Sequence[Measurement], selections: Sequence[GroupSelection]
    ) -> list[_Paid]:
        self._begin()
        requests: list[Measurement | GroupSelection] = [*wanted, *selections]
        classes = {type(part) for r in requests for part in (r, r.spend, r.spend.budget)}
        require(classes <= _TRUSTED, "a request must be made of the core's own classes")
        self._account.charge_scan()
        for selection in selections:
            self._account.charge(selection)
        for measurement in wanted:
            self._account.charge(measurement)
        unknown = {
            at for at, groups in enumerate(self._tables) if groups.by and groups.keys is None
        }
        selected = [at for selection in selections for at in selection.tables]
        is_new = len(set(selected)) == len(selected) and unknown.issuperset(selected)
        require(is_new, "a table's groups are known already")
        for selection in selections:
            kinds = {(self._tables[at].by, self._tables[at].where) for at in selection.tables}
            require(len(kinds) == 1, "tables that share a selection must have the same groups")
        paid = [(m, block, noise) for m in wanted for block, noise in m.calibrated(self._tables)]
        # Withheld groups are dropped before the noise, which suits only per-group statistics.
        scanned = {
            each.tables[0] for each in selections if not self._tables[each.tables[0]].remainder
        }
        for _, block, _ in paid:
            is_known = block.table not in unknown or (block.separable and block.table in scanned)
            require(is_known, "groups found in the data must be selected before they get noise")
        return paid

    def _release(
        self, paid: Sequence[_Paid], selections: Sequence[GroupSelection]
    ) -> Iterator[tuple[Measurement, CellBlock, Noisy]]:
        return self._answers(paid, {each.tables[0]: each for each in selections}, self._request)

    def _answers(
        self, paid: Sequence[_Paid], selecting: Mapping[int, GroupSelection], request: object
    ) -> Iterator[tuple[Measurement, CellBlock, Noisy]]:
        # Scaled sums rely on the tables being scanned in the order of their numbers.
        order = sorted({*selecting, *(block.table for _, block, _ in paid)})
        aggregates = {
            at: [a for _, b, _ in paid if b.table == at for a in b.aggregates] for at in order
        }
        for at, selection in selecting.items():
            aggregates[at] += selection.aggregates
        shards = self._rows.scan([(self._tables[at], aggregates[at]) for at in order])
        for index, parts in groupby(shards, lambda shard: shard.grouping):
            table = order[index]
            exact = self._gathered(table, parts, selecting.get(table))
            remainder = self._tables[table].remainder
            for measurement, block, noise in (each for each in paid if each[1].table == table):
                for noisy in noisy_slices(block, noise, exact, remainder, self._rng):
                    require(request is self._request, "a later request was refused")
                    yield measurement, block, noisy
        self._notes.rows_without_unit = self._rows.dataset.rows_without_unit
        self._notes.skipped_cells = self._rows.dataset.skipped_cells
        self._is_ready = request is self._request

    def _gathered(
        self, table: int, shards: Iterable[ExactAggregates], selection: GroupSelection | None
    ) -> ExactAggregates:
        """Join a table's shards. With a selection, keep only the groups that it releases."""
        from dpfast.engine.merging import stacked

        seen, kept, scores = Diagnostics(), [], []
        for shard in shards:
            seen += shard.diagnostics
            if selection is None:
                kept.append(shard)
                continue
            outcomes = selection.select(shard, self._rng)
            released = np.flatnonzero(outcomes)
            kept.append(shard.take(released))
            scores.append(outcomes[released])
        exact, self._notes.tables[table] = stacked(kept), seen
        if selection is None:
            return exact
        order = key_order(exact.keys)  # The engine's order depends on the data.
        kept.clear()
        exact, weights = exact.take(order), selection.weights(np.concatenate(scores)[order])
        for at in selection.tables:
            self._tables[at] = replace(self._tables[at], keys=exact.keys)
            self._notes.tables[at] = seen
            if weights:
                self._weights[at] = weights
        if self._check_size:
            self._check_size(self.tables)
        return exact
