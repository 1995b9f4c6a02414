"""A filter may name people who opted out, so its values are not published."""

import pytest

import dpfast

DATA = {"u": [1, 2, 3], "email": ["a", "b", "c"], "phone": [1, 2, 3], "city": ["Oslo"] * 3}
WHERE = "email not in ('p7@example.org') and phone != 5550123 and phone < 99999 and city != 'Rome'"


def released(**more):
    given = {"where": WHERE, "by": "city", "keys": ["Oslo", "Rome"], "max_groups": 1} | more
    return dpfast.aggregate(DATA, unit="u", metrics=[dpfast.Units()], epsilon=1, **given)


@pytest.fixture
def ledger(tmp_path):
    return dpfast.Ledger.create(tmp_path / "ledger", epsilon=1)


def stored(folder):
    return b"".join(path.read_bytes() for path in folder.iterdir() if path.is_file())


@pytest.mark.parametrize(
    "more",
    [
        {},
        {"where": "keep", "derive": {"keep": WHERE}},
        {
            "join": dpfast.Join(
                {"u": [1], "e": ["a"]}, on="u", reading={"where": "e != 'p7@example.org'"}
            )
        },
    ],
)
def test_only_public_keys_and_short_numbers_are_shown(more, ledger, tmp_path):
    released(ledger=ledger, label="a", **more).write(tmp_path / "out.parquet")
    assert b"p7@" not in stored(tmp_path)
    assert b"5550123" not in stored(tmp_path)
    assert b"99999" in stored(tmp_path)
    assert b"'Rome'" in stored(tmp_path)


def test_a_key_is_public_only_in_its_own_column():
    assert released(where="email != 'Rome'").explanation.filters == ("email != '...'",)


def test_a_short_id_is_hidden_behind_a_cast_in_a_join():
    query = (
        "SELECT WITH DIFFERENTIAL_PRIVACY OPTIONS(epsilon=1, delta=0, privacy_unit_column=u) "
        "COUNTIF(email = 'p7@example.org') FROM a JOIN b ON u = CAST(v AS INT64) WHERE v != 4711"
    )
    shown = repr(dpfast.sql(query, {"a": DATA, "b": {"v": ["1"]}}, dry_run=True).explanation)
    assert "4711" not in shown
    assert "p7@" not in shown


def test_show_filters_shows_them_and_is_no_part_of_a_label(ledger):
    first = released(ledger=ledger, label="a", show_filters=True)
    assert first.explanation.filters == (WHERE,)
    assert released(ledger=ledger, label="a").table == first.table


def test_a_replay_hides_what_the_first_run_showed(ledger):
    more = {"derive": {"out": "email = 'p8@example.org'"}, "ledger": ledger, "label": "a"}
    released(show_filters=True, **more)
    assert "example.org" not in repr(released(**more).explanation)
