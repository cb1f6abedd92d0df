"""Making a counterexample small enough to check by hand."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from market_sim.core.numeric import Floats
from market_sim.incentives.counterexample import CHECKS, Counterexample
from market_sim.incentives.rounding import rounded
from market_sim.value import InformationGain


def shrink(found: Counterexample) -> Counterexample:
    """Drop users and features and round numbers for as long as the fault stays plain to see."""
    visible = min(found.size / 2, 1e-3 * found.auction.budget)
    while simpler := next((c for c in _simpler(found) if c.holds and c.size >= visible), None):
        found = simpler
    return found


def _simpler(found: Counterexample) -> Iterator[Counterexample]:
    assert isinstance(found.auction.value, InformationGain)
    X, costs = found.auction.value.z, found.auction.bids

    def rebuilt(X: Floats, costs: Floats = costs) -> Counterexample:
        return replace(found, auction=replace(found.auction, value=InformationGain(X), bids=costs))

    for gone in range(len(X)):
        if gone not in found.users and len(X) > 1:
            users = tuple(user - (user > gone) for user in found.users)
            yield replace(rebuilt(np.delete(X, gone, axis=0), np.delete(costs, gone)), users=users)
    for gone in range(X.shape[1] if X.shape[1] > 1 else 0):
        yield rebuilt(np.delete(X, gone, axis=1))
    for digits in range(7):
        yield from map(rebuilt, rounded(X, digits))
        if digits:  # costs and bids of zero would make the example look like an edge case
            yield from CHECKS[found.check].rounder(found, digits)
