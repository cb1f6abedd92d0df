"""`AggregateRegressor`: its default method, its members, and data that say little."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit, logit

from market_sim import AggregateRegressor, InputError
from market_sim.recovery.least_squares import LeastSquares

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def ends(model):
    return model.intervals(intercept=True)[["low", "high"]].to_numpy()


def test_the_default_finds_an_easy_model_in_any_units(rng):
    X = rng.normal([50, 2e4, 0.5], [12, 6e3, 0.2], (80, 3))
    y = 90 + X @ [0.4, -1e-3, 15] + rng.standard_normal(80)
    model, plain = AggregateRegressor().fit(X, y), sm.OLS(y, sm.add_constant(X)).fit().params
    assert np.r_[model.intercept_, model.coef_] == pytest.approx(plain, rel=0.03)


def test_the_default_heeds_the_sizes_of_large_groups_at_any_scale(rng):
    X, sizes = rng.standard_normal((40, 2)), np.tile([300.0, 300_000], 20)
    y = X @ [1, -1] + 40 * rng.standard_normal(40) / np.sqrt(sizes)
    coef = AggregateRegressor().fit(X, y, sizes).coef_
    assert coef == pytest.approx(sm.WLS(y, sm.add_constant(X), sizes).fit().params[1:], abs=0.02)
    assert AggregateRegressor().fit(X, y, sizes / 300).coef_ == pytest.approx(coef)


def test_the_default_keeps_effects_whole_among_many_features(rng):
    X = rng.standard_normal((50, 700))
    y = X[:, :3] @ [2, -2, 2] + 0.2 * rng.standard_normal(50)
    assert AggregateRegressor(draws=200).fit(X, y).coef_[:3] == pytest.approx([2, -2, 2], rel=0.04)


def test_blend_is_the_mean_of_ridge_and_bayes_with_unusual_groups_counting_less(rng):
    X, sizes = rng.standard_normal((30, 3)) @ rng.random((3, 3)), rng.integers(3, 9, 30)
    y = X @ [2, -3, 1] + rng.standard_normal(30)
    z, metric = (X - X.mean(axis=0)) / X.std(axis=0), np.corrcoef(X.T) + 0.1 * np.eye(3)
    trust = 1 / (
        1 + 2.5 * np.array([row @ np.linalg.solve(metric, row) / 3 for row in z]).clip(max=3)
    )
    weights = sizes * trust / trust.prod() ** (1 / 30)
    ridge, bayes = (
        AggregateRegressor(method, noise_sd=2, standardize=True).fit(X, y, weights).coef_
        for method in ("ridge", "bayes")
    )
    assert np.abs(ridge - bayes).max() > 0.005
    blend = AggregateRegressor(noise_sd=2).fit(X, y, sizes)
    assert blend.coef_ == pytest.approx((ridge + bayes) / 2)


@pytest.mark.parametrize("effect", [0, 30])
@pytest.mark.parametrize("rest", [0, 0.001])
def test_blend_believes_a_few_groups_only_if_their_evidence_is_strong(effect, rest, rng):
    rare = np.where(np.arange(30) < (1 if rest else 3), 1, rest * rng.random(30))
    X = np.c_[rng.standard_normal(30), rare]
    y = X @ [1, effect] + rng.standard_normal(30)
    assert AggregateRegressor().fit(X, y).coef_[1] == pytest.approx(effect, rel=0.2)


def test_a_rare_category_s_clear_effect_is_not_shrunk_away(rng):
    rare = 1.0 * (np.arange(300) < 4)
    y = 5 * rare + rng.standard_normal(300)
    assert AggregateRegressor().fit(rare[:, None], y).coef_[0] == pytest.approx(
        y[:4].mean() - y[4:].mean(), rel=0.1
    )


@pytest.mark.parametrize(
    ("method", "family"), [("blend", "gaussian"), ("ridge", "gaussian"), ("wls", "poisson")]
)
def test_a_fitted_model_shares_nothing_with_its_caller(method, family, rng):
    X, y, prior = rng.standard_normal((20, 2)), rng.poisson(3, 20) * 1.0, np.ones(2)
    model, untouched = (
        AggregateRegressor(method, family=family, prior_cov=own).fit(*data)
        for own, data in [(prior, (X, y)), (prior.copy(), (X.copy(), y.copy()))]
    )
    for array in (X, y, prior, model.sample()):
        array *= 7
    model.set_params(robust=True, method="l1")
    pd.testing.assert_frame_equal(model.intervals(), untouched.intervals())


def wards(rng, groups=60, size=30):
    """Each ward's people, and its mean features and share of yes."""
    rows = rng.standard_normal((groups, 1, 2)) * 0.5 + rng.standard_normal((groups, size, 2))
    shares = (rng.random((groups, size)) < expit(rows @ [1.2, -0.4])).mean(axis=1)
    members = {f"w{g}": pd.DataFrame(rows[g], columns=["age", "dose"]) for g in range(groups)}
    return members, pd.DataFrame({name: m.mean() for name, m in members.items()}).T, shares


