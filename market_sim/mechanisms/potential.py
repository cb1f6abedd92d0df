"""The potential maximiser of Anagnostides and others, for small markets."""

import numpy as np

from market_sim.core.errors import InputError
from market_sim.core.numeric import Floats, Indices, at_most, per, ranked
from market_sim.mechanisms.auction import Allocation, Auction
from market_sim.mechanisms.base import MECHANISMS, Branches, Promises, TruthfulMechanism
from market_sim.mechanisms.branching import best_single_or
from market_sim.selection.exact import EXACT_USERS
from market_sim.value import Basket

_MOST_BRANCHES = 200_000


@MECHANISMS.register
class Potential(TruthfulMechanism):
    """Buy the set with the largest V(S)·∏(1 − cᵢ/B), and pay thresholds. Exponential time."""

    kind = "potential"
    needs_submodular = True

    def allocate(self, auction: Auction) -> Allocation:
        users = auction.eligible
        budget = auction.budget
        if len(users) > EXACT_USERS:
            raise InputError(
                f"{self.kind} takes exponential time, so it is limited to {EXACT_USERS} users and "
                f"there are {len(users):,}; use triple-eagle or deferred-acceptance"
            )
        factors = 1 - auction.bids / (budget or 1.0)
        users = users[factors[users] > 1e-12]
        winners, best = _Search(auction, factors, users).best

        def threshold(user: int) -> float:
            if not auction.needs_price(user):
                return 0.0
            without = _Search(auction, factors, users[users != user]).best[1]
            return max(float(auction.bids[user]), budget * (1 - without * factors[user] / best))

        return auction.award(winners, [threshold(user) for user in winners])


@MECHANISMS.register
class PotentialRandom(Potential):
    """Buy the best single user one time in three; otherwise maximise the potential."""

    kind = "potential-random"

    def promises(self) -> Promises:
        return Promises(truthful=True, ratio=3, in_expectation=True)

    def branches(self) -> Branches:
        return best_single_or(super().allocate, 1 / 3)

    def allocate(self, auction: Auction) -> Allocation:
        return self.toss(auction)


class _Search:
    """Branch and bound. A user's toll is −log(1 − c/B), so the potential is V·exp(−tolls)."""

    def __init__(self, auction: Auction, factors: Floats, users: Indices) -> None:
        self._tolls = -np.log(factors.clip(min=1e-300))
        self.best: tuple[list[int], float] = [], 0.0
        self.branches = 0
        self._explore(auction.value.basket(), users, 0.0)

    def _explore(self, taken: Basket, undecided: Indices, toll: float) -> None:
        self.branches += 1
        if self.branches > _MOST_BRANCHES:
            raise InputError(
                f"no largest potential was proven in {_MOST_BRANCHES:,} branches, as the users "
                "are too alike; use triple-eagle or deferred-acceptance"
            )
        if not at_most(potential := taken.value * np.exp(-toll), self.best[1]):
            self.best = list(taken.members), potential
        gains = taken.gains(undecided)
        undecided, gains = undecided[gains > 0], gains[gains > 0]
        order = ranked(per(gains, self._tolls[undecided]))
        undecided, gains = undecided[order], gains[order]
        for place, user in enumerate(undecided.tolist()):
            most = _bound(taken.value, gains[place:], self._tolls[undecided[place:]])
            if at_most(most * np.exp(-toll), self.best[1]):
                return
            larger = taken.copy()
            larger.add(user)
            self._explore(larger, np.sort(undecided[place + 1 :]), toll + self._tolls[user])


def _bound(value: float, gains: Floats, tolls: Floats) -> float:
    """The largest potential if gains, best per toll first, added up and could be bought in part."""
    before, paid = value + gains.cumsum() - gains, tolls.cumsum() - tolls
    parts = (per(np.ones(len(tolls)), tolls) - before / gains).clip(0, 1)
    return float(((before + parts * gains) * np.exp(-paid - parts * tolls)).max())
