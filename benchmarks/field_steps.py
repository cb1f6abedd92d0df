"""How a real study scales, and what its noise costs. Usage: python benchmarks/field_steps.py

With `--before FOLDER`, which holds an earlier release, the last two are ratios to that release.
"""

import json
import logging
import os
import subprocess
import sys
import tempfile
import time
import warnings

import numpy as np
import pandas as pd

import market_sim as ms


def people(count, seed=0):
    """Blood pressure with a standard deviation of about 18, and four features."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"id": range(count), "cost": 5.0, "age": rng.integers(20, 80, count)})
    table = table.assign(sex=rng.integers(0, 2, count), smokes=rng.binomial(1, 0.3, count))
    table["bmi"] = rng.normal(29, 6, count).round(1)
    pressure = 100 + 0.5 * table.age + 8 * table.smokes + rng.normal(0, 16, count)
    return table.assign(y=pressure.clip(70, 230).round())


def started(folder, **settings):
    flat = {"kind": "posted-price", "price": 5}
    features = ["age", "sex", "smokes", "bmi"]
    return ms.FieldStudy.create(folder, features=features, mechanism=flat, **settings)


def seconds_for_waves(waves, are_new=False):
    """Each wave buys 50 people and is collected. It has 100 new bidders, or the same 3,000."""
    everyone = people(100 * waves if are_new else 3_000)
    with tempfile.TemporaryDirectory() as folder:
        study = started(folder, clip=(70, 230))
        start = time.perf_counter()
        for wave in range(waves):
            bidders = everyone[100 * wave : 100 * wave + 100] if are_new else everyone
            study.collect(bidders[bidders.id.isin(study.clear(bidders, 250).id)])
        return time.perf_counter() - start


def seconds_to_collect(questions):
    """Each question is skipped by a different twentieth of 10,000 people."""
    table = people(10_000)
    rng = np.random.default_rng(0)
    names = [f"q{number}" for number in range(questions - 1)] + ["y"]
    answers = table.assign(**{name: table.y.mask(rng.random(10_000) < 0.05) for name in names})
    declared = {"questions": dict.fromkeys(names, (70, 230))} if questions > 1 else {}
    with tempfile.TemporaryDirectory() as folder:
        study = started(folder, **declared or {"clip": (70, 230)})
        study.clear(table, 50_000)
        start = time.perf_counter()
        study.collect(answers)
        return time.perf_counter() - start


def width(**settings):
    """The mean's interval from 370 people, over 60 studies."""
    widths = []
    for seed in range(60):
        with tempfile.TemporaryDirectory() as folder:
            study = started(folder, clip=(70, 230), **settings)
            study.clear(table := people(370, seed), 1_850)
            study.collect(table)
            widths.append(np.ptp(study.mean()))
    return float(np.mean(widths))


if __name__ == "__main__":
    logging.disable()
    warnings.simplefilter("ignore")
    seconds_for_waves(2)  # compiles
    figures = {"one question": min(seconds_to_collect(1) for _ in range(3)), "width": width()}
    if "--figures" in sys.argv:
        sys.exit(print(json.dumps(figures)))
    for pool, are_new in (("the same", False), ("new", True)):
        few = np.mean([seconds_for_waves(5, are_new) for _ in range(3)])
        print(f"50 waves ÷ 5, with {pool} bidders: {seconds_for_waves(50, are_new) / few:.1f}")
    print(
        f"The mean's interval with noise ÷ without: {figures['width'] / width(epsilon=np.inf):.2f}"
    )
    base = figures
    if "--before" in sys.argv:
        earlier = os.environ | {"PYTHONPATH": sys.argv[-1]}
        base = json.loads(
            subprocess.check_output([sys.executable, __file__, "--figures"], env=earlier)
        )
        print(f"That interval ÷ the earlier release's: {figures['width'] / base['width']:.2f}")
    print(f"20 questions ÷ one: {seconds_to_collect(20) / base['one question']:.1f}")
