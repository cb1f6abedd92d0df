"""Making a counterexample small enough to check by hand."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from market_sim.core.numeric import Floats
from market_sim.incentives.counterexample import (
    CHECKS,
    Counterexample,
    WrittenValue,
    rounded,
    written,
)

_BY_HAND = 20  # users; rounding the numbers of more takes long and helps nobody


def shrink(found: Counterexample) -> Counterexample:
    """Drop users and features and round numbers for as long as the fault stays plain to see."""
    visible = min(found.size / 2, 1e-3 * found.auction.scale)
    while simpler := next((c for c in _simpler(found) if c.holds and c.size >= visible), None):
        found = simpler
    return found


def _simpler(found: Counterexample) -> Iterator[Counterexample]:
    if (value := written(found.auction.value)) is None:
        return
    X, targets = value.features, value.targets
    costs = found.auction.bids

    def rebuilt(value: WrittenValue, costs: Floats = costs) -> Counterexample:
        return replace(found, auction=replace(found.auction, value=value.build(), bids=costs))

    for gone in _groups_to_drop(len(X), found.users):
        users = tuple(user - int((gone < user).sum()) for user in found.users)
        fewer = value._replace(features=np.delete(X, gone, axis=0))
        yield replace(rebuilt(fewer, np.delete(costs, gone)), users=users)
    if (features := X.shape[1] - value.has_intercept) > 1:
        for column in range(features):
            narrower = None if targets is None else np.delete(targets, column, axis=1)
            yield rebuilt(value._replace(features=np.delete(X, column, axis=1), targets=narrower))
    if len(X) > _BY_HAND:
        return
    for digits in range(7):
        yield from (rebuilt(value._replace(features=other)) for other in rounded(X, digits))
        if targets is not None:
            yield from (rebuilt(value._replace(targets=t)) for t in rounded(targets, digits))
        if digits:  # costs and bids of zero would make the example look like an edge case
            yield from CHECKS[found.check].rounder(found, digits)


def _groups_to_drop(users: int, needed: tuple[int, ...]) -> Iterator[np.ndarray]:
    """One user at a time or, in a large market, halves first, then quarters and so on."""
    others = np.setdiff1d(np.arange(users), needed).astype(np.intp)
    size = len(others) // 2 if users > _BY_HAND else min(1, users - 1)  # one user must stay
    while size:
        yield from (others[start : start + size] for start in range(0, len(others), size))
        size //= 2
