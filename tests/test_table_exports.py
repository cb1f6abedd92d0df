"""Files as statistical packages, spreadsheets and survey platforms save them."""

from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest

import market_sim as ms
from market_sim.field.means import Columns, read_aggregates
from market_sim.tables import TableFormat, from_frame, read_table


@pytest.fixture
def text(tmp_path):
    def read(content, **format):
        (tmp_path / "a.csv").write_text(content, encoding="utf-8")
        return read_table(tmp_path / "a.csv", TableFormat(**format))

    return read


@pytest.fixture(params=["a.dta", "a.sav"])
def labelled(request, tmp_path):
    """A Stata or SPSS file whose column x has these values and labels."""

    def read(values, labels, **format):
        frame = pd.DataFrame({"id": np.arange(7.0, 7 + len(values)), "x": values})
        path = tmp_path / request.param
        if path.suffix == ".dta":
            frame.to_stata(path, write_index=False, value_labels={"x": labels})
        else:
            pyreadstat.write_sav(frame, str(path), variable_value_labels={"x": labels})
        return read_table(path, TableFormat(**format))

    return read


def test_values_that_all_have_labels_are_those_labels(labelled):
    table = labelled([1, 2, 3, np.nan], {1: "nurse", 2: "other", 3: "other"})
    assert table.text("x").tolist() == ["nurse", "other", "other", ""]
    assert table.labels("id").tolist() == ["7", "8", "9", "10"]


@pytest.mark.parametrize(
    ("values", "labels"),
    [([1, 2, 5], {1: "least", 5: "most"}), ([30, 45, 99], {99: "99 or older"})],
)
def test_a_number_with_some_labels_is_a_number(values, labels, labelled):
    assert labelled(values, labels).numbers("x").tolist() == values


@pytest.mark.parametrize(("code", "label"), [(-9, "k. A."), (999, "?"), (8, "Don't know")])
def test_a_labelled_code_for_no_answer_is_never_a_quantity(code, label, labelled):
    ages = [30, 45, code], {code: label}
    with pytest.raises(ms.InputError, match=f"row 3.*--missing {code}"):
        labelled(*ages).numbers("x")
    for mark in (str(code), label):
        found = labelled(*ages, missing=[mark]).numbers("x", None)
        assert found == pytest.approx([30, 45, np.nan], nan_ok=True)


def test_missing_matches_a_category_by_its_code(labelled, caplog):
    table = labelled([1, 2, -9], {1: "yes", 2: "no", -9: "Refused"}, missing=["-9"])
    assert table.text("x").tolist() == ["yes", "no", ""] and not caplog.messages


def test_money_is_the_decimal_that_was_typed(text, tmp_path):
    single = pd.DataFrame({"x": np.float32([4.3, 0.125, 1.1])})
    single.to_stata(tmp_path / "a.dta", write_index=False)
    tables = [
        read_table(tmp_path / "a.dta"),
        from_frame(single, "single"),
        from_frame(single.astype(float), "widened"),
        text("x\n4.3000002\n0.125\n1.1000000000000001\n"),
    ]
    assert [table.amounts("x").tolist() for table in tables] == [[4.3, 0.125, 1.1]] * 4
    assert tables[0].numbers("x").tolist() == tables[1].numbers("x").tolist() == [4.3, 0.125, 1.1]
    assert text("x\n4.30001\n").amounts("x").tolist() == [4.30001]


@pytest.fixture
def workbook(tmp_path):
    def read(states, active=0, **format):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for place, state in enumerate(states):
            sheet = book.create_sheet(f"${place} bids")
            if state != "empty":
                sheet.sheet_state = state
                sheet.append(["x", "z", None])
                sheet.append([place, 1, 99])  # the last is a jotting under no name
        book.active = active
        book.save(tmp_path / "a.xlsx")
        return read_table(tmp_path / "a.xlsx", TableFormat(**format)).numbers("x").tolist()

    return read


def test_a_hidden_sheet_is_read_only_when_asked_for(workbook):
    assert workbook(["hidden", "veryHidden", "empty", "visible"], active=3) == [3]
    assert workbook(["visible", "hidden"], sheet="$1 bids") == [1]
    with pytest.raises(ms.InputError, match="no visible sheet has rows"):
        workbook(["empty", "hidden"])


def test_a_workbook_that_opens_at_a_later_sheet_is_ambiguous(workbook):
    assert workbook(["visible"] * 2) == [0]
    with pytest.raises(ms.InputError, match=r"--sheet '\$1 bids'"):
        workbook(["visible"] * 2, active=1)


@pytest.mark.parametrize("separator", ["\t", ";"])
def test_ticked_boxes_are_not_decimals_beside_numbers_with_points(separator, text):
    table = text("cost|boxes\n1.25|1\n2.5|1,3\n".replace("|", separator))
    with pytest.raises(ms.InputError, match="row 3.*'1,3' is ambiguous.*categorical"):
        table.numbers("boxes")


