"""`market-sim recover` with no flag gives the right answer, or refuses and says why."""

import io

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from market_sim import AggregateRegressor
from market_sim.core import recommended


def printed(result):
    assert result.code == 0, result.err
    return pd.read_csv(io.StringIO(result.out), index_col=0)


def ends(result):
    return printed(result)[["low", "high"]].to_numpy()


def clinics(rng, groups=60):
    """Mean blood pressure, which is noisier among the old."""
    age, count = rng.uniform(25, 75, groups), rng.integers(8, 14, groups)
    y = 100 + 0.5 * age + rng.normal(0, age / 8) / np.sqrt(count)
    return pd.DataFrame({"count": count, "age": age, "y": y})


def reference(means, features=("age",), cov_type="HC3", weights=None):
    design = means[list(features)].assign(constant=1)
    weights = means["count"] if weights is None else weights
    return sm.WLS(means.y, design, weights).fit(cov_type=cov_type, use_t=True)


def test_an_intercept_and_robust_intervals_need_no_flag(cli, rng):
    (means := clinics(rng)).to_csv("g.csv", index=False)
    plain = cli("recover", "g.csv")
    assert printed(plain).coefficient.tolist() == pytest.approx([0.5, 100], rel=0.05)
    assert ends(plain) == pytest.approx(reference(means).conf_int().to_numpy())
    assert plain.out == cli("recover", "g.csv", "--intercept", "--robust").out
    ordinary = reference(means, cov_type="nonrobust").conf_int().to_numpy()
    assert ends(cli("recover", "g.csv", "--no-robust")) == pytest.approx(ordinary)
    through_zero = printed(cli("recover", "g.csv", "--no-intercept", "--method", "wls"))
    slope = sm.WLS(means.y, means.age, means["count"]).fit().params
    assert through_zero.coefficient.to_dict() == pytest.approx(slope.to_dict())


@pytest.mark.parametrize(("groups", "cov_type"), [(4, "nonrobust"), (5, "HC3")])
def test_robust_intervals_wait_for_three_spare_groups(groups, cov_type, cli, rng):
    (means := clinics(rng, groups)).to_csv("g.csv", index=False)
    expected = reference(means, cov_type=cov_type).conf_int().to_numpy()
    assert ends(cli("recover", "g.csv", "--method", "wls")) == pytest.approx(expected)


def test_two_groups_that_happen_to_agree_do_not_make_their_effect_look_certain(cli, rng):
    means = clinics(rng).assign(rural=0.0)
    means.loc[:1, ["rural", "age", "y"]] = 1.0, 50, 130
    means.to_csv("g.csv", index=False)
    robust, ordinary = (
        reference(means, ["age", "rural"], kind).conf_int() for kind in ("HC3", "nonrobust")
    )
    found = ends(cli("recover", "g.csv", "--method", "wls"))
    assert np.ptp(robust.loc["rural"]) < np.ptp(ordinary.loc["rural"]) / 2
    assert found[:2] == pytest.approx(np.array([robust.loc["age"], ordinary.loc["rural"]]))


def test_the_class_with_no_arguments_is_the_command_with_no_flags(cli, rng):
    (means := clinics(rng)).to_csv("g.csv", index=False)
    model = AggregateRegressor().fit(means[["age"]], means.y, means["count"])
    expected = model.intervals(intercept=True).to_numpy()
    assert printed(cli("recover", "g.csv")).to_numpy() == pytest.approx(expected, nan_ok=True)
    assert model.method == recommended.ESTIMATOR


@pytest.mark.parametrize("name", ["n", "Respondents", "Group size"])
def test_sizes_are_found_by_their_usual_names(name, cli, rng):
    (means := clinics(rng)).rename(columns={"count": name}).to_csv("g.csv", index=False)
    assert ends(cli("recover", "g.csv")) == pytest.approx(reference(means).conf_int().to_numpy())


@pytest.mark.parametrize("name", ["patients", "Teilnehmer", "numPeople"])
def test_a_column_that_may_hold_the_sizes_is_asked_about(name, cli, rng):
    (means := clinics(rng)).rename(columns={"count": name}).to_csv("g.csv", index=False)
    refused = cli("recover", "g.csv")
    assert refused.code == 2 and f"add --count {name}" in refused.err
    named = cli("recover", "g.csv", "--count", name)
    assert ends(named) == pytest.approx(reference(means).conf_int().to_numpy())


def test_naming_the_features_does_not_lose_the_sizes(cli, rng):
    clinics(rng).rename(columns={"count": "patients"}).to_csv("g.csv", index=False)
    assert "add --count patients" in cli("recover", "g.csv", "--features", "age").err


def test_a_size_that_is_a_feature_is_not_taken_for_the_groups_sizes(cli, rng):
    means = clinics(rng).rename(columns={"age": "size"}).drop(columns="count")
    means.to_csv("g.csv", index=False)
    assert "has fractions" in cli("recover", "g.csv").err
    expected = reference(means, ["size"], weights=1).conf_int().to_numpy()
    assert ends(cli("recover", "g.csv", "--features", "size")) == pytest.approx(expected)


def test_with_no_sizes_even_few_groups_get_robust_intervals(cli, rng):
    (means := clinics(rng, 4)).drop(columns="count").to_csv("g.csv", index=False)
    result = cli("recover", "g.csv", "--method", "wls")
    assert ends(result) == pytest.approx(reference(means, weights=1).conf_int().to_numpy())
    assert "all groups count equally" in result.err


