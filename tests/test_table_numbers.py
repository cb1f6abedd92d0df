"""What a column's cells mean as numbers, and what happens to those that are none."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import market_sim as ms
from market_sim.tables import TableFormat, from_frame, read_table

CLEAR = ("--budget", 500, "--mechanism", "uniform-price")


@pytest.fixture
def table(tmp_path):
    """A file whose column x holds these cells."""

    def read(cells, separator=",", beside="1", **format):
        path = tmp_path / "a.csv"
        pd.DataFrame({"x": cells, "z": beside}).to_csv(path, sep=separator, index=False)
        return read_table(path, TableFormat(**format))

    return read


@pytest.mark.parametrize(
    ("cells", "options", "numbers"),
    [
        (["$5", "6$", "-$7", "$ -8", "9"], {}, [5, 6, -7, -8, 9]),
        (["R$ 5", "R$ 6"], {}, [5, 6]),
        (["1,200", "2.5"], {}, [1200, 2.5]),
        (["1,200", "1,000,000"], {}, [1200, 1e6]),
        (["1'200", "1\u202f300"], {}, [1200, 1300]),
        (["1.200", "950"], {}, [1.2, 950]),
        (["1.200", "950"], {"separator": ";"}, [1.2, 950]),
        (["1.200", "2,5 €"], {"separator": ";"}, [1200, 2.5]),
        (["1,200", "0,125"], {"separator": "\t"}, [1.2, 0.125]),
        (["1,200", "950"], {"separator": ";", "beside": "2,5"}, [1.2, 950]),
        (["1,200", "950"], {"thousands": ","}, [1200, 950]),
        (["1,200", "950"], {"decimal": ","}, [1.2, 950]),
        (["1.200", "2,5"], {"thousands": "."}, [1200, 2.5]),
        (["NA", "n/a", "NaN", "#N/A", "1"], {}, [np.nan] * 4 + [1]),
        (["-99.0", "-9.9e1", "-$99", "99"], {"missing": ["-99"]}, [np.nan] * 3 + [99]),
        (["-99", "1"], {"missing": [-99.0]}, [np.nan, 1]),
        (["-99,0", "1,5"], {"separator": ";", "missing": ["-99"]}, [np.nan, 1.5]),
    ],
)
def test_columns_with_one_reading(cells, options, numbers, table):
    assert table(cells, **options).numbers("x", None) == pytest.approx(numbers, nan_ok=True)


@pytest.mark.parametrize("skip", [False, True])
@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        (["1,200", "950"], {}, 'row 2.*decimal = ",".*thousands = ","'),
        (["$1,200", "$950"], {"separator": ";", "beside": "2.5"}, 'thousands = ","'),
        (["1,200", "950"], {"separator": "\t", "beside": "1,5"}, 'thousands = ","'),
        (["1,200", "9", "8"], {"separator": ";", "beside": ["1,5", "a", "b"]}, "thousands"),
        (["1.200", "950"], {"separator": ";", "beside": "2,5"}, 'thousands = "."'),
        (["1,5", "2", "3"], {}, 'decimal = ","'),
        (["1,200", "2.5", "2,5"], {"separator": ";"}, "'1,200' is ambiguous"),
        (["$5", "€6", "7"], {}, r"mixes \$ and €"),
        (["($5)", "6", "7-"], {}, "(?s)row 2.*minus sign.*row 4.*minus sign"),
        (["good", "bad", "5"], {}, "if the column is text"),
    ],
)
def test_what_needs_a_setting_is_never_guessed_or_skipped(cells, options, message, skip, table):
    with pytest.raises(ms.InputError, match=message):
        table(cells, **options, skip_bad_rows=skip).checked(numbers={"x": None})


@pytest.mark.parametrize(
    ("cell", "options"),
    [
        ("2,5", {"separator": ";", "decimal": "."}),
        ("€5", {"currency": "$"}),
        ("1,200.5", {"thousands": " "}),
        ("5€50", {"currency": "€"}),
        ("5€50", {}),
    ],
)
def test_settings_win_over_inference(cell, options, table):
    with pytest.raises(ms.InputError, match=f"row 2.*{cell}' is not a number"):
        table([cell, "1"], **options).numbers("x")


def test_a_filter_does_not_change_what_a_cell_means(table):
    whole = table(["1.200", "2,5"], separator=";")
    assert whole.where(np.array([True, False])).numbers("x").tolist() == [1200]


def test_real_numbers_among_text_are_not_read_again():
    frame = pd.DataFrame({"x": [1.125, "2,5"], "z": [2.5, "1,200"]})
    assert from_frame(frame, "f", TableFormat(decimal=",")).numbers("x").tolist() == [1.125, 2.5]
    with pytest.raises(ms.InputError, match="'1,200' is ambiguous"):
        from_frame(frame, "f").numbers("z")


def test_a_code_for_no_value_among_labels_and_in_single_precision(table):
    assert table(["0.0", "00", "1.0"], missing=["0"]).text("x").tolist() == ["", "00", "1.0"]
    single = pd.DataFrame({"x": np.float32([-99.9, 1])})
    assert from_frame(single, "f", TableFormat(missing=["-99.9"])).blanks("x").tolist() == [1, 0]


def test_a_mark_that_matches_nothing_gets_a_notice(table, caplog):
    table(["Refused", "-99.0"], missing=["refused", "-99"])
    [notice] = caplog.messages
    assert notice.endswith("missing lists 'refused', which is in no cell. Did you mean 'Refused'?")


def test_bad_cells_are_listed_at_once_or_skipped(cli):
    Path("b.csv").write_text("id,cost,a\nA,$1,1\nB,lots,1\nC,2,\n,2,1\nE,-1,1\nNA,3,2\n")
    refused = cli("clear", "b.csv", *CLEAR)
    assert refused.code == 2
    assert all(f"b.csv: row {row}, " in refused.err for row in (3, 4, 5, 6))
    assert "4 bad rows, set skip_bad_rows = true (or --skip-bad-rows)" in refused.err
    cleared = cli("clear", "b.csv", *CLEAR, "--skip-bad-rows")
    assert cleared.out.split() == ["id,bid,payment", "A,1.0,250.00", "NA,3.0,250.00"]
    assert "skipped 4 of 6 rows" in cleared.err
    assert cleared.err.count("currency sign") == 1


def test_the_list_stops_at_a_screenful(table):
    with pytest.raises(ms.InputError, match="and 25 more bad cells: 25 in 'x'") as refusal:
        table(["?"] * 40 + ["1"] * 60).numbers("x")
    assert len(str(refusal.value).splitlines()) == 16


def test_a_repeated_id_is_not_skipped(cli):
    Path("b.csv").write_text("id,cost\nA,1\nA,2\n")
    assert "already on row 2" in cli("clear", "b.csv", *CLEAR, "--skip-bad-rows").err


def test_a_histogram_with_a_bad_bin_is_skipped_whole(cli):
    bins = [(g, g, g + low, g + low + 1, 5) for g in range(6) for low in (0, 9)]
    frame = pd.DataFrame(bins, columns=["group", "a", "bin_low", "bin_high", "n"], dtype=object)
    frame[2:].to_csv("rest.csv", index=False)
    frame.loc[1, "n"] = "<5"
    frame.to_csv("all.csv", index=False)
    skipped = cli("recover", "all.csv", "--method", "ridge", "--skip-bad-rows")
    assert "5 groups" in skipped.err
    assert skipped.out == cli("recover", "rest.csv", "--method", "ridge").out


def test_asking_prices_need_one_setting(cli, shared_data):
    result = cli("clear", shared_data / "asking_prices.csv", *CLEAR, "--skip-bad-rows")
    assert "skipped 2 of 642 rows" in result.err
    winners = pd.read_csv(io.StringIO(result.out))
    assert (len(winners), set(winners.payment)) == (100, {5})
