import hashlib
import shutil
import stat
from pathlib import Path

import numpy as np
import pytest

import dpfast
from dpfast import DataError, Ledger, ParameterError, accounting
from dpfast.ledger_store import spending, storage
from dpfast.ledger_store.entries import ChargeRequest
from dpfast.ledger_store.records import Answer

TENTH = dpfast.DiscreteLaplace(epsilon=0.1, sensitivity=1)
REQUEST = ChargeRequest(TENTH.loss, "query", "q", full_query="query without a@example.org")


def spend(ledger, compute, data=b"rows", request=REQUEST):
    return spending.spend(ledger, request, compute, lambda out: Answer("test", out), lambda: data)


@pytest.mark.parametrize(
    ("ask", "values"),
    [
        (TENTH.privatize, np.zeros((20, 2), np.int64)),
        (dpfast.Laplace(epsilon=0.1, sensitivity=1).privatize, 3.5),
        (dpfast.ExponentialMechanism(epsilon=0.1, sensitivity=1).select, np.zeros(1000)),
        (dpfast.TopK(k=3, epsilon=0.1, sensitivity=1).select, np.zeros(1000)),
        (dpfast.SparseVector(threshold=0, k=9, epsilon=0.1, sensitivity=1).select, np.zeros(99)),
    ],
)
def test_the_same_values_replay_free_and_others_are_refused(ledger, path, ask, values):
    first = ask(values, ledger=ledger, label="q")
    ledger.charge(accounting.pure(epsilon=0.9))
    with pytest.warns(UserWarning, match="stored as 'q'"):
        again = ask(values, ledger=Ledger(path), label="q")
    with pytest.raises(DataError, match="other data"):
        ask(values + 1, ledger=ledger, label="q")
    for answer in (again, ledger.get("q")):
        assert type(answer) is type(first)
        np.testing.assert_array_equal(answer, first)
    assert len(ledger.history()) == 2


def test_an_array_is_known_by_its_numbers_order_and_shape(ledger):
    values = np.arange(6).reshape(2, 3)
    TENTH.privatize(values, ledger=ledger, label="q")
    for same in (values.tolist(), values.astype(">i2"), np.asfortranarray(values)):
        with pytest.warns(UserWarning, match="stored"):
            TENTH.privatize(same, ledger=ledger, label="q")
    for other in (values.reshape(3, 2), values[::-1], values.ravel()):
        with pytest.raises(DataError, match="other data"):
            TENTH.privatize(other, ledger=ledger, label="q")


def test_integers_that_round_to_one_float_differ(ledger):
    TENTH.privatize([2**60], ledger=ledger, label="q")
    with pytest.raises(DataError, match="other data"):
        TENTH.privatize([2**60 + 1], ledger=ledger, label="q")


def test_a_label_with_another_query_is_an_error(ledger):
    TENTH.privatize(1, ledger=ledger, label="a")
    with pytest.raises(ParameterError, match="another query"):
        dpfast.DiscreteLaplace(epsilon=0.2, sensitivity=1).privatize(1, ledger=ledger, label="a")
    with pytest.raises(ParameterError, match="another query"):
        ledger.charge(TENTH.loss, "a")
    spend(ledger, lambda: b"answer")
    with pytest.raises(ParameterError, match="does not show"):
        spend(ledger, pytest.fail, request=ChargeRequest(TENTH.loss, "query", "q", full_query="x"))
    assert ledger.spent.epsilon == 0.2


@pytest.mark.parametrize("winners_data", [b"rows", b"other rows"])
def test_the_loser_of_a_race_never_gets_its_own_answer(ledger, monkeypatch, winners_data):
    def overtaken():
        spend(ledger, lambda: b"first", winners_data)
        return b"second"

    monkeypatch.setattr(storage, "_PIECE_BYTES", 2)
    if winners_data == b"rows":
        assert spend(ledger, overtaken).answer.content == b"first"
    else:
        with pytest.raises(DataError, match="other data"):
            spend(ledger, overtaken)
    assert ledger.spent.epsilon == 0.1


def test_only_the_operator_can_test_for_the_data(ledger, path):
    data = hashlib.sha256(b"rows").digest()
    spend(ledger, lambda: b"answer", data)
    digests = Path(f"{path}.digests")
    assert stat.S_IMODE(digests.stat().st_mode) == 0o600
    for secret in (data, b"a@example.org"):
        assert secret not in path.read_bytes() + digests.read_bytes()


def test_without_its_digest_a_label_is_refused_but_get_answers(ledger, path):
    first = TENTH.privatize(5, ledger=ledger, label="q")
    Path(f"{path}.digests").write_text("damaged" * 100)
    for label in ("q", "new"):
        with pytest.raises(DataError, match="or delete it"):
            TENTH.privatize(5, ledger=ledger, label=label)
    Path(f"{path}.digests").unlink()
    with pytest.raises(DataError, match="ledger get"):
        TENTH.privatize(5, ledger=ledger, label="q")
    assert (ledger.get("q"), ledger.spent.epsilon) == (first, 0.1)


def test_another_ledgers_digests_vouch_for_nothing(ledger, path):
    spend(ledger, lambda: b"January")
    other = path.with_name("other.db")
    spend(Ledger.create(other, epsilon=1), lambda: b"February", b"new rows")
    shutil.copy(f"{other}.digests", f"{path}.digests")
    with pytest.raises(DataError, match="out of date"):
        spend(ledger, pytest.fail, b"new rows")
