import csv
import gzip
import io
import zipfile
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

import market_sim as ms
from market_sim.tables import TableFormat, read_table, write_csv

CLEAN = "id,cost,âge\n007,1200.5,1\nZoé,2.25,-3e2\n"


def zipped(content):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("bids.csv", content)
        archive.writestr("__MACOSX/._bids.csv", "")
    return buffer.getvalue()


def frame_as(method, **options):
    frame = pd.DataFrame({"id": ["007", "Zoé"], "cost": [1200.5, 2.25], "âge": [1, -300]})
    getattr(frame, method)(buffer := io.BytesIO(), index=False, **options)
    return buffer.getvalue()


def titled_workbook():
    rows = [
        ["Bids", "", ""],
        [""] * 3,
        ["id", "cost", "âge"],
        ["007", 1200.5, 1],
        ["Zoé", 2.25, -300],
    ]
    pd.DataFrame(rows).to_excel(buffer := io.BytesIO(), index=False, header=False)
    return buffer.getvalue()


def contents(tmp_path, name, content, **format):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    table = read_table(tmp_path / name, TableFormat(**format))
    numbers = table.matrix([table.column("cost"), table.column("âge")]).tolist()
    return table.labels(table.column("id")).tolist(), numbers


EXPECTED = (["007", "Zoé"], [[1200.5, 1], [2.25, -300]])
SAME = {
    "clean.csv": CLEAN,
    "semicolons.csv": CLEAN.replace(",", ";"),
    "tabs.txt": CLEAN.replace(",", "\t"),
    "bom.csv": "\ufeff" + CLEAN,
    "crlf.csv": CLEAN.replace("\n", "\r\n"),
    "empty rows.csv": "\n,,\n" + CLEAN.replace("\n", "\n\n,,\n"),
    "headers.csv": CLEAN.replace("id,cost,âge", ' ID , "Cost",A\u0302GE '),
    "trailing separators.csv": CLEAN.replace("\n", ",\n"),
    "trailing in data only.csv": CLEAN.replace("1\n", "1,\n").replace("e2\n", "e2,\n"),
    "decomposed accents.csv": CLEAN.replace("é", "e\u0301"),
    "saved index.csv": ",id,cost,âge\n0,007,1200.5,1\n1,Zoé,2.25,-3e2\n",
    "title.csv": "Bids, March\n\n" + CLEAN.replace("\n", ",x,y\n"),
    "padded title.csv": "Bids,,\n" + CLEAN,
    "title over two lines.csv": '"Bids\nMay"\n' + CLEAN,
    "export details.csv": "Exported,2024-03-01\nRows,2\n" + CLEAN,
    "long preamble.csv": "# a remark\n" * 12 + CLEAN,
    "group names.csv": "Person,,Data\n" + CLEAN,
    "sep line.csv": "\ufeffsep=:\r\n" + CLEAN.replace(",", ":"),
    "decimal commas.csv": CLEAN.replace(",", ";").replace(".", ","),
    "dollars.csv": CLEAN.replace("1200.5", '"$1,200.5"'),
    "qualtrics.csv": CLEAN.replace(
        "âge\n",
        'âge\nName,"Your price,\nplease",Age\n' + ",".join(['"{""ImportId"":""Q""}"'] * 3) + "\n",
    ),
    "plain text.dta": CLEAN,
    "titled.xlsx": titled_workbook(),
    "packed.csv.gz": gzip.compress(CLEAN.encode()),
    "packed.zip": zipped(CLEAN),
    "book.xlsx": frame_as("to_excel", startrow=1, startcol=1),
    "table.parquet": frame_as("to_parquet"),
}


@pytest.mark.parametrize("name", SAME)
def test_ordinary_files_read_like_the_clean_one(name, tmp_path):
    assert contents(tmp_path, name, SAME[name]) == EXPECTED


