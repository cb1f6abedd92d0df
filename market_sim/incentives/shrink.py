"""Making a counterexample small enough to check by hand."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from market_sim.core.numeric import Floats
from market_sim.incentives.counterexample import Counterexample
from market_sim.value import InformationGain


def shrink(found: Counterexample) -> Counterexample:
    """Drop users and features and round numbers for as long as the fault stays plain to see."""
    visible = min(found.size / 2, 1e-3 * found.auction.budget)
    while simpler := next((c for c in _simpler(found) if c.holds and c.size >= visible), None):
        found = simpler
    return found


def _simpler(found: Counterexample) -> Iterator[Counterexample]:
    assert isinstance(found.auction.value, InformationGain)
    X, costs, bids = found.auction.value.z, found.auction.bids, np.array(found.bids)

    def rebuilt(
        X: Floats = X,
        costs: Floats = costs,
        bids: Floats = bids,
        users: tuple[int, ...] = found.users,
    ) -> Counterexample:
        auction = replace(found.auction, value=InformationGain(X), bids=costs)
        return replace(found, auction=auction, users=users, bids=tuple(map(tuple, bids.tolist())))

    for gone in range(len(X)):
        if gone not in found.users and len(X) > 1:
            users = tuple(user - (user > gone) for user in found.users)
            yield rebuilt(np.delete(X, gone, axis=0), np.delete(costs, gone), users=users)
    for gone in range(X.shape[1] if X.shape[1] > 1 else 0):
        yield rebuilt(np.delete(X, gone, axis=1))
    for digits in range(7):
        for rounder in _rounded(X, digits):
            yield rebuilt(X=rounder)
        if not digits:  # costs and bids of zero would make the example look like an edge case
            continue
        if found.check == "waiting":  # its later bids are the true cost, and must stay so
            truthful = bids == costs[found.users[0]]
            for rounder in _rounded(costs, digits):
                yield rebuilt(costs=rounder, bids=np.where(truthful, rounder[found.users[0]], bids))
        else:
            yield from (rebuilt(costs=rounder) for rounder in _rounded(costs, digits))
        for rounder in _rounded(bids, digits):
            if found.check != "waiting" or (rounder == bids)[truthful].all():
                yield rebuilt(bids=rounder)


def _rounded(numbers: Floats, digits: int) -> Iterator[Floats]:
    """Copies with one entry rounded up or down to this many significant digits; 0 zeroes it."""
    for place, number in np.ndenumerate(numbers):
        if number == 0 or (digits and float(f"{number:.{digits}g}") == number):
            continue
        unit = 10.0 ** (np.floor(np.log10(abs(number))) - digits + 1)
        nearby = [np.floor(number / unit) * unit, np.ceil(number / unit) * unit] if digits else [0]
        for candidate in sorted(nearby, key=lambda near: abs(near - number)):
            copy = numbers.copy()
            copy[place] = float(f"{candidate:.{digits}g}")
            yield copy
