import bz2
import csv
import gzip
import io
import json
import zipfile
from unittest.mock import patch

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dpfast import DataError, ParameterError
from dpfast.tables.options import Columns
from dpfast.tables.readers import lines
from dpfast.tables.source import open_source
from tests.shared import shared_path
from tests.tables.reading import column, read, rows_of


def zipped(members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return file.getvalue()


CLEAN = "id,home town,spent\n007,Zoë’s,2.5\n7,NA,-3\n8,New York,NA\n"  # noqa: RUF001
ROWS = [("007", "Zoë’s", 2.5), ("7", "NA", -3), ("8", "New York", None)]  # noqa: RUF001
QUERY = ("id", ["home town"], ["spent"])
HEADER, BODY = CLEAN.split("\n", 1)
SAVED = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal comma": CLEAN.replace(",", ";").replace(".", ","),
    "excel hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "aligned": CLEAN.replace(",", "    "),
    "padded": CLEAN.replace(",", " , "),
    "padded quotes": CLEAN.replace(",New York,", ',  "New York" ,'),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.strip(),
    "dos end": CLEAN + "\x1a",
    "titles": 'Spent by home town\n"id,,\nid,,\n\n' + CLEAN,
    "blank rows": CLEAN.replace("\n", '\n\n,,\n  \n"","",""\n,\n'),
    "header case": f" ID ,Home  Town,SPENT\n{BODY}",
    "closing separators": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "right-aligned": "".join(
        "{:>5}  {:>9}  {:>5}\n".format(*line.split(",")) for line in CLEAN.splitlines()
    ),
    "zip": zipped({"a.csv": CLEAN, "__MACOSX/._a.csv": "\0", "folder/": ""}),
    "gzip": gzip.compress(CLEAN[:25].encode()) + gzip.compress(CLEAN[25:].encode()),
    "zstd": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    "bzip2": bz2.compress(CLEAN.encode()),
    "pzstd": b"P*M\x18\4\0\0\0\0\0\0\0" + pa.compress(CLEAN.encode(), "zstd", asbytes=True),
}


def gzipped(data):
    """Without the time, which would give each worker other test ids."""
    return gzip.compress(data, mtime=0)


@pytest.mark.parametrize("form", SAVED)
@pytest.mark.parametrize("block", [5, 1 << 22])
def test_every_way_of_saving_gives_the_same_rows(save, monkeypatch, form, block):
    monkeypatch.setattr(lines, "BLOCK_BYTES", block)
    assert read(save(SAVED[form]), *QUERY, threads=2) == ROWS


def test_flags_settle_what_a_file_cannot_say(save):
    path = save("id:town\n1:Łódź\n".encode("cp1250"))
    with pytest.raises(DataError, match="--separator"):
        read(path, "id", ["town"], encoding="cp1250")
    assert read(path, "id", ["town"], separator=":", encoding="cp1250") == [("1", "Łódź")]
    path = save(CLEAN.encode("utf-16-le"))
    with pytest.raises(DataError, match="--encoding"):
        read(path, *QUERY)
    assert read(path, *QUERY, encoding="utf-16-le") == ROWS
    assert column(save('a b\n1 "x y"\n'), by=["b"], separator="space") == ["x y"]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-32", "utf-16-be"])
@pytest.mark.parametrize("block", [5, 1 << 22])
def test_text_is_utf8_unless_its_encoding_is_named(save, monkeypatch, encoding, block):
    monkeypatch.setattr(lines, "BLOCK_BYTES", block)
    path = save(CLEAN.encode(encoding))
    for named in (None, "utf-8"):
        with pytest.raises(DataError, match="--encoding"):
            read(path, *QUERY, encoding=named)
    assert read(path, *QUERY, encoding=encoding) == ROWS


@pytest.mark.parametrize("end", [b"\xa3\xf3d\x9f\n1,x\n", b"\xc3"])
def test_bad_bytes_are_refused_far_into_a_file_and_in_any_column(save, monkeypatch, end):
    monkeypatch.setattr(lines, "BLOCK_BYTES", 1 << 20)
    with pytest.raises(DataError, match=r"line 3002 is not valid UTF-8.\n.*--encoding"):
        read(save(b"a,b\n" + (b"1," + b"x" * 1000 + b"\n") * 3000 + b"2," + end), "a")


def test_an_open_text_file_is_read_as_its_own_text():
    assert column(io.StringIO("a\nŁódź\n"), "a", encoding="cp1250") == ["Łódź"]
    with pytest.raises(DataError, match="--encoding"):
        read(io.TextIOWrapper(io.BytesIO(b"a\n\xa3\n"), "utf-8"), "a")


