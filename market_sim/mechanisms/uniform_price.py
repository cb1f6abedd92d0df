"""One price for all, found from the bids."""

import numpy as np

from market_sim.core.numeric import at_most
from market_sim.mechanisms.base import MECHANISMS, Allocation, Auction, Mechanism, Promises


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
