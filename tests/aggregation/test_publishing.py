import json
import shutil
from datetime import UTC, datetime
from fractions import Fraction
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import dpfast
from dpfast import BudgetExceeded, Count, DataError, Ledger, ParameterError, Quantile, Sum
from dpfast.aggregation import pipeline
from dpfast.jobs.job import read_answer
from dpfast.ledger_store.records import Answer, StoredAnswer
from tests.aggregation.releases import Unreadable, release

DATA = {"who": np.arange(3000), "g": np.arange(3000) % 2, "x": np.ones(3000)}
QUERY = {"unit": "who", "by": "g", "max_groups": 2, "max_rows_per_group": 1}
FIXTURE = Path(__file__).with_name("release-v1.bin")


@pytest.fixture
def ledger(tmp_path):
    return Ledger.create(tmp_path / "budget.db", epsilon=4, delta=1e-5)


def ask(ledger, label, data=DATA, metrics=(Count(), Sum("x", 0, 1)), **options):  # noqa: B008
    budget = {"epsilon": None} if "share" in options else {"epsilon": 1, "delta": 1e-6}
    return release(data, *metrics, ledger=ledger, label=label, **QUERY | budget | options)


def test_the_same_question_gets_the_same_answer_free(ledger):
    first = ask(ledger, "a", non_negative=True)
    reordered = {name: column[::-1] for name, column in DATA.items()}
    again = ask(ledger, "a", reordered, non_negative=True, epsilon=1.0, memory_limit="9GB")
    assert (first.replayed, again.replayed, len(ledger.history())) == (False, True, 1)
    for copy in (again, ledger.get("a")):
        assert (copy.table, copy.loss, copy.explanation) == (
            first.table,
            first.loss,
            first.explanation,
        )
        assert copy.rollup().table == first.rollup().table


@pytest.mark.parametrize(
    "change",
    [
        {"epsilon": 0.5},
        {"max_groups": 1},
        {"metrics": [Count(), Sum("x", 0, 2)]},
        {"metrics": [Count(weight=2), Sum("x", 0, 1)]},
        {"keys": [0, 2]},
        {"where": "x > 0"},
        {"null_values": ["NA"]},
        {"noise": "gaussian"},
    ],
    ids=str,
)
def test_a_label_cannot_be_used_for_another_query(ledger, change):
    ask(ledger, "a", keys=[0, 1])
    assert ask(ledger, "a", keys=[1, 0]).replayed
    with pytest.raises(ParameterError, match="another query"):
        ask(ledger, "a", **{"keys": [0, 1]} | change)


@pytest.mark.parametrize(
    "options",
    [{}, {"noise": "laplace"}, {"max_groups": "auto", "noise": "laplace"}, {"max_groups": "auto"}],
    ids=str,
)
def test_exactly_twelve_twelfths_fit(ledger, options):
    for month in range(12):
        assert ask(ledger, str(month), share=Fraction(1, 12), **options).table.num_rows == 2
    with pytest.raises(BudgetExceeded):
        ask(ledger, "13", Unreadable(), share=Fraction(1, 12), **options)
    assert ask(ledger, "3", share=Fraction(1, 12), **options).replayed


@pytest.mark.parametrize("noise", ["laplace", "gaussian"])
@pytest.mark.parametrize("budget", [{"epsilon": 4, "delta": 1e-5}, {"share": 1}])
def test_the_whole_budget_fits_once(ledger, noise, budget):
    assert ask(ledger, "all", noise=noise, **budget).loss.epsilon(1e-5) <= 4


def test_a_ledger_without_delta_takes_public_keys_only(tmp_path):
    ledger = Ledger.create(tmp_path / "pure.db", epsilon=1)
    with pytest.raises(ParameterError, match="keys"):
        ask(ledger, "a", share=0.5)
    with pytest.raises(BudgetExceeded, match="keys"):
        ask(ledger, "a")
    ask(ledger, "a", share=0.5, keys=[0, 1])
    assert ledger.spent.epsilon == 0.5


def test_a_job_that_fails_or_only_rehearses_costs_nothing(ledger):
    with pytest.raises(DataError):
        ask(ledger, "a", DATA | {"x": ["ten"] * 3000})
    rehearsed = ask(ledger, "a", Unreadable(), dry_run=True)
    assert ledger.history() == []
    made = ask(ledger, "a")
    assert (made.loss, made.explanation) == (rehearsed.loss, rehearsed.explanation)


@pytest.mark.parametrize(
    ("wrong", "words"),
    [
        ({"label": None}, "needs a label"),
        ({"rng": dpfast.Generator.insecure_from_seed(1)}, "seeded"),
        ({"unit": "g"}, "protects the unit"),
        ({"derive": {"who": "x"}}, "protects the unit"),
        ({"unit_per": "g"}, "protects the unit"),
        ({"unit": dpfast.EACH_ROW}, "protects the unit"),
    ],
)
def test_misuse_is_refused_before_reading(ledger, wrong, words):
    ask(ledger, "a")
    with pytest.raises(ParameterError, match=words):
        ask(ledger, data=Unreadable(), **{"label": "b"} | wrong)