@pytest.mark.parametrize("text", ["a,b\n1,2\n,\n,4\n", "Title,\n\n,b\n0,2\n1,4", "a\n1\n\n2\n"])
def test_rows_are_counted_without_any_column(save, text):
    assert len(read(save(text))) == 2


def test_a_text_key_among_integers_changes_no_type(save):
    text = "key\n" + "".join(f"{key}\n" for key in range(10_000))
    keys = column(save(text), by=["key"])
    assert column(save(text + "abc\n"), by=["key"]) == [*keys, "abc"]
    assert keys[7] == "7"


@pytest.mark.parametrize("block", [7, 1 << 22])
@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("3,x,12 min", r'line 6: "12 min" in column "b" is not a number.\n.*--skip-bad-values'),
        ("3,x", "line 6 has 2 cell"),
        ("3,x,1,5", "line 6 has 4 cell"),
        ('3,x,"1', "line 6: a quote opens"),
        ('3,"x,1\n4,"y",2', "line 6: a quote opens"),
    ],
)
def test_an_error_names_its_line(save, monkeypatch, block, row, message):
    monkeypatch.setattr(lines, "BLOCK_BYTES", block)
    path = save(f'title\r\na,note,b\r\n1,"two\r\nlines",2\r\n\r\n{row}\r\n5,z,6\r\n')
    with pytest.raises(DataError, match="data.csv, " + message):
        read(path, "a", numbers=["b"], where="a != '1'", threads=2)


@pytest.mark.parametrize("rows", ["1,x,\n2,x,y,\n", "2,x,y,\n1,x,\n"])
def test_a_shifted_row_is_refused_even_if_it_ends_empty(save, rows):
    with pytest.raises(DataError, match="has 4 cell"):
        read(save("a,b,c\n" + rows), "a", ["c"])


def test_the_limit_on_a_line_is_exact(save):
    longest = "x" * (1 << 20)
    assert column(save(f"a\n{longest}\n"), "a") == [longest]
    for text, line in ((f"a\n1\n{longest}x\n", 3), (longest * 3, 1)):
        with pytest.raises(DataError, match=f"line {line} is longer than the limit of 1,048,576"):
            read(save(text), "a")
    with pytest.raises(DataError, match=r"line 2.* 1,048,576 bytes"):
        read(save(f'a,b\n1,"{longest[9:]}\n{longest[9:]}"\n'), "a")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("\n\n", "no header"),
        ("Title\nid,town,spend\n", 'no column "spent". Did you mean "spend"'),
        ("id,spent,spent\n", '2 columns named "spent"'),
        (gzipped(CLEAN.encode())[:-12], "Cannot read"),
        (gzipped(b"PAR1\x15"), "Unpack it"),
        (CLEAN + CLEAN, "line 5 repeats the header"),
        (CLEAN.encode("utf-8-sig") * 2, "line 5 repeats the header"),
        (b"PAR1\x15 cut short", "Cannot read"),
        (b"PK\x03\x04 cut short", "as a zip file or a workbook"),
        (zipped({"a.csv": CLEAN, "b.csv": CLEAN}), "zip file that holds 2 files, not a workbook"),
        (zipped({"a.parquet": b"PAR1\x15"}), "zip.*Unpack it"),
        (zipped({"mimetype": "ods"}), "not an .xlsx workbook"),
        (b"\xd0\xcf\x11\xe0", "Save it as .xlsx"),
    ],
)
def test_a_bad_file_says_why(save, content, message):
    with pytest.raises(DataError, match=message):
        read(save(content), "id", numbers=["spent"])


CELLS = st.text('ab,;" \n\ré\ufeff', max_size=5)


@given(st.lists(st.tuples(CELLS, CELLS), max_size=6), st.sampled_from(",;\t"), st.integers(4, 40))
def test_what_the_csv_module_writes_is_read_back(save, rows, separator, block):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([("n", "a", "b"), *((1, *r) for r in rows)])
    try:
        with patch.object(lines, "BLOCK_BYTES", block):
            found = read(save(text.getvalue()), by=["a", "b"])
    except DataError as error:
        found = str(error)
    if "look like rows" in found:
        assert any(separator in cell for row in rows for cell in row)
        return
    assert found == [tuple(cell.strip() or None for cell in row) for row in rows]


