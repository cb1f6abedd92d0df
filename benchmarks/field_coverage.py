"""Do a real study's 95% intervals hold? Usage: python benchmarks/field_coverage.py DATA_FOLDER

Each study draws its bidders from a published table and its bids from real asking prices, and a
fifth of its winners never answer. A coefficient's truth is the fit to the whole table, and the
mean's is the bidders' own mean. Two more arguments set the number of studies and the budget.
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
from market_sim.field.questions import Question
from market_sim.field.settings import StudySettings

BIDDERS = 1_500
GRADES = ["poor", "fair", "good", "excellent"]
SCORES = {grade: score for score, grade in enumerate(GRADES)}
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
    exact = {"epsilon": np.inf}
    health = np.select([rand.hlthp == 1, rand.hlthf == 1, rand.hlthg == 1], GRADES[:3], GRADES[3])
    grades = pd.cut(wine.quality, [0, 5, 6, 9], labels=["low", "middle", "high"]).astype(str)
    stroke = cms[of_cms].assign(y=2 - cms.SP_STRKETIA)

    def declared(form):
        return {"questions": {"y": form}}

    return {
        "A range: RAND, mental health": (rand[[*of_rand, "mhi"]], declared((0, 100))),
        "A range: CMS, outpatient costs": (
            cms[[*of_cms, "MEDREIMB_OP"]].clip(0, 5_000),
            declared((0, 5_000)),
        ),
        "A range: Parkinsons": (voices[[*of_voices, "total_UPDRS"]], declared((0, 60))),
        "Yes/no: RAND, any spending": (rand[[*of_rand, "binexp"]], declared("yes/no")),
        "Yes/no: CMS, stroke": (stroke, declared("yes/no")),
        "Scores: RAND, health": (rand[of_rand].assign(y=health), declared(SCORES)),
        "Scores: Wine, quality": (
            wine[[*of_wine, "quality"]],
            declared({n: n for n in range(3, 10)}),
        ),
        "Shares: RAND, health": (rand[of_rand].assign(y=health), declared(GRADES)),
        "Shares: Wine, quality": (
            wine[of_wine].assign(y=grades),
            declared(["low", "middle", "high"]),
        ),
        "Exact: RAND, medical spending": (rand[[*of_rand, "meddol"]], exact),
        "Exact: RAND, doctor's visits (counts)": (rand[[*of_rand, "mdvis"]], counts),
        "Exact: CMS, inpatient costs": (cms[[*of_cms, "MEDREIMB_IP"]], exact),
    }


def outcomes(answers, question):
    """The answers as numbers, with a column for each label that has a share."""
    if question.labels:
        return pd.get_dummies(answers, dtype=float).reindex(columns=question.labels, fill_value=0)
    return (
        answers.astype(str).map(question.scores).to_frame()
        if question.scores
        else answers.to_frame()
    )


def trial(people, settings, question, prices, budget, seed):
    logging.disable()
    rng = np.random.default_rng(seed)
    pool = people.iloc[rng.choice(len(people), BIDDERS, replace=False)].reset_index(drop=True)
    pool = pool.assign(id=pool.index, cost=rng.choice(prices, BIDDERS))
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        features = list(people.columns[:-1])
        study = ms.FieldStudy.create(folder, features=features, max_payment=500, **settings)
        winners = pool.iloc[study.clear(pool, budget)["id"]]
        study.collect(winners[rng.random(len(winners)) < RESPONSE_RATE][["id", "y"]])
        found = study.recover().query("feature != '(intercept)'")
        try:
            means = study.means()
        except ms.InputError:
            return None
        batches = study.members["batch"].max()
    truth = outcomes(pool["y"], question).mean().to_numpy()
    return found["low"], found["high"], (means["low"] <= truth) & (truth <= means["high"]), batches


def coverage(table, settings, prices, studies, budget):
    people = table.dropna().set_axis([*table.columns[:-1], "y"], axis=1)
    given = StudySettings.given(settings)
    question = given.first_question or Question.undeclared(given.epsilon)
    X = sm.add_constant(people.iloc[:, :-1])
    answers = outcomes(people["y"], question)
    truth = np.concatenate(
        [sm.GLM(answers[y], X, FAMILIES[question.family]).fit().params[1:] for y in answers]
    )
    jobs = (
        delayed(trial)(people, settings, question, prices, budget, seed) for seed in range(studies)
    )
    done = [found for found in Parallel(JOBS)(jobs) if found]
    lows, highs, of_means, batches = map(np.array, zip(*done, strict=True))
    given = (~np.isnan(lows)).sum(axis=0)
    covered = ((lows <= truth) & (truth <= highs)).sum(axis=0)[given > 0] / given[given > 0]
    shares = of_means.mean(), of_means.mean(axis=0).min(), covered.mean(), covered.min()
    return [round(batches.mean()), *(f"{share:.2f}" for share in shares), studies - len(done)]


if __name__ == "__main__":
    studies, budget = map(int, sys.argv[2:] or (100, 8_000))
    prices = asking_prices(sys.argv[1])
    rows = []
    for name, question in questions(sys.argv[1]).items():
        rows.append([name, *coverage(*question, prices, studies, budget)])
        print(rows[-1], file=sys.stderr, flush=True)
    columns = "batches, means, the worst label, coefficients, the worst one, refused"
    show(pd.DataFrame(rows, columns=["question", *columns.split(", ")]))
