"""What one run of `privatize` asks of which columns, and of whom."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from dpfast.errors import ParameterError
from dpfast.formats import to_json
from dpfast.local.arrays import Array
from dpfast.local.cells import CategoryIndex, StrayValue, first, private_text
from dpfast.local.exposure import refuse_exposure
from dpfast.local.mean import OneBitMean
from dpfast.local.permanent import Permanent
from dpfast.local.questions.folding import Fold
from dpfast.local.questions.questionnaire import Questions
from dpfast.local.report_columns import REPORT
from dpfast.local.report_files import VERSION
from dpfast.local.schemes import Scheme
from dpfast.sampling import Generator
from dpfast.tables.arrays import scalar, to_numpy
from dpfast.tables.options import Columns, ReadOptions


@dataclass(frozen=True)
class Collection:
    """Without a `unit`, each row is a device. `column` is None for a questions file."""

    scheme: Scheme
    column: str | None
    unit: str | None = None
    max_reports: int = 1
    keep: tuple[str, ...] = ()
    shuffle: bool = True
    permanent: Permanent | None = None
    # What stands in for a value outside the categories, or for a missing number.
    other: int | float | None = None
    reading: ReadOptions = field(default_factory=ReadOptions)
    unit_per: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        refuse_exposure(self.columns(), self.reading)
        if REPORT in self.keep or len(set(self.keep)) < len(self.keep):
            raise ParameterError(f"Keep each column once, and none that is named {REPORT!r}.")
        if self.permanent and (self.unit is None or self.max_reports != 1 or self.unit_per):
            raise ParameterError(
                "Permanent answers need --unit and --max-reports 1, without --unit-per: two of a"
                " device's reports would show whether their values are equal."
            )
        if self.unit is not None:
            self.folds()

    @property
    def is_numeric(self) -> bool:
        return isinstance(self.scheme.randomizer, OneBitMean)

    @property
    def is_shuffled(self) -> bool:
        """Chosen rows are always shuffled: their order would show which share a device."""
        return self.shuffle or self.unit is not None

    @property
    def private_names(self) -> tuple[str, ...]:
        columns = self.columns()
        return (*columns.items, *columns.numbers)

    @property
    def epsilon(self) -> Fraction:
        """The most that this run costs a unit. A permanent answer may be a new one."""
        return self.max_reports * (self.permanent or self.scheme.randomizer)._epsilon

    def columns(self) -> Columns:
        if isinstance(self.scheme.randomizer, Questions):
            private = self.scheme.randomizer._columns()
        else:
            names = (str(self.column),)
            private = Columns(numbers=names) if self.is_numeric else Columns(items=names)
        return replace(
            private, unit=self.unit, unit_per=self.unit_per, keys=self.keep, keep_empty_rows=True
        )

    def folds(self) -> list[Fold]:
        randomizer = self.scheme.randomizer
        return [k.fold() for k in randomizer._kinds] if isinstance(randomizer, Questions) else []

    def header(self) -> bytes:
        fields = {
            **self.scheme.fields(),
            "reports_per_device": self.max_reports,
            "shuffled": self.is_shuffled,
            "unprotected_columns": list(self.keep),
        }
        if self.permanent:
            fields["permanent_epsilon"] = str(self.permanent._epsilon)
        return to_json("reports", VERSION, fields)

    def answers(self, cells: Sequence[pa.Array]) -> tuple[list[pa.Array], int]:
        """Read the private columns. Also return how many cells `other` stands in for."""
        if isinstance(self.scheme.randomizer, Questions):
            return self.scheme.randomizer._answers(cells), 0
        column = str(self.column)
        if self.is_numeric:
            text, values = None, cells[0].cast(pa.float64(), safe=False)
            wanted, cure = "a number", "Fill it in, or pass --missing with a number to use instead."
        else:
            text = pc.coalesce(private_text(cells[0], column), scalar(""))
            if self.scheme.categories is None:
                return [text], 0
            values, wanted = self._index(text), "one of the categories"
            cure = "Add it to them, or pass --other NAME to count such values together."
        bad = values.is_null(nan_is_null=True)
        if not bad.true_count:
            return [values], 0
        if self.other is None:
            cell = None if text is None else text[first(bad)].as_py()
            raise StrayValue(first(bad), cell, column, wanted, cure)
        return [pc.if_else(bad, scalar(self.other).cast(values.type), values)], bad.true_count

    def randomize(self, answers: Sequence[pa.Array], ids: pa.Array | None, rng: Generator) -> Array:
        randomizer = self.scheme.randomizer
        if isinstance(randomizer, Questions):
            return randomizer._reports(answers, rng)
        values = answers[0] if answers[0].type == pa.string() else to_numpy(answers[0])
        reports: Array = (
            self.permanent.privatize(values, ids, rng)
            if self.permanent
            else randomizer.privatize(values, rng)
        )
        return reports

    @cached_property
    def _index(self) -> CategoryIndex:
        return CategoryIndex(self.scheme.categories or ())
