"""Ours against baselines, side by side on one thread. Usage: python benchmarks/speed.py [JOB ...]

Each job checks that both sides give the same answer.
"""

import sys
import tempfile
from dataclasses import replace
from itertools import count
from pathlib import Path

import baselines
import cvxpy as cp
import numpy as np
from measure import in_turns, market, measure
from spgl1 import spg_bpdn
from submodlib import LogDeterminantFunction
from threadpoolctl import threadpool_limits

import market_sim as ms
from market_sim.aggregation.design import design_batches
from market_sim.recovery.truth import sparse_coefficients
from market_sim.study.expansion import expand
from market_sim.study.recording import record


def clear(kind, X, bids, budget, repeats=5):
    ms.clear(kind, ms.InformationGain(X[:10_000]), bids[:10_000], 5)  # compiles
    return measure(lambda: ms.clear(kind, ms.InformationGain(X), bids, budget), repeats)


def proportional_share():
    X, bids = market(100_000)
    ours = clear("proportional-share", X, bids, 400)

    def rerun_for_each_winner():
        winners = baselines.proportional_share(X, bids, 400)
        return {user: baselines.proportional_share(X, bids, 400, user) for user in winners}

    theirs = measure(rerun_for_each_winner, 1)
    assert sorted(theirs.result) == list(ours.result.winners)
    assert all(abs(ours.result.payments[user] - p) < 1e-9 for user, p in theirs.result.items())
    yield "proportional-share, 100,000 users", "NumPy, rerun per winner", ours, theirs
    X, bids = market(1_000_000)
    larger = clear("proportional-share", X, bids, 400, 3)
    yield f"the same, 1,000,000 users ({X.nbytes / 1e6:.0f} MB)", "ours at 100,000", larger, ours


def deferred_acceptance():
    X, bids = market(100_000)
    ours = clear("deferred-acceptance", X, bids, 400, 3)
    theirs = measure(lambda: baselines.deferred_acceptance(X, bids, 400), 1)
    assert np.abs(ours.result.payments - theirs.result).max() < 1e-9
    yield "deferred-acceptance, 100,000 users", "NumPy, one removal a step", ours, theirs


def knapsack():
    X, bids = market(5_000)
    clear("knapsack", X, bids, 60)
    value = ms.InformationGain(X)  # both sides build their value function beforehand
    function = LogDeterminantFunction(n=len(X), mode="dense", lambdaVal=1, sijs=X @ X.T)
    options = {"costs": bids.tolist(), "costSensitiveGreedy": True, "show_progress": False}
    ours, theirs = in_turns(
        lambda: ms.clear("knapsack", value, bids, 60),
        lambda: function.maximize(60, "LazyGreedy", **options),
    )
    assert abs(value(user for user, _ in theirs.result) - ours.result.value) < 1e-9
    yield "greedy knapsack, 5,000 users", "submodlib, maximise step", ours, theirs


def recovery():
    rng = np.random.default_rng(0)
    M, beta = rng.standard_normal((200, 2_000)), sparse_coefficients(2_000, 20, rng)
    for name, noise in (("exact", 0.0), ("noisy", 0.5)):
        v = M @ beta + noise * rng.standard_normal(200)
        yield from _recovery(f"ℓ1, 200 × 2,000, {name}", M, v, noise * np.sqrt(200))


def _recovery(job, M, v, xi):
    def with_cvxpy():
        beta = cp.Variable(M.shape[1])
        fits = cp.norm2(M @ beta - v) <= xi if xi else M @ beta == v
        cp.Problem(cp.Minimize(cp.norm1(beta)), [fits]).solve()
        return beta.value

    def with_spgl1(tolerance):
        tolerances = dict.fromkeys(("opt_tol", "bp_tol", "ls_tol", "dec_tol"), tolerance)
        return spg_bpdn(M, v, xi, **tolerances)[0]

    def agrees(beta, tolerance):
        return np.linalg.norm(beta - ours.result) < tolerance * np.linalg.norm(ours.result)

    ours = measure(lambda: ms.AggregateRegressor("l1", xi, fit_intercept=False).fit(M, v).coef_, 21)
    theirs = measure(with_cvxpy, 1)
    assert agrees(theirs.result, 1e-4)
    yield job, "CVXPY", ours, theirs
    loosest = next(t for t in 10.0 ** -np.arange(2, 12) if agrees(with_spgl1(t), 1e-4))
    yield job, "spgl1, to 4 digits", ours, measure(lambda: with_spgl1(loosest), 21)


