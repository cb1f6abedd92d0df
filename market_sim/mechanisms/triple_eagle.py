"""Han and colleagues' one-pass clock auction."""

import numpy as np

from market_sim.core.numeric import at_most
from market_sim.mechanisms.base import MECHANISMS, Allocation, Auction, Mechanism, Promises
from market_sim.mechanisms.branching import buy_best_single


@MECHANISMS.register
class TripleEagle(Mechanism):
    """Make each user one offer, at a rate that falls as value accumulates; keep the last takers."""

    kind = "triple-eagle"
    starts_from_singles = True

    def promises(self) -> Promises:
        return Promises(truthful=True, ratio=2 + np.sqrt(6))

    def allocate(self, auction: Auction) -> Allocation:
        best, basket = auction.best_single, auction.value.basket()
        best_value = auction.value.singles[best]
        prices = []

        def offer(user: int) -> None:
            held = basket.value if at_most(best_value, basket.value) else 0.0
            price = auction.budget * basket.gain(user) / (held + np.sqrt(6) * best_value)
            if at_most(auction.bids[user], price):
                basket.add(user)
                prices.append(price)

        for user in auction.eligible[auction.eligible != best].tolist():
            offer(user)
        if not at_most(best_value, basket.value):
            return buy_best_single(auction)
        offer(best)
        first = len(prices) - at_most(np.cumsum(prices[::-1]), auction.budget).sum()
        return auction.award(list(basket.members)[first:], prices[first:])