def test_the_slower_of_two_racing_jobs_gives_the_others_answer(ledger):
    compute, winners = pipeline.compute, []

    def overtaken(*arguments):
        with mock.patch.object(pipeline, "compute", compute):
            winners.append(ask(ledger, "a"))
        return compute(*arguments)

    with mock.patch.object(pipeline, "compute", overtaken):
        slower = ask(ledger, "a")
    assert (slower.replayed, slower.table, len(ledger.history())) == (True, winners[0].table, 1)


def test_the_text_of_a_query_never_changes(ledger):
    """A ledger from an earlier version must still recognise its questions."""
    ask(ledger, "a", metrics=[Count(), Quantile("x", 0, 1, 0.1, weight=2)], keys=[1, 0])
    assert ledger.history()[0].query == (
        "aggregate(unit='who', by=['g'], metrics=\"Count() + Quantile(weight=2, column='x', "
        'low=0.0, high=1.0, q=1/10)", max_groups=2, max_rows_per_group=1, epsilon=1, '
        "delta=1/1000000, keys='2 groups, 535c50c1d89f3afd67e614493751c86c')"
    )


def stored(content):
    return read_answer(StoredAnswer(Answer("release", content), "old", datetime.now(UTC)))


def test_the_first_stored_format_is_still_read():
    old = stored(FIXTURE.read_bytes())
    assert old.table.select(["g", "count"]).to_pydict() == {"g": [0, 1], "count": [1500, 1500]}
    assert (old.explanation.unit, old.loss.epsilon(1e-6)) == ("who", pytest.approx(1e6))
    assert old.rollup().table["sum_x"][0].as_py() == pytest.approx(3000)


def test_a_newer_or_damaged_answer_is_refused():
    content = FIXTURE.read_bytes()
    with pytest.raises(DataError, match="Upgrade"):
        stored(content.replace(b'{"version": 1', b'{"version": 99', 1))
    with pytest.raises(DataError, match="damaged"):
        stored(content[:-100])


def test_a_ledger_with_epsilon_left_but_no_rho_gets_laplace_noise(ledger):
    ledger.charge(dpfast.accounting.pure(epsilon=1))
    with pytest.raises(BudgetExceeded, match='noise="laplace"'):
        ask(ledger, "a", share=Fraction(1, 12), noise="gaussian")
    for groups in (50, "auto"):
        made = ask(ledger, f"{groups}", share=Fraction(1, 12), max_groups=groups, keys=range(99))
        assert "Laplace" in made.explanation.noise
    ledger.charge(dpfast.accounting.pure(epsilon=2.4))
    with pytest.raises(BudgetExceeded, match="Ask for less"):
        ask(ledger, "b", share=Fraction(1, 12), noise="gaussian")


@pytest.mark.parametrize(
    "change",
    [
        {"x": np.append(np.ones(2999), 0.5)},
        {"g": np.roll(DATA["g"], 1)},
        {name: np.append(column, column[:2]) for name, column in DATA.items()},
        {name: column[1:] for name, column in DATA.items()},
    ],
    ids=["a value", "keys", "repeated rows", "fewer rows"],
)
def test_a_label_is_refused_for_other_rows(ledger, change):
    first = ask(ledger, "a")
    with pytest.raises(DataError, match="other data"):
        ask(ledger, "a", DATA | change)
    assert (ledger.get("a").table, len(ledger.history())) == (first.table, 1)


def test_the_ledger_holds_no_path_and_moved_files_replay(ledger, tmp_path):
    path = tmp_path / "a-persons-name.csv"
    path.write_text("who,g,x\n1,1,1\n")
    ask(ledger, "a", path)
    assert ask(ledger, "a", path.rename(tmp_path / "moved.csv")).replayed
    assert b"persons-name" not in (tmp_path / "budget.db").read_bytes()


def test_an_input_without_rows_takes_neither_budget_nor_label(ledger, tmp_path):
    (tmp_path / "empty.csv").write_text("who,g,x\n")
    with pytest.raises(DataError, match="no rows"):
        ask(ledger, "a", tmp_path / "empty.csv")
    assert ledger.history() == []
    # Whether any row passes a filter, or has a unit, is private.
    assert ask(ledger, "a", where="x > 5").table.num_rows == 0


