"""The best personal prices for a buyer who knows how costs are distributed."""

import numpy as np
import scipy

from market_sim.core.numeric import Floats
from market_sim.mechanisms.base import MECHANISMS, Allocation, Auction
from market_sim.mechanisms.informed import InformedPrices
from market_sim.mechanisms.posted_price import make_offers, queue
from market_sim.value import ValueFunction


@MECHANISMS.register
class PostedPriceBayesian(InformedPrices):
    """Offer prices whose virtual cost is proportional to value and whose expected sum is B."""

    kind = "posted-price-bayesian"
    starts_from_singles = True

    def prices(self, value: ValueFunction, budget: float) -> Floats:
        """Each user's offer. No bid is read."""
        self.check(value)
        chances, costs, virtual = self.quantiles()
        singles = value.singles / value.singles.max()

        def offers(log_rate: float) -> Floats:
            prices = np.interp(singles * np.exp(log_rate), virtual, costs)
            return np.where(singles > 0, np.minimum(prices, budget), 0.0)

        def overspend(log_rate: float) -> float:
            prices = offers(log_rate)
            return float(prices @ np.interp(prices, costs, chances)) - budget

        low = np.log(virtual[virtual > 0][0]) - 1
        high = np.log(virtual[-1]) - np.log(singles[singles > 0].min())
        if overspend(high) <= 0:
            return offers(high)
        return offers(
            low if overspend(low) >= 0 else scipy.optimize.brentq(overspend, low, high, xtol=1e-14)
        )

    def allocate(self, auction: Auction) -> Allocation:
        prices = self.prices(auction.value, auction.budget)
        return make_offers(auction, queue(auction), lambda user: float(prices[user]))
