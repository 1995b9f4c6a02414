"""The public description of a table's groups, and of the limits on what a unit adds to them."""

from dataclasses import dataclass

import pyarrow as pa

from dpfast.engine.spec import Limits

__all__ = ["Groups", "Limits"]


@dataclass(frozen=True, eq=False)
class Groups:
    """The rows that pass `where`, grouped by the columns `by`.

    `listed` is the number of public groups: 1 without `by`, and None if they must be selected.
    With `remainder`, one more group at the end holds all other rows. Only the curator sets `keys`.
    """

    by: tuple[str, ...]
    listed: int | None
    remainder: bool = False
    where: str | None = None
    keys: pa.Table | None = None

    @property
    def size(self) -> int:
        """The number of groups with the remainder, or 1 while the keys are unknown."""
        return 1 if self.keys is None else int(self.keys.num_rows) + self.remainder
