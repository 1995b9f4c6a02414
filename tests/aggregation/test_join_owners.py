"""A private table that has the unit's column must be joined on it, in every front end."""

import pyarrow as pa
import pytest

import dpfast
from dpfast.cli.main import main

USERS = {"user": [0, 1, 2, 3]}
FOLLOWS = {"user": [0, 0, 0], "friend": [1, 2, 3]}
REFUSED = 'user", but is joined on'
SELECT = (
    "SELECT WITH DIFFERENTIAL_PRIVACY OPTIONS(epsilon=1e6, delta=0, privacy_unit_column={}) "
    "COUNT(*, contribution_bounds_per_group => (0, 5)) FROM {}"
)


def count(data, join, unit="user", **more):
    metrics = [dpfast.Count()]
    release = dpfast.aggregate(
        data, unit=unit, metrics=metrics, join=join, max_rows_per_group=5, epsilon=1e6, **more
    )
    return release.table["count"][0].as_py()


def keyed(formula):
    return dpfast.Join(FOLLOWS, on={"user": "k"}, reading={"derive": {"k": formula}})


@pytest.mark.parametrize(
    ("data", "join", "more"),
    [
        (USERS, dpfast.Join(FOLLOWS, on={"user": "friend"}), {}),
        (USERS, dpfast.Join(FOLLOWS, on={"user": "friend"}, prefix="f.", how="left"), {}),
        (USERS, dpfast.Join({"User ": [0], "friend": [1]}, on={"user": "friend"}), {}),
        (USERS, dpfast.Join(FOLLOWS, on="user", reading={"derive": {"user": "friend"}}), {}),
        (USERS, keyed("coalesce(friend, user)"), {}),
        (USERS, keyed("user + 1"), {}),
        (USERS, dpfast.Join(FOLLOWS, on={"p": "friend"}), {"unit": "p", "derive": {"p": "user"}}),
        (
            {"user": [None], "friend": [1]},
            dpfast.Join(FOLLOWS, on={"p": "friend"}, prefix="f."),
            {"unit": "p", "derive": {"p": "coalesce(user, friend)"}},
        ),
        (FOLLOWS, dpfast.Join(USERS, on="user"), {"derive": {"user": "friend"}}),
    ],
)
def test_python_refuses_before_the_charge(data, join, more, tmp_path):
    ledger = dpfast.Ledger.create(tmp_path / "ledger", epsilon=1e6)
    with pytest.raises(dpfast.ParameterError, match=REFUSED):
        count(data, join, ledger=ledger, label="a", **more)
    assert count(USERS, None, ledger=ledger, label="a") == 4  # which takes the whole budget


def test_other_joins_are_the_users_word():
    assert count(USERS, dpfast.Join(FOLLOWS, on="user")) == 3
    assert count(USERS, keyed("int(user)")) == 3
    assert count(USERS, dpfast.Join({"friend": [1]}, on={"user": "friend"})) == 1
    assert count(USERS, dpfast.Join(FOLLOWS, on={"user": "friend"}, public=True)) == 3
    assert count(FOLLOWS, dpfast.Join(USERS, on={"friend": "user"}), "friend") == 3
    assert count({"id": [1]}, dpfast.Join({"id": [7], "by": [1]}, on={"id": "by"}), "id") == 1


@pytest.mark.parametrize(
    "query",
    [
        SELECT.format("u.user", "users u JOIN follows f ON u.user = f.friend"),
        SELECT.format("u.user", "follows f JOIN users u ON u.user = f.friend"),
        SELECT.format("user", "users JOIN (SELECT friend FROM follows) ON user = friend"),
        SELECT.format("user", "users JOIN (SELECT friend AS user FROM follows) USING (user)"),
        SELECT.format("user", "(SELECT friend AS user FROM follows) JOIN users USING (user)"),
        "WITH j AS (SELECT u.user AS who FROM users u JOIN follows f ON u.user = f.friend) "
        + SELECT.format("who", "j"),
        "WITH j AS (SELECT u.user FROM follows f JOIN users u ON u.user = f.friend) "
        + SELECT.format("user", "j"),
    ],
)
@pytest.mark.parametrize("suffix", ["csv", "json"])
def test_sql_refuses_however_it_is_written(query, suffix, tmp_path, capsys):
    (tmp_path / "u.csv").write_text("user\n0\n1\n")
    (tmp_path / "f.csv").write_text("user,friend\n0,1\n")
    (tmp_path / "f.json").write_text('[{"user": 0, "friend": 1}]')
    tables = [f"--table=users={tmp_path}/u.csv", f"--table=follows={tmp_path}/f.{suffix}"]
    assert main(["sql", query, *tables]) == 2
    assert REFUSED in capsys.readouterr().err


def test_a_stream_is_checked_too():
    with pytest.raises(dpfast.ParameterError, match=REFUSED):
        count(USERS, dpfast.Join(pa.table(FOLLOWS).to_reader(), on={"user": "friend"}))
