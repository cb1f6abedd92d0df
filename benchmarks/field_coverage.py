"""Do a real study's 95% intervals hold? Usage: python benchmarks/field_coverage.py DATA_FOLDER

Each study draws its bidders from a published table and its bids from real asking prices, and a
fifth of its winners never answer. A coefficient's truth is the fit to the whole table, and the
mean's is the bidders' own mean. Two more arguments set the numbers of studies and of batches.
"""

import logging
import sys
import tempfile
import warnings

import numpy as np
import pandas as pd
import statsmodels.api as sm
from conditions import RESPONSE_RATE, asking_prices
from findings import JOBS, show
from joblib import Parallel, delayed
from public_tables import public_tables

import market_sim as ms

BIDDERS = 1_500
FAMILIES = {
    "gaussian": sm.families.Gaussian(),
    "binomial": sm.families.Binomial(),
    "poisson": sm.families.Poisson(),
}


def questions(folder):
    """Each one's table of features with the answer last, and the study's settings."""
    paths = {name: people["path"] for name, people in public_tables(folder).items()}
    rand, cms, voices = (pd.read_csv(paths[name]) for name in ("RAND", "CMS", "Parkinsons"))
    wine = pd.read_csv(paths["Wine"], sep=";")
    of_rand = ["xage", "female", "income", "educdec", "disea", "coins"]
    of_cms = ["BENE_SEX_IDENT_CD", "SP_DIABETES", "SP_CHF", "SP_CHRNKIDN", "SP_CNCR", "SP_COPD"]
    of_voices = ["age", "sex", "test_time", "HNR", "DFA", "PPE"]
    of_wine = ["alcohol", "volatile acidity", "residual sugar", "pH", "sulphates", "chlorides"]
    counts = {"family": "poisson", "epsilon": np.inf}
    return {
        "RAND, mental health": (rand[[*of_rand, "mhi"]], {"epsilon": np.inf}),
        "RAND, mental health, with noise": (rand[[*of_rand, "mhi"]], {"clip": (0, 100)}),
        "RAND, medical spending": (rand[[*of_rand, "meddol"]], {"epsilon": np.inf}),
        "RAND, any spending (yes/no)": (rand[[*of_rand, "binexp"]], {"family": "binomial"}),
        "RAND, doctor's visits (counts)": (rand[[*of_rand, "mdvis"]], counts),
        "CMS, outpatient costs": (cms[[*of_cms, "MEDREIMB_OP"]], {"epsilon": np.inf}),
        "CMS, inpatient costs": (cms[[*of_cms, "MEDREIMB_IP"]], {"epsilon": np.inf}),
        "CMS, stroke (yes/no)": (cms[of_cms].assign(y=2 - cms.SP_STRKETIA), {"family": "binomial"}),
        "Parkinsons": (voices[[*of_voices, "total_UPDRS"]], {"epsilon": np.inf}),
        "Wine": (wine[[*of_wine, "quality"]], {"epsilon": np.inf}),
    }


def run_study(folder, people, settings, prices, batches, seed):
    """Buys in waves until there are that many batches. Also returns the bidders' mean answer."""
    rng = np.random.default_rng(seed)
    pool = people.iloc[rng.choice(len(people), BIDDERS, replace=False)].reset_index(drop=True)
    bids = pool.drop(columns="y").assign(id=pool.index, cost=rng.choice(prices, BIDDERS))
    study = ms.FieldStudy.create(folder, features=list(people.columns[:-1]), **settings)
    answers = pool[["y"]].assign(id=pool.index)[rng.random(BIDDERS) < RESPONSE_RATE]
    while (lacking := batches - len(study.batches)) > 0:
        study.clear(bids, budget=max(200, lacking * batches * 0.9))
        study.collect(answers[answers["id"].isin(study.winners["id"])])
    return study, pool["y"].mean()


def trial(people, settings, prices, batches, seed):
    logging.disable()
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        study, truth = run_study(folder, people, settings, prices, batches, seed)
        try:
            found, mean = study.recover().iloc[:-1], study.mean()
        except ms.InputError:
            return None
        means = study.batches
    simple = np.average(means["y"], weights=means["count"])
    margin = 1.96 * means["y"].sem()  # what a user might do instead: the mean of the batches
    covers = mean.low <= truth <= mean.high, abs(simple - truth) <= margin
    return found["low"], found["high"], *covers, len(means)


def coverage(table, settings, prices, studies, batches):
    people = table.dropna().set_axis([*table.columns[:-1], "y"], axis=1)
    family = FAMILIES[settings.get("family", "gaussian")]
    truth = sm.GLM(people["y"], sm.add_constant(people.iloc[:, :-1]), family).fit().params[1:]
    jobs = (delayed(trial)(people, settings, prices, batches, seed) for seed in range(studies))
    done = [found for found in Parallel(JOBS)(jobs) if found]
    lows, highs, of_mean, of_simple, counts = map(np.array, zip(*done, strict=True))
    covered = ((lows <= truth.to_numpy()) & (truth.to_numpy() <= highs)).mean(axis=0)
    shares = covered.mean(), covered.min(), of_mean.mean(), of_simple.mean()
    return [round(counts.mean()), *(f"{share:.2f}" for share in shares), studies - len(done)]


if __name__ == "__main__":
    studies, batches = map(int, sys.argv[2:] or (100, 60))
    prices, rows = asking_prices(sys.argv[1]), []
    for name, question in questions(sys.argv[1]).items():
        rows.append([name, *coverage(*question, prices, studies, batches)])
        print(rows[-1], file=sys.stderr, flush=True)
    columns = "batches, coefficients, the worst one, the mean, mean of the batches, refused"
    show(pd.DataFrame(rows, columns=["question", *columns.split(", ")]))
