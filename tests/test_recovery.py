from functools import partial
from itertools import combinations, product

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy import linalg, stats
from sklearn.linear_model import Ridge
from sklearn.utils.estimator_checks import check_estimator
from threadpoolctl import threadpool_info, threadpool_limits

from market_sim import AggregateRegressor, InputError
from market_sim.recovery import experiments, isometry, l1
from market_sim.recovery.histograms import Scale
from market_sim.recovery.model import METHODS
from market_sim.recovery.truth import random_means, relative_error, sparse_coefficients

through_zero = partial(AggregateRegressor, fit_intercept=False)
SPARSE = ["l1", "reweighted", "bayes"]


def problem(rng, groups=30, features=60, noise=0.0, kind="gaussian"):
    M, beta = random_means(kind, groups, features, rng), sparse_coefficients(features, 3, rng)
    counts = rng.integers(5, 60, groups)
    return M, M @ beta + noise * rng.standard_normal(groups) / np.sqrt(counts), counts, beta


@pytest.mark.parametrize("kind", ["gaussian", "sign"])
@pytest.mark.parametrize("shape", [(8, 40), (30, 60), (40, 10)])
@pytest.mark.parametrize("xi", [0.0, 2.0])
def test_l1_matches_cvxpy(kind, shape, xi, rng):
    for _ in range(3):
        M, v, _, _ = problem(rng, *shape, noise=bool(xi), kind=kind)
        M[:, -1] = M[:, 0]
        v = v if xi else M @ sparse_coefficients(shape[1], 5, rng)
        beta = cp.Variable(shape[1])
        best = cp.Problem(cp.Minimize(cp.norm1(beta)), [cp.norm2(M @ beta - v) <= xi]).solve()
        for fast in (True, False):
            coef, used = l1.minimise_l1(M, v, xi, fast)
            if used == xi:
                assert np.abs(coef).sum() == pytest.approx(best, rel=1e-6)
            else:
                assert best == np.inf
            assert np.linalg.norm(M @ coef - v) <= used + 1e-7


def test_the_fast_path_equals_the_fallback_on_a_large_problem(rng, monkeypatch):
    M, beta = random_means("gaussian", 100, 500, rng), sparse_coefficients(500, 10, rng)
    fast = through_zero("l1", xi=0).fit(M, M @ beta).coef_
    monkeypatch.setattr(l1, "follow_lasso_path", lambda *_: None)
    assert through_zero("l1", xi=0).fit(M, M @ beta).coef_ == pytest.approx(fast, abs=1e-8)
    assert fast == pytest.approx(beta, abs=1e-9)


def test_a_wrong_path_is_caught_by_its_certificate(rng, monkeypatch):
    from market_sim.recovery import l1

    M, v, _, _ = problem(rng)
    solve = l1.scipy.linalg.lapack.dposv
    monkeypatch.setattr(l1.scipy.linalg.lapack, "dposv", lambda A, b: solve(A + np.eye(len(A)), b))
    assert l1.follow_lasso_path(M, v / np.linalg.norm(v), 0.1) is None


@pytest.mark.parametrize("method", SPARSE)
def test_exact_means_with_wild_columns_and_an_intercept(method, rng):
    M, v, counts, beta = problem(rng)
    scales = 10 ** rng.uniform(-6, 6, 60)
    wild = np.column_stack([M * scales, np.zeros(30), np.full(30, 0.1)])
    model = AggregateRegressor(method, fit_intercept=True).fit(wild, v + 100, counts)
    assert model.coef_[:60] * scales == pytest.approx(beta, abs=1e-7)
    assert not model.coef_[60:].any()
    assert (model.intercept_, model.noise_sd_) == pytest.approx((100, 0))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_the_answers_unit_does_not_matter(method, unit, rng):
    M, v, counts, _ = problem(rng, features=9 if method == "wls" else 60, noise=1)
    plain = AggregateRegressor(method, noise_sd=1).fit(M, v, counts).coef_
    scaled = AggregateRegressor(method, noise_sd=unit).fit(M, v * unit, counts).coef_
    assert scaled / unit == pytest.approx(plain, abs=1e-6)


@pytest.mark.parametrize("method", SPARSE)
def test_a_duplicate_column_shares_its_coefficient(method, rng):
    M, v, counts, beta = problem(rng, noise=0.1)
    used = np.flatnonzero(beta)[0]
    coef = AggregateRegressor(method, noise_sd=0.1).fit(np.c_[M, M[:, used]], v, counts).coef_
    assert coef[used] + coef[-1] == pytest.approx(beta[used], abs=0.05)


@pytest.mark.parametrize("rounding", [1e-10, 1e-9, 1e-8, 1e-7])
@pytest.mark.parametrize("rows", [20, 66])
def test_a_rounded_total_beside_its_parts_is_fitted_as_the_exact_total_is(rows, rounding, rng):
    M = rng.standard_normal((rows, 20))
    M[:, 0], M[:, 5] = M[:, 1:4].sum(axis=1), M[:, 6]
    v = M[:, 1] + rng.standard_normal(rows)
    exact = l1.minimise_l1(M, v, 0.0)
    M[:, 0] += rounding * rng.standard_normal(rows)
    rounded = l1.minimise_l1(M, v, 0.0)
    assert rounded.xi == pytest.approx(exact.xi, rel=1e-4)
    assert np.abs(rounded.coef).sum() == pytest.approx(np.abs(exact.coef).sum(), rel=1e-4)


