"""How a job's memory is divided."""

import warnings
from dataclasses import dataclass

from dpfast.engine.tuning import TUNING
from dpfast.runtime.memory import free_memory, resident_memory


@dataclass(frozen=True)
class MemoryBudget:
    """Bytes for the rows being sorted, and for sums that wait to be merged.

    Sorted rows take at most half of what their sort did. A scan's accumulators get the other half.
    """

    for_rows: int
    for_sums: int

    @property
    def for_accumulators(self) -> int:
        return self.for_rows // 2

    @property
    def for_blocks(self) -> int:
        return self.for_sums

    def divided(self, ways: int) -> "MemoryBudget":
        return MemoryBudget(self.for_rows // ways, self.for_sums)


def memory_budget(memory_limit: int | None) -> MemoryBudget:
    """`memory_limit` is in bytes, for the whole process."""
    room = free_memory() - TUNING.reserve
    if memory_limit is not None:
        resident = resident_memory()
        room = min(room, memory_limit - resident - TUNING.reserve)
        if memory_limit < resident:
            warnings.warn(
                f"The memory limit of {memory_limit / 1e6:,.0f} MB is for the whole process, which "
                f"holds {resident / 1e6:,.0f} MB already. The job will use as little as it can.",
                stacklevel=2,
            )
    room = max(room, TUNING.least_room)
    return MemoryBudget(room * 6 // 10, room // 10)


def sorting_cost(rows: int, size: int, columns: int) -> int:
    """The most that it takes to sort rows of `size` bytes, as when every id and key is new."""
    return 3 * size + rows * (24 + 16 * columns)