@pytest.mark.parametrize("name", ["batch", "Batch number", "clinic_id", "Group #"])
def test_a_group_s_number_is_no_feature(name, cli, rng):
    clinics(rng).assign(**{name: range(7, 187, 3)}).to_csv("g.csv", index=False)
    assert printed(cli("recover", "g.csv")).index.tolist() == ["age", "(intercept)"]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("Gruppe", np.arange(60, 0, -1)),
        ("site", np.arange(60) % 4 + 1),
        ("population", np.arange(60) ** 2 + 900),
        ("y_sd", np.linspace(1, 2, 60)),
        ("survey weight", np.linspace(1, 2, 60)),
    ],
)
def test_a_doubtful_column_is_a_feature_only_if_it_is_named(name, values, cli, rng):
    clinics(rng).assign(**{name: values}).to_csv("g.csv", index=False)
    refused = cli("recover", "g.csv")
    assert refused.code == 2 and f"{name!r} may" in refused.err and "--features" in refused.err
    assert name in printed(cli("recover", "g.csv", "--features", f"age,{name}")).index


def test_sampling_weights_are_used_and_are_never_a_feature(cli, rng):
    means = clinics(rng).assign(group=range(1, 61), household_size=rng.integers(1, 6, 60))
    means["sampling_weight"] = rng.uniform(1, 9, 60)
    means["batch"] = rng.integers(1, 4, 60)
    features = ["age", "household_size", "batch"]
    means[["group", "count", *features, "sampling_weight", "y"]].to_csv("g.csv", index=False)
    expected = reference(means, features, weights=means["count"] * means.sampling_weight)
    found = ends(cli("recover", "g.csv", "--features", ",".join(features)))
    assert found == pytest.approx(expected.conf_int().to_numpy())
    assert cli("recover", "g.csv", "--features", "age,sampling_weight").code == 2


def test_a_stated_noise_and_tolerance_reach_the_model(cli, rng):
    (means := clinics(rng)).to_csv("g.csv", index=False)
    found = ends(cli("recover", "g.csv", "--method", "wls", "--noise-sd", 9, "--no-robust"))
    errors = 9 * np.sqrt(np.diag(reference(means).normalized_cov_params))
    assert np.ptp(found, axis=1) == pytest.approx(2 * 1.959964 * errors, rel=1e-5)
    assert printed(cli("recover", "g.csv", "--method", "l1", "--xi", 1e4)).coefficient["age"] == 0


def test_no_sentence_says_nan_when_no_group_is_spare(cli, rng):
    clinics(rng, 2).to_csv("g.csv", index=False)
    result = cli("recover", "g.csv")
    assert "noise unknown" in result.err and "nan" not in result.err + result.out
    assert np.isnan(ends(result)).all()


def patients(rng):
    """Rows of people in groups whose names are alike as numbers, and the table of their means."""
    names = [f"{zero}{number}" for number in range(1, 21) for zero in ("", "0")]
    people = pd.DataFrame({"batch": np.repeat(names, 12)})
    people["age"] = np.repeat(rng.uniform(30, 70, 40), 12) + rng.normal(0, 8, 480)
    people["y"] = rng.random(480) < 1 / (1 + np.exp(4 - 0.08 * people.age))
    by_batch = people.groupby("batch")
    return people, by_batch.mean().assign(count=12)


BINOMIAL = "recover", "g.csv", "--family", "binomial"


def test_members_are_joined_as_text_and_must_agree_with_the_means(cli, rng):
    people, means = patients(rng)
    means.round({"age": 1}).to_csv("g.csv")
    people.sample(frac=1, random_state=0).to_csv("m.csv", index=False)
    members = dict(list(people.groupby("batch")))
    model = AggregateRegressor(family="binomial").fit(means[["age"]], means.y, members=members)
    expected = model.intervals(intercept=True)[["low", "high"]].to_numpy()
    assert ends(cli(*BINOMIAL, "--members", "m.csv")) == pytest.approx(expected, rel=1e-5)
    people.assign(age=12 * people.age).to_csv("m.csv", index=False)
    refused = cli(*BINOMIAL, "--members", "m.csv")
    assert "m.csv: the members of group '01' have a mean 'age'" in refused.err


def test_members_count_by_their_sampling_weights(cli, rng):
    people, means = patients(rng)
    people["sampling_weight"] = np.exp(people.age / 10)
    groups = dict(list(people.groupby("batch")))
    means["age"] = [np.average(rows.age, weights=rows.sampling_weight) for rows in groups.values()]
    means.to_csv("g.csv")
    people.to_csv("m.csv", index=False)
    weights = {name: rows.sampling_weight for name, rows in groups.items()}
    model = AggregateRegressor("wls", family="binomial")
    model.fit(means[["age"]], means.y, members=groups, member_weights=weights)
    found = printed(cli(*BINOMIAL, "--members", "m.csv", "--method", "wls")).coefficient
    assert found["age"] == pytest.approx(model.coef_[0])


def test_a_family_needs_sizes_and_members(cli, rng):
    means = patients(rng)[1]
    means.drop(columns="count").to_csv("g.csv")
    assert "needs the groups' sizes" in cli(*BINOMIAL).err
    means.to_csv("g.csv")
    assert "shrinks the effects" in cli(*BINOMIAL).err
    shared = printed(cli(*BINOMIAL, "--members", "g.csv", "--method", "wls")).coefficient
    glm = sm.GLM(means.y, means[["age"]].assign(constant=1), sm.families.Binomial()).fit()
    assert shared.tolist() == pytest.approx(glm.params.tolist())
