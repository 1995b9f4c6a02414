from datetime import date

import pytest

from dpfast import Count, DataError, Ledger, ParameterError, accounting, aggregate
from dpfast.ledger_store import spending
from dpfast.ledger_store.entries import ChargeRequest
from dpfast.ledger_store.periods import Period

LOSS = accounting.pure(epsilon=0.1)


def by_unit(value):
    full = f"replace(id, '{value}', 'x')"
    return ChargeRequest(LOSS, "q", unit="replace(id, '...', '...')", full_unit=full)


def by_date(value):
    period = Period.parse("in_zone(t, '...')", "2024-01", f"in_zone(t, '{value}')")
    return ChargeRequest(LOSS, "q", period=period)


@pytest.mark.parametrize(("asked", "renew"), [(by_unit, None), (by_date, "month")])
@pytest.mark.parametrize("use", [spending.check, spending.record])
def test_formulas_that_differ_in_a_hidden_value_do_not_share_a_ledger(tmp_path, asked, renew, use):
    ledger = Ledger.create(tmp_path / "b.db", epsilon=1, renew=renew)
    spending.check(ledger, asked("UTC"))
    for _ in range(2):
        spending.record(ledger, asked("Asia/Tokyo"))
    with pytest.raises(ParameterError, match="other values"):
        use(ledger, asked("UTC"))
    assert not any(b"Tokyo" in path.read_bytes() for path in tmp_path.iterdir())
    (tmp_path / "b.db.digests").unlink()
    with pytest.raises(DataError, match="Restore"):
        use(ledger, asked("UTC"))
    assert len(ledger.history()) == 2


def test_a_release_cannot_move_rows_to_another_span_by_its_formula(tmp_path):
    ledger = Ledger.create(tmp_path / "b.db", epsilon=1, renew="month")

    def release(days, month):
        aggregate(
            {"id": [1, 2], "sold": [date(2024, 1, 5)] * 2},
            unit="id",
            metrics=[Count()],
            max_rows_per_group=1,
            derive={"due": f"add_days(sold, {days})"},
            period=("month(due)", month),
            epsilon=1,
            ledger=ledger,
            label=month,
        )

    release(1, "2024-01")
    with pytest.raises(ParameterError, match="date"):
        release(40, "2024-02")
    assert list(ledger.spans) == ["2024-01"]
