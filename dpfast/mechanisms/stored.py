"""A mechanism's output, charged to a ledger and stored in it."""

import hashlib
import io
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpfast.errors import ParameterError
from dpfast.ledger_store import spending
from dpfast.ledger_store.entries import ChargeRequest
from dpfast.ledger_store.records import Answer, StoredAnswer
from dpfast.ledger_store.store import LedgerStore
from dpfast.sampling import Generator, is_seeded

_BLOCK = 2**16


def charged(
    compute: Callable[[], NDArray[Any]],
    request: ChargeRequest,
    rng: Generator,
    ledger: LedgerStore | None,
    values: Callable[[], NDArray[Any]],
) -> NDArray[Any]:
    """Return what `compute` makes, once its charge is on disk; or the label's earlier answer.

    `values` gives the checked input, which must be the same for an answer to be replayed.
    """
    if ledger is None:
        if request.label is not None:
            raise ParameterError("A label names an answer in a ledger: pass ledger= too.")
        return compute()
    spending.checked_ledger(ledger, seeded=is_seeded(rng))
    result = spending.spend(ledger, request, compute, _answer, lambda: _digest(values()))
    if not isinstance(result, StoredAnswer):
        return result
    warnings.warn(
        f"Returning the answer stored as {result.label!r} at {result.time:%Y-%m-%d %H:%M} UTC, at "
        "no cost.",
        stacklevel=3,
    )
    return _array(result)


def read_answer(stored: StoredAnswer) -> Any:
    array = _array(stored)
    return array if array.ndim else array.item()


def _digest(array: NDArray[Any]) -> bytes:
    """Hash the shape and the numbers in order, whatever their type or layout in memory."""
    digest = hashlib.sha256(ascii(array.shape).encode())
    for start in range(0, array.size, _BLOCK):
        block = array.flat[start : start + _BLOCK]
        if _fits_floats(block):
            digest.update(b"f" + (block.astype("<f8") + 0.0).tobytes())  # -0.0 becomes 0.0
        else:
            digest.update(b"t" + ascii([str(number) for number in block.tolist()]).encode())
    return digest.digest()


def _fits_floats(block: NDArray[Any]) -> bool:
    if block.dtype.kind == "f":
        return block.itemsize <= 8
    if block.dtype.kind == "O":
        return False
    return int(block.min()) >= -(2**53) and int(block.max()) <= 2**53


def _answer(array: NDArray[Any]) -> Answer:
    """Encode in NumPy's .npy format, which carries its own version."""
    file = io.BytesIO()
    np.save(file, array, allow_pickle=False)
    return Answer("array", file.getvalue())


def _array(stored: StoredAnswer) -> NDArray[Any]:
    array: NDArray[Any] = np.load(io.BytesIO(stored.answer.content), allow_pickle=False)
    return array
