import dpfast
from dpfast import local

# Five spellings of each of 50 ids.
SPELLED = """element_at(array(string(n), concat('00', n), concat(n, '.0'), format_number(n, 0),
    format_string('%.4E', double(n))), int(id DIV 50) + 1) AS u"""


def test_every_spelling_of_an_id_is_one_unit(spark, tmp_path):
    frame = spark.range(250).selectExpr("id", "17800 + id % 50 AS n").selectExpr(SPELLED, "1 AS x")
    release = dpfast.aggregate(
        frame,
        unit="u",
        where="u not in ('017800')",
        metrics=[dpfast.Count()],
        max_rows_per_group=1,
        epsilon=1e9,
    )
    assert round(release.table["count"][0].as_py()) == 49
    randomizer, path = local.RandomizedResponse(epsilon=1), tmp_path / "reports"
    local.privatize_on_spark(randomizer, frame, path, column="x", unit="u", max_reports=1)
    assert spark.read.parquet(str(path)).count() == 50
