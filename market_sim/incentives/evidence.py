"""Deciding from tosses of the coins whether a mean is above zero, with a known false-alarm rate."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import scipy

from market_sim.mechanisms import Auction

FALSE_ALARMS = 0.01
"""The most that an audit's chance of any wrong statistical verdict can be."""
FRESH = 1_000_000
"""Tosses from this one on have played no part in choosing what to test."""
_STAKES = np.array([0.05, 0.15, 0.4, 0.7, 0.95])
_AT_A_TIME = 50


def tossed(auction: Auction, toss: int) -> Auction:
    """The same market with other coins. Toss 0 is its own."""
    if not toss:
        return auction
    seed = np.random.SeedSequence([auction.seed, toss]).generate_state(1)[0]
    return replace(auction, seed=int(seed))


def proven_mean(draw: Callable[[int], float], worst: float, tosses: int, odds: float) -> float:
    """The mean of `draw(toss)` if it is surely above zero, and otherwise 0.

    We bet on the draws, which must be at least −`worst`. If their mean is not positive, the chance
    that our wealth ever multiplies by `odds` is below 1/`odds`, however skewed they are (Ville).
    """
    draws: list[float] = []
    while len(draws) < tosses:
        draws += [draw(FRESH + len(draws) + toss) for toss in range(_AT_A_TIME)]
        if sum(draws) <= 0 or min(draws) < -worst * (1 + 1e-9):
            break
        wealth = np.log1p(np.outer(_STAKES, draws) / worst).sum(axis=1)
        if scipy.special.logsumexp(wealth, b=1 / len(_STAKES)) >= np.log(odds):
            return float(np.mean(draws))
    return 0.0