def test_exact_means_tell_apart_columns_that_barely_differ(rng):
    M = rng.standard_normal((12, 3))
    M[:, 0] = M[:, 1] + 1e-7 * M[:, 0]
    assert l1.minimise_l1(M, M @ [2, -1, 3], 0.0).coef == pytest.approx([2, -1, 3], rel=1e-6)


def test_ridge_matches_scikit_learn_and_the_closed_form(rng):
    M, v, counts, _ = problem(rng, 12, 20, noise=1)
    model = AggregateRegressor("ridge", noise_sd=2, prior_cov=0.5, fit_intercept=True)
    ours, theirs = model.fit(M, v, counts), Ridge(alpha=8).fit(M, v, counts)
    assert ours.predict(M + 1) == pytest.approx(theirs.predict(M + 1))
    table = model.set_params(fit_intercept=False).fit(M, v, counts).intervals()
    spread = np.sqrt(np.diag(np.linalg.inv(2 * np.eye(20) + M.T * counts @ M / 4)))
    assert (table.high - table.coefficient).to_numpy() == pytest.approx(1.959964 * spread)


def test_the_sampler_matches_the_enumerated_posterior(rng):
    M = rng.standard_normal((6, 3)) + 1
    M /= np.sqrt((M**2).mean(axis=0))  # the prior is on the scale of standardised columns
    v = M @ [0.7, 0, 0] + rng.standard_normal(6)
    slabs = (
        0.4 / stats.chi2.ppf(np.linspace(0.0005, 0.9995, 1000), 2) * (v**2).mean() / (M**2).mean()
    )
    total, mean, included = 0.0, np.zeros(3), np.zeros(3)
    for pattern, slab in product(product([0, 1], repeat=3), slabs):
        used = M * pattern
        covariance = np.eye(6) + slab * used @ used.T
        solved = np.linalg.solve(covariance, v)
        prior = 1 / [1, 3, 3, 1][sum(pattern)]  # every size is equally likely
        weight = prior * np.exp(-v @ solved / 2) / np.sqrt(np.linalg.det(covariance))
        total, mean = total + weight, mean + weight * slab * used.T @ solved
        included = included + weight * np.array(pattern)
    table = through_zero("bayes", noise_sd=1, draws=60_000).fit(M, v).intervals()
    assert table.coefficient.to_numpy() == pytest.approx(mean / total, abs=0.01)
    assert table.nonzero.to_numpy() == pytest.approx(included / total, abs=0.015)


def test_intervals_cover_the_non_zero_coefficients(rng):
    covered = []
    for _ in range(60):
        M, v, counts, beta = problem(rng, noise=2)
        table = AggregateRegressor("bayes", noise_sd=2, draws=400).fit(M, v, counts).intervals()
        covered += list(((table.low <= beta) & (beta <= table.high))[beta != 0])
    assert 0.89 <= np.mean(covered) < 1


@pytest.mark.parametrize("shape", [(200, 10), (50, 100)])
def test_noise_is_estimated(shape, rng):
    fits = [AggregateRegressor().fit(*problem(rng, *shape, noise=2)[:3]) for _ in range(5)]
    assert np.mean([fit.noise_sd_ for fit in fits]) == pytest.approx(2, rel=0.15)


def test_too_few_groups_to_tell_noise_from_effects_are_refused(rng):
    with pytest.raises(InputError, match="5 groups are too few.*give noise_sd"):
        AggregateRegressor().fit(*problem(rng, 5, noise=1)[:3])
    with pytest.warns(UserWarning, match="passes through every mean"):
        table = AggregateRegressor().fit([[0, 0], [1, 0], [0, 2]], [1, 4, 5]).intervals()
    assert table.coefficient.tolist() == pytest.approx([3, 2])
    assert table.low.isna().all()


def test_the_sampler_survives_claims_of_no_noise(rng):
    for _ in range(30):
        model = AggregateRegressor(noise_sd=0, draws=200).fit(*problem(rng, 8, 12, noise=1)[:3])
        assert np.isfinite(model.sample()).all()


@pytest.mark.slow
@pytest.mark.parametrize("method", ["ridge", "bayes"])
def test_intervals_allow_for_noise_estimated_from_few_groups(method, rng):
    covered = []
    for _ in range(150):
        M, v, counts, beta = problem(rng, 7, 3, noise=1)
        table = AggregateRegressor(method, draws=400).fit(M, v, counts).intervals()
        covered += list((table.low <= beta) & (beta <= table.high))
    assert np.mean(covered) > 0.9