def test_an_id_in_a_filter_is_published_nowhere_but_still_tells_queries_apart(ledger, tmp_path):
    def without(who):
        return ask(ledger, "a", where="other != 0 and x > 0.25", derive={"other": f"who - {who}"})

    made = without(987654321)
    made.write(tmp_path / "out.parquet")
    assert "0.25" in str(made.explanation)
    assert "987654321" not in f"{made.explanation!r}{ledger.history()}"
    for path in tmp_path.iterdir():
        assert b"987654321" not in path.read_bytes()
    assert without(987654321).replayed
    with pytest.raises(ParameterError, match="another query"):
        without(987654322)


def test_a_renamed_unit_is_the_same_unit(ledger):
    ask(ledger, "a")
    assert not ask(ledger, "b", unit="person", derive={"person": "who"}).replayed


@pytest.mark.parametrize("label", ["gaussian", "laplace", "auto"])
def test_every_metric_comes_back_from_a_version_1_ledger(tmp_path, label):
    """Version 0.1.0 made the ledger, and wrote down what it answered."""
    ledger = Ledger(shutil.copy(FIXTURE.with_name("answers-v1.ledger"), tmp_path))
    then = json.loads(FIXTURE.with_name("answers-v1.json").read_text())[label]
    old = ledger.get(label)
    assert (old.table.to_pydict(), str(old.explanation)) == (then["table"], then["text"])
    totals = old.rollup("g").table.to_pydict()
    assert (totals["count"], totals["sum_x"]) == (then["totals"]["count"], then["totals"]["sum_x"])
    if label == "laplace":
        assert (totals, old.loss.rho) == (then["totals"], then["rho"])
    else:
        assert totals["count_noise_high"] == [np.inf, np.inf]  # Its groups were selected.
    with pytest.raises(DataError, match="new label"):
        ask(ledger, label)


def test_a_joined_tables_ids_are_hidden_and_its_rows_are_part_of_the_input(ledger):
    def joined(value):
        other = {"id": np.arange(3000), "y": np.full(3000, value)}
        join = dpfast.Join(other, on={"who": "id"}, prefix="b.")
        return ask(ledger, "a", join=[join], where="`b.id` != 987654321 and `b.y` > 0")

    assert "987654321" not in f"{joined(1).explanation!r}{ledger.history()}"
    assert joined(1).replayed
    with pytest.raises(DataError, match="other data"):
        joined(0)
    with pytest.raises(ParameterError, match="must be on the unit"):
        ask(ledger, "b", None, join=[dpfast.Join({"g": [1]}, on="g")], dry_run=True)
    with pytest.raises(ParameterError, match="private data itself"):
        ask(ledger, "b", join=[dpfast.Join(DATA, on="g", public=True)])


def test_the_second_stored_format_is_still_read():
    answer = Answer("job", FIXTURE.with_name("job-v2.bin").read_bytes())
    old = read_answer(StoredAnswer(answer, "old", datetime.now(UTC)))
    assert (list(old), old.explanation.unit) == (["total", "parts"], "who")
    assert old["parts"].table["withheld"].to_pylist() == [False, False, True]
    assert old["parts"].table["count"].to_pylist() == pytest.approx([1500, 1500, 1], abs=0.01)
    assert old["parts"].rollup().table["sum_x"][0].as_py() == pytest.approx(3001)


def test_a_ledger_tells_apart_dates_and_units_that_differ_in_hidden_values(tmp_path):
    data = {"who": ["a1", "b2"], "t": ["2025-12-30"] * 2}
    ledger = Ledger.create(tmp_path / "budget.db", epsilon=9, renew="year")

    def run(label, month, days=1, cut="a", **more):
        derive = {"d": f"add_days(t, {days})", "id": f"replace(who, '{cut}', 'x')"}
        options = {"unit": "id", "max_rows_per_group": 1, "epsilon": 1, "derive": derive}
        period = "month(d)", month
        return release(data, Count(), **options, period=period, ledger=ledger, label=label, **more)

    run("first", "2025-12")
    with pytest.raises(ParameterError, match="date"):
        run("later", "2026-02", days=40)
    with pytest.raises(ParameterError, match="unit"):
        run("other", "2025-12", cut="b")

    def joined(days):
        reading = {"derive": {"d": f"add_days(t, {days})"}}
        other = {"id": ["x1"], "t": ["2025-12-30"]}
        return run("joined", "2025-12", join=dpfast.Join(other, "id", prefix="b.", reading=reading))

    with pytest.raises(ParameterError, match="as the data does"):
        joined(40)
    joined(1)
    assert len(ledger.history()) == 2


def test_a_public_joins_filter_on_the_unit_shows_no_id(tmp_path):
    ledger = Ledger.create(tmp_path / "budget.db", epsilon=9)
    join = dpfast.Join({"id": [1]}, {"who": "id"}, public=True, reading={"where": "id != 4711"})
    options = {"unit": "who", "max_rows_per_group": 1, "epsilon": 1, "join": join}
    release({"who": [1, 2]}, Count(), **options, ledger=ledger, label="a")
    assert "4711" not in ledger.history()[0].query
