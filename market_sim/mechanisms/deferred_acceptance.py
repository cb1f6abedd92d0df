"""A Milgrom-Segal descending clock that stops when the budget is met."""

import numpy as np

from market_sim.core.numeric import Floats, Indices, at_most, first_best, per
from market_sim.mechanisms.base import MECHANISMS, Allocation, Auction, Mechanism, Promises
from market_sim.value import Basket


@MECHANISMS.register
class DeferredAcceptance(Mechanism):
    """Lower everyone's price in proportion to their marginal value until the prices fit."""

    kind = "deferred-acceptance"

    def promises(self) -> Promises:
        return Promises(truthful=True)

    def allocate(self, auction: Auction) -> Allocation:
        value, bids, budget = auction.value, auction.bids, auction.budget
        # Prices never fall below bids, so the clock cannot stop while the bids exceed the budget.
        leavers, scores = value.early_exits(bids, auction.eligible, budget)
        active = np.setdiff1d(auction.eligible, leavers, assume_unique=True)
        basket = value.basket(active)
        prices = _prices_so_far(basket.copy(), active, leavers, scores, budget)
        while not at_most(prices.sum(), budget):
            losses = basket.losses(active)
            # Whoever adds nothing leaves first, even at a bid of zero. If a zero bid kept them
            # in until their duplicate had left, bidding zero would pay.
            scores = per(bids[active], losses)
            place = len(active) - 1 - first_best(scores[::-1])
            if losses[place] > 0:
                prices = np.minimum(prices, losses * scores.max())
            basket.remove(int(active[place]))
            active, prices = np.delete(active, place), np.delete(prices, place)
        return auction.award(active, prices)


def _prices_so_far(
    basket: Basket, active: Indices, leavers: Indices, scores: Floats, budget: float
) -> Floats:
    """The lowest price that each active user met while `leavers` left.

    A price is loss × score. Losses rise and scores fall over time, so the lowest can come at any
    step. We go back in blocks, and step through one only for the users whose loss at its start
    times the score at its end could undercut their price.
    """
    prices = np.full(len(active), budget)
    end = len(leavers)
    while end:
        start = max(0, end - max(4, len(basket.members) // 16))
        earlier = basket.copy()
        earlier.extend(leavers[start:end])
        in_doubt = np.flatnonzero(earlier.losses(active) * scores[end - 1] < prices)
        if len(in_doubt):
            for step in range(end - 1, start - 1, -1):
                basket.add(int(leavers[step]))
                offers = basket.losses(active[in_doubt]) * scores[step]
                prices[in_doubt] = np.minimum(prices[in_doubt], offers)
        basket, end = earlier, start
    return prices