def test_members_are_matched_by_the_names_of_groups_and_columns(rng):
    members, means, shares = wards(rng)
    model = AggregateRegressor("wls", family="binomial")
    expected = model.fit(means.to_numpy(), shares, members=[m.to_numpy() for m in members.values()])
    expected = expected.coef_.copy()
    muddled = {name: members[name][["dose", "age"]].assign(note="x") for name in sorted(members)}
    assert model.fit(means, shares, members=muddled).coef_ == pytest.approx(expected)
    with pytest.raises(InputError, match="no column 'weight'"):
        model.fit(means.rename(columns={"dose": "weight"}), shares, members=members)
    with pytest.raises(InputError, match="no group 'w0'"):
        model.fit(means, shares, members={name[1:]: m for name, m in members.items()})


@pytest.mark.parametrize("listed", [30, 10])
@pytest.mark.parametrize("mistake", ["units", "order", "columns"])
def test_members_who_cannot_be_the_groups_people_are_refused(mistake, listed, rng):
    members, means, shares = wards(rng)
    means, tables = means.to_numpy(), np.array(list(members.values()))[:, :listed]
    model = AggregateRegressor("wls", family="binomial")
    model.fit(means.round(1), shares, [30] * 60, members=tables)
    wrong = {"units": tables * [12, 1], "order": tables[::-1], "columns": tables[..., ::-1]}
    with pytest.raises(InputError, match="have a mean 'x.' of"):
        model.fit(means, shares, [30] * 60, members=wrong[mistake])


def test_members_who_outnumber_their_group_are_refused(rng):
    members, means, shares = wards(rng)
    with pytest.raises(InputError, match="'w0' has 30 members but a size of 25"):
        AggregateRegressor(family="binomial").fit(means, shares, [25] * 60, members=members)


def test_a_small_sample_of_members_does_not_shrink_the_effects(rng):
    members, means, shares = wards(rng, 400, 60)
    sample = [table[:3] for table in members.values()]
    model = AggregateRegressor("wls", family="binomial")
    model.fit(means, shares, [60] * 400, members=sample)
    assert model.coef_ == pytest.approx([1.2, -0.4], abs=0.08)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["blend", "bayes", "ridge", "wls"])
@pytest.mark.parametrize("family", ["poisson", "binomial"])
def test_no_events_among_the_treated_give_the_rule_of_three(family, method):
    """The others are so many that their rate of a fifth is known."""
    treated, sizes = np.repeat([1.0, 0], [4, 300]), np.repeat([25, 10_000], [4, 300])
    model = AggregateRegressor(method, family=family, draws=100)
    low, high = ends(model.fit(treated[:, None], 0.2 * (1 - treated), sizes))[0]
    rate = -np.log(0.05) / 100
    limit = np.log(rate / 0.2) if family == "poisson" else logit(1 - np.exp(-rate)) - logit(0.2)
    assert low == -np.inf
    assert high == pytest.approx(limit, abs=0.01)


