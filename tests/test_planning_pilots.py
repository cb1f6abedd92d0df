"""A plan from a pilot holds for new people, and says how to carry it out."""

import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import market_sim as ms
from market_sim.population.loaded import FreshAnswers


def pilot(rows=200, noise_sd=2.0):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"age": rng.integers(20, 80, rows)})
    return table.assign(y=0.1 * table.age + rng.normal(0, noise_sd, rows))


def study(table, costs=None, **population):
    people = {"data": table, "target": "y", "holdout": 0, "groups": 1} | population
    exact = {"population": people, "aggregation": {"epsilon": np.inf}}
    return exact | ({"costs": costs} if costs else {})


def test_copies_of_a_row_have_its_fitted_value_and_noise_like_that_of_its_neighbours(rng):
    x = np.linspace(1, 10, 2_500)
    y = 3 * x + x * rng.standard_normal(2_500)
    fresh, line = FreshAnswers(x[:, None], y, None), np.polyfit(x, y, 1)
    for row in (100, 2_400):
        answers = fresh.of(np.full(20_000, row), rng)
        assert answers.mean() == pytest.approx(np.polyval(line, x[row]), abs=0.02 * x[row])
        assert answers.std() == pytest.approx(x[row], rel=0.25)


def test_fresh_noise_is_as_large_as_the_real_noise_with_many_features(rng):
    X = rng.normal(size=(400, 200))
    fresh, rows = FreshAnswers(X, X[:, 0] + 3 * rng.normal(size=400), None), np.arange(400)
    assert (fresh.of(rows, rng) - fresh.of(rows, rng)).std() / 2**0.5 == pytest.approx(3, rel=0.15)


def test_fresh_answers_keep_a_curve_that_the_line_misses(rng):
    """The curve's variance of 2 stays in a local mean, and the noise's 1 falls to a fifth."""
    x = np.linspace(-1, 1, 600)
    y = 5 * x + 2 * np.cos(20 * np.pi * x) + rng.standard_normal(600)
    fresh = FreshAnswers(x[:, None], y, None)
    missed = fresh.of(np.arange(600), rng) - 5 * x
    assert missed.var() == pytest.approx(3, rel=0.15)
    assert missed.reshape(-1, 5).mean(axis=1).var() == pytest.approx(2.2, rel=0.25)


def test_fresh_answers_stay_yes_or_no_and_stay_linked_to_costs(rng):
    x, costs, rows = rng.normal(size=(900, 1)), rng.random(900), np.arange(900)
    yes = FreshAnswers(x, 1.0 * (x[:, 0] > 0), None).of(rows, rng)
    assert set(yes) == {0, 1} and (yes == (x[:, 0] > 0)).mean() > 0.95
    answers = FreshAnswers(x, 5 * costs + rng.normal(size=900), costs).of(rows, rng)
    assert np.polyfit(costs, answers, 1)[0] == pytest.approx(5, abs=0.5)


@pytest.mark.slow
def test_a_pool_larger_than_the_pilot_needs_as_many_people_as_the_textbook_says():
    table = pilot(100)
    keys = {"aggregation.min_group_size": 5}
    found = ms.plan(
        study(table, users=1_000), coefficient="age", half_width=0.016, overrides=keys, replicates=6
    )
    noise_sd = (table.y - np.polyval(np.polyfit(table.age, table.y, 1), table.age)).std()
    needed = (1.96 * noise_sd / table.age.std() / 0.016) ** 2
    assert found["winners"][1] == pytest.approx(needed, rel=0.25)


@pytest.mark.slow
def test_buying_a_pool_as_large_as_the_pilot_does_not_reproduce_the_pilot_s_own_fit():
    """Least squares on n new people misses σ²/n, of the 3 that age explains."""
    keys = {"recovery.method": "wls"}
    found = ms.plan(study(pilot()), excess_error=1e-4, overrides=keys, replicates=60)
    assert found["error"][0] == pytest.approx(4 / 200 / 3, rel=0.45)


