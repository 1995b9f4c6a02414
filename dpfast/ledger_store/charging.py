"""Looking up a label and recording a charge, each in one transaction on the ledger's file."""

from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from dpfast.errors import DataError, ParameterError
from dpfast.ledger_store import clocks, definitions, digests, storage
from dpfast.ledger_store.digests import SaltedDigest
from dpfast.ledger_store.entries import ChargeRequest, admitted, checked_text
from dpfast.ledger_store.records import Answer, Row, StoredAnswer

_GET = "`dpfast ledger get` and Ledger.get still return the stored answer."


@dataclass(frozen=True)
class Earlier:
    """The answer to the same label and query. Its input has yet to be compared."""

    stored: StoredAnswer
    digest: SaltedDigest

    def for_input(self, input_digest: bytes) -> StoredAnswer:
        if not self.digest.is_of_input(input_digest):
            raise DataError(
                f'The label "{self.stored.label}" was used on {self.stored.time:%Y-%m-%d} for '
                "other data. Nothing was charged or released.\n"
                f"For new data, use a new label. {_GET}"
            )
        return self.stored


def check(path: Path, request: ChargeRequest) -> Earlier | None:
    """Return the label's earlier answer, or else raise now whatever `record` would raise."""
    if request.label is not None:
        # Without the write lock, so that a read-only ledger still replays.
        with storage.transaction(path) as file:
            if earlier := _earlier(path, file, request):
                return earlier
    with storage.transaction(path, write=True) as file:
        if earlier := _earlier(path, file, request):
            return earlier
        before = file.state()
        admitted(before, request)
        definitions.check(path, before, request)
        if request.label is not None:
            digests.check_writable(path)
        file.check_writable()
    return None


def record(
    path: Path, request: ChargeRequest, answer: Answer | None = None, input_digest: bytes = b""
) -> Earlier | None:
    """Put a charge and its answer on disk, unless the label has an answer already."""
    extents = request.extents()  # before the lock, since it may take long
    with storage.transaction(path, write=True) as file:
        if earlier := _earlier(path, file, request):
            return earlier
        before = file.state()
        state, charge = admitted(before, request)
        definitions.check(path, before, request)
        if before.renew and request.period:
            clocks.admit(path, before, request.period.span(before.renew), extents)
        definitions.keep(path, before, request)
        if answer is not None and request.label is not None:
            digests.keep(
                path, digests.key_of(request.label, answer), request.identity, input_digest
            )
        now = datetime.now(UTC).replace(microsecond=0)
        period = request.period.name if request.period else None
        file.append(state, Row(request.label, now, request.query, charge, period), answer)
    return None


def _earlier(path: Path, file: storage.Transaction, request: ChargeRequest) -> Earlier | None:
    label = request.label
    if label is None:
        return None
    file.state()  # A damaged ledger gives no answers.
    found = file.labelled(checked_text(label, "label"))
    if found is None:
        return None
    row, answer = found
    if answer is None:
        if row.query == request.query:
            return None
    elif (digest := digests.find(path, digests.key_of(label, answer))) is None:
        raise DataError(
            f'The label "{label}" was used on {row.time:%Y-%m-%d}, and '
            f"{digests.path_of(path).name} does not say for which data, so its answer may be out "
            f"of date.\nUse a new label. {_GET}"
        )
    elif digest.is_of_query(request.identity):
        return Earlier(StoredAnswer(answer, label, row.time), digest)
    difference = f"Then: {row.query[:1000]}\nNow:  {request.query[:1000]}"
    if row.query == request.query:
        difference = (
            "They differ in a part that the ledger does not show, such as a filter's value."
        )
    raise ParameterError(
        f'The label "{label}" was used on {row.time:%Y-%m-%d} for another query.\n{difference}\n'
        "Repeat that query to get its answer again, or choose a new label."
    )