def test_a_clean_file_is_parsed_by_arrow_alone(save, monkeypatch):
    monkeypatch.delattr("dpfast.tables.readers.formats.csv._Parser._tidied")
    path = save('a,b\r\n"cake, ",NA\r\n\r\n5" disk,1\r\n,NA\r\n')
    assert read(path, "a", numbers=["b"]) == [("cake,", None), ('5" disk', 1), (None, None)]


def test_csv_spectrum():
    paths = sorted(shared_path("data/csv-spectrum").glob("*.csv"))
    assert len(paths) == 8
    for path in paths:
        expected = json.loads(path.with_suffix(".json").read_text("utf-8"))
        rows = [tuple(cell or None for cell in row.values()) for row in expected]
        assert read(path, by=list(expected[0])) == rows


@pytest.mark.parametrize(
    ("name", "unit", "key", "number"),
    [
        ("flights.csv.gz", "tailnum", "dest", "dep_delay"),
        ("adult.csv.gz", "fnlwgt", "workclass", "age"),
        ("restaurant-week.csv", "VisitorId", "Time entered", "Time spent (minutes)"),
        ("online-retail", "CustomerID", "Description", "UnitPrice"),
    ],
)
def test_real_files_agree_with_the_csv_module(name, unit, key, number):
    path = shared_path(f"data/{name}")
    expected = []
    for file in sorted(path.iterdir()) if path.is_dir() else [path]:
        with (gzip.open if file.suffix == ".gz" else open)(file, "rt", newline="") as text:
            for row in csv.DictReader(text):
                value = None if row[number] == "NA" else float(row[number])
                person = None if row[unit] in ("", "NA") else row[unit]
                expected.append((person, row[key].strip() or None, value))
    assert read(path, unit, [key], [number], threads=2) == expected


@pytest.mark.parametrize("block", [5, 1 << 22])
def test_stray_quotes_in_tsv_cannot_swallow_other_rows(save, monkeypatch, block):
    monkeypatch.setattr(lines, "BLOCK_BYTES", block)
    with pytest.raises(DataError, match="line 2: a quote opens"):
        read(save('id\tnote\n1\t"hello\n2\tx\n1\t5 ft 3"\n'), "id")
    assert read(save('a\tb\n"x\ty"\t"x\ny"\n'), by=["a", "b"]) == [("x\ty", "x\ny")]


@pytest.mark.parametrize("encoding", ["iso-2022-jp", "hz", "unicode_escape"])
def test_an_encoding_whose_state_outlives_a_row_is_refused(save, encoding):
    with pytest.raises(ParameterError, match="UTF-8"):
        read(save(CLEAN), *QUERY, encoding=encoding)


def test_a_header_that_looks_like_a_title_says_so(save):
    with pytest.raises(DataError, match='only separators after "id"'):
        read(save("id,\n1,\n"), "id")


@pytest.mark.parametrize("block", [64, 1 << 22])
@pytest.mark.parametrize(
    ("header", "first", "row", "last"),
    [
        ("id,size", '0,"big', "1,small", '1001,15"'),
        ("id;size", '0;"big', '1;""', '1001;15"'),
        ("id,size", '0,"big, or not', "1,small\r\n", '0,a, b"'),
        ("id,size,x", '0,"big,1', "1,small,2", '1001,15",3'),
        ("id,size", '0,"big', "1,small,", '1001,15"'),
        ("id", '"0', "1", '1001"'),
    ],
)
@pytest.mark.parametrize("rows", [1, 1000])
def test_two_stray_quotes_cannot_erase_rows(
    save, monkeypatch, block, header, first, row, last, rows
):
    monkeypatch.setattr(lines, "BLOCK_BYTES", block * rows)
    with pytest.raises(DataError, match=r"line 2: a quote opens.*look like rows"):
        read(save("\n".join([header, first, *[row] * rows, last])), "id")


@pytest.mark.parametrize(
    "address", ["1 Main St\nTown", "Flat 2, 1 Main St\nTown", "1 Main St\nTown, IL\nUSA"]
)
def test_an_address_with_line_breaks_is_one_cell(save, address):
    assert read(save(f'id,address\n1,"{address}"\n'), "id", ["address"]) == [("1", address)]


