"""Which method of `recover` should be the default? Each sees only a table of means.

Usage: python benchmarks/methods.py DATA_FOLDER [COUNTY_MEANS.csv]
"""

import sys
import warnings

import numpy as np
import pandas as pd
from findings import show
from public_tables import public_tables
from real_tables import ENTRIES, sample
from sklearn.linear_model import LinearRegression

import market_sim as ms
from market_sim.core.parsing import find_scenario, read_scenario
from market_sim.population import RealTable
from market_sim.recovery.truth import sparse_coefficients
from market_sim.study import build_model

TRIALS = 12
METHODS = ("blend", "bayes", "ridge", "wls", "l1")


def fits(X, y, sizes):
    """Each method's model, and that of a user who knows only scikit-learn and ignores the sizes."""
    for method in METHODS:
        try:
            yield method, ms.AggregateRegressor(method, fit_intercept=True).fit(X, y, sizes)
        except ms.InputError:
            continue
    yield "LinearRegression", LinearRegression().fit(X, y)


def excess_errors(tables_of_means, people):
    """Against least squares on all the people's own rows."""
    beta, C = people.references.of("least squares"), np.cov(people.X.T)
    misses = [{name: m.coef_ - beta for name, m in fits(*means)} for means in tables_of_means]
    errors = [{name: miss @ C @ miss for name, miss in trial.items()} for trial in misses]
    return pd.DataFrame(errors).mean(skipna=False) / (beta @ C @ beta)


def batches_of_five(population, budget):
    """What the recommended pipeline releases."""
    study = read_scenario(find_scenario("your-table")) | {
        "population": {"source": "table", **population, "groups": 1},
        "experimenter": {"budget": budget},
        "mechanisms": [ENTRIES["recommended"]],
        "recovery": {"method": "none"},
    }
    for seed in range(100, 100 + TRIALS):
        model = build_model(study | {"seed": seed})
        model.step()
        released = model.experimenter.knowledge.released
        yield released.features, released.answers, released.sizes


def natural_groups(people, labels, is_linear):
    """The means of a random half of the rows. Linear answers are the fit and shuffled residuals."""
    rng, fitted = np.random.default_rng(1), people.X @ people.references.of("least squares")
    for _ in range(TRIALS):
        y = fitted + rng.permutation(people.y - fitted) if is_linear else people.y
        half = rng.permutation(len(y))[: len(y) // 2]
        groups = pd.DataFrame(np.c_[people.X, y][half]).groupby(labels[half])
        means = groups.mean().to_numpy()
        yield means[:, :-1], means[:, -1], groups.size().to_numpy()


def made_up(draw_sizes, features, noise_sd, trials):
    rng, errors = np.random.default_rng(1), []
    for _ in range(trials):
        sizes, beta = draw_sizes(rng), sparse_coefficients(features, min(features, 10), rng)
        X = rng.standard_normal((len(sizes), features))
        y = X @ beta + noise_sd * rng.standard_normal(len(sizes)) / np.sqrt(sizes)
        misses = {name: m.coef_ - beta for name, m in fits(X, y, sizes)}
        errors.append({name: miss @ miss / (beta @ beta) for name, miss in misses.items()})
    return pd.DataFrame(errors).mean()


def left_out_counties(path):
    """No rows of people exist, so each county is predicted from the others. 1 is as the mean."""
    table = pd.read_csv(path, index_col="group")
    sizes, y = table.pop("count").to_numpy(), table.pop("y").to_numpy()
    X, misses = table.to_numpy(), []
    for one, rest in enumerate(~np.eye(len(y), dtype=bool)):
        models = fits(X[rest], y[rest], sizes[rest])
        misses.append({name: m.predict(X[[one]])[0] - y[one] for name, m in models})
        misses[-1]["mean"] = np.average(y[rest], weights=sizes[rest]) - y[one]
    errors = sizes @ pd.DataFrame(misses) ** 2
    return errors.drop("mean") / errors["mean"]


def rows(tables):
    samples = [sample(population) for population in tables.values()]
    loaded = [RealTable(source="table", **people).load() for people in samples]
    for budget in (50, 200, 800):
        errors = [
            excess_errors(batches_of_five(people, budget), table)
            for people, table in zip(samples, loaded, strict=True)
        ]
        geometric_mean = np.exp(np.log(pd.DataFrame(errors)).mean(skipna=False))
        yield f"Batches of five, a budget of {budget}", geometric_mean
    for name, columns in [
        ("CMS", ["SP_STATE_CODE"]),
        ("RAND", ["site", "plan"]),
        ("Parkinsons", ["subject#"]),
    ]:
        labels = pd.read_csv(tables[name]["path"]).groupby(columns).ngroup().to_numpy()
        people = RealTable(source="table", **tables[name]).load()
        for answers in ("real", "linear"):
            means = natural_groups(people, labels, answers == "linear")
            yield f"{name} by {columns}, {answers} answers", excess_errors(means, people)
    if len(sys.argv) > 2:
        yield "Counties", left_out_counties(sys.argv[2])
    yield "Made up, 50 × 3", made_up(lambda rng: 200 * 100 ** rng.random(50), 3, 60, 40)
    yield "Made up, 300 × 4,900", made_up(lambda rng: np.full(300, 5), 4_900, 1, 2)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    found = {}
    for design, errors in rows(public_tables(sys.argv[1])):
        found[design] = errors.reindex([*METHODS, "LinearRegression"])
        print(design, found[design].round(4).to_dict(), file=sys.stderr, flush=True)
    table = pd.DataFrame(found).T.map(lambda e: "refused" if np.isnan(e) else f"{e:.3g}")
    show(table.reset_index(names="design"))
