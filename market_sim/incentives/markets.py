"""Small random markets that are hard on mechanisms."""

from dataclasses import replace

import numpy as np

from market_sim.core.numeric import Floats
from market_sim.mechanisms import Auction
from market_sim.selection import greedy
from market_sim.value import InformationGain


def random_market(rng: np.random.Generator, budget: float) -> Auction:
    """One of three shapes of market, sometimes with a twin or a zero bid."""
    shape = rng.choice(3, p=[0.4, 0.5, 0.1])
    X, shares = (_wide_norms, _star_and_crowd, _many_alike)[shape](rng)
    if rng.random() < 0.1:
        X[-1], shares[-1] = X[-2], shares[-2]
    if rng.random() < 0.1:
        shares[rng.integers(len(shares))] = 0
    return Auction(InformationGain(X), budget * shares, budget, int(rng.integers(1_000)))


def _wide_norms(rng: np.random.Generator) -> tuple[Floats, Floats]:
    users = int(rng.integers(2, 7))
    X = rng.standard_normal((users, rng.integers(1, 4))) * 10 ** rng.uniform(-1, 2, (users, 1))
    return X, rng.choice([0.3, 0.6, 1.05]) * rng.random(users)


def _star_and_crowd(rng: np.random.Generator) -> tuple[Floats, Floats]:
    """One dear user worth about as much as some of the others together: a close choice."""
    users = int(rng.integers(4, 7))
    X = rng.standard_normal((users, 3)) * rng.uniform(0.2, 0.7)
    shares = np.r_[rng.uniform(0.8, 1), rng.uniform(0.2, 0.6, users - 1)]
    rivals = greedy(InformationGain(X[1:]), shares[1:], 1.0)
    worth = InformationGain(X[1:])(rivals) * rng.uniform(0.85, 1.05)
    X[0] *= np.sqrt(np.expm1(2 * worth)) / np.linalg.norm(X[0])
    return X, shares


def _many_alike(rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Enough cheap users that no single one dominates."""
    X = rng.standard_normal((rng.integers(10, 15), 12))
    return 0.5 * X / np.linalg.norm(X, axis=1, keepdims=True), 0.1 * rng.random(len(X))


def nudge(auction: Auction, rng: np.random.Generator) -> Auction:
    """A nearby market, for climbing towards a fault."""
    assert isinstance(auction.value, InformationGain)
    X, bids = auction.value.z.copy(), auction.bids.copy()
    moved, reach = rng.random(len(bids)) < 0.5, rng.choice([0.05, 0.2, 0.6])
    X[moved] *= rng.lognormal(0, 2 * reach, X[moved].shape)
    bids[moved] *= rng.lognormal(0, reach, moved.sum())
    return replace(auction, value=InformationGain(X.clip(-1e3, 1e3)), bids=bids)