@pytest.mark.slow
def test_what_a_small_pilot_explains_by_chance_is_discounted_or_refused(rng):
    junk = pd.DataFrame(rng.normal(size=(60, 40))).add_prefix("x")
    table = pilot(60).join(junk.iloc[:, :10])
    X = np.c_[table.drop(columns="y"), np.ones(60)]
    explained = 1 - np.linalg.lstsq(X, table.y)[1][0] / 60 / table.y.var(ddof=0)
    adjusted = 1 - (1 - explained) * 59 / 48
    found = ms.plan(study(table, users=600), excess_error=0.2, replicates=3)
    assert f"About {1 - adjusted / explained:.0%} of what" in " ".join(found.notes)
    rerun = ms.run(found.scenario() | {"seed": 0}).rounds.excess_error.mean()
    assert found["error"][0] == pytest.approx(rerun * explained / adjusted)
    with pytest.raises(ms.InputError, match="could be chance"):
        ms.plan(study(pilot(60).join(junk)), excess_error=0.2)


def test_sellers_who_ask_nothing_may_be_enough():
    table = pilot().assign(ask=[0, 5, 5, 10] * 50)
    found = ms.plan(study(table, {"column": "ask"}), excess_error=0.2, replicates=4)
    assert found[["budget", "payment", "winners"]].to_numpy().tolist() == [[0, 0, 50]] * 4
    assert "no budget is needed: about 50 people ask nothing" in found.advice


@pytest.mark.slow
def test_the_flat_price_is_the_one_that_buys_most_with_the_budget():
    table = pilot().assign(ask=[1, 5, 5, 10] * 50)
    prices = []
    for target in (0.1, 0.02):
        flat = ms.plan(study(table, {"column": "ask"}), excess_error=target, replicates=8).iloc[2]
        bought = {
            price: min(flat.budget // price, (table.ask <= price).sum()) for price in (1, 5, 10)
        }
        assert flat.winners == bought[flat.payment] == max(bought.values())
        prices.append(flat.payment)
    assert prices[0] == 1 < prices[1]


def test_the_printed_command_has_every_setting_and_runs(cli):
    table = pilot().assign(site=[10, 20, 30, 40] * 50, junk=1.5, ask=2.5, who=range(200))
    table = table.rename(columns={"age": "age, years"})
    for name, rows in (("pilot.xlsx", table), ("BIDS.xlsx", table.drop(columns="y"))):
        with pd.ExcelWriter(name) as book:
            pd.DataFrame({"read": ["me"]}).to_excel(book, sheet_name="notes")
            rows.to_excel(book, sheet_name="$5 bids", index=False)
    given = "--categorical site --id who --cost ask --missing=-99 --sheet '$5 bids'"
    own = "--target y --exclude junk --excess-error 0.2 --replicates 3 --set recovery.method=ridge"
    said = cli("plan", "pilot.xlsx", *shlex.split(f"{given} {own}")).err
    clear, collect, recover = (
        line for line in said.splitlines() if line.startswith("  market-sim")
    )
    assert clear.endswith(given.replace("=", " ")) and recover.endswith("--method ridge")
    words = shlex.split(clear.replace("BIDS", "BIDS.xlsx"))[1:]
    assert float(words[words.index("--noise-sd") + 1]) == pytest.approx(2, rel=0.1)
    assert float(words[words.index("--prior-var") + 1]) == pytest.approx(table.y.var(), rel=0.1)
    assert cli(*words).code == 0
    study = ms.FieldStudy("study")
    table[table.who.isin(study.winners.id.astype(int))].to_csv("ANSWERS", index=False)
    assert cli(*shlex.split(collect)[1:]).code == cli(*shlex.split(recover)[1:]).code == 0
    assert study.batches.columns[3:5].tolist() == ["age, years", "site=20"]


@pytest.mark.slow
def test_a_pilot_s_columns_are_read_as_clear_reads_them(cli):
    command = "plan", "pilot.csv", "--target", "y", "--excess-error", 0.2, "--replicates", 3
    pilot().assign(site=[10, 20, 30, 40] * 50).to_csv("pilot.csv", index=False)
    assert "'site' may not be a feature" in cli(*command).err
    pilot().assign(Cost=0.07).to_csv("pilot.csv", index_label="id")
    said = cli(*command, "--epsilon", 2, "--clip", "0,10").err
    assert "in a smaller unit" in said and "--features age --cost Cost" in said
    assert '--clip "0,10" --epsilon 2' in said


@pytest.mark.slow
def test_the_figure_never_replaces_a_file_of_the_user_s(cli):
    pilot().to_csv("pilot.csv", index=False)
    Path("mine.png").write_text("mine")
    command = "plan pilot.csv --target y --excess-error 0.2 --replicates 3 --out mine.png"
    assert cli(*command.split()).code == 2 and Path("mine.png").read_text() == "mine"
    assert cli(*command.split(), "--overwrite").code == 0 and Path("mine.png").stat().st_size > 999
