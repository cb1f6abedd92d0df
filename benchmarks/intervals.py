"""How often intervals hold the truth, and how our estimates compare with those of other tools.

Usage: python benchmarks/intervals.py DATA_FOLDER
"""

import sys
import warnings

import numpy as np
import pandas as pd
from findings import show
from public_tables import public_tables
from sklearn.linear_model import BayesianRidge, LassoCV

import market_sim as ms
from market_sim.population import RealTable
from market_sim.population.loaded import cluster
from market_sim.recovery.least_squares import LeastSquares
from market_sim.recovery.problem import Problem
from market_sim.recovery.truth import sparse_coefficients

TRIALS = 200


def made_up(groups, features):
    def draw(rng):
        M, counts = rng.standard_normal((groups, features)), rng.integers(2, 30, groups)
        return M, counts, sparse_coefficients(features, 5, rng), 3.0, np.eye(features)

    return draw


def real(population, groups):
    """Groups of the table's rows, in its own units, with its least-squares fit as the truth."""
    natural = {"groups": groups} if isinstance(groups, str) else {}
    table = RealTable(source="table", standardize=False, **population, **natural).load()
    X = table.X - table.X.mean(axis=0)
    labels = (
        table.groups if natural else cluster(X / X.std(axis=0), groups, np.random.default_rng(0))
    )
    by_group, beta = pd.DataFrame(table.X).groupby(labels), table.references.of("least squares")
    problem = (
        by_group.mean().to_numpy(),
        by_group.size().to_numpy(),
        beta,
        (table.y - X @ beta).std(),
    )
    return lambda rng: (*problem, np.cov(X.T))


def fits(M, v, counts, noise_sd, intercept):
    """Each method's coefficients, and its intervals if it gives any."""
    for method in ("blend", "bayes", "wls", "ridge"):
        if method == "wls" and len(M) < M.shape[1]:
            continue
        model = ms.AggregateRegressor(method, noise_sd=noise_sd, fit_intercept=intercept)
        table = model.fit(M, v, counts).intervals()
        yield method, table.coefficient.to_numpy(), table[["low", "high"]].to_numpy().T
    spread, weights = M.std(axis=0), counts / counts.mean()
    lasso = LassoCV(fit_intercept=intercept, alphas=30).fit(M / spread, v, weights)
    yield "LassoCV", lasso.coef_ / spread, None
    ridge = BayesianRidge(fit_intercept=intercept).fit(M / spread, v, weights)
    half = 1.96 * np.sqrt(np.diag(ridge.sigma_))
    yield "BayesianRidge", ridge.coef_ / spread, (ridge.coef_ + np.outer([-1, 1], half)) / spread


def compare(name, draw, is_real, noise_is_given=False):
    rng, held, errors = np.random.default_rng(0), {}, {}
    for _ in range(TRIALS):
        M, counts, beta, noise_sd, C = draw(rng)
        v = M @ beta + noise_sd * rng.standard_normal(len(M)) / np.sqrt(counts)
        for method, coef, ends in fits(M, v, counts, noise_sd if noise_is_given else None, is_real):
            errors.setdefault(method, []).append(
                (coef - beta) @ C @ (coef - beta) / (beta @ C @ beta)
            )
            if ends is not None and not np.isnan(ends).all():
                held.setdefault(method, []).append(
                    ((ends[0] <= beta) & (beta <= ends[1]))[beta != 0]
                )
    row = {"design": name, "groups × features": f"{M.shape[0]} × {M.shape[1]}"}
    shares = {method: np.mean(hits, axis=0) for method, hits in held.items()}
    worst = {method: f" ({share.min():.2f})" * is_real for method, share in shares.items()}
    given = {m: f", given in {len(h)}" * (len(h) < TRIALS) for m, h in held.items()}
    return (
        row
        | {
            method: f"{share.mean():.2f}{worst[method]}{given[method]}"
            for method, share in shares.items()
        },
        row | {method: f"{np.median(found):.3g}" for method, found in errors.items()},
    )


def enough_for_robust(features=8, trials=1_000):
    """One coefficient's coverage by ordinary, HC3 and default intervals, and HC3's extra width."""
    rng, rows = np.random.default_rng(0), []
    for design, spare in [
        *(("equal noise", spare) for spare in (1, 2, 3, 40)),
        *(("noise grows with the feature", spare) for spare in (1, 2, 3, 40)),
        ("two groups have the feature", 100),
    ]:
        found = []
        for _ in range(trials):
            X = rng.standard_normal((features + 1 + spare, features))
            noise = rng.standard_normal(len(X))
            if design.startswith("noise"):
                X[:, 0] = np.exp(0.6 * X[:, 0])
                noise *= X[:, 0] ** 1.5
            if design.startswith("two"):
                X[:, 0] = np.arange(len(X)) < 2
            fit = LeastSquares(Problem(X, noise, np.ones(len(X)), intercept=True))
            kinds = [fit.intervals(0.95, None, robust) for robust in (False, True)]
            found.append([ends[:, 0] for ends in (*kinds, fit.safest_intervals(0.95, None))])
        low, high = np.transpose(found)
        held, widths = ((low < 0) & (high > 0)).mean(axis=1), high - low
        rows.append([design, spare, *held.round(2), np.median(widths[1] / widths[0]).round(1)])
    show(pd.DataFrame(rows, columns=["design", "spare", "ordinary", "HC3", "default", "width"]))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    enough_for_robust()
    tables = public_tables(sys.argv[1])
    results = [
        compare("RAND, k-means", real(tables["RAND"], 60), True),
        compare("CMS, by state", real(tables["CMS"], "SP_STATE_CODE"), True),
        compare("Parkinsons, by patient", real(tables["Parkinsons"], "subject#"), True),
        compare("Wine, k-means", real(tables["Wine"], 30), True),
        compare("sparse", made_up(60, 20), False, True),
        compare("sparse, noise estimated", made_up(10, 5), False),
        compare("sparse", made_up(40, 100), False, True),
        compare("sparse, noise estimated", made_up(40, 100), False),
        compare("sparse", made_up(20, 100), False, True),
    ]
    for rows in zip(*results, strict=True):
        show(pd.DataFrame(rows).fillna("none"))
