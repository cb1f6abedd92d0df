"""The mean when the price goes with the answer. Usage: python benchmarks/price_link.py DATA_FOLDER

Each study has 1,500 bidders from a published table and a budget of 6,000, and a fifth of its
winners never answer. It runs a real study's own auction, batches and estimate, without the folder.
Add `tune` to compare values of γ and q on the first half of the questions. A number sets how many
studies each cell has.
"""

import sys
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from conditions import RESPONSE_RATE, asking_prices, prices_by_condition
from findings import JOBS, show
from joblib import Parallel, delayed
from public_tables import public_tables
from scipy import stats

import market_sim as ms
from market_sim.aggregation import noise
from market_sim.aggregation.batches import Batches, Held
from market_sim.aggregation.means import mean_of_bidders, price_ranks
from market_sim.field.buyer import RealBuyer
from market_sim.field.people import People
from market_sim.field.settings import StudySettings

BIDDERS, BUDGET = 1_500, 6_000
LINKS = ["none", "0.1", "0.3", "curved"]
AGES = "Real ages, with their own prices"


def questions(folder):
    """Each one's features and answer `y`, and its declaration: those to tune on, then the rest."""
    paths = {name: people["path"] for name, people in public_tables(folder).items()}
    rand, cms, voices = (pd.read_csv(paths[name]) for name in ("RAND", "CMS", "Parkinsons"))
    wine = pd.read_csv(paths["Wine"], sep=";")
    of_rand = rand[["xage", "female", "income", "educdec"]]
    of_cms = cms[["BENE_SEX_IDENT_CD", "SP_CHF", "SP_CHRNKIDN", "SP_COPD"]]
    of_wine = wine[["alcohol", "volatile acidity", "pH", "sulphates"]]
    asked = pd.read_csv(Path(folder) / "asking_prices.csv")
    asked = asked[pd.to_numeric(asked.cost.str.replace("[$,]", "", regex=True), "coerce").notna()]
    ages = pd.get_dummies(asked[["education", "gender"]], drop_first=True, dtype=float)
    ages = ages.loc[:, ages.mean() > 0.05].assign(cost=asking_prices(folder))
    tuning = {
        "RAND, mental health": (of_rand.assign(y=rand.mhi), (0, 100)),
        "RAND, any spending": (of_rand.assign(y=rand.binexp), "yes/no"),
        "CMS, outpatient costs": (of_cms.assign(y=cms.MEDREIMB_OP.clip(0, 5_000)), (0, 5_000)),
        "Wine, quality": (of_wine.assign(y=wine.quality), (3, 9)),
    }
    held_out = {
        "RAND, doctor's visits": (of_rand.assign(y=rand.mdvis.clip(0, 30)), (0, 30)),
        "RAND, diseases": (of_rand.assign(y=rand.disea), (0, 60)),
        "CMS, diabetes": (of_cms.assign(y=2 - cms.SP_DIABETES), "yes/no"),
        "Parkinsons": (voices[["age", "sex", "HNR", "DFA"]].assign(y=voices.total_UPDRS), (0, 60)),
        AGES: (ages.assign(y=asked.age.str[:2].astype(int) + 5), (18, 80)),
    }
    return tuning, held_out


def linked(prices, y, link, rng):
    """A price for each person. With the curved link, the top fifth of answers ask double."""
    drawn = rng.choice(prices, len(y))
    ranks = stats.rankdata(y + 1e-9 * rng.random(len(y))) / (len(y) + 1)
    if link == "curved":
        return drawn * (1 + (ranks > 0.8))
    rho = 0 if link == "none" else float(link)
    latent = rho * stats.norm.ppf(ranks) + np.sqrt(1 - rho**2) * rng.standard_normal(len(y))
    return np.sort(drawn)[latent.argsort().argsort()]


