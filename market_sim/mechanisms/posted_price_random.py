"""Random offers that reach dear users too, after Roth and Schoenebeck, and Chen and others."""

import numpy as np
import scipy

from market_sim.core.numeric import Floats, at_most
from market_sim.mechanisms.base import MECHANISMS, Allocation, Auction
from market_sim.mechanisms.informed import InformedPrices


@MECHANISMS.register
class PostedPriceRandom(InformedPrices):
    """Offer random prices, so that every cost has a known chance of being bought."""

    kind = "posted-price-random"

    def _rate(self, auction: Auction) -> float:
        """λ, at which the chances a(c) = min(1, λ/√ψ(c)) spend the budget on average."""
        chances, costs, virtual = self.quantiles()
        masses = np.diff(chances) * (costs[1:] <= auction.budget)
        roots = np.sqrt((virtual[1:] + virtual[:-1]) / 2)
        users = np.count_nonzero(auction.value.useful)

        def overspend(share: float) -> float:
            return (
                float(users * masses @ (np.minimum(roots, share * roots[-1]) * roots))
                - auction.budget
            )

        if overspend(1.0) <= 0:
            return np.inf
        return float(
            roots[-1]
            * scipy.optimize.brentq(overspend, 0, 1, xtol=1e-300, rtol=1e-14, maxiter=2_000)
        )

    def inclusion_chances(self, auction: Auction) -> Floats:
        _, costs, virtual = self.quantiles()
        roots = np.sqrt(np.interp(auction.bids, costs, virtual))
        return np.asarray(np.minimum(1, self._rate(auction) / roots.clip(min=1e-150)))

    def allocate(self, auction: Auction) -> Allocation:
        _, costs, virtual = self.quantiles()
        coins, size = auction.coins(), len(auction.bids)
        order, luck = coins.permutation(size), 1 - coins.random(size)
        prices = np.interp((self._rate(auction) / luck) ** 2, virtual, costs).clip(
            max=auction.budget
        )
        order = order[auction.value.useful[order]]
        accepts = at_most(auction.bids[order], prices[order])
        paid = accepts * prices[order]
        # It stops at the first offer that it cannot afford. To go on would favour the cheap.
        is_covered = at_most(paid.cumsum() - paid + prices[order], auction.budget)
        winners = order[accepts & np.logical_and.accumulate(is_covered)]
        return auction.award(winners, prices[winners])
