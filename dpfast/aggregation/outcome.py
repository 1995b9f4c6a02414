"""Releases, and what only the operator hears of them."""

from collections.abc import Mapping
from dataclasses import dataclass

from dpfast.aggregation.plan import Plan
from dpfast.aggregation.release import Release
from dpfast.core.rows import OperatorNotes


@dataclass(kw_only=True)
class ExactCounts(OperatorNotes):
    """The operator's notes, with the plan that explains them. Never publish them."""

    plan: Plan


@dataclass(frozen=True)
class Outcome:
    """`replay` names the ledger's answer, if the releases are that or a dry run found one."""

    releases: Mapping[str, Release]
    counts: ExactCounts | None = None
    replay: str | None = None

    @property
    def release(self) -> Release:
        (only,) = self.releases.values()
        return only
