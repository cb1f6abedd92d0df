import gzip
import io
import zipfile

import numpy as np
import pandas as pd
import pytest
from helpers import scenario

import market_sim as ms
from market_sim.population import RealTable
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
        (CLEAN.replace(",", ";").replace(".", ","), 'row 2.*decimal = ","', {"decimal": ","}),
        (
            "Bids, March\n\n" + CLEAN.replace("\n", ",x,y\n"),
            "title.*skip_rows = 2",
            {"skip_rows": 2},
        ),
        ("Bids,,\n" + CLEAN, "title.*skip_rows = 1", {"skip_rows": 1}),
        (CLEAN.partition("\n")[2], "no header", {"header": ["id", "cost", "âge"]}),
        (CLEAN.encode("cp1252"), "encoding", {"encoding": "cp1252"}),
        (CLEAN.encode("utf-16"), "utf-16", {"encoding": "utf-16"}),
        (
            CLEAN.replace("1200.5", '"$1,200.5"'),
            "currency.*thousands",
            {"currency": "$", "thousands": ","},
        ),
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


def test_formulas_stay_text():
    frame = pd.DataFrame({"=name": ["=1+1", "@a", "-2", "ok", None], "n": [-1.5] * 5})
    write_csv([frame, frame[:1]], file := io.StringIO())
    assert file.getvalue().split() == [
        *["'=name,n", "'=1+1,-1.5", "'@a,-1.5", "-2,-1.5", "ok,-1.5", ",-1.5", "'=1+1,-1.5"]
    ]


@pytest.fixture
def people(rng):
    frame = pd.DataFrame({"name": [f"{i:03}" for i in range(80)], "age": rng.normal(50, 9, 80)})
    frame = frame.assign(town=list("aabc") * 20, ward=[1, 2] * 40, price=rng.random(80))
    return frame.assign(y=2 * frame.age + 30 * (frame.town == "b") + rng.normal(0, 0.1, 80))


def load(data, **settings):
    return RealTable(source="table", data=data, target="y", id="name", **settings).load("price")


def test_roles_filter_and_categories(people):
    where = {"town": ["a", "b"], "age": {"min": 40}}
    table = load(people, groups="ward", where=where, standardize=False)
    kept = people.query("town != 'c' and age >= 40")
    assert table.feature_names == ["age", "town=b"]
    assert table.ids.tolist() == kept.name.tolist()
    assert table.costs.tolist() == kept.price.tolist()
    assert table.reference.coef == pytest.approx([2, 30], rel=0.01)
    table = load(people, categorical=["ward"])
    assert "ward=2" in table.feature_names
    assert table.X.std(axis=0) == pytest.approx(1)


def test_a_stray_word_or_an_empty_cell_is_never_silent(people, caplog):
    stray = people.astype({"age": object})
    stray.loc[4, "age"] = "unknown"
    with pytest.raises(ms.InputError, match="row 5, column 'age': 'unknown' is not a number"):
        load(stray)
    with pytest.raises(ms.InputError, match="row 5.*on_missing"):
        load(stray, missing=["unknown"])
    assert len(load(stray, missing=["unknown"], on_missing="drop").y) == 79
    assert len(load(stray, missing=["unknown"], on_missing="mean").y) == 80
    assert "dropped 1 of 80 rows" in caplog.text
    assert "filled 1 cells" in caplog.text


def test_private_columns_cannot_be_features(people):
    with pytest.raises(ms.InputError, match="'price' is private"):
        load(people, features=["age", "price"])


def test_a_data_frame_runs_and_held_out_people_are_not_sellers(people):
    population = {"data": people, "target": "y", "id": "name", "groups": "town"}
    results = ms.run(scenario(population=population, costs={"column": "price"}, rounds=1))
    users = results.users.set_index("user")
    assert len(users) == 64
    assert users.cost.tolist() == people.set_index("name").price[users.index].tolist()
    assert set(users.group) == {"a", "b", "c"}


def test_the_texas_layout(tmp_path, rng):
    """Made-up rows in the published layout."""
    stay = rng.integers(1, 20, 300)
    codes = {
        name: rng.choice(["1", "2", "3"], 300)
        for name in ("RACE", "ETHNICITY", "TYPE_OF_ADMISSION")
    }
    pd.DataFrame({
        "DISCHARGE": "2006Q4",
        "SEX_CODE": rng.choice(["M", "F", ""], 300),
        "PAT_AGE": rng.choice(["00", "07", "15", "*"], 300),
        "LENGTH_OF_STAY": [f"{days:04}" for days in stay],
        **codes,
        "PHARM_AMOUNT": 100.0 * stay,
        "TOTAL_CHARGES": 3_000 * stay + rng.normal(0, 500, 300),
    }).to_csv(tmp_path / "pudf.txt", sep="\t", index=False)  # fmt: skip
    short = {"population.users": 100, "rounds": 2, "replicates": 1, "audit.users": 0}
    results = ms.run("texas", overrides={"population.path": tmp_path / "pudf.txt", **short})
    assert "PHARM_AMOUNT" not in set(results.coefficients.feature)
    assert results.rounds.recovery_error.min() < 0.1


@pytest.mark.parametrize(
    ("file", "settings", "rows"),
    [
        ("winequality-white.csv", {"target": "quality"}, 4_898),
        ("parkinsons_updrs.data", {"target": "total_UPDRS", "groups": "subject#"}, 5_875),
        ("randhie.csv", {"target": "mdvis", "on_missing": "mean"}, 20_190),
        (
            "DE1_0_2008_Beneficiary_Summary_File_Sample_1.zip",
            {
                "target": "MEDREIMB_OP",
                "where": {"SP_STATE_CODE": 19},
                "exclude": ["DESYNPUF_ID", "BENE_DEATH_DT"],
                "categorical": ["BENE_ESRD_IND"],
            },
            1_715,
        ),
    ],
)
def test_published_tables_run_as_they_are(file, settings, rows, shared_data):
    population = {"path": shared_data / file, "holdout": 0, **settings}
    results = ms.run(scenario(population=population, rounds=1, experimenter={"budget": 20}))
    assert results.rounds.sellers[0] == rows
    assert np.isfinite(results.rounds.recovery_error[0])


def test_settings_mean_the_same_in_every_format(tmp_path):
    frame = pd.DataFrame({"id": ["a", "b"], "cost": [-999, 2.125]})
    frame.set_index("id", drop=False).to_parquet(tmp_path / "a.parquet")
    frame.assign(cost=["-999", 2.125]).to_excel(tmp_path / "a.xlsx", index=False)
    (tmp_path / "a.csv").write_text("a;-999\nb;2,125\n".replace("-999", "-999,0"))
    marks = {"decimal": ",", "thousands": ".", "missing": ["-999", "-999,0"]}
    for name, more in (("a.parquet", {}), ("a.xlsx", {}), ("a.csv", {"header": ["id", "cost"]})):
        table = read_table(tmp_path / name, TableFormat(**marks, **more))
        assert table.numbers("cost", None) == pytest.approx([np.nan, 2.125], nan_ok=True)
