"""How long does a large real study take? Usage: python benchmarks/field_scale.py

Each command runs in its own process, so its time and memory are all that a user would see.
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
from findings import show

BIDDERS, FEATURES, BUDGETS = 100_000, 25, (20_000, 200_000)


def timed(*arguments):
    """The seconds and the peak megabytes (Linux). What it prints is left in out.csv."""
    start = time.perf_counter()
    with Path("out.csv").open("w") as out:
        words = [sys.executable, *map(str, arguments)]
        process = subprocess.Popen(words, stdout=out, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, words
    return time.perf_counter() - start, usage.ru_maxrss / 1000


def study(bidders, budget):
    """A fifth of the winners never answer, and the means get noise."""
    rng = np.random.default_rng(0)
    people = pd.DataFrame(rng.standard_normal((bidders, FEATURES)).round(3)).add_prefix("x")
    costs = rng.lognormal(np.log(5), 0.5, bidders).round(2)
    answers = (people.sum(axis=1) / 5 + rng.standard_normal(bidders)).rename("y")
    settings = "--budget", budget, "--features", ",".join(people), "--fee", 0.33, "--clip", "-6,6"
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        people.assign(cost=costs).to_csv("bids.csv", index_label="id")
        steps = {"reading": timed("-c", "import pandas; pandas.read_csv('bids.csv')")}
        steps["clear"] = timed("-m", "market_sim", "clear", "bids.csv", "--study", "s", *settings)
        winners = pd.read_csv("out.csv")["id"]
        answers[winners.sample(frac=0.8, random_state=0)].to_csv("y.csv", index_label="id")
        steps["collect"] = timed("-m", "market_sim", "collect", "s", "y.csv")
        steps["recover"] = timed("-m", "market_sim", "recover", "s")
    seconds, megabytes = pd.DataFrame(steps).loc[0], pd.DataFrame(steps).loc[1]
    ratio = (seconds["clear"] + seconds["collect"]) / seconds["reading"]
    return {
        "winners": f"{len(winners):,}",
        **{f"{step}, s": f"{seconds[step]:.1f}" for step in ("clear", "collect", "recover")},
        "peak MB": f"{megabytes.max():,.0f}",
        "clear and collect ÷ reading the bids with pandas": f"{ratio:.0f}",
    }


if __name__ == "__main__":
    study(1_000, 1_000)  # compiles
    show(pd.DataFrame([study(BIDDERS, budget) for budget in BUDGETS]))
