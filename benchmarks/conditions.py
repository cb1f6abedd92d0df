"""Costs as real sellers state them, each as a `[costs]` table. A fifth of winners never answer."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import lognorm

RESPONSE_RATE = 0.8


def asking_prices(folder):
    """Without the two answers that are words."""
    typed = pd.read_csv(Path(folder) / "asking_prices.csv")["cost"]
    digits = typed.str.replace("[$,]", "", regex=True)
    return pd.to_numeric(digits, errors="coerce").dropna().to_numpy()


def prices_by_condition(folder):
    """A sample of each law. The made-up ones are evenly spaced quantiles."""

    def around(median, spread, count):
        return lognorm(spread, scale=median).ppf((np.arange(count) + 0.5) / count).round(2)

    return {
        "real prices": asking_prices(folder),
        "two humps": np.r_[around(4, 0.15, 2_000), around(20, 0.15, 3_000)],
        "5% free": np.r_[np.zeros(250), around(10, 0.5, 4_750)],
        "lognormal": around(10, 0.5, 5_000),
    }


def conditions(folder):
    tables, place = {}, Path("results/prices").resolve()
    place.mkdir(parents=True, exist_ok=True)
    for name, prices in prices_by_condition(folder).items():
        pd.DataFrame({"cost": prices}).to_csv(place / f"{name}.csv", index=False)
        tables[name] = {"path": str(place / f"{name}.csv")}
    return tables
