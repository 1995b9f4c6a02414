"""The same contribution bounds as dpfast's, as a user would write them in Polars. No noise."""

from functools import partial

import polars as pl

from benchmarks.compare import works
from benchmarks.compare.trials import Query, quickest


def groupby(work, columns):
    values = pl.col("value").clip(0, works.HIGHEST_VALUE).head(works.MAX_ROWS_PER_GROUP)
    query = (
        pl.LazyFrame(columns)
        .group_by("unit", "key")
        .agg(values.sum(), rows=pl.len().clip(0, works.MAX_ROWS_PER_GROUP))
        .sort(pl.struct("unit", "key").hash())
        .filter(pl.int_range(pl.len()).over("unit") < works.MAX_GROUPS)
        .group_by("key")
        .agg(pl.sum("rows"), pl.sum("value"), units=pl.len())
    )
    run = quickest([partial(query.collect, engine=each) for each in ("streaming", "in-memory")])
    return Query(run, lambda table: table["rows"].to_list())
