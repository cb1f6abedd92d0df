"""Chen, Gravin and Lu's truthful mechanisms for the additive knapsack."""

import numpy as np

from market_sim.core.numeric import Floats, at_most, per, ranked
from market_sim.mechanisms import kernels
from market_sim.mechanisms.auction import Allocation, Allocations, Auction, Auctions
from market_sim.mechanisms.base import MECHANISMS, Branches, Mechanism, Promises
from market_sim.mechanisms.branching import best_single_or, branch, toss_many
from market_sim.selection.greedy import affordable, fractional

_FACTOR = 1 + np.sqrt(2)


def _sorted_rule(auction: Auction) -> Allocation:
    singles = auction.value.singles
    users = auction.eligible[singles[auction.eligible] > 0]
    users = users[ranked(per(singles[users], auction.bids[users]))]
    values, bids = singles[users], auction.bids[users]
    accepted = at_most(bids, auction.budget * values / values.cumsum())
    count = len(users) if accepted.all() else int(accepted.argmin())
    rate = auction.budget / values[:count].sum()
    if count < len(users):
        rate = min(rate, bids[count] / values[count])
    return auction.award(users[:count], values[:count] * rate)


@MECHANISMS.register
class KnapsackTruthful(Mechanism):
    """Rank by stand-alone value per cost and share the budget by value, or buy the best user."""

    kind = "knapsack-truthful"
    starts_from_singles = True

    def promises(self) -> Promises:
        return Promises(truthful=True, ratio=2 + np.sqrt(2), ratio_for="additive")

    def allocate(self, auction: Auction) -> Allocation:
        value, budget = auction.value, auction.budget
        target = _FACTOR * value.singles[auction.best_single]

        def others_suffice(bids: Floats) -> bool:
            users = affordable(value, bids, budget)
            return not at_most(fractional(value.singles[users], bids[users], budget), target)

        return branch(auction, others_suffice, _sorted_rule)

    def allocate_many(self, auctions: Auctions) -> Allocations:
        return kernels.by_rows(kernels.sorted_rule, auctions, _FACTOR)


@MECHANISMS.register
class KnapsackTruthfulRandom(Mechanism):
    """Buy the best single user one time in three; otherwise rank by stand-alone value per cost."""

    kind = "knapsack-truthful-random"
    starts_from_singles = True

    def promises(self) -> Promises:
        return Promises(truthful=True, ratio=3, ratio_for="additive", in_expectation=True)

    def branches(self) -> Branches:
        return best_single_or(_sorted_rule, 1 / 3)

    def allocate(self, auction: Auction) -> Allocation:
        return self.toss(auction)

    def allocate_many(self, auctions: Auctions) -> Allocations:
        return toss_many(
            auctions, self.branches(), lambda rest: kernels.by_rows(kernels.sorted_rule, rest, 0.0)
        )
