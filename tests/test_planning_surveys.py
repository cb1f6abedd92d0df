"""Plans for a survey's own targets and terms, and the study that carries one out."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import market_sim as ms
from market_sim.planning.problem import problem_of
from market_sim.planning.trials import Trials

pytestmark = pytest.mark.slow


def people(rows, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"id": range(rows), "age": rng.integers(20, 80, rows)})
    table["cost"] = rng.choice([5, 10, 10, 20], rows)
    table["yes"] = np.where(rng.random(rows) < expit(table.age / 30 - 2), "Yes", "No")
    return table.assign(y=0.1 * table.age + rng.normal(0, 2, rows))


def planned(target, keys=None, **wanted):
    pilot = {"data": people(400), "target": target, "features": ["age"], "users": 1_200}
    scenario = {
        "population": pilot | {"holdout": 0, "groups": 1},
        "costs": {"column": "cost"},
        "aggregation": {"min_group_size": 5},
    }
    return ms.plan(scenario, overrides=keys, replicates=6, **wanted)


def test_the_cost_counts_fees_dropouts_the_base_reward_and_the_bids():
    keys = {"turnover.response_rate": 0.75, "terms.fee": 0.2, "aggregation.epsilon": np.inf}
    wanted = {"coefficient": "age", "half_width": 0.018, "base_reward": 6}
    found = planned("y", keys, bid_fee=0.5, **wanted)
    flat = found.set_index("mechanism").loc["flat price"]
    assert flat.answers == pytest.approx((1.96 * 2 / 17.3 / 0.018) ** 2, rel=0.25)
    assert flat.answers / flat.winners == pytest.approx(0.75, abs=0.03)
    assert flat.payment == 6 and flat.winners == flat.budget // 7.2
    assert [flat.spent, flat.fees] == pytest.approx([7.2 * flat.answers, 1.2 * flat.answers])
    assert found.bid_fees.tolist() == [600, 600, 0, 600]
    assert found.spent[1] == pytest.approx(600 + 6 * found.fees[1])
    assert found.advised == "flat price" and "as it needs no bids" in found.advice
    assert planned("y", keys, **wanted).advised != "flat price"
    assert (found.settings["base_reward"], found.settings["total_budget"]) == (6, flat.budget)
    assert "taken to answer" not in " ".join(found.notes)


def test_a_mean_is_planned_with_its_prices_and_never_at_a_flat_price():
    found = planned("y", {"aggregation.epsilon": np.inf}, half_width=0.35)
    rows = found.set_index("mechanism")
    assert found.advised == "spread prices" and "half-width of 0.35 for the mean" in found.advice
    assert np.isnan(rows.budget["flat price"])
    assert 1 < rows.answers["spread prices"] / (1.96 * 2 / 0.35) ** 2 < 2.5


def test_a_share_of_yes_gets_noise_and_larger_batches():
    exact, blurred = (
        planned("yes", keys, half_width=0.06) for keys in ({"aggregation.epsilon": np.inf}, {})
    )
    chances = expit(people(400).age / 30 - 2)
    needed = (1.96 / 0.06) ** 2 * (chances * (1 - chances)).mean()
    assert needed < exact["answers"][4] < 2 * needed
    assert exact.settings["epsilon"] == np.inf and blurred.settings["epsilon"] == 2
    assert blurred.batch_size[4] > exact.batch_size[4] == 5
    assert blurred.settings["questions"] == {"yes": "yes/no"}
    with pytest.raises(ms.InputError, match="for ± 5 points, write 0.05"):
        planned("yes", half_width=5)


def test_the_study_that_a_plan_starts_meets_its_target(cli):
    people(400).to_csv("pilot.csv", index=False)
    words = "plan pilot.csv --target yes --features age --coefficient age --half-width 0.018 --pool"
    words += " 1200 --replicates 8 --fee 0.2 --max-payment 15 --response-rate 0.8 --study s"
    said = cli(*words.split())
    clear = next(line for line in said.err.splitlines() if "clear BIDS" in line).split()[1:]
    assert clear[:-1] == ["clear", "BIDS", "--study", "s", "--budget"]
    study, bidders = ms.FieldStudy("s"), people(1_200, seed=1)
    expected = {"fee": 0.2, "max_payment": 15, "questions": {"yes": "yes/no"}, "features": ["age"]}
    assert {key: study.settings[key] for key in expected} == expected
    assert study.settings["total_budget"] == float(clear[-1])
    bidders.to_csv("BIDS", index=False)
    assert cli(*clear).code == 0
    study.collect(
        bidders.iloc[study.winners.id.astype(int)].sample(frac=0.8, random_state=0), "yes"
    )
    age = study.recover().iloc[0]
    assert (age.high - age.low) / 2 == pytest.approx(0.018, rel=0.45)  # the noise has no seed
    assert "is a study already" in cli(*words.split()).err


def test_no_study_is_started_without_real_costs_or_a_budget(tmp_path):
    with pytest.raises(ms.InputError, match="needs real costs"):
        ms.plan({"population": {"users": 50}}, excess_error=0.1, study=tmp_path / "s")
    found = planned("y", half_width=0.001, study=tmp_path / "s")
    assert found.advised is None and "no study was started" in found.notes[-1]
    assert not (tmp_path / "s").exists()


def test_the_pilot_s_own_luck_is_stated():
    """It is checked against the spread of the noise ÷ the fit over other pilots."""
    ratios = []
    for seed in range(400):
        pilot = people(400, seed)
        explained = pilot.age.corr(pilot.y) ** 2
        ratios.append((1 - explained) / explained)
    note = next(n for n in planned("y", excess_error=0.02).notes if "own luck" in n)
    high = float(note.split(" to ")[-1].partition(". ")[0])
    assert high == pytest.approx(0.02 * np.exp(1.96 * np.log(ratios).std()), rel=0.06)


def test_a_plan_declares_the_pilot_s_question_and_shows_its_range(tmp_path):
    """The answers run from −2.5 to 13, so a tenth of that is added at each end."""
    pilot = people(200).assign(y=lambda table: [-2.5, 13, *table.y[2:].clip(0, 10)])
    scenario = {"population": {"data": pilot, "target": "y", "features": ["age"], "groups": 1}}
    scenario["costs"] = {"column": "cost"}
    found = ms.plan(scenario, half_width=1, replicates=3, study=tmp_path)
    assert "declared as y=-5..15" in " ".join(found.notes)
    settings = ms.FieldStudy(tmp_path).settings
    assert (settings["questions"], settings["epsilon"]) == ({"y": (-5, 15)}, 2)


def test_exact_means_start_no_study_unless_they_were_asked_for(tmp_path):
    with pytest.raises(ms.InputError, match="to 2, or to inf for none"):
        ms.plan({"costs": {"scale": 5}}, excess_error=0.1, study=tmp_path)


def test_a_plan_says_when_the_greatest_payment_is_what_stands_in_the_way():
    found = planned("y", {"terms.max_payment": 5}, half_width=0.1)
    assert found["winners"][0] == pytest.approx(1_200 * (people(400).cost == 5).mean(), rel=0.1)
    assert f"buying the {found['winners'][0]:.0f} who ask no more than the greatest" in found.advice


def trials_for(**keys):
    """A hundred people, of whom a quarter each ask 1, 2, 3 and 4."""
    rng = np.random.default_rng(0)
    pilot = pd.DataFrame({"x": rng.normal(size=100), "target": rng.normal(size=100)})
    people = {"data": pilot.assign(cost=[1.0, 2, 3, 4] * 25), "holdout": 0, "groups": 1}
    problem = problem_of({"population": people, "costs": {"column": "cost"}} | keys, {}, 0)
    return Trials(problem.spec, lambda: None)


@pytest.mark.parametrize(
    ("keys", "price"),
    [
        ({}, 2),  # 40 people at 2, against 25 at 1
        ({"terms": {"fee": 1}}, 1),  # only 20 at 2
        ({"defences": {"check_rate": 1, "check_cost": 2}}, 3),  # 1 for them and 2 for the check
    ],
)
def test_the_flat_price_allows_for_fees_and_checks(keys, price):
    assert trials_for(**keys).flat_price(80) == price


def test_a_plan_pays_for_its_checks_and_starts_no_study_without_them(tmp_path):
    study = {
        "population": {"users": 200, "features": 2, "nonzeros": 2},
        "costs": {"s": 0.1, "scale": 1},
        "aggregation": {"epsilon": np.inf},
    }
    checked = study | {"defences": {"check_rate": 1, "check_cost": 3}}
    plain, dear = (ms.plan(keys, excess_error=0.1, replicates=4) for keys in (study, checked))
    uniform = [plan.set_index("mechanism").loc["uniform price"] for plan in (plain, dear)]
    assert 3 < uniform[1].budget / uniform[0].budget < 6
    assert uniform[1].spent == pytest.approx(uniform[1].winners * (uniform[1].payment + 3), 0.05)
    assert plain.next_steps and not (dear.next_steps or dear.settings)
    assert "a real study cannot honour defences.check_rate" in " ".join(dear.notes)
    with pytest.raises(ms.InputError, match="a real study cannot honour defences.check_rate"):
        ms.plan(checked, half_width=0.4, study=tmp_path)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("aggregation.release", "histogram"),
        ("aggregation.batches", "groups"),
        ("value", "symmetric"),
        ("value", {"kind": "prediction", "transform": "sqrt"}),
        ("recovery.xi", 2),
        ("recovery.guard", 0),
    ],
)
def test_a_real_study_refuses_what_it_could_not_carry_out(key, value, tmp_path):
    study = {"population": {"users": 50, "features": 3}, "costs": {"scale": 5}}
    study["aggregation"] = {"epsilon": np.inf}
    with pytest.raises(ms.InputError, match=f"a real study cannot honour (this )?{key};"):
        ms.plan(study, half_width=1, overrides={key: value}, study=tmp_path)
