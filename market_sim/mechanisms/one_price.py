"""One price for all, found from the bids: truthfully, or in hindsight as a benchmark."""

import heapq

import numpy as np

from market_sim.core.numeric import at_most, first_best
from market_sim.mechanisms import kernels
from market_sim.mechanisms.auction import Allocation, Allocations, Auction, Auctions
from market_sim.mechanisms.base import MECHANISMS, Mechanism, Promises
from market_sim.mechanisms.posted_price import at_price, places_at, queue


@MECHANISMS.register
class UniformPrice(Mechanism):
    """Buy as many of the cheapest users as one common price allows."""

    kind = "uniform-price"

    def promises(self) -> Promises:
        return Promises(truthful=True, ratio=2, ratio_for="symmetric")

    def allocate(self, auction: Auction) -> Allocation:
        users = auction.eligible[np.argsort(auction.bids[auction.eligible], kind="stable")]
        bids = auction.bids[users]
        count = int(at_most(bids * np.arange(1, len(users) + 1), auction.budget).sum())
        first_refused = bids[count] if count < len(users) else np.inf
        return auction.award(users[:count], min(auction.budget / count, first_refused))

    def allocate_many(self, auctions: Auctions) -> Allocations:
        return kernels.by_rows(kernels.uniform_price, auctions)


@MECHANISMS.register
class BestFixedPrice(Mechanism):
    """A benchmark in hindsight, and not truthful: the one posted price that buys the most value."""

    kind = "best-fixed-price"

    def promises(self) -> Promises:
        return Promises(truthful=False)

    def allocate(self, auction: Auction) -> Allocation:
        """Only bids need trying: a price between two finds the same takers, and affords fewer."""
        users = queue(auction)
        by_bid = np.argsort(auction.bids[users], kind="stable")
        prices, willing = np.unique(auction.bids[users], return_counts=True)
        ends = willing.cumsum()
        # While the money lasts for all who accept, a higher price only adds people.
        first = max(0, int(at_most(prices * ends, auction.budget).sum()) - 1)
        start = int(ends[first - 1]) if first else 0
        basket = auction.value.basket(users[by_bid[:start]])
        values = []
        # From there on, newcomers take the places of those who are latest in the queue.
        latest_first = sorted((-by_bid[:start]).tolist())
        places = by_bid.tolist()
        for price, end in zip(prices[first:].tolist(), ends[first:].tolist(), strict=True):
            joining = set(places[start:end])
            start = end
            for place in joining:
                heapq.heappush(latest_first, -place)
            while len(latest_first) > places_at(price, auction.budget):
                if (place := -heapq.heappop(latest_first)) in joining:
                    joining.remove(place)
                else:
                    basket.remove(int(users[place]))
            for place in sorted(joining):
                basket.add(int(users[place]))
            values.append(max(0.0, basket.value))
        return at_price(auction, float(prices[first + first_best(np.array(values))]))
