import pyarrow as pa

from dpfast.reports.evaluation import evaluation_figure


def row(column, error, coverage, warning=None, epsilon=1.0):
    found = {"relative_error": error, "coverage": coverage, "warning": warning}
    return {"epsilon": epsilon, "column": column, **found}


def test_coverage_stands_beside_the_error_with_its_promise():
    rows = [row("a", 0.25, 0.5, "low coverage", epsilon=2.0), row("a", 0.5, 1.0)]
    errors, coverage = evaluation_figure(pa.Table.from_pylist(rows)).axes
    assert [list(line.get_ydata()) for line in errors.lines] == [[50, 25]]
    assert [list(line.get_ydata()) for line in coverage.lines] == [[100, 50], [95, 95]]
    assert coverage.collections[0].get_offsets().tolist() == [[2, 50]]


def test_columns_with_a_warning_are_drawn_however_small_their_error():
    rows = [row(f"noisy{i}", 0.5, 0.95) for i in range(12)]
    rows += [row("biased", 0.01, 0.1, "low coverage"), row("null", None, None, "nulls or open")]
    (legend,) = evaluation_figure(pa.Table.from_pylist(rows)).legends
    assert [text.get_text().strip() for text in legend.get_texts()][:2] == ["biased", "null"]
