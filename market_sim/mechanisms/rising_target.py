"""Clock auctions that offer each user a share of a rising target.

`iterative-pruning` is due to Balkanski, Garimidi, Gkatzelis, Schoepflin and Tan, and `triple-eagle`
to Han and colleagues.
"""

import numpy as np

from market_sim.core.numeric import Floats, at_most, first_best
from market_sim.mechanisms.auction import Allocation, Auction
from market_sim.mechanisms.base import MECHANISMS, Mechanism, Promises
from market_sim.mechanisms.branching import buy_best_single


@MECHANISMS.register
class IterativePruning(Mechanism):
    """Double a target value in phases, offering each user their share of it."""

    kind = "iterative-pruning"
    starts_from_singles = True

    def promises(self) -> Promises:
        return Promises(truthful=True, ratio=4.75)

    def allocate(self, auction: Auction) -> Allocation:
        value, budget = auction.value, auction.budget
        prices = np.full(len(value), budget)
        active = np.zeros(len(value), dtype=bool)
        active[auction.eligible] = True
        previous: list[int] = []
        current = value.basket([auction.best_single])
        target = current.value

        def offer(user: int, gain: float) -> None:
            prices[user] = min(prices[user], budget * gain / target)
            if at_most(auction.bids[user], prices[user]):
                current.add(user)
            else:
                active[user] = False

        while active.sum() > len(previous) + len(current.members):
            previous, current = list(current.members), value.basket()
            target *= 2
            waiting = np.setdiff1d(np.flatnonzero(active), previous)
            gains = current.gains(waiting)
            while len(waiting) and not at_most(target, current.value):
                place = first_best(gains)
                user = int(waiting[place])
                offer(user, gains[place])
                waiting = np.delete(waiting, place)
                gains = current.gains(waiting) if active[user] else np.delete(gains, place)
        if not at_most(prices[previous].sum(), budget):
            last = previous.pop()
            offer(last, current.gain(last))
        mixed = _prefix(list(current.members), prices, budget, 0.0)
        mixed += _prefix(previous, prices, budget, prices[mixed].sum())
        winners = previous if at_most(value(mixed), value(previous)) else mixed
        return auction.award(winners, prices[winners])


def _prefix(users: list[int], prices: Floats, budget: float, spent: float) -> list[int]:
    return users[: at_most(spent + prices[users].cumsum(), budget).sum()]


@MECHANISMS.register
class TripleEagle(Mechanism):
    """Make each user one offer, at a rate that falls as value accumulates; keep the last takers."""

    kind = "triple-eagle"
    starts_from_singles = True

    def promises(self) -> Promises:
        return Promises(truthful=True, ratio=2 + np.sqrt(6))

    def allocate(self, auction: Auction) -> Allocation:
        best = auction.best_single
        basket = auction.value.basket()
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
