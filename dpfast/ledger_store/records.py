"""What a ledger file holds, as checksummed text. SQLite alone would not notice a changed digit."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from fractions import Fraction
from typing import Any

from dpfast.accounting.charges import Charge
from dpfast.ledger_store.filter import Account, Budget


class Damaged(Exception):
    """A record is missing or does not match its checksum."""


@dataclass(frozen=True)
class State:
    """A ledger's totals. One that renews never charges `account`: each span starts as a copy."""

    account: Account
    unit: str | None
    local: bool = False
    renew: str | None = None
    date_column: str | None = None
    spans: Mapping[str, Account] = field(default_factory=dict)

    @property
    def charges(self) -> int:
        return self.account.charges + sum(span.charges for span in self.spans.values())

    @property
    def latest(self) -> Account:
        return self.spans[max(self.spans)] if self.spans else self.account


@dataclass(frozen=True)
class Answer:
    """A release's output. `kind` names its encoding: "array", "release" or "job"."""

    kind: str
    content: bytes


@dataclass(frozen=True)
class StoredAnswer:
    answer: Answer
    label: str
    time: datetime


@dataclass(frozen=True)
class Row:
    label: str | None
    time: datetime
    query: str
    charge: Charge
    period: str | None = None


def checksum(*parts: object) -> bytes:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part if isinstance(part, bytes) else ascii(part).encode())
    return digest.digest()[:16]


def state_text(state: State) -> str:
    return json.dumps(
        {
            **_account_fields(state.account),
            "unit": state.unit,
            "local": state.local,
            "renew": state.renew,
            "date_column": state.date_column,
            "spans": {name: _account_fields(span) for name, span in state.spans.items()},
        }
    )


def state_from(text: str) -> State:
    """Version 1 has no field after `unit`."""
    fields = json.loads(text)
    return State(
        _account(fields),
        fields["unit"],
        fields.get("local", False),
        fields.get("renew"),
        fields.get("date_column"),
        {name: _account(span) for name, span in fields.get("spans", {}).items()},
    )


def row_text(row: Row) -> str:
    fields = {"time": row.time.isoformat(), "query": row.query, "charge": _texts(row.charge)}
    return json.dumps({**fields, "period": row.period})


def row_from(label: str | None, text: str) -> Row:
    fields = json.loads(text)
    time = datetime.fromisoformat(fields["time"])
    return Row(label, time, fields["query"], _charge(fields["charge"]), fields.get("period"))


def _account_fields(account: Account) -> dict[str, Any]:
    budget = account.budget
    limits = (budget.epsilon, budget.rho, budget.delta, budget.step_delta)
    return {"limits": _texts(limits), "total": _texts(account.total), "charges": account.charges}


def _account(fields: dict[str, Any]) -> Account:
    epsilon, rho, delta, step_delta = fields["limits"]
    budget = Budget(_optional(epsilon), _optional(rho), Fraction(delta), Fraction(step_delta))
    return Account(budget, _charge(fields["total"]), fields["charges"])


def _texts(amounts: tuple[Fraction | None, ...]) -> list[str | None]:
    return [None if amount is None else str(amount) for amount in amounts]


def _optional(text: str | None) -> Fraction | None:
    return None if text is None else Fraction(text)


def _charge(texts: list[str]) -> Charge:
    return Charge(_optional(texts[0]), Fraction(texts[1]), Fraction(texts[2]))
