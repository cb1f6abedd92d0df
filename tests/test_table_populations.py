"""From a table to a population: roles, filters, blanks and bad rows."""

import numpy as np
import pandas as pd
import pytest
from helpers import scenario

import market_sim as ms
from market_sim.population import RealTable
from market_sim.study.expansion import build_model, expand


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


@pytest.mark.parametrize("dose", [[0.1] * 7 + [np.nan], [0.3] * 7 + [0.1 + 0.2]])
def test_a_constant_stays_no_feature(dose, people):
    table = load(people.assign(dose=dose * 10), on_missing="mean")
    assert not table.X[:, table.feature_names.index("dose")].any()


def test_a_constant_is_filled_with_itself(people):
    doses = people.assign(dose=([0.1] * 7 + [np.nan]) * 10)
    assert set(load(doses, on_missing="mean", standardize=False).X[:, -1]) == {0.1}


def test_columns_with_nothing_in_them_are_refused(people):
    with pytest.raises(ms.InputError, match="'dose' has no values"):
        load(people.assign(dose=np.nan), on_missing="mean")
    with pytest.raises(ms.InputError, match="'y' never varies"):
        load(people.assign(y=[0.3, 0.1 + 0.2] * 40))


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ({"town": ["a", "bb"]}, "'bb', which no row has in 'town'.*Did you mean 'b'"),
        ({"ward": [1, 3]}, "3, which no row has in 'ward'.*Choose from: 1, 2."),
        ({"dx": 250.1}, "spells as 250.1 and as 250.10"),
    ],
)
def test_a_filter_value_that_matches_no_one_label_is_refused(where, message, people):
    with pytest.raises(ms.InputError, match=message):
        load(people.assign(dx=["250.1", "250.10"] * 40), where=where)


@pytest.mark.parametrize("twin", ["B", "b.", "ｂ"])
def test_categories_spelt_nearly_alike_are_one(twin, people):
    clean = load(people, groups="town", features=["town"])
    people.loc[2, "town"] = twin
    typed = load(people, groups="town", features=["town"])
    assert typed.feature_names == ["town=b", "town=c"]
    assert (typed.X.tolist(), typed.groups.tolist()) == (clean.X.tolist(), clean.groups.tolist())
    assert len(load(people, where={"town": "B"}).y) == 20


@pytest.mark.parametrize("role", [{"groups": "y"}, {"groups": "price"}, {"id": "Y"}], ids=str)
def test_private_columns_cannot_name_groups_or_people(role, people):
    with pytest.raises(ms.InputError, match=f"population.{min(role)} names .* private"):
        RealTable(source="table", data=people, target="y", **role).load("price")


def test_numbers_with_a_unit_do_not_become_categories(people):
    people["weight"] = ["70 kg", "81.5kg"] * 40
    with pytest.raises(ms.InputError, match="'weight' has cells such as '70 kg'"):
        load(people)
    assert "weight=81.5kg" in load(people, categorical=["weight"]).feature_names


def test_a_filter_matches_accents_in_either_form(people):
    towns = people.replace({"town": {"a": "é"}})
    assert len(load(towns, where={"town": ["e\u0301", "b"]}).y) == 60


def test_na_is_no_value_among_numbers_but_a_label_among_labels(people):
    marked = people.astype({"age": object, "ward": object})
    marked.loc[4, "age"] = marked.loc[5, "ward"] = marked.loc[6, "name"] = "NA"
    table = load(marked, on_missing="drop", categorical=["ward"])
    assert table.ids.tolist() == marked.name.drop(4).tolist()
    assert "ward=NA" in table.feature_names


def test_skipping_leaves_blanks_to_on_missing(people):
    spoilt = people.astype({"y": object})
    spoilt.loc[1, "y"], spoilt.loc[2, "price"], spoilt.loc[3, "age"] = "high", -1, np.nan
    spoilt.loc[4, "town"] = None
    with pytest.raises(ms.InputError, match="(?s)row 2.*row 3.*row 4.*row 5.*4 bad rows"):
        load(spoilt)
    kept = load(spoilt, skip_bad_rows=True)
    assert kept.y.tolist() == people.y.drop([1, 2, 3, 4]).tolist()
    assert len(load(spoilt, skip_bad_rows=True, on_missing="mean").y) == 78


def test_a_stored_scenario_reads_the_file_as_the_run_did(people, tmp_path):
    text = people.to_csv(sep=";", decimal=",", index=False)
    (tmp_path / "a.csv").write_text("Survey\n" + text)
    population = {"path": tmp_path / "a.csv", "target": "y", "id": "name"}
    stored = expand(scenario(population=population)).points[0].stored().scenario
    assert expand(stored).points[0].source.y.tolist() == people.y.tolist()


def test_asking_prices_are_a_population(shared_data):
    table = RealTable(
        source="table",
        path=shared_data / "asking_prices.csv",
        target="cost",
        id="id",
        skip_bad_rows=True,
    ).load("cost")
    assert (len(table.costs), table.costs.max(), np.median(table.costs)) == (640, 1e15, 22)


@pytest.mark.parametrize("drawn", [{}, {"holdout": 0}], ids=str)
@pytest.mark.parametrize(
    "costs", [{"column": "price"}, {"distribution": "randint", "low": 5, "high": 6}], ids=min
)
def test_tied_costs_do_not_buy_the_top_of_a_sorted_table(drawn, costs, rng):
    table = pd.DataFrame({"age": np.arange(400), "y": rng.normal(size=400), "price": 5})
    study = scenario(
        population={"data": table, "target": "y", "features": ["age"]} | drawn,
        costs=costs,
        recovery={"method": "none"},
        experimenter={"budget": 400},
        mechanisms=["uniform-price"],
        rounds=1,
    )
    assert ms.run(study).users.query("won").user.mean() == pytest.approx(200, abs=40)


def test_a_lottery_keeps_each_row_whole_and_spares_a_list_of_values():
    table = pd.DataFrame({"x": np.arange(20.0), "y": np.arange(20) * 2.0, "price": [1, 2] * 10})
    people = {"data": table, "target": "y", "holdout": 0, "groups": 1, "standardize": False}
    study = scenario(population=people, costs={"column": "price"})
    world = build_model(study).world
    rows = table.iloc[world.population.ids]
    assert not rows.equals(table) and world.population.public.features[:, 0].tolist() == [*rows.x]
    assert (world.answers.tolist(), world.costs.tolist()) == ([*rows.y], [*rows.price])
    listed = {"kind": "knapsack", "value": {"kind": "additive", "values": [*range(20)]}}
    world = build_model(study | {"mechanisms": ["uniform-price", listed]}).world
    assert world.population.ids.tolist() == [*range(20)]
