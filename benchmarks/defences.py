"""The findings about checks and bonuses. Usage: python benchmarks/defences.py [NAME ...]"""

import sys
import time
import warnings

import pandas as pd
from findings import JOBS, as_text, run, save, show
from joblib import Parallel, delayed

import market_sim as ms
from market_sim import report
from market_sim.core.statistics import mean_intervals

RATES = {
    "clock": (0, 0.2, 0.6),
    "tempered clock": (0, 0.05, 0.1, 0.2),
    "recommended": (0, 0.05, 0.1, 0.2),
}
LEAN = {"sweep": {}, "benchmarks.truthful": False}


def in_parallel(job, cases):
    return Parallel(JOBS)(delayed(job)(*case) for case in cases)


def _timed(scenario, mechanism, changes):
    start = time.perf_counter()
    return ms.deterrence(
        scenario, mechanism, overrides={"sweep": {}} | changes
    ), time.perf_counter() - start


def deterrence():
    twice = [{"kind": "truthful", "lies": {"identities": [2, 3]}}]
    tenfold = [{"kind": "truthful", "lies": {"exaggerate": [2, 4, 10]}}]
    cases = {
        "clock": ("deterrence", "clock", {}),
        "clock, no price above 2": ("deterrence", "clock", {"terms.max_payment": 2}),
        "clock, no price above 1": ("deterrence", "clock", {"terms.max_payment": 1}),
        "tempered clock": ("deterrence", "tempered clock", {}),
        "uniform price": ("deterrence", "uniform price", {}),
        "clock, tenfold": ("deterrence", "clock", {"strategies": tenfold}),
        "clock, tenfold, no price above 1": (
            "deterrence",
            "clock",
            {"strategies": tenfold, "terms.max_payment": 1},
        ),
        "uniform price, identities": ("deterrence", "uniform price", {"strategies": twice}),
        **{f"spot-checks, {label}": ("spot-checks", label, {}) for label in RATES},
        "spot-checks, recommended, tenfold": (
            "spot-checks",
            "recommended",
            {"strategies": tenfold},
        ),
    }
    found = dict(zip(cases, in_parallel(_timed, cases.values()), strict=True))
    for name, (one, seconds) in found.items():
        print(f"{name}, {seconds:.0f} s: {one}")
        print("  At fines of 0 and 20:", one.at_fines([0, 20]).round(3), flush=True)
    save("deterrence", report.rate_by_fine, {name: found[name][0] for name in list(cases)[:4]})


def _errors(scenario, label, changes, rounds=None):
    """Each replicate's mean excess error under one of the scenario's mechanisms."""
    entry = next(
        e
        for e in ms.run(scenario, overrides=LEAN | {"rounds": 1, "replicates": 1}).scenario[
            "mechanisms"
        ]
        if e["label"] == label
    )
    results = ms.run(scenario, overrides=LEAN | {"mechanisms": [entry]} | changes)
    return results.per_run(["excess_error"], rounds).set_index("replicate").excess_error


def _with_interval(numbers):
    return as_text(mean_intervals(pd.DataFrame({"all": 0, "x": numbers}), ["all"], "x"))[0]


def _relative(errors, base):
    return _with_interval(1 + (errors - base) / base.mean())


MANY = {"replicates": 100, "rounds": 12}


def _at_rate(label, rate, respend, base):
    warnings.simplefilter("ignore")
    changes = {"defences.check_rate": rate, "defences.respend": respend}
    found = ms.equilibrium("spot-checks", label, overrides={"sweep": {}} | changes)
    errors = _errors("spot-checks", label, changes | MANY | {"strategies": [found.strategy]})
    honest = _errors("spot-checks", label, changes | MANY | {"strategies": ["truthful"]})
    print(f"{label}, {rate}, respend = {respend}: {found}", flush=True)
    return {
        "mechanism": label,
        "rate": rate,
        "respend": respend,
        "winners who lie": f"{1 - found.lies.of_winners[0]:.0%}",
        "ε ÷ utility": f"{found.epsilon / found.utility:.1%}",
        "error ÷ the uniform price's": _relative(errors, base),
        "if all were honest": _relative(honest, base),
    }


def spot_checks():
    base = _errors("spot-checks", "uniform price", MANY | {"strategies": ["truthful"]})
    print("The uniform price's error:", _with_interval(base))
    cases = [(label, rate, True, base) for label, rates in RATES.items() for rate in rates]
    cases += [("clock", 0.2, False, base), ("tempered clock", 0.05, False, base)]
    show(pd.DataFrame(in_parallel(_at_rate, cases)))


def _learned(label, rate, ban, base):
    warnings.simplefilter("ignore")
    errors = _errors(
        "spot-checks", label, {"defences.check_rate": rate, "defences.ban": ban}, (151, 200)
    )
    return {"mechanism": label, "rate": rate, "ban": ban, "error": _relative(errors, base)}


def spot_check_learners():
    base = _errors("spot-checks", "uniform price", {"strategies": ["truthful"]}, (151, 200))
    cases = [(label, rate, False, base) for label, rates in RATES.items() for rate in rates]
    cases += [("tempered clock", 0.2, True, base), ("recommended", 0.2, True, base)]
    cases += [("uniform price", 0, False, base)]
    show(pd.DataFrame(in_parallel(_learned, cases)))


def _with_bonus(effort, bonus):
    warnings.simplefilter("ignore")
    lies = {"answer": ["careful", "random", "same"], "effort": effort}
    changes = {"defences.bonus": bonus, "strategies": [{"kind": "truthful", "lies": lies}]}
    found = ms.equilibrium("bonus", overrides={"sweep": {}} | changes)
    print(f"{effort}, {bonus}: {found}", flush=True)
    errors = _errors("bonus", "uniform-price", changes | {"strategies": [found.strategy]})
    honest = _errors("bonus", "uniform-price", changes | {"strategies": ["truthful"]})
    return {
        "effort": effort,
        "bonus": bonus,
        "careful winners": f"{found.lies.of_winners[0]:.0%}",
        "ε ÷ utility": f"{found.epsilon / found.utility:.1%}",
        "error": _with_interval(errors),
        "if all were careful": _with_interval(honest),
    }


def bonus():
    cases = [(effort, bonus) for effort in (0.05, 0.2) for bonus in (0, 0.25, 0.5, 1, 2)]
    show(pd.DataFrame(in_parallel(_with_bonus, cases)))


def bonus_learners():
    results = run("bonus-learners")
    summary = results.summary("excess_error", rounds=(251, 300))
    show(summary[results.swept].assign(error=as_text(summary)))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    findings = [deterrence, spot_checks, spot_check_learners, bonus, bonus_learners]
    for finding in [finding for finding in findings if finding.__name__ in sys.argv] or findings:
        finding()
