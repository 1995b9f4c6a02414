import pytest

from dpfast import DataError
from dpfast.tables.readers import inputs, lines
from tests.tables.reading import read
from tests.tables.test_folders import write


def test_subtotals_are_found_in_a_large_file(save, monkeypatch):
    monkeypatch.setattr(inputs, "LARGE_BYTES", 0)
    monkeypatch.setattr(lines, "BLOCK_BYTES", 1 << 16)
    group = "1,a,4\n" * 500
    with pytest.raises(DataError, match="line 502 looks like a row of totals"):
        read(save("id,g,x\n" + f"{group}Subtotal,,2000\n" * 50 + group), "id")


def visits(ids):
    return "u,x\n" + "".join(f"{i},{i % 7}\n" for i in ids)


@pytest.mark.parametrize(
    "names",
    [
        *(("v.csv", name) for name in ["v2.csv", "v.csv.1", "v - Copie.csv", "v_new.csv.gz"]),
        ("v.csv", "archive/v.csv"),
        ("sales_v1.csv", "sales_v2.csv"),
    ],
)
def test_a_changed_copy_is_refused_and_a_sequel_is_read(tmp_path, names):
    write(tmp_path, {names[0]: visits(range(50)), names[1]: visits([99, *range(3, 60)])})
    with pytest.raises(DataError, match="looks like a copy"):
        read(tmp_path, "u")
    assert len(read([tmp_path / name for name in names], "u")) == 108
    write(tmp_path, {names[1]: visits(range(50, 100))})
    assert len(read(tmp_path, "u")) == 100


@pytest.mark.parametrize("names", [("day1.csv", "day10.csv"), ("may/v.csv", "june/v.csv")])
def test_each_period_may_list_the_same_people(tmp_path, names):
    write(tmp_path, {names[0]: visits(range(50)), names[1]: visits(range(51))})
    assert len(read(tmp_path, "u")) == 101