@pytest.mark.parametrize("block", [5, 1 << 22])
@pytest.mark.parametrize(
    "end",
    [
        "Total,,9",
        "TOTAL:,x,9\n\n,,\n",
        '"Grand Total",x,9\n',
        ",Totals,9\n",
        "Total sales,,9\n",
        "Total,x,9\nSource: our shop,,\n",
        "Total,,9\nAverage,,3\n",
    ],
)
def test_a_row_of_totals_is_refused(save, monkeypatch, block, end):
    monkeypatch.setattr(lines, "BLOCK_BYTES", block)
    path = save("id,g,x\n1,a,4\n2,b,5\n" + end)
    with pytest.raises(DataError, match=r"line 4 looks like a row of totals.*\n.*--where"):
        read(path, "id", numbers=["x"])
    assert column(path, numbers=["x"], where="id in ('1', '2')") == [4, 5]


def test_totals_are_found_above_many_blank_rows(save, monkeypatch):
    monkeypatch.setattr(lines, "BLOCK_BYTES", 1 << 15)
    with pytest.raises(DataError, match="line 3 looks like a row of totals"):
        read(save("id,x\n1,4\nTotal,4\n" + ",\n" * 30_000), "id")


@pytest.mark.parametrize(
    "rows", ["Total,a\nShell,b", "TotalEnergies,", "Total Recall,a", "a,Total"]
)
def test_a_name_that_only_resembles_a_total_is_read(save, rows):
    assert len(read(save(f"id,g\n{rows}\n"), "id")) == rows.count("\n") + 1


@pytest.mark.parametrize("separator", [",", ";", "\t", "|"])
def test_with_names_every_line_is_a_row(save, separator):
    path = save("\n" + BODY.replace(",", separator))
    assert read(path, *QUERY, names=["id", "Home town", "spent"]) == ROWS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,5;2\n", "several of the usual separators"),
        ("1,2,3\n", "none of the usual separators"),
        ("1,2\n1,2,3\n", r"line 2 has 3 cell\(s\), but --names"),
        ("A,b\n1,2\n", "has a header"),
        ("b,a\n1,2\n", "has a header"),
    ],
)
def test_names_that_do_not_fit_are_refused(save, text, message):
    with pytest.raises(DataError, match=message):
        read(save(text), "a", names=["a", "b"])


@pytest.mark.parametrize("gap", [1, 2])
@pytest.mark.parametrize("sides", [">>>", "<<<", "<<>"])
def test_aligned_columns_may_have_spaces_and_empty_cells(save, gap, sides):
    rows = [("1", "Rio de Janeiro", "5"), ("12345", "Bonn", "1234567"), ("7", "", "1")]
    widths = [f"{side}{width}" for side, width in zip(sides, (5, 14, 7), strict=True)]
    table = [("id", "town", "x"), ("--", "----", "-"), *rows]
    text = "".join((" " * gap).join(map(format, row, widths)) + "\n" for row in table)
    assert read(save(text), "id", ["town", "x"]) == [tuple(c or None for c in row) for row in rows]


def test_an_index_without_a_name_is_not_taken_into_the_first_column(save):
    with pytest.raises(DataError, match="has 3 cell"):
        read(save("    id  x\n0    7  1\n1  123  2\n"), "id", ["x"])


def test_a_quoted_empty_cell_in_the_only_column_is_a_row(save):
    assert column(save('a\nx\n""\n\ny\n'), by=["a"]) == ["x", None, "y"]


@pytest.mark.parametrize("block", [4, 5, 1 << 22])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("text", ['a\nx\n""\n\ny\n', 'a,b\nx,1\n,\n\n"",""\ny,1'])
def test_empty_rows_are_kept_on_request(save, monkeypatch, block, newline, text):
    monkeypatch.setattr(lines, "BLOCK_BYTES", block)
    with open_source(
        save(text.replace("\n", newline)), Columns(keys=("a",), keep_empty_rows=True)
    ) as source:
        assert rows_of(source) == [("x",), (None,), (None,), ("y",)]


@pytest.mark.parametrize(
    "row", ["Subtotal,x,9", "Sum,,9", "Sum,2,9", "Total sales,2,9", ",a Total,9", "TOTAL:,,9"]
)
@pytest.mark.parametrize("rest", ["", "3,b,1\n" * 9])
def test_a_subtotal_is_refused_wherever_it_is(save, row, rest):
    path = save(f"id,g,x\n1,a,4\n2,a,5\n{row}\n{rest}")
    with pytest.raises(DataError, match="line 4 looks like a row of totals"):
        read(path, numbers=["x"])
    assert column(path, numbers=["x"], where="id in ('1', '2')") == [4, 5]


def test_a_brand_called_total_is_read(save):
    assert len(read(save("id,x\n" + "Shell,1\nTotal,2\nAll,3\nBP,4\n" * 3), "id")) == 12
