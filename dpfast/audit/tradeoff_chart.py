"""An audit's trade-off curve, beside the most that the claim allows."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from dpfast.audit import Report
from dpfast.audit.outputs import Floats
from dpfast.reports.figures import new_figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_GRID_COLUMNS = 4
_LEAST_HITS = 100


def tradeoff_figure(reports: Mapping[str, Report]) -> "Figure":
    """One audit gets a linear and a logarithmic panel; several get a logarithmic panel each."""
    if len(reports) == 1:
        ((name, report),) = reports.items()
        figure = new_figure(9.5, 4.9)
        whole, rare = figure.subplots(1, 2)
        _draw(whole, report, logarithmic=False)
        _draw(rare, report, logarithmic=True)
        whole.set_title("All outputs", fontsize=10)
        rare.set_title("Rare outputs, on logarithmic axes", fontsize=10)
        figure.suptitle(f"{name}: {_summary(report)}", parse_math=False)
    else:
        columns = min(len(reports), _GRID_COLUMNS)
        rows = -(-len(reports) // columns)
        figure = new_figure(max(3.1 * columns, 9.5), 2.7 * rows + 1.2)
        for place, (name, report) in enumerate(reports.items(), 1):
            axes = figure.add_subplot(rows, columns, place)
            _draw(axes, report, logarithmic=True)
            axes.set_title(f"{name}\n{_summary(report)}", fontsize=9, parse_math=False)
    figure.supxlabel("False positives: how often the test fires on the other input", fontsize=10)
    figure.supylabel("True positives", fontsize=10)
    figure.axes[0].legend(loc="lower right", fontsize=8)
    return figure


def _summary(report: Report) -> str:
    verdict = ", VIOLATED" if report.violated else ""
    return f"claim {report.epsilon:.4g}, measured ≥ {report._bound_text(3)}{verdict}"


def _draw(axes: "Axes", report: Report, *, logarithmic: bool) -> None:
    # A logarithmic axis cannot show a rate of 0, so draw it as half of one hit.
    floor = 0.5 / report._trials if logarithmic else 0.0
    rates = np.union1d(np.geomspace(0.5 / report._trials, 1, 400), np.linspace(floor, 1, 400))
    ratio = np.exp(min(report.epsilon, 700))
    most = np.minimum(ratio * rates + report.delta, 1 - (1 - report.delta - rates) / ratio)
    axes.fill_between(rates, rates, most.clip(max=1), color="#cfe3f2", label="allowed by the claim")
    axes.plot(rates, rates, ":", color="grey", linewidth=1, label="guessing")
    colour = "#c0392b" if report.violated else "#17507d"
    axes.plot(*_measured_points(report, floor).T, color=colour, label="measured", clip_on=False)
    chosen = np.maximum(np.array([report._false_hits, report._hits]) / report._trials, floor)
    axes.plot(*chosen, "o", color=colour, label="the test that was scored", clip_on=False)
    if logarithmic:
        axes.set(xscale="log", yscale="log")
    axes.set(xlim=(floor, 1), ylim=(floor, 1))
    axes.tick_params(labelsize=8)


def _measured_points(report: Report, floor: float) -> Floats:
    """Add points between the measured ones: the straight lines bend on logarithmic axes."""
    mixtures = np.geomspace(1e-7, 1, 60)[:, None]
    points = report.curve[:-1, None] + mixtures * np.diff(report.curve, axis=0)[:, None]
    points = points.reshape(-1, 2)
    if floor:
        # Rates that rest on a handful of hits would stray outside the claim by chance.
        points = points[points[:, 1] >= min(_LEAST_HITS, report._hits) / report._trials]
    return np.maximum(points, floor)