def test_xi_follows_noise_counts_and_bins_and_is_widened_when_it_must(rng):
    M, v, counts, _ = problem(rng, 16, 4, noise=1)
    model = through_zero("l1", noise_sd=2, bin_width=0.5).fit(M, v, counts)
    assert model.xi_ == pytest.approx(2 * np.sqrt((1 / counts).sum()) + 4 * 0.25)
    assert not model.xi_widened_
    model, (solution, squares, *_) = through_zero("l1", xi=0).fit(M, v), np.linalg.lstsq(M, v)
    assert model.xi_widened_
    assert model.xi_ == pytest.approx(np.sqrt(squares[0]))
    assert model.coef_ == pytest.approx(solution)


def test_histograms_recover_to_within_the_bin_width(rng):
    beta = sparse_coefficients(60, 3, rng)
    people = rng.standard_normal((30, 1, 60)) + rng.standard_normal((30, 20, 60))
    for width in (0.01, 0.3):
        midpoints = Scale().midpoints(people @ beta, width)
        assert np.abs(midpoints - people @ beta).max() <= width / 2
        model = through_zero("l1", noise_sd=0, bin_width=width)
        model.fit(people.mean(axis=1), midpoints.mean(axis=1), [20] * 30)
        assert 0 < relative_error(model.coef_, beta) < width


def test_empty_groups_and_feature_names(rng):
    M, v, counts, beta = problem(rng)
    M[0], v[0], counts[0] = np.nan, np.nan, 0
    frame = pd.DataFrame(M).add_prefix("f")
    model = AggregateRegressor().fit(frame, v, counts)
    assert model.coef_ == pytest.approx(beta)
    assert list(model.intervals().index) == list(frame.columns)
    with pytest.raises(InputError, match="Did you mean 'ridge'"):
        AggregateRegressor("rige").fit(frame, v)


class OfShares(AggregateRegressor):
    """scikit-learn has no tag for answers from 0 to 1, so this maps its answers into that range."""

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True  # as single people's answers, these say little
        return tags

    def _checked_data(self, X, y):
        X, y = super()._checked_data(X, y)
        return X, y / (1 + y)

    def predict(self, X):
        shares = super().predict(X)
        return shares / (1 - shares)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("method", "family"),
    [*product(METHODS, ["gaussian"]), *product(["blend", "wls"], ["poisson", "binomial"])],
)
def test_scikit_learn_conventions(method, family):
    counts = "a weight is a group's size, which is not the same as repeating its mean"
    differs = {"check_sample_weight_equivalence_on_dense_data": counts}
    model = (OfShares if family == "binomial" else AggregateRegressor)(
        method, family=family, draws=50
    )
    checks = check_estimator(model, expected_failed_checks=differs)
    assert sum(check["status"] == "passed" for check in checks) > 40


def test_isometry_constants(rng):
    assert isometry(2 * np.eye(4), 1).delta == pytest.approx(0)
    M = rng.standard_normal((400, 9))
    singular = [np.linalg.svd(M[:, c] / 20)[1] ** 2 for c in map(list, combinations(range(9), 4))]
    exact, sampled = isometry(M, 2), isometry(M, 2, subsets=10)
    assert exact.delta == pytest.approx(np.abs(np.array(singular) - 1).max())
    assert sampled.delta <= exact.delta
    assert (exact.covers(0.465), sampled.covers(0.465), exact.covers(0.01)) == (True, None, False)
    assert "lower bound" in str(sampled)
    assert isometry([[1, 1], [0, 1]], 1).coherence == pytest.approx(np.sqrt(0.5))


def test_the_papers_experiments_show_their_trends():
    curves = experiments.recovery_by_group_size((1, 1000), trials=10)
    noisy = curves[curves.means == "noisy sample"].groupby("group_size").probability.mean()
    assert noisy[1] == 0
    assert noisy[1000] > 0.6
    phases = experiments.phase_diagram((10, 60), (8,), trials=5)
    assert phases.probability.tolist() == [0, 1]


def test_reweighting_recovers_exactly_where_plain_l1_cannot():
    """Near the edge of recovery, with effects of mixed sizes. A refit alone would not do it."""
    rng, recovered = np.random.default_rng(0), {"l1": 0, "reweighted": 0}
    for _ in range(30):
        M = rng.standard_normal((30, 80))
        beta = np.r_[rng.standard_normal(12), np.zeros(68)]
        for method in recovered:
            coef = through_zero(method, xi=0).fit(M, M @ beta).coef_
            recovered[method] += relative_error(coef, beta) < 1e-8
    assert recovered["reweighted"] >= recovered["l1"] + 4, recovered


def test_the_lasso_path_keeps_to_one_thread_and_gives_the_others_back(rng, monkeypatch):
    def threads():
        return {pool["num_threads"] for pool in threadpool_info()}

    solve, during = linalg.lapack.dposv, set()
    monkeypatch.setattr(linalg.lapack, "dposv", lambda *a: during.update(threads()) or solve(*a))
    M, v, _, _ = problem(rng)
    with threadpool_limits(2):
        before = threads()
        l1.minimise_l1(M, v, 0.0)
        assert (during, threads()) == ({1}, before)
