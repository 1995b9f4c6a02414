"""Neighbouring inputs, run for real: the same noise, on values within the declared sensitivity."""

from fractions import Fraction
from unittest import mock

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dpfast
from dpfast import Count, CountDistinct, Histogram, Mean, Quantile, Ratio, Sum, Units, Variance
from dpfast.accounting.losses import charge_of
from dpfast.core import measure
from dpfast.core.aggregates.counts import FULL_WEIGHT
from dpfast.core.measurements.bounded import BoundedStatistic
from dpfast.core.selection.rules import GroupSelection
from dpfast.mechanisms.groups import WeightedSelection
from dpfast.sampling import GaussianNoise
from tests.aggregation.releases import release

SCHEMA = pa.schema({"who": pa.int64(), "g": pa.int64(), "x": pa.float64()})
VALUES = st.none() | st.floats() | st.sampled_from([-2.0, 0.0, 0.1, 7.0]) | st.floats(-3, 8)
OWN_ROWS = st.lists(st.tuples(st.just(9), st.integers(0, 3), VALUES), min_size=1, max_size=20)
ROWS = st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3), VALUES), max_size=20)
METRICS = [
    Count(),
    Units(),
    Sum("x", -2, 7),
    Sum("x", 0.1, 7, name="positive"),
    Sum("x", -2, 7, per="unit", name="totals"),
    Mean("x", -2, 7),
    Variance("x", -2, 7),
    Variance("x", 0.1, 7, name="spread", weight=2),
    Histogram("x", [0, 1, 2, 3]),
    Quantile("x", -2, 7),
    Mean("x", -2, 7, per="unit"),
    Ratio("x", "x", (-2, 7), (0, 1)),
    CountDistinct("x"),
]


def table_of(rows):
    return pa.Table.from_pylist([dict(zip(SCHEMA.names, row, strict=True)) for row in rows], SCHEMA)


def before_noise(rows, metrics, **options):
    """Return a release, and the cells and the noise of each draw that it made."""
    with mock.patch.object(measure, "with_noise", wraps=measure.with_noise) as spy:
        made = release(table_of(rows), *metrics, unit="who", by="g", keys=range(4), **options)
    return made, [call.args[:2] for call in spy.call_args_list]


def spent_between(draws, other_draws):
    """Return the rho of Gaussian noise, or the epsilon of Laplace noise, for the shifts seen."""
    spent = Fraction(0)
    for (cells, noise), (other_cells, other_noise) in zip(draws, other_draws, strict=True):
        assert noise == other_noise
        shift = cells.astype(object) - other_cells.astype(object)
        if isinstance(noise, GaussianNoise):
            spent += (shift**2).sum() / (2 * noise.sigma**2)
        else:
            spent += abs(shift).sum() / noise.scale
    return spent


@given(
    rows=ROWS,
    own=OWN_ROWS,
    metrics=st.lists(st.sampled_from(METRICS), min_size=1, max_size=4, unique=True),
    noise=st.sampled_from(["laplace", "gaussian"]),
    limits=st.tuples(st.integers(1, 3), st.integers(1, 3)),
    rho=st.sampled_from([Fraction(1, 100), 10**12]),
)
def test_a_unit_moves_the_values_by_no_more_than_the_loss_says(
    rows, own, metrics, noise, limits, rho
):
    options = {"max_groups": limits[0], "max_rows_per_group": limits[1]}
    options |= {"noise": noise, "epsilon": None, "rho": rho}
    without, draws = before_noise(rows, metrics, **options)
    made, other_draws = before_noise(rows[:5] + own + rows[5:], metrics, **options)
    assert (made.loss, made.explanation) == (without.loss, without.explanation)
    assert made.table.schema.equals(without.table.schema, check_metadata=True)
    charge = charge_of(made.loss)
    assert charge.rho <= rho
    declared = charge.rho if noise == "gaussian" else charge.epsilon
    assert spent_between(draws, other_draws) <= declared


@pytest.mark.parametrize("noise", ["laplace", "gaussian"])
@pytest.mark.parametrize("metrics", [*([m] for m in METRICS), METRICS], ids=range(len(METRICS) + 1))
def test_the_heaviest_unit_uses_the_whole_loss(metrics, noise):
    """So the property above is sharp: any less noise would break it."""
    options = {"max_groups": 2, "max_rows_per_group": 3, "noise": noise, "epsilon": None, "rho": 1}
    _, draws = before_noise([], metrics, **options)
    made, other_draws = before_noise(
        [(9, g, 50.0 + row) for g in range(4) for row in range(5)], metrics, **options
    )
    charge = charge_of(made.loss)
    declared = charge.rho if noise == "gaussian" else charge.epsilon
    assert 0.999999 < spent_between(draws, other_draws) / declared <= 1