def batches():
    """The baseline is the first step alone, over everyone at once, with no swaps after it."""
    X, _ = market(10_000, 30)
    design_batches(X[:100], 5, X[:0], np.eye(30))
    ours = measure(lambda: design_batches(X, 5, X[:0], np.eye(30)), 3)
    theirs = measure(lambda: baselines.microaggregate(X, 5), 1)
    assert baselines.variance_left(X, ours.result) < baselines.variance_left(X, theirs.result)
    yield "designed batches, 10,000 × 30", "NumPy microaggregation", ours, theirs


def audit():
    X, costs = market(1_000)
    clear("knapsack", X, costs, 60)
    ours = measure(lambda: ms.audit("knapsack", ms.InformationGain(X), costs, 60), 3)
    sample = range(0, 1_000, 10)
    theirs = measure(lambda: [baselines.grid_regret(X, costs, 60, user) for user in sample], 1)
    assert any(theirs.result)
    assert (ours.result.regret[sample] >= np.array(theirs.result) - 1e-9).all()
    theirs = replace(theirs, seconds=10 * theirs.seconds)
    yield "audit of 1,000 users, knapsack", "50-bid grid (a tenth timed)", ours, theirs


def _scenario(users, rounds, strategy, budget):
    people = {"users": users, "group_means": "zero", "scale": 20**-0.5}
    return {
        "rounds": rounds,
        "population": people,
        "costs": {"distribution": "uniform", "loc": 0.5},
        "strategies": [strategy],
        "experimenter": {"budget": budget},
        "mechanisms": [{"kind": "posted-price", "price": 1}],
        "audit": {"users": 0},
    }


def mesa_round():
    """A run's time less a one-round run's, so that making the agents is left out on both sides."""
    with tempfile.TemporaryDirectory() as folder:

        def play(rounds):
            run = expand(_scenario(100_000, rounds, "markup", 400)).runs[0]
            return measure(lambda: record(run, Path(folder)), 3)

        play(1)
        short, long = play(1), play(11)
    ours = replace(long, seconds=(long.seconds - short.seconds) / 10)
    theirs = measure(baselines.IdleModel(market(100_000)[1]).step, 10)
    yield "a round of 100,000 Mesa users, logged", "idle agents, DataCollector", ours, theirs


def learners():
    with tempfile.TemporaryDirectory() as folder:
        names = count()

        def play(strategy, rounds=1_000):
            # Without the estimator and the honest run, the learners are all that differs.
            lean = {"recovery": {"method": "none"}, "benchmarks": {"truthful": False}}
            scenario = _scenario(1_000, rounds, strategy, 60) | lean
            return measure(lambda: ms.run(scenario, Path(folder) / str(next(names))), 1)

        play("truthful", 1)
        truthful = play("truthful")
        for kind in ("exp3", "q-learning"):
            yield f"1,000 {kind} users, 1,000 rounds", "truthful users", play(kind), truthful


JOBS = [proportional_share, deferred_acceptance, knapsack, recovery, batches, audit]
JOBS += [mesa_round, learners]

if __name__ == "__main__":
    print("| job | baseline | ours, s | MB | baseline, s | MB | baseline ÷ ours |")
    print("|---|---|--:|--:|--:|--:|--:|")
    with threadpool_limits(1):
        for job in (job for job in JOBS if job.__name__ in sys.argv or len(sys.argv) == 1):
            for name, rival, ours, theirs in job():
                sides = " | ".join(f"{m.seconds:.3g} | {m.megabytes:.0f}" for m in (ours, theirs))
                print(
                    f"| {name} | {rival} | {sides} | {theirs.seconds / ours.seconds:.3g} |",
                    flush=True,
                )