@pytest.mark.parametrize(
    "content", ['n,y\n"1,251",2\n80,3\n', "n;y\n1.251;2,5\n80;3\n", "n\ty\n1,251\t2.5\n80\t3\n"]
)
def test_a_count_with_grouped_thousands_is_not_ambiguous(content, text):
    assert text(content).with_counts("n").amounts("n").tolist() == [1251, 80]


@pytest.mark.parametrize(
    "content",
    [
        "x,Q7,Q7\n1,yes,tea\n2,no,milk\n",
        "x,x\n1,1\n2,2\n",
        "x,,z\n1,5,3\n2,,4\n",
        "x,z,\n1,3,call first\n2,4,\n",
        f"x,note\n1,{'long ' * 40_000}\n2,\n",
        'x,note,z\n1,"12 High St\nLeeds, UK",3\n2,,4\n',
    ],
    ids=["repeated", "copied", "unnamed", "remark", "long", "address"],
)
def test_an_unused_column_cannot_stop_the_file(content, text):
    table = text(content)
    assert table.numbers(*table.features(["x"], [])).tolist() == [1, 2]


def test_a_repeated_name_is_refused_as_a_feature(text):
    with pytest.raises(ms.InputError, match="two columns are named 'Q7'"):
        text("x,Q7,Q7\n1,2,3\n").features(None, [])


@pytest.mark.parametrize("notes", [['"said maybe', "ok", 'height 6"'], ['"', '"', "ok"]])
@pytest.mark.parametrize("layout", ["{0},{1},1", "{0},1,{1}"])
def test_stray_quotes_that_swallow_rows_are_refused(notes, layout, text):
    lines = [layout.format(f"p{n}", note) for n, note in enumerate(["fine", *notes])]
    with pytest.raises(ms.InputError, match="a.csv: row 3 has a stray quote"):
        text("\n".join(["id,a,b", *lines]))


def test_a_very_wide_table_is_refused(text):
    with pytest.raises(ms.InputError, match="100,000 columns is above the limit of 20,000"):
        text("\n".join([",".join(f"c{n}" for n in range(100_000)), ",".join("1" * 100_000)]))


@pytest.mark.parametrize(
    ("statuses", "finished"),
    [
        (["Survey Preview", "IP Address", "Spam", "Offline"], ["True", "FALSE"]),
        (["1", "0", "8", "16"], ["1", "0"]),
    ],
)
def test_qualtrics_rows_and_columns_that_are_not_answers(statuses, finished, text, caplog):
    rows = [
        f"{statuses[status]},{finished[done]},{60 + n},R_{n},40.{n},{n}.5,{20 + n}"
        for n, (status, done) in enumerate([(0, 1), (1, 0), (2, 0), (1, 1), (3, 0), (1, 1)])
    ]
    names = "Status,Finished,Duration (in seconds),ResponseId,LocationLatitude,Q2_Page Submit,age"
    table = text("\n".join([names, *rows]))
    assert table.features(None, []) == ["age"] and table.numbers("age").tolist() == [21, 24]
    assert "left out 4 of 6 rows: 1 previews or tests, 1 spam, 2 unfinished" in caplog.text


def test_prolific_submissions_that_were_not_completed(text, caplog):
    statuses = ["APPROVED", "RETURNED", "AWAITING REVIEW", "TIMED-OUT", "REJECTED"]
    rows = [f"p{n},{status},{90 * n},{20 + n}" for n, status in enumerate(statuses)]
    table = text("\n".join(["Participant id,Status,Time taken,Age", *rows]))
    assert table.features(None, []) == ["Age"] and table.numbers("Age").tolist() == [20, 22]
    assert "1 rejected or screened out, 1 returned, 1 unfinished" in caplog.text


def test_another_table_may_have_columns_of_those_names(text):
    table = text("id,Status,Finished,Progress\na,1,0,5\nb,2,1,7\n")
    assert (len(table), table.features(None, [])) == (2, ["Status", "Finished", "Progress"])


def test_recover_reads_sizes_with_grouped_thousands(cli):
    rows = "{},0.5,2\n80,1.5,5\n300,2.5,6\n40,3.5,9\n"
    Path("a.csv").write_text("n,x,y\n" + rows.format('"1,251"'))
    Path("b.csv").write_text("n,x,y\n" + rows.format(1251))
    assert cli("recover", "a.csv").out == cli("recover", "b.csv").out != ""


@pytest.mark.parametrize(("span", "variance"), [(0, 0), (4, 2)])
def test_a_histogram_of_whole_numbers_keeps_its_mean(span, variance, text):
    bins = (
        f"group,x,count,bin_low,bin_high\na,0.5,3,1,{1 + span}\na,0.5,1,{2 + span},{2 + 2 * span}"
    )
    means = read_aggregates(text(bins), Columns())
    answers = [*range(1, 2 + span)] * 3 + [*range(2 + span, 3 + 2 * span)]
    assert means.y.tolist() == [np.mean(answers)]
    assert means.bin_width**2 / 12 == pytest.approx(variance)