@pytest.mark.parametrize("groups", [1, 2, 7, 8, 9, 30])
def test_the_weights_that_run_are_those_of_the_threshold(groups):
    rows = [(9, g, 0.0) for g in range(groups)] * 2
    options = {"unit": "who", "by": "g", "max_groups": 2, "noise": "gaussian", "delta": 1e-6}
    with mock.patch.object(
        WeightedSelection, "select", autospec=True, side_effect=WeightedSelection.select
    ) as spy:
        release(table_of(rows), Units(), **options, epsilon=1)
    rule = spy.call_args.args[0]
    scores = np.concatenate([call.args[1] for call in spy.call_args_list])
    counted = min(groups, len(rule.weights))
    assert scores[scores > 0].tolist() == [rule.weights[counted - 1]] * counted
    assert rule.weights[0] == FULL_WEIGHT


@pytest.mark.parametrize("noise", ["laplace", "gaussian"])
@pytest.mark.parametrize(("groups", "max_groups"), [(1, 1), (4, 4), (8, 2), (20, 2)])
def test_lone_units_are_exposed_within_delta(noise, groups, max_groups):
    data = {"g": np.arange(100_000), "who": np.arange(100_000) // groups}
    options = {"unit": "who", "by": "g", "max_groups": max_groups, "noise": noise}
    made = release(data, Units(), **options, epsilon=0.5, delta=0.05)
    units, failure = 100_000 // groups, float(charge_of(made.loss).delta)
    exposed = len(set(made.table["g"].to_numpy() // groups))
    assert failure <= 0.05
    # The bound is nearly met, so a threshold that was too low by a tenth would show.
    assert 0.2 * failure * units < exposed < failure * units + 3.5 * (failure * units) ** 0.5


def test_keys_reveal_neither_the_order_of_rows_nor_withheld_groups():
    def keys_of(labels):
        column = pa.array(labels).dictionary_encode()
        data = pa.table({"g": column}, metadata={"note": "secret"})
        table = release(data, Count(), by="g", delta=1e-9).table
        assert table.schema.metadata is None
        return table["g"]

    labels = ["b10", "a", "b9", "c"] * 2
    plain, other = keys_of(labels), keys_of(["withheld", None, *labels[::-1]])
    assert plain.to_pylist() == ["a", "b9", "b10", "c"]
    assert plain.type == other.type == pa.string()

    def raw(column):
        return [buffer and buffer.to_pybytes() for c in column.chunks for buffer in c.buffers()]

    assert raw(plain) == raw(other)


def test_one_odd_key_does_not_change_the_types(tmp_path):
    def schema_of(last):
        path = tmp_path / "keys.csv"
        path.write_text("g\n" + "".join(f"{row % 10}\n" for row in range(10_000)) + last)
        return release(path, Count(), by="g", epsilon=1, delta=1e-6).table.schema

    assert schema_of("") == schema_of("abc\n")


@pytest.mark.parametrize(
    ("cost", "figures"),
    [
        ({"epsilon": Fraction(1, 3)}, "epsilon 0.333333333334, delta 3.33333333334e-07."),
        ({"epsilon": 0.1, "delta": 1e-6}, "epsilon 0.1, delta 1e-06."),
        (
            {"epsilon": None, "rho": Fraction(1, 3), "noise": "gaussian"},
            "rho 0.333334, except with probability 3.33334e-07.",
        ),
    ],
)
def test_the_stated_guarantee_is_rounded_up(cost, figures):
    options = {"by": "g", "dry_run": True, "delta": Fraction(1, 3_000_000)} | cost
    assert release(None, Count(), **options).explanation.guarantee.endswith(figures)


def test_a_release_holds_no_exact_figure():
    made = [release({"x": [1] * rows}, Count(), epsilon=1) for rows in (3, 5000)]
    assert made[0].explanation == made[1].explanation
    public = {name for name in dir(made[0]) if not name.startswith("_")}
    assert public == {
        *("table", "loss", "replayed", "explanation"),
        *("rollup", "to_pandas", "to_polars", "write"),
    }
    assert isinstance(made[0], dpfast.Release)


def job_before_noise(rows, metrics, selected, **options):
    """As `before_noise`, for crossing tables. Where groups are selected, it is always group 0."""
    data = table_of(rows).append_column("h", pa.array([ord(str(x)[-1]) % 2 for *_, x in rows]))
    by = {"total": None, "g": "g", "h": "h", "both": ["g", "h"]}
    tables = {name: dpfast.Table(by=each, metrics=metrics) for name, each in by.items()}
    keys = {"h": [0, 1]} if selected else {"g": range(4), "h": [0, 1]}

    def first_group(selection, shard, rng):
        return shard.keys["g"].to_numpy() == 0

    with (
        mock.patch.object(measure, "with_noise", wraps=measure.with_noise) as spy,
        mock.patch.object(GroupSelection, "select", first_group),
    ):
        rng = dpfast.Generator.insecure_from_seed(1)
        job = dpfast.aggregate_many(
            data, unit="who", tables=tables, keys=keys, rng=rng, rho=1, delta=1e-6, **options
        )
    return job, [call.args[:2] for call in spy.call_args_list]


# Enough units that group 0 is always found, beside both values of h.
CROWD = [(100 + who, 0, float(who % 2) / 10) for who in range(2)]


@settings(max_examples=25)
@given(
    rows=ROWS,
    own=OWN_ROWS,
    metrics=st.lists(st.sampled_from(METRICS), min_size=1, max_size=2, unique=True),
    noise=st.sampled_from(["laplace", "gaussian"]),
    limits=st.tuples(st.integers(1, 3), st.integers(1, 3)),
    selected=st.booleans(),
)
def test_a_unit_moves_a_jobs_tables_within_its_loss(rows, own, metrics, noise, limits, selected):
    options = {"max_groups": limits[0], "max_rows_per_group": limits[1], "noise": noise}
    without, draws = job_before_noise(CROWD + rows, metrics, selected, **options)
    job, other_draws = job_before_noise(own + CROWD + rows, metrics, selected, **options)
    assert (job.loss, job.explanation) == (without.loss, without.explanation)
    assert spent_between(draws, other_draws) <= metrics_budget(job, noise)


def metrics_budget(job, noise):
    charge, tables = charge_of(job.loss), job.explanation.tables.values()
    share = sum(p.share for t in tables for p in t.budget if p.purpose != "selecting groups")
    return share * (charge.rho if noise == "gaussian" else charge.epsilon) * (1 + 1e-9)


@pytest.mark.parametrize("selected", [False, True])
def test_noise_that_ignores_the_merging_of_groups_is_caught(selected):
    """Three of a unit's groups fall in one cell of a coarser table, or of the remainder."""
    own = [(9, g, 0.0) for g in (5, 6, 7)]
    options = {"max_groups": 3, "max_rows_per_group": 1, "noise": "gaussian"}

    def used():
        _, draws = job_before_noise(CROWD, [Count()], selected, **options)
        job, other_draws = job_before_noise(CROWD + own, [Count()], selected, **options)
        return spent_between(draws, other_draws) / metrics_budget(job, "gaussian")

    assert 0.7 < used() <= 1
    sound = BoundedStatistic.sensitivity
    with mock.patch.object(BoundedStatistic, "sensitivity", lambda *a: sound(*a[:3], False)):
        assert used() > 1


@pytest.mark.parametrize("noise", ["laplace", "gaussian"])
@pytest.mark.parametrize("limit", [1, "auto"])
def test_min_units_is_never_broken_and_a_group_at_the_cut_passes_within_delta(noise, limit):
    sizes = np.repeat([4, 5, 400], [4000, 4000, 20])
    groups = np.arange(len(sizes)).repeat(sizes)
    data = {"g": groups.repeat(2), "who": np.arange(len(groups)).repeat(2)}
    options = {"unit": "who", "by": "g", "max_groups": limit, "noise": noise, "delta": 0.05}

    def released(**more):
        return sizes[release(data, **options, epsilon=2, **more).table["g"].to_numpy()].tolist()

    found = released(min_units=5)
    assert (found.count(4), found.count(400)) == (0, 20)
    assert 0 < found.count(5) < 0.06 * 4000
    # A plain cut would release groups of 5 as often as this, and never those of 4.
    if limit == 1:
        assert released().count(5) > 0.5 * 4000


def test_min_units_counts_units_that_spread_and_each_moves_a_score_by_its_weight_alone():
    """Each unit is in 16 groups, and so weighs 1/4 in each."""

    def run(units):
        data = {"who": np.arange(units).repeat(16), "g": np.tile(np.arange(16), units)}
        with mock.patch.object(
            WeightedSelection, "select", autospec=True, side_effect=WeightedSelection.select
        ) as select:
            made = release(data, unit="who", by="g", min_units=50, noise="gaussian", delta=1e-6)
        return made.table.num_rows, int(select.call_args.args[1].max())

    assert run(49) == (0, 0)
    assert run(50) == (0, FULL_WEIGHT // 4)
    assert run(60) == (16, 11 * FULL_WEIGHT // 4)


def test_a_private_table_cannot_be_joined_to_itself_under_another_owner():
    data = pa.table({"user": [1, 2], "friend": [2, 1], "x": [5.0, 7.0]})

    def total(*joins, rows=data):
        made = release(rows, Sum("b.x", 0, 9), unit="user", max_rows_per_group=1, join=joins)
        return made.table["sum_b.x"][0].as_py()

    own = dpfast.Join(data, on="user", prefix="b.")
    assert total(own) == pytest.approx(12)
    others = pa.table({"id": data["user"], "x": data["x"]})
    assert total(dpfast.Join(others, on={"user": "id"}, prefix="b.")) == pytest.approx(12)
    friends = dpfast.Join(data, on={"user": "friend"}, prefix="c.")
    renamed = dpfast.Join(data, on={"user": "id"}, reading={"derive": {"id": "friend"}})
    for joins, rows in [([friends], data), ([renamed], data), ([own, friends], {"user": [1]})]:
        with pytest.raises(dpfast.ParameterError, match="joined to itself"):
            total(*joins, rows=rows)
