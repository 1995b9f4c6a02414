"""The scheme of a questions file: a device's rows are folded into one, and make one report."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import pyarrow as pa

from dpfast.local.arrays import Array
from dpfast.local.questions import folding
from dpfast.local.questions.planning import why_asked
from dpfast.local.questions.questionnaire import Questions
from dpfast.local.schemes import Header, Scheme, Tables
from dpfast.local.tally import Tally
from dpfast.parameters import Number
from dpfast.sampling import Generator
from dpfast.tables.options import Columns


@dataclass(frozen=True)
class QuestionsScheme(Scheme):
    randomizer: Questions
    permanent_notes = (
        "With permanent answers, an interval holds only if no device is in it twice.",
    )

    def columns(self) -> Columns:
        return self.randomizer._columns()

    def read(self, cells: Sequence[pa.Array]) -> tuple[list[pa.Array], int]:
        return self.randomizer._answers(cells), 0

    def randomize(self, answers: Sequence[pa.Array], rng: Generator) -> Array:
        return self.randomizer._reports(answers, rng)

    def per_device(
        self,
        answers: Tables,
        randomize: Callable[[Tables], Tables],
        max_reports: int,
        kept: int,
        rng: Generator,
    ) -> Tables:
        return randomize(folding.folded(answers, [*self._folds(), *[folding.keep] * kept], rng))

    def describe_bound(self, max_reports: int) -> str:
        return "for one report of all its rows"

    def estimates(
        self, tallies: Sequence[Tally], confidence: Number, consistent: bool
    ) -> Iterable[pa.Table]:
        return self.randomizer._estimates(tallies, confidence)

    def check_per_device(self) -> None:
        self._folds()

    def is_outdated(self, header: Header) -> bool:
        return header.get("parameters") != self.randomizer._parameters()

    def permanent_reports(self, tally: Tally) -> int:
        return int(tally._counters[:1].sum())

    def notes(self) -> list[str]:
        return [why_asked(self.randomizer)]

    def _folds(self) -> list[folding.Fold]:
        return [kind.fold() for kind in self.randomizer._kinds]
