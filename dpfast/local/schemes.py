"""One interface to the two kinds of collection: a single column, and a questions file."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, ClassVar, TypeAlias

import pyarrow as pa

from dpfast.local.arrays import Array
from dpfast.local.randomizer import Randomizer
from dpfast.local.tally import Tally
from dpfast.parameters import Number
from dpfast.sampling import Generator
from dpfast.tables.options import Columns

Header: TypeAlias = dict[str, Any]
Tables: TypeAlias = Iterator[pa.Table]


class Scheme(ABC):
    """How cells become reports, and reports become estimates."""

    randomizer: Randomizer[Any]
    # Shown beside estimates from permanent answers.
    permanent_notes: ClassVar[tuple[str, ...]] = ()

    def fields(self) -> Header:
        """Return what a file's header says about the scheme."""
        return {"parameters": self.randomizer._parameters()}

    @abstractmethod
    def columns(self) -> Columns:
        """Return the private columns."""

    @abstractmethod
    def read(self, cells: Sequence[pa.Array]) -> tuple[list[pa.Array], int]:
        """Return the answers in the private columns, and how many cells got a default."""

    @abstractmethod
    def randomize(self, answers: Sequence[pa.Array], rng: Generator) -> Array:
        """Return a report for each row of answers."""

    @abstractmethod
    def per_device(
        self,
        answers: Tables,
        randomize: Callable[[Tables], Tables],
        max_reports: int,
        kept: int,
        rng: Generator,
    ) -> Tables:
        """Return at most `max_reports` reports for each device, which bounds its loss.

        The tables end with `kept` public columns, and then the device, which is dropped.
        """

    @abstractmethod
    def describe_bound(self, max_reports: int) -> str:
        """Say which of a device's rows `per_device` reports."""

    @abstractmethod
    def estimates(
        self, tallies: Sequence[Tally], confidence: Number, consistent: bool
    ) -> Iterable[pa.Table]:
        """Return a table of estimates for each tally."""

    def check_per_device(self) -> None:  # noqa: B027
        """Raise if `per_device` cannot combine a device's rows."""

    def check_header(self, header: Header, path: object, first: object) -> None:  # noqa: B027
        """Raise if the file at `path` cannot be counted together with the `first` file."""

    def is_outdated(self, header: Header) -> bool:
        """Say whether a file's reports are to be left out, as answers to other questions."""
        return False

    def permanent_reports(self, tally: Tally) -> int:
        """Return how many of a tally's reports are marked as permanent."""
        return 0

    def notes(self) -> list[str]:
        """Return what the operator is told about the scheme."""
        return []