def test_separation_leaves_the_other_coefficients_their_usual_intervals(rng):
    X, sizes = np.c_[rng.standard_normal(30), np.arange(30) < 10], np.full(30, 20)
    y = rng.poisson(20 * np.exp(0.4 * X[:, 0])) / 20 * (1 - X[:, 1])
    with pytest.warns(UserWarning, match="no best value for 'x1'"):
        model = AggregateRegressor("wls", family="poisson", robust=False).fit(X, y, sizes)
    rest = sm.GLM(
        y[10:], np.c_[X[10:, 0], np.ones(20)], sm.families.Poisson(), var_weights=sizes[10:]
    )
    assert ends(model)[[0, 2]] == pytest.approx(rest.fit().conf_int(), abs=1e-5)
    assert model.intervals().coefficient.isna().tolist() == [False, True]


def test_complete_separation_bounds_a_slope_from_one_side_only():
    x = np.linspace(-2, 2, 20)
    model = AggregateRegressor("wls", family="binomial", fit_intercept=False)
    low, high = ends(model.fit(x[:, None], x > 0))[0]
    assert high == np.inf
    assert expit(low * np.abs(x)).prod() == pytest.approx(0.05, rel=0.01)


def test_with_no_events_at_all_nothing_is_known_of_a_slope(rng):
    model = AggregateRegressor(family="poisson").fit(rng.standard_normal((10, 1)), np.zeros(10))
    assert ends(model)[0].tolist() == [-np.inf, np.inf]


def test_a_dispersion_from_few_groups_gives_t_intervals_even_if_no_test_finds_it():
    x, y, sizes = np.arange(4.0), np.array([1.0, 1.7, 1.3, 2.2]), np.full(4, 20)
    quasi = sm.GLM(y, np.c_[x, np.ones(4)], sm.families.Poisson(), var_weights=sizes)
    quasi = quasi.fit(scale="X2", use_t=True)
    assert 1 < quasi.scale < 3
    model = AggregateRegressor("wls", family="poisson").fit(x[:, None], y, sizes)
    assert ends(model) == pytest.approx(quasi.conf_int(), abs=1e-5)


@pytest.mark.parametrize("method", ["blend", "ridge"])
def test_a_family_s_interval_does_not_rest_on_our_own_prior(method, rng):
    X = np.c_[np.ones(30), np.arange(1990, 2020)]
    y = rng.binomial(200, expit(0.06 * (X[:, 1] - 2005))) / 200
    options = {"family": "binomial", "fit_intercept": False, "robust": False}
    low, high = ends(AggregateRegressor(method, **options).fit(X, y, [200] * 30))[1]
    plain = sm.GLM(y, X, sm.families.Binomial(), var_weights=np.full(30, 200)).fit().conf_int()[1]
    assert low <= plain[0] + 1e-6 and high == pytest.approx(plain[1])


@pytest.fixture
def decompositions(monkeypatch):
    """The problems that least squares has decomposed so far."""
    problems = []
    decompose = LeastSquares.__init__

    def noting(self, problem):
        problems.append(problem)
        decompose(self, problem)

    monkeypatch.setattr(LeastSquares, "__init__", noting)
    return problems


@pytest.mark.parametrize("method", ["l1", "reweighted", "ridge", "bayes", "blend"])
def test_a_wide_fit_leaves_the_decomposition_until_it_is_asked_for(method, decompositions, rng):
    X = rng.standard_normal((30, 60))
    y = 3 * X[:, 0] + 0.1 * rng.standard_normal(30)
    model = AggregateRegressor(method, noise_sd=0.1, draws=50).fit(X, y)
    model.predict(X)
    restored = pickle.loads(pickle.dumps(model))
    assert not decompositions
    X[:] = 0  # the caller may reuse its arrays
    expected = ends(model)
    assert not model.identified_.any()
    assert len(decompositions) == 1
    np.testing.assert_array_equal(ends(restored), expected)


def test_least_squares_decomposes_once_for_its_noise_fit_and_intervals(decompositions, rng):
    ends(AggregateRegressor("wls").fit(rng.standard_normal((30, 3)), rng.standard_normal(30)))
    assert len(decompositions) == 1