@pytest.mark.parametrize(
    ("content", "message", "setting"),
    [
        (
            CLEAN.replace("1200.5", '"1200,5"').replace("2.25", '"2,25"'),
            'row 2.*decimal = ","',
            {"decimal": ","},
        ),
        ("Bids,,,\n" + CLEAN.replace("\n", ",2024\n"), "title.*skip_rows = 1", {"skip_rows": 1}),
        ("Bids,March,2024\n" + CLEAN, "row 2 is the header.*skip_rows = 1", {"skip_rows": 1}),
        (CLEAN.partition("\n")[2], "no header", {"header": ["id", "cost", "âge"]}),
        (CLEAN.encode("cp1252"), "--encoding cp1252", {"encoding": "cp1252"}),
        (CLEAN.encode("utf-16"), r"--encoding utf-16\)", {"encoding": "utf-16"}),
        (CLEAN.replace("2.25", "2.25 kr"), 'row 3.*currency = "kr"', {"currency": "kr"}),
    ],
)
def test_ambiguous_files_name_the_setting_that_mends_them(content, message, setting, tmp_path):
    with pytest.raises(ms.InputError, match=message):
        contents(tmp_path, "bids.csv", content)
    assert contents(tmp_path, "bids.csv", content, **setting) == EXPECTED


@pytest.mark.parametrize(
    ("name", "content", "setting", "message"),
    [
        ("a.csv", CLEAN.replace("2.25", "?"), {}, r"row 3, column 'cost'.*missing = \[\"\?\"\]"),
        ("a.csv", CLEAN.replace("2.25", "NA"), {"missing": ["NA"]}, "row 3.*no value"),
        ("a.csv", CLEAN.replace("2.25", "2,25"), {}, "row 3 has 4 cells"),
        ("a.csv", CLEAN.replace("1200.5", "1,2,5"), {}, "row 2 has 5 cells"),
        ("a.csv", CLEAN.replace("2.25", '"2,25"'), {"thousands": ","}, "'2,25' is not a number"),
        ("a.csv", CLEAN, {"decimal": ","}, "'1200.5' is not a number"),
        ("a.csv", CLEAN.replace("2.25", "1e999"), {}, "too large"),
        ("a.csv", CLEAN.replace("id", "cost"), {}, "two columns"),
        ("a.csv", CLEAN + "Total,1202.75,-299", {}, "row 4 looks like a total"),
        ("a.csv", "id,cost,âge,\na,1,200,3\n", {}, "row 2 has a cell in a column with no name"),
        ("a.csv", CLEAN.replace("007", '"7').replace("Zoé", '"Z'), {}, "stray quote"),
        ("a.csv", CLEAN + "Total,1202.75,-299\nSource: us", {}, "row 4 looks like a total"),
        ("a.csv", CLEAN.replace("Zoé", '"Z'), {}, "row 3 has a quote that never closes"),
        ("a.csv", "Bids\n" + CLEAN.replace("2.25", "1,2,5"), {}, "row 4 has 5 cells"),
        ("a.csv", "Bids\n" + CLEAN, {"skip_rows": 0}, "row 1 looks like a title"),
        ("a.csv", "Bids\n" + CLEAN.partition("\n")[2], {}, "add a header"),
        ("a.csv", CLEAN.replace("2.25", "2\x0025"), {}, "row 3.*NUL"),
        ("a.csv", CLEAN.replace("2.25", "2.2\0"), {}, "row 3.*NUL"),
        ("a.csv", CLEAN.replace("Zoé", "Zoé\0\0"), {}, "row 3.*NUL"),
        pytest.param(
            "a.csv", "id,cost\n" + "a,1\n" * 99_998 + "\0", {}, "row 100000 .*NUL", id="late"
        ),
        ("a.csv", "id,cost\na,1\n".encode("utf-16-le"), {}, "utf-16-le"),
        ("a.dta", "\0" + CLEAN, {}, "cannot be read as a Stata file"),
        ("a.csv", "", {}, "empty"),
        ("a.zip", CLEAN, {}, "cannot be read"),
        ("a.xlsx", CLEAN, {}, "cannot be read"),
        ("a.parquet", CLEAN, {}, "cannot be read"),
    ],
)
def test_bad_files_name_the_place(name, content, setting, message, tmp_path):
    with pytest.raises(ms.InputError, match=f"{name}.*{message}"):
        contents(tmp_path, name, content, **setting)


def test_dates_are_text_but_oddly_written_numbers_are_not(tmp_path):
    (tmp_path / "a.csv").write_text("a;b;c;d;e\n2024-03-01;1.3.2024;1/3/24;$1,200;1.200.000\n")
    table = read_table(tmp_path / "a.csv")
    assert table.features(None, []) == ["d", "e"]


