import pyarrow as pa
import pytest

import dpfast

HISTOGRAM = dpfast.Histogram("x", range(1001))


@pytest.mark.parametrize(
    ("metric", "groups", "bounds"),
    [
        (HISTOGRAM, 10_000, {"max_groups": 1, "max_rows_per_group": 1}),
        (HISTOGRAM, 2_000, {}),
        (dpfast.Quantile("x"), 200_000, {}),
    ],
)
def test_a_release_that_would_pass_the_memory_limit_is_refused(metric, groups, bounds):
    rows = pa.table({"u": [1], "g": [1], "x": [1.0]})
    options = {"keys": {"g": range(groups)}, "epsilon": 1, "memory_limit": "500MB", **bounds}
    with pytest.raises(dpfast.ParameterError, match="memory-limit"):
        dpfast.aggregate(rows, unit="u", by="g", metrics=[metric], **options)
