"""Notice a row that was paid for on one clock, and comes again in another span on another.

31 December 22:00 in New York is 1 January 03:00 in UTC. On one clock, two spans never share an
instant. So each span keeps the range of its rows' instants, and their offsets from UTC. These are
exact figures about the data, and so are kept with the digests, not in the ledger.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from dpfast.errors import DataError
from dpfast.ledger_store import digests
from dpfast.ledger_store.records import State

_DAYLIGHT_SAVING = 3600
# A date or time with no zone lies less than two days from its instant.
_DOUBT = 2 * 86_400 * 10**6


@dataclass(frozen=True)
class Extent:
    """The first and last of some times, in microseconds, and their offsets: None for no zone."""

    first: int
    last: int
    offsets: frozenset[int | None]

    def __or__(self, other: "Extent") -> "Extent":
        first, last = min(self.first, other.first), max(self.last, other.last)
        return Extent(first, last, self.offsets | other.offsets)

    def may_repeat(self, other: "Extent") -> bool:
        """Times of several zones overlap by nature, so only a change of clocks counts."""
        shared = self.offsets & other.offsets
        # London in summer shares an offset with Paris in winter, but is another clock.
        is_same = shared if self._has_several_zones else self.offsets == other.offsets
        if self._has_several_zones == other._has_several_zones and (is_same or None in shared):
            return False
        doubt = _DOUBT if None in self.offsets | other.offsets else 0
        return self.first <= other.last + doubt and other.first <= self.last + doubt

    @property
    def _has_several_zones(self) -> bool:
        known = [offset for offset in self.offsets if offset is not None]
        return max(known, default=0) - min(known, default=0) > _DAYLIGHT_SAVING

    def __str__(self) -> str:
        names = sorted("no zone" if o is None else f"UTC{o / 3600:+g}" for o in self.offsets)
        return ", ".join(names)


def admit(path: Path, state: State, span: str, extents: Mapping[str, Extent]) -> None:
    """Add each column's times to a span's, or raise. Call it with the ledger locked.

    `state` is the one before the charge.
    """
    for column, extent in extents.items():
        kept = json.loads(digests.find_extents(path, column) or "{}")
        spans = {
            name: Extent(first, last, frozenset(offsets))
            for name, (first, last, offsets) in kept.items()
            if name in state.spans
        }
        for name, other in spans.items():
            if name != span and extent.may_repeat(other):
                raise DataError(
                    f'The times in "{column}" were on another clock for {name} ({other}) than they '
                    f"are now ({extent}), so a row could be charged to both {name} and {span}. "
                    "Nothing was charged or released.\nConvert the data back to the earlier clock."
                )
        spans[span] = spans.get(span, extent) | extent
        fields = {name: [e.first, e.last, list(e.offsets)] for name, e in spans.items()}
        digests.keep_extents(path, column, json.dumps(fields))
