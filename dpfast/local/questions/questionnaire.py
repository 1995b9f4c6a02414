"""The server's side of a questions file. Its reports are the client's, byte for byte."""

import io
import os
import re
import tomllib
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from dpfast.client import read_plan
from dpfast.errors import DataError, ParameterError
from dpfast.kernels.types import Bytes
from dpfast.local.arrays import Array, as_rows
from dpfast.local.questions.categories import Category, Set
from dpfast.local.questions.kind import Counters, Kind
from dpfast.local.questions.lines import LineReader
from dpfast.local.questions.numbers import HistogramQuestion, MeanQuestion
from dpfast.local.questions.strings import String
from dpfast.local.randomizer import Randomizer
from dpfast.local.tally import Parameters, Tally
from dpfast.parameters import Number
from dpfast.sampling import Generator, checked_generator
from dpfast.sampling.local import refuse_timing_safe
from dpfast.tables.arrays import from_numpy, texts
from dpfast.tables.options import Columns

_KINDS: dict[str, type[Kind]] = {
    "category": Category,
    "set": Set,
    "mean": MeanQuestion,
    "histogram": HistogramQuestion,
    "string": String,
}


class Questions(Randomizer[pa.Table]):
    """Asks each device a random few of a file's questions, and divides epsilon among those.

    A report is a byte that says whether it is permanent, then a slot for each question asked: its
    number, and its answer. A tally counts the permanent reports, then each question's answers.
    """

    _method = "questions"
    _report_type = np.uint8

    def __init__(self, path: str | os.PathLike[str]) -> None:
        try:
            text = Path(path).read_text("utf-8-sig")
            self._plan = plan = read_plan(text)
        except UnicodeError:
            raise ParameterError(f"{path} is not UTF-8 text. Save it as such.") from None
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise ParameterError(
                f"{path} is not valid TOML: {error}.{_lookalike(text, error)}"
            ) from None
        except ValueError as error:
            raise ParameterError(f"{path}: {error}") from None
        super().__init__(plan.epsilon)
        self._kinds = [_KINDS[q.kind](q, plan.epsilon / plan.asked) for q in plan.questions]
        self._report_shape = (1 + plan.asked * (1 + plan.width),)
        self._ends = np.cumsum([1, *(kind.size for kind in self._kinds)])
        self._counters = int(self._ends[-1])

    def privatize(self, values: Any, rng: Generator | None = None) -> Any:
        """Return a report for each row of a table that has a column for each question."""
        from dpfast.tables.source import open_source

        generator = checked_generator(rng)
        with open_source(values, self._columns()) as source:
            parts = [
                self._reports(self._answers([*batch.items, *batch.numbers]), generator)
                for batch in source.batches()
            ]
        return np.concatenate([np.empty((0, *self._report_shape), np.uint8), *parts])

    def tally(self, reports: Any) -> Tally:
        """Count a client's lines, or what `privatize` returned. Other lines are `malformed`."""
        if isinstance(reports, np.ndarray) and reports.dtype.kind in "iu":
            return super().tally(reports)
        lines = [reports] if isinstance(reports, str | bytes) else reports
        try:
            data = b"\n".join(
                line.encode(errors="replace") if isinstance(line, str) else line for line in lines
            )
        except TypeError:
            raise DataError("reports must be lines of text, or an array of reports.") from None
        reader, total = self._line_reader(()), super().tally([])
        for rows, _ in reader.read(io.BytesIO(data)):
            total += super().tally(rows)
        return total._with_malformed(reader.malformed + reader.outdated)

    def estimate(self, reports: Any, confidence: Number = 0.95) -> pa.Table:
        """Return the table of `dpfast estimate`, from reports or from a tally of them."""
        return next(self._estimates([self._checked_tally(reports)], confidence))

    def _parameters(self) -> Parameters:
        return {**super()._parameters(), "questions": self._plan.fingerprint}

    def _line_reader(self, kept: Sequence[str]) -> LineReader:
        return LineReader(self._plan.fingerprint, self._report_shape[0], kept)

    def _columns(self) -> Columns:
        return Columns(
            numbers=tuple(kind.question.name for kind in self._kinds if kind.is_numeric),
            items=tuple(kind.question.name for kind in self._kinds if not kind.is_numeric),
            lists=tuple(kind.question.name for kind in self._kinds if isinstance(kind, Set)),
            keep_empty_rows=True,
        )

    def _answers(self, cells: Sequence[pa.Array]) -> list[pa.Array]:
        """Take the items of `_columns`, then its numbers."""
        columns = self._columns()
        named = dict(zip((*columns.items, *columns.numbers), cells, strict=True))
        return [kind.read(named[kind.question.name]) for kind in self._kinds]

    def _reports(self, answers: Sequence[pa.Array], rng: Generator) -> Bytes:
        refuse_timing_safe(rng, "Answering questions")
        count, asked = len(answers[0]), self._plan.asked
        reports = np.zeros((count, *self._report_shape), np.uint8)
        slots = reports[:, 1:].reshape(count, asked, -1)
        for index, (rows, places) in enumerate(_asked(len(answers), asked, count, rng)):
            if len(rows):
                kind = self._kinds[index]
                sent = kind.randomize(answers[index].take(from_numpy(rows)), rng)
                slots[rows, places, 0] = index
                _whole(slots[..., 1 : 1 + kind.width])[rows, places] = _whole(sent)
        return reports

    def _count(self, reports: Any) -> tuple[Counters, int, int]:
        rows, malformed = as_rows(reports, self._report_shape[0], np.uint8)
        slots = rows[:, 1:].reshape(-1, 1 + self._plan.width)
        numbers = np.ascontiguousarray(slots[:, 0])
        is_valid, answers = np.zeros(len(slots), bool), []
        for index, kind in enumerate(self._kinds):
            places = np.flatnonzero(numbers == index)
            taken = slots.take(places, axis=0)
            sent, padding = taken[:, 1 : 1 + kind.width], taken[:, 1 + kind.width :]
            is_valid[places] = kind.is_valid(sent) & (_whole(padding) == b"")
            answers.append((places // self._plan.asked, sent))
        good = rows[:, 0] <= 1
        for slot in range(self._plan.asked):
            good &= is_valid[slot :: self._plan.asked]
            if slot:  # rising numbers: no question is answered twice
                good &= numbers[slot :: self._plan.asked] > numbers[slot - 1 :: self._plan.asked]
        n = int(np.count_nonzero(good))
        counters = [
            kind.count(sent if n == len(rows) else sent[good[owners]])
            for kind, (owners, sent) in zip(self._kinds, answers, strict=True)
        ]
        permanent = np.count_nonzero(rows[:, 0] & good)
        return np.concatenate([[permanent], *counters]), n, malformed + len(rows) - n

    def _estimate(self, tally: Tally) -> pa.Table:
        return self.estimate(tally)

    def _estimates(self, tallies: Sequence[Tally], confidence: Number) -> Iterator[pa.Table]:
        """Yield a table for each tally. Each lists every string that is frequent overall."""
        overall = sum(tally._counters for tally in tallies) if len(tallies) > 1 else None
        shared = {
            kind: kind.find(counters)
            for kind, counters in ([] if overall is None else self._split(overall))
            if isinstance(kind, String)
        }
        for tally in tallies:
            results = [
                kind.estimate(counters, tally.n, confidence, shared.get(kind, ()))
                if isinstance(kind, String)
                else kind.estimate(counters, tally.n, confidence)
                for kind, counters in self._split(tally._counters)
            ]
            named = zip(self._plan.questions, results, strict=True)
            names = [question.name for question, rows in named for _ in rows.categories]
            values = np.concatenate([rows.values for rows in results])
            yield pa.table(
                {
                    "question": texts(names),
                    "category": texts([name for rows in results for name in rows.categories]),
                    "value": from_numpy(values, ~np.isnan(values)),
                    "value_low": from_numpy(np.concatenate([rows.low for rows in results])),
                    "value_high": from_numpy(np.concatenate([rows.high for rows in results])),
                }
            )

    def _split(self, counters: Any) -> list[tuple[Kind, Counters]]:
        return list(zip(self._kinds, np.split(counters, self._ends)[1:], strict=False))


def _lookalike(text: str, error: Exception) -> str:
    """Name a curly quote or no-break space, as pasted from a web page: it is hard to see."""
    if place := re.search(r"line (\d+), column (\d+)\)$", str(error)):
        character = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :][:1]
        if not character.isascii():
            name = unicodedata.name(character, ascii(character))
            return f" The character there is {name}. Outside quotes, use only ASCII."
    return ""


def _asked(questions: int, asked: int, count: int, rng: Generator) -> Iterator[tuple[Array, Array]]:
    """Yield, for each question, the devices that are asked it and its slot in their reports.

    Selection sampling gives each device a uniform subset, and never sees a value.
    """
    wanted = np.full(count, asked, np.uint8)
    for left in range(questions, 0, -1):
        chosen = np.asarray(rng.integers(left, size=count)) < wanted
        rows = np.flatnonzero(chosen)
        yield rows, asked - wanted[rows]
        wanted -= chosen


def _whole(rows: Bytes) -> Array:
    """View the last axis as one element, which NumPy copies and compares far faster."""
    if not rows.shape[-1]:
        return np.zeros(rows.shape[:-1], "S1")
    return rows.view(f"S{rows.shape[-1]}")[..., 0]
