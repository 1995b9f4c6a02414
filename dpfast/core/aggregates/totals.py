"""Sums of each kept row's clamped value."""

from dataclasses import dataclass

from dpfast.engine.contributions import Contributions
from dpfast.engine.grid import Grid
from dpfast.engine.outputs import Int128Array
from dpfast.engine.spec import AggregateSpec

MAX_SQUARED_STEPS = 2**31


@dataclass(frozen=True)
class Total(AggregateSpec[Int128Array]):
    """The steps of each kept row's value. A missing value adds nothing."""

    column: str
    grid: Grid

    def zeros(self, groups: int) -> Int128Array:
        return Int128Array.zeros(groups)

    def add(self, out: Int128Array, block: Contributions) -> None:
        for rows in block.rows():
            steps, clamped = rows.steps(self.column, self.grid)
            out.add(rows.group, steps)
            out.clamped += clamped


@dataclass(frozen=True)
class Squares(AggregateSpec[Int128Array]):
    """(steps - centre)**2 for each kept row's value. A missing value adds nothing."""

    column: str
    grid: Grid
    centre: int

    def __post_init__(self) -> None:
        farthest = max(abs(self.grid.low - self.centre), abs(self.grid.high - self.centre))
        if farthest > MAX_SQUARED_STEPS:
            raise ValueError(f"{self} is out of the engine's range")

    def zeros(self, groups: int) -> Int128Array:
        return Int128Array.zeros(groups)

    def add(self, out: Int128Array, block: Contributions) -> None:
        for rows in block.rows():
            steps, clamped = rows.steps(self.column, self.grid, self.centre)
            out.add(rows.group, (steps - self.centre) ** 2)
            out.clamped += clamped
