"""A chart of each column's error and coverage against the budget."""

from collections import defaultdict
from itertools import cycle
from math import isnan, nan
from typing import TYPE_CHECKING, Any, NamedTuple

import pyarrow as pa

from dpfast.aggregation.evaluation.coverage import PROMISED
from dpfast.reports.figures import new_figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_LINES = 10


class _Point(NamedTuple):
    """`error` and `coverage` are in percent, and NaN where there is none."""

    amount: float
    error: float
    coverage: float
    warned: bool


def evaluation_figure(scores: pa.Table) -> "Figure":
    """Draw a line for each column, or for a table of keys alone its share of groups withheld."""
    measure, lines = scores.column_names[0], _lines(scores)
    shown = sorted(lines, key=lambda name: _badness(lines[name]), reverse=True)[:MAX_LINES]
    figure = new_figure(11.5)
    figure.suptitle("Against the true values. NOT PRIVATE")
    errors, coverage = figure.subplots(1, 2)
    errors.set(title="Error", ylabel="Median error of a group, %")
    coverage.set(title="Coverage", ylabel="Intervals that held the truth, %", ylim=(-4, 104))
    legend: list[tuple[Any, str]] = []
    for name, marker in zip(shown, cycle("os^Dv")):
        amounts, error, held, _ = zip(*sorted(lines[name]), strict=True)
        (line,) = errors.plot(amounts, error, marker=marker)
        coverage.plot(amounts, held, marker=marker, color=line.get_color())
        legend.append((line, f" {name[:40]}"))  # A leading _ would hide a label.
    promise = coverage.axhline(100 * PROMISED, color="black", linestyle="--", linewidth=1)
    legend.append((promise, f" {PROMISED:.0%}, as promised"))
    points = [point for name in shown for point in lines[name]]
    # A column with no closed interval has no coverage, so its ring lies at 0.
    if warned := [(p.amount, 0 if isnan(p.coverage) else p.coverage) for p in points if p.warned]:
        rings = coverage.scatter(*zip(*warned, strict=True), s=200, fc="none", ec="red", zorder=3)
        legend.append((rings, " Has a warning"))
    _scale_errors(errors, [point.error for point in points if not isnan(point.error)])
    ticks = sorted(set(scores[measure].to_pylist()))
    for axes in (errors, coverage):
        axes.set(xscale="log", xlabel=measure, xlim=(ticks[0] / 1.15, ticks[-1] * 1.15))
        axes.set_xticks(ticks, [f"{tick:.4g}" for tick in ticks])
        axes.minorticks_off()
        axes.grid(alpha=0.25)
    title = f"The worst {MAX_LINES} of {len(lines)}" if len(lines) > MAX_LINES else None
    handles, labels = zip(*legend, strict=True)
    box = figure.legend(handles, labels, loc="outside right center", title=title, frameon=False)
    for text in box.get_texts():
        text.set_parse_math(False)
    return figure


def _lines(scores: pa.Table) -> dict[str, list[_Point]]:
    lines = defaultdict(list)
    for row in scores.to_pylist():
        name, error = row["column"], row["relative_error"]
        if name is None:
            name, error = "groups withheld", 1 - row["groups"] / max(row["true_groups"], 1)
        error, held = (nan if share is None else 100 * share for share in (error, row["coverage"]))
        point = _Point(row[scores.column_names[0]], error, held, row["warning"] is not None)
        lines[": ".join(filter(None, [row.get("table"), name]))].append(point)
    return lines


def _badness(line: list[_Point]) -> tuple[bool, float]:
    errors = (point.error for point in line if not isnan(point.error))
    return any(point.warned for point in line), max(errors, default=0)


def _scale_errors(axes: "Axes", errors: list[float]) -> None:
    spread = max(errors) / min(errors) if errors and all(errors) else 1
    if spread > 30:
        from matplotlib.ticker import LogLocator

        axes.set_yscale("log")
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 3) if spread < 1e4 else (1,)))
        axes.yaxis.set_major_formatter("{x:g}")
    else:
        axes.set_ylim(0, 1.05 * max(errors, default=0) or 1)
