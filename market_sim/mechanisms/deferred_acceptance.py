"""A Milgrom-Segal descending clock that stops when the budget is met."""

import numpy as np
from pydantic import Field

from market_sim.core.numeric import Floats, Indices, at_most
from market_sim.mechanisms.base import MECHANISMS, Allocation, Auction, Mechanism, Promises
from market_sim.mechanisms.clock import Clock, Dial
from market_sim.value import Basket

_LEAST_FAST_POWER = 0.1  # below it, bids to the power 1/α can underflow


@MECHANISMS.register
class DeferredAcceptance(Mechanism):
    """Lower everyone's price in proportion to their marginal value until the prices fit."""

    kind = "deferred-acceptance"

    power: float = Field(
        1.0, ge=0, le=1, description="Prices follow marginal value to this power; 0 is one price."
    )

    def promises(self) -> Promises:
        return Promises(truthful=True)

    def allocate(self, auction: Auction) -> Allocation:
        leavers, scores, budget = self._early_exits(auction)
        active = np.setdiff1d(auction.eligible, leavers, assume_unique=True)
        basket = auction.value.basket(active)
        prices = _prices_so_far(basket.copy(), active, leavers, scores, budget)
        if self.power != 1:
            prices = auction.budget * prices**self.power
        return Clock(auction, self.power, Dial(), basket, active, prices).run()

    def _dial(self) -> Dial:
        return Dial()

    def started(self, auction: Auction) -> Clock:
        """The clock before anyone has left."""
        active, prices = auction.eligible, np.full(len(auction.eligible), auction.budget)
        basket = auction.value.basket(active)
        return Clock(auction, self.power, self._dial(), basket, active, prices)

    def _early_exits(self, auction: Auction) -> tuple[Indices, Floats, float]:
        """Prices never fall below bids, so the clock cannot stop while the bids exceed the budget.

        A power α orders users as bids to the power 1/α would. Scores and budget are on that scale.
        """
        value, bids, budget, users = auction.value, auction.bids, auction.budget, auction.eligible
        if self.power == 1:
            return *value.early_exits(bids, users, budget), budget
        if self.power < _LEAST_FAST_POWER or at_most(bids[users].sum(), budget):
            return users[:0], np.empty(0), 1.0
        stretched = (np.minimum(bids, budget) / budget) ** (1 / self.power)
        # Bids that pass the budget together still add up to at least this, once stretched.
        least = len(users) ** (1 - 1 / self.power)
        leavers, scores = value.early_exits(stretched, users, least)
        asked = bids[users].sum() - (bids[leavers].cumsum() - bids[leavers])
        count = int((asked > budget * (1 + 1e-9)).sum())
        return leavers[:count], scores[:count], 1.0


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