def flat_price(bids):
    prices = np.unique(bids)
    bought = np.minimum((bids <= prices[:, None]).sum(axis=1), BUDGET // prices.clip(min=0.01))
    return {"kind": "posted-price", "price": prices[bought.argmax()]}


def study(table, form, prices, link, ways, seed):
    """For each way and each ε: the error and the half-width in standard deviations, and more."""
    rng = np.random.default_rng(seed)
    pool = table.iloc[rng.choice(len(table), BIDDERS, replace=len(table) < BIDDERS)]
    y = pool["y"].to_numpy(float)
    bids = pool["cost"].to_numpy() if link == "real" else linked(prices, y, link, rng)
    people = People.of(pool.drop(columns=["y", "cost"], errors="ignore").astype(float), [], {})
    X = people.coded[0]
    responds = rng.random(BIDDERS) < RESPONSE_RATE
    for (way, (entry, ignores)), epsilon in product(ways.items(), (np.inf, 2)):
        settings = StudySettings.given({"questions": {"y": form}, "epsilon": epsilon})
        question = settings.first_question
        buyer = RealBuyer(people, settings, question)
        entry = dict(entry or flat_price(bids))
        value = buyer.value(np.empty(0, dtype=int))
        winners = ms.clear(entry.pop("kind"), value, bids, BUDGET, seed, **entry).winners
        users = winners[responds[winners]]
        batch_of = buyer.batches(users, Batches.none(X.shape[1]), None, price_ranks(bids))
        held = Held(y[users], batch_of, np.ones(len(users)))
        means, added = buyer.rules.protected_means(held, lambda *t: noise.seeded(rng, *t))
        formed = vars(Batches.of(users, batch_of, X))
        batches = Batches(**formed | {"answers": means, "added_variance": added})
        found = mean_of_bidders(batches, X, bids, question.family, ignores)
        estimate, low, high = np.subtract(found or [np.nan] * 3, y.mean()) / y.std()
        covers = low <= 0 <= high if found else np.nan
        yield way, epsilon, estimate**2, covers, (high - low) / 2, found is None, len(users)


def cell(name, table, form, law, prices, link, ways, studies):
    table = table.dropna()
    rows = [row for seed in range(studies) for row in study(table, form, prices, link, ways, seed)]
    columns = ["way", "ε", "error", "coverage", "half-width", "refused", "answers"]
    means = pd.DataFrame(rows, columns=columns).groupby(["way", "ε"], sort=False).mean()
    return means.assign(error=means.error**0.5, question=name, prices=law, link=link).reset_index()


def cells(folder, asked, links, ways, studies):
    known = prices_by_condition(folder)
    jobs = [
        delayed(cell)(name, *asked[name], law, known[law], link, ways, studies)
        for name, law, link in product(asked, ("real prices", "lognormal"), links)
        if name != AGES
    ]
    if AGES in asked:
        jobs.append(delayed(cell)(AGES, *asked[AGES], "real prices", None, "real", ways, studies))
    return pd.concat(Parallel(JOBS)(jobs))


def summarised(found, *keys):
    """Errors and half-widths are geometric means over the cells."""
    measures = {
        "error": ("error", stats.gmean),
        "half-width": ("half-width", stats.gmean),
        "coverage": ("coverage", "mean"),
        "at worst": ("coverage", "min"),
        "refused": ("refused", "mean"),
        "answers": ("answers", "mean"),
    }
    return found.groupby(list(keys), sort=False).agg(**measures).map("{:.3g}".format).reset_index()


if __name__ == "__main__":
    folder, *options = sys.argv[1:]
    studies = next((int(option) for option in options if option.isdecimal()), 100)
    tuning, held_out = questions(folder)
    if "tune" in options:
        ways = {
            f"γ = {gamma}, q = {q}": (
                {"kind": "spread-prices", "gamma": gamma, "quantile": q},
                False,
            )
            for gamma, q in product((0.5, 1), (0.7, 0.8, 0.9))
        }
        show(summarised(cells(folder, tuning, ["0.3", "curved"], ways, studies), "ε", "way"))
    else:
        ways = {
            "spread prices": ({"kind": "spread-prices"}, False),
            "recommended, ignoring the price": ({"kind": "sampled-prices"}, True),
            "a flat price, ignoring it": (None, True),
        }
        found = cells(folder, held_out, LINKS, ways, studies)
        show(summarised(found.sort_values("ε", ascending=False, kind="stable"), "ε", "link", "way"))
        show(summarised(found[found.way == "spread prices"], "ε", "prices"))
