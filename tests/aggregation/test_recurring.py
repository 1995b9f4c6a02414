import io
from datetime import UTC, date, datetime

import pyarrow as pa
import pytest

import dpfast
from dpfast import DataError, ParameterError

COUNT = {"unit": "id", "metrics": [dpfast.Count()], "max_rows_per_group": 1, "epsilon": 0.5}
# In New York, the first is 31 December 22:00 and the second is 1 January 07:00.
INSTANTS = [datetime(2025, 1, 1, 3, tzinfo=UTC), datetime(2025, 1, 1, 12, tzinfo=UTC)]
NEW_YORK = "id,t\n1,2024-12-31T22:00:00-05:00\n2,2025-01-01T07:00:00-05:00\n"
IN_UTC = "id,t\n1,2025-01-01T03:00:00Z\n2,2025-01-01T12:00:00Z\n"


def typed(zone):
    return pa.table({"id": [1, 2], "t": pa.array(INSTANTS, pa.timestamp("us", zone))})


@pytest.fixture
def ledger(tmp_path):
    return dpfast.Ledger.create(tmp_path / "b.db", epsilon=4, renew="year")


def release(data, ledger, month, column="t", **more):
    period = (f"month({column})", month)
    return dpfast.aggregate(data, **COUNT, period=period, ledger=ledger, label=month, **more)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (lambda: typed("America/New_York"), lambda: typed("UTC")),
        (lambda: typed("America/New_York").to_reader(), lambda: typed("UTC").to_reader()),
        (lambda: io.StringIO(NEW_YORK), lambda: io.BytesIO(IN_UTC.encode())),
        (lambda: io.BytesIO(NEW_YORK.replace("-05:00", "").encode()), lambda: typed("UTC")),
    ],
)
def test_another_clock_cannot_move_a_row_to_another_year(ledger, before, after):
    release(before(), ledger, "2024-12")
    with pytest.raises(DataError, match="another clock"):
        release(after(), ledger, "2025-01")
    assert list(ledger.spans) == ["2024"]
    release(before(), ledger, "2025-01")


def test_zones_that_share_an_offset_are_other_clocks(ledger):
    times = pa.array(["2024-07-01T00:00Z", "2024-12-31T23:30Z", "2025-07-01T00:00Z"])

    def yearly(zone, year):
        data = {"id": [1, 2, 3], "t": times.cast(pa.timestamp("s", zone))}
        dpfast.aggregate(data, **COUNT, period=("year(t)", year), ledger=ledger, label=year)

    yearly("Europe/London", "2024")
    with pytest.raises(DataError, match="another clock"):
        yearly("Europe/Paris", "2025")
    yearly("Europe/London", "2025")


def test_a_joined_table_keeps_its_clock_too(ledger):
    release(typed("America/New_York"), ledger, "2024-12")
    join = dpfast.Join(typed("UTC"), on="id", prefix="b.")
    with pytest.raises(DataError, match="another clock"):
        release(typed("America/New_York"), ledger, "2025-01", join=join)


def test_local_times_of_many_zones_may_overlap(ledger):
    times = ["2024-12-31T22:00-05:00", "2024-12-31T22:00+09:00"]
    times += ["2025-01-01T01:00-05:00", "2025-01-01T01:00+09:00"]
    for month in ("2024-12", "2025-01"):
        release({"id": [1, 2, 3, 4], "t": times}, ledger, month)


@pytest.mark.parametrize("change", [{"null_values": ["2024-06-05"]}, {"skip_bad_values": True}])
def test_reading_arguments_cannot_move_a_row_to_another_year(ledger, change):
    data = {"id": [1], "a": ["2024-06-05"], "b": ["2025-06-05"]}
    derive = {"t": "coalesce(a, b)"}
    release(data, ledger, "2024-06", derive=derive)
    with pytest.raises(ParameterError, match=next(iter(change))):
        release(data, ledger, "2025-06", derive=derive, **change)


def test_names_cannot_swap_the_date_but_nulls_may_change_beside_a_plain_one(ledger, tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("1,2024-06-05,2025-06-05\n2,2025-06-05,2025-06-05\n")
    release(path, ledger, "2024-06", names=["id", "t", "u"])
    with pytest.raises(ParameterError, match="names"):
        release(path, ledger, "2025-06", names=["id", "u", "t"])
    release(path, ledger, "2025-06", names=["id", "t", "u"], null_values=["?"])


def test_a_period_must_be_over_unless_it_is_replayed(ledger):
    data = {"id": [1, 2, 3], "t": ["2999-06-09", "2999-07-31", "2024-06-30"]}
    with pytest.raises(ParameterError, match="not over"):
        release(data, ledger, "2999-07")
    with pytest.raises(ParameterError, match="complete through 2024-06-29"):
        release(data, ledger, "2024-06", complete_through="2024-06-29")
    assert not ledger.history()
    whole = release(data, ledger, "2999-06", complete_through=date(2999, 6, 30))
    part = release(data, ledger, "2999-07", partial=True)
    assert ["a part of the period" in str(r.explanation) for r in (whole, part)] == [False, True]
    assert release(data, ledger, "2999-07").replayed


def test_a_release_never_overwrites_what_it_read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in").mkdir()
    data, keys = tmp_path / "in" / "v.csv", tmp_path / "k.csv"
    data.write_text("id,g\n1,a\n")
    keys.write_text("g\na\n")
    one = dpfast.aggregate(tmp_path.glob("in/*"), by="g", keys="k.csv", max_groups=1, **COUNT)
    tables = {"v": dpfast.Table(metrics=[dpfast.Count()])}
    job = dpfast.aggregate_many("in", unit="id", tables=tables, max_rows_per_group=1, epsilon=1)
    monkeypatch.chdir("in")
    for written, path in ((one, "v.csv"), (one.rollup(), keys), (job, "."), (job["v"], data)):
        with pytest.raises(ParameterError, match="destroy an input"):
            written.write(path)
    assert data.read_text() == "id,g\n1,a\n"