@pytest.mark.parametrize("skip_rows", [1, 2])
def test_a_title_over_two_lines_costs_no_row(skip_rows, tmp_path):
    title, rows = '"Bids\nMay",,\n', CLEAN.partition("\n")[2]
    assert contents(tmp_path, "a.csv", title + CLEAN, skip_rows=skip_rows) == EXPECTED
    named = {"skip_rows": skip_rows, "header": ["id", "cost", "âge"]}
    assert contents(tmp_path, "a.csv", title + rows, **named) == EXPECTED


@pytest.mark.parametrize(
    ("name", "notice"),
    [
        ("title.csv", "took row 3 as the header"),
        ("titled.xlsx", "took row 3 as the header"),
        ("sep line.csv", "sep= line"),
        ("decimal commas.csv", "in 'cost', read ',' as the decimal mark"),
        ("dollars.csv", "read ',' as grouping thousands and '$' as a currency sign"),
        ("qualtrics.csv", "skipped row 2 and row 3"),
    ],
)
def test_what_was_assumed_takes_one_line(name, notice, tmp_path, caplog):
    contents(tmp_path, name, SAME[name])
    assert [notice in message for message in caplog.messages] == [True]


def test_a_qualtrics_workbook_has_one_extra_row(tmp_path):
    frame = pd.DataFrame({"ResponseId": ["Response ID", "R_1"], "Q1": ["Your price?", 5]})
    frame.to_excel(tmp_path / "a.xlsx", index=False)
    assert read_table(tmp_path / "a.xlsx").numbers("Q1").tolist() == [5]


@pytest.mark.parametrize(
    ("name", "setting"),
    [
        ("table.parquet", {"skip_rows": 1}),
        ("book.xlsx", {"encoding": "cp1252"}),
        ("clean.csv", {"sheet": "Bids"}),
    ],
)
def test_a_setting_that_does_not_apply_is_refused(name, setting, tmp_path):
    with pytest.raises(ms.InputError, match=f"{name}: {min(setting)} .* has no effect"):
        contents(tmp_path, name, SAME[name], **setting)


def written(*frames):
    write_csv(frames, file := io.StringIO())
    return file.getvalue()


def test_formulas_stay_text():
    frame = pd.DataFrame({"=name": ["=1+1", "@a", "-07", "+4420", "ok", None], "n": [-1.5] * 6})
    cells = ["'=1+1", "'@a", "'-07", "'+4420", "ok", "", "'=1+1"]
    assert written(frame, frame[:1]) == "'=name,n\n" + "".join(f"{c},-1.5\n" for c in cells)


def test_numbers_among_text_stay_numbers():
    frame = pd.DataFrame({"a": [-2, "-2", Decimal("-1.50"), np.nan], "b": 1})
    assert written(frame).split() == ["a,b", "-2,1", "'-2,1", "-1.50,1", ",1"]


def test_line_breaks_stay_inside_their_cells():
    ids = ["a\r=2+2", 'b"\r\nc', "d\ne"]
    text = written(pd.DataFrame({"id": ids, "n": 1}))
    assert [row[0] for row in csv.reader(io.StringIO(text, newline=""))] == ["id", *ids]


def test_settings_mean_the_same_in_every_format(tmp_path):
    frame = pd.DataFrame({"id": ["a", "b"], "cost": [-999, 2.125]})
    frame.set_index("id", drop=False).to_parquet(tmp_path / "a.parquet")
    frame.assign(cost=["-999", 2.125]).to_excel(tmp_path / "a.xlsx", index=False)
    (tmp_path / "a.csv").write_text("a;-999\nb;2,125\n".replace("-999", "-999,0"))
    marks = {"decimal": ",", "thousands": ".", "missing": ["-999", "-999,0"]}
    for name, more in (("a.parquet", {}), ("a.xlsx", {}), ("a.csv", {"header": ["id", "cost"]})):
        table = read_table(tmp_path / name, TableFormat(**marks, **more))
        assert table.numbers("cost", None) == pytest.approx([np.nan, 2.125], nan_ok=True)
