import pyarrow as pa
import pytest

from dpfast.errors import ParameterError
from dpfast.tables.expr.lineage import (
    column_sources,
    expression_sources,
    publishable,
    unit_definition,
)
from dpfast.tables.joins import Join, compared_columns
from dpfast.tables.options import Columns, read_options
from dpfast.tables.transform import plan_transform


def test_sources_follow_derived_columns_to_the_table():
    options = read_options(derive={"a": "a + b", "b": "C * 2", "when": "t"})
    assert column_sources("a", options) == {"a", "c"}
    assert column_sources("day(when)", options) == {"t"}
    assert expression_sources("b > 0 and z = 'a'", options) == {"c", "z"}


@pytest.mark.parametrize(
    ("derive", "per", "definition"),
    [
        ({}, [], "u"),
        ({"x": "u + 1"}, [], "u"),
        ({"u": "order"}, [], "order"),
        ({"u": "lower(v)", "v": "`e mail`"}, [], "lower(`e mail`)"),
        ({}, ["shop", "day(t)"], "u per day(t) per shop"),
        ({"d": "day(t)"}, ["d", "shop"], "u per day(t) per shop"),
        ({"d": "floor(t / 60)"}, ["d"], "u per floor(t / 60)"),
        ({"u": "if(u = 'ann', 'bob', u)"}, [], "if(u == '...', '...', u)"),
    ],
)
def test_a_unit_is_defined_by_the_tables_own_columns(derive, per, definition):
    assert unit_definition("u", per, read_options(derive=derive)) == definition


@pytest.mark.parametrize(
    ("where", "derive"),
    [
        ("email != 'SECRET'", {}),
        ("not lower(EMAIL) in (lower('SECRET'), 'b')", {}),
        ("not contains(e, 'SECRET')", {"e": "trim(email)"}),
        ("email != out", {"out": "also", "also": "'SECRET'"}),
        ("keep", {"keep": "if(email = 'SECRET', false, true)"}),
        ("number(email) - 4711 != 0", {}),
    ],
)
@pytest.mark.parametrize("unit", ["email", "person"])
def test_no_value_that_meets_an_id_is_published(where, derive, unit):
    derive = {"person": "lower(email)", "tax": "price * 0.25", **derive}
    options = read_options(where=f"{where} and country = 'UK'", derive=derive)
    shown = str(publishable(options, [unit])[0].description())
    shown += str(publishable(read_options(derive=derive), [unit], [where]))
    assert "SECRET" not in shown
    assert "4711" not in shown
    assert "0.25" in shown


def test_a_composite_id_is_equal_only_where_every_part_is():
    batch = pa.record_batch(
        {"u": ["a:1:b", "a", "a", "a", None], "v": ["c", "b:1:c", "b:1:c", None, "c"]}
    )
    columns = Columns("u", unit_per=("v",), filters=("v = 'c'",), items=("v",))
    result = plan_transform(batch.schema, columns)(batch)
    first, second, third, *missing = result.unit.to_pylist()
    assert first != second == third
    assert missing == [None, None]
    assert result.unit_parts == tuple(batch.columns)
    assert result.items == (batch["v"],)
    assert result.filters[0].to_pylist() == [True, False, False, False, True]


@pytest.mark.parametrize(
    "pair",
    [
        ("floor(u / 10)", "floor(u / 100)"),
        ("substr(u, 1, 3)", "substr(u, 1, 5)"),
        ("extract(u, '@(.*)')", "extract(u, '([a-z]+)@')"),
    ],
)
def test_units_that_cut_ids_differently_differ(pair):
    first, second = (unit_definition("v", (), read_options(derive={"v": text})) for text in pair)
    assert first != second


def test_a_private_join_sees_hidden_values():
    options = read_options(derive={"v": "replace(u, 'a', 'b')", "w": "replace(u, 'c', 'd')"})
    assert "'a'" not in unit_definition("v", (), options)
    with pytest.raises(ParameterError, match="must be on the unit"):
        compared_columns([Join("other.csv", on="w")], ["v"], options)


def test_an_id_among_the_null_values_is_not_published():
    options = read_options(null_values=["NA", "-999", "?", "a@example.org", "4711"])
    assert set(publishable(options, ["u"])[0].null_values) == {"NA", "-999", "?", "..."}
