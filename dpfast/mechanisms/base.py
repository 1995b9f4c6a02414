"""What every mechanism has."""

from dpfast.accounting.losses import Loss
from dpfast.ledger_store.entries import ChargeRequest
from dpfast.ledger_store.filter import Guarantee


class Mechanism:
    """Holds its privacy loss, and its constructor call as text, which is its query in a ledger."""

    _loss: Loss
    _call: str
    _aim: Guarantee | None = None  # the epsilon and delta that it was calibrated to

    @property
    def loss(self) -> Loss:
        """The privacy cost of one use."""
        return self._loss

    def __repr__(self) -> str:
        return self._call

    def _request(self, label: str | None) -> ChargeRequest:
        return ChargeRequest(self._loss, self._call, label, aim=self._aim)
