import traceback

import pyarrow.parquet as pq
import pytest

from dpfast import DataError, ParameterError, local
from dpfast.local.spark import _partitioned_by_device
from tests.local.common import by_category

pytestmark = pytest.mark.xdist_group("spark")


def events(spark):
    columns = ["id % 1000 AS device", "IF(id % 4 = 0, 'ios', 'web') AS os", "id % 2 AS side"]
    return spark.range(0, 8000, 1, 2).selectExpr(*columns)


def test_reports_are_written_once_and_counted_anywhere(either, tmp_path, run):
    spark = either
    randomizer, path = local.LocalHashing(epsilon=3, k=2), tmp_path / "reports"
    options = {"column": "os", "categories": ["ios", "web"], "keep": ["side"]}
    local.privatize_on_spark(
        randomizer, events(spark), path, unit="device", max_reports=3, **options
    )
    reports = spark.read.parquet(str(path))
    assert reports.columns == ["report", "side"]
    estimate = randomizer.estimate(local.tally_on_spark(randomizer, reports))
    assert estimate.n == 3000
    assert (abs(estimate.counts - [750, 2250]) < 7 * estimate.stderr).all()
    lines = run("estimate", path).out.splitlines()[1:]
    assert [float(line.split(",")[1]) for line in lines] == pytest.approx(estimate.counts)
    with pytest.raises(ParameterError, match="does not go with"):
        local.tally_on_spark(local.LocalHashing(epsilon=2, k=2), reports)
    with pytest.raises(Exception, match="already exists"):
        local.privatize_on_spark(randomizer, events(spark), path, each_row=True, **options)


def test_other_columns_may_have_any_type(spark, tmp_path):
    extra = ["timestamp_seconds(86400) AS at", "array(timestamp_seconds(0)) AS history"]
    frame = events(spark).selectExpr("device AS `Device `", "side", *extra)
    randomizer, path = local.RandomizedResponse(epsilon=1), tmp_path / "reports"
    options = {"column": "side", "unit": "device", "max_reports": 1}
    with pytest.raises(ParameterError, match="reveal"):
        local.privatize_on_spark(randomizer, frame, path, keep=["SIDE"], **options)
    merging = "spark.sql.adaptive.coalescePartitions.enabled"
    spark.conf.set(merging, "true")
    try:
        local.privatize_on_spark(randomizer, frame, path, keep=["at"], **options)
    finally:
        spark.conf.set(merging, "false")
    assert len(list(path.glob("*.parquet"))) == 2
    seconds = spark.read.parquet(str(path)).selectExpr("unix_seconds(at)").toArrow()[0]
    assert seconds.to_pylist() == [86400] * 1000


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("text", "column 'x' is not one of the categories"),
        ("CAST(text AS int)", 'compute column "x"'),
    ],
)
def test_an_error_never_quotes_a_cell(connect, tmp_path, capfd, jvm_logs, cell, message):
    frame = (
        connect.range(4).selectExpr("concat('secret', id + 70) AS text").selectExpr(f"{cell} AS x")
    )
    randomizer, path = local.RandomizedResponse(epsilon=1), tmp_path / "reports"
    with pytest.raises(DataError, match=message) as caught:
        local.privatize_on_spark(randomizer, frame, path, column="x", each_row=True)
    assert "secret7" not in "".join(traceback.format_exception(caught.value))
    assert "secret7" not in "".join(capfd.readouterr())
    assert b"secret7" not in jvm_logs()
    assert not list(path.glob("*.parquet"))


def test_a_frame_sorted_by_the_private_column_is_shuffled_across_files(connect, tmp_path):
    frame = connect.range(0, 8000, 1, 2).selectExpr("CAST(id >= 4000 AS int) AS x")
    randomizer = local.RandomizedResponse(epsilon=1e6)
    local.privatize_on_spark(randomizer, frame, tmp_path / "r", column="x", each_row=True)
    files = [
        pq.read_table(path)["report"].to_numpy() for path in (tmp_path / "r").glob("*.parquet")
    ]
    assert (sum(map(len, files)), sum(map(sum, files))) == (8000, 4000)
    assert [reports[:1500].mean() for reports in files] == pytest.approx([0.5, 0.5], abs=0.08)


def test_a_frame_that_is_not_deterministic_is_evaluated_once(spark):
    frame = spark.range(0, 100, 1, 2).selectExpr("CAST(rand() < 0.5 AS int) AS x")
    plan = _partitioned_by_device(frame, None)
    first, second = (sorted(plan.selectExpr("spark_partition_id()", "x").collect()) for _ in "12")
    assert (len(first), first) == (100, second)


def test_questions_fold_every_spelling_of_a_device(connect, tmp_path):
    path = tmp_path / "questions.toml"
    path.write_text('epsilon = 1e6\nquestions.x = {edges = [0, 3, 5, 9], fold = "sum"}')
    questions = local.Questions(path)
    frame = connect.range(400).selectExpr(
        "concat('d', id % 100, repeat(' ', id DIV 100)) AS d", "1 AS x"
    )
    local.privatize_on_spark(questions, frame, tmp_path / "r", unit="d")
    tally = local.tally_on_spark(questions, connect.read.parquet(str(tmp_path / "r")))
    assert tally.n == 100
    assert by_category(questions.estimate(tally))["x", "3 to 5"][0] == pytest.approx(100)
    collated = frame.selectExpr("collate(d, 'UTF8_LCASE') AS d", "x")
    with pytest.raises(ParameterError, match="collation"):
        local.privatize_on_spark(questions, collated, tmp_path / "s", unit="d")


def test_each_task_draws_its_own_noise(spark, tmp_path):
    randomizer, path = local.RandomizedResponse(epsilon=1), tmp_path / "reports"
    with pytest.raises(ParameterError, match="each_row"):
        local.privatize_on_spark(randomizer, events(spark), path, column="side")
    local.privatize_on_spark(
        randomizer, events(spark), path, column="side", each_row=True, shuffle=False
    )
    reports = spark.read.parquet(str(path)).toArrow()["report"].to_numpy()
    assert len(reports) == 8000
    assert (reports[:4000] == reports[4000:]).mean() == pytest.approx(0.607, abs=0.06)
