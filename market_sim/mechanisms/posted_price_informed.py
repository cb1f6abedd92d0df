"""Posted prices for a buyer who knows how costs are distributed."""

from functools import lru_cache
from typing import Any

import numpy as np
import scipy
from pydantic import Field, field_validator

from market_sim.core.errors import InputError
from market_sim.core.laws import CostLaw
from market_sim.core.numeric import Floats, at_most
from market_sim.mechanisms.auction import Allocation, Auction
from market_sim.mechanisms.base import MECHANISMS, TruthfulMechanism
from market_sim.mechanisms.posted_price import make_offers, queue
from market_sim.value import ValueFunction


class InformedPrices(TruthfulMechanism):
    """What these mechanisms share: the law of costs, and a table of its virtual costs."""

    cost_law: CostLaw | None = Field(
        None, description="The believed law, spelt like [costs]. A scenario's default is its own."
    )

    @field_validator("cost_law")
    @classmethod
    def _needs_density(cls, law: CostLaw | None) -> CostLaw | None:
        if law and not law.is_continuous:
            raise ValueError(f"{law.distribution} has no density; give a continuous law")
        return law

    @classmethod
    def examples(cls, budget: float) -> list[dict[str, Any]]:
        return [{"cost_law": {"distribution": "uniform", "scale": budget}}]

    def check(self, value: ValueFunction) -> None:
        super().check(value)
        if self.cost_law is None:
            raise InputError(
                f"{self.kind} needs to know the costs' distribution; "
                'add, say, cost_law = {distribution = "lognorm", s = 0.5}'
            )

    def quantiles(self) -> tuple[Floats, Floats, Floats]:
        """Chances, the costs at them, and those costs' virtual costs."""
        assert self.cost_law is not None
        return _tabulate(self.cost_law.model_dump_json())


@lru_cache(maxsize=16)
def _tabulate(law_json: str) -> tuple[Floats, Floats, Floats]:
    """Quantiles with their virtual costs, dense in both tails, for interpolation."""
    law = CostLaw.model_validate_json(law_json)
    chances = np.r_[0, scipy.special.expit(np.linspace(-20, 20, 20_001)), 1]
    costs = law.frozen().ppf(chances)
    with np.errstate(invalid="ignore", divide="ignore"):
        virtual = law.virtual_costs(costs)
    kept = np.isfinite(virtual)
    # Where virtual cost dips, the lowest price that reaches the target is offered.
    return chances[kept], costs[kept], np.maximum.accumulate(virtual[kept])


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
        if overspend(low) >= 0:
            return offers(low)
        return offers(scipy.optimize.brentq(overspend, low, high, xtol=1e-14))

    def allocate(self, auction: Auction) -> Allocation:
        prices = self.prices(auction.value, auction.budget)
        return make_offers(auction, queue(auction), lambda user: float(prices[user]))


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
            spent = users * masses @ (np.minimum(roots, share * roots[-1]) * roots)
            return float(spent - auction.budget)

        if overspend(1.0) <= 0:
            return np.inf
        share = scipy.optimize.brentq(overspend, 0, 1, xtol=1e-300, rtol=1e-14, maxiter=2_000)
        return float(roots[-1] * share)

    def inclusion_chances(self, auction: Auction) -> Floats:
        _, costs, virtual = self.quantiles()
        roots = np.sqrt(np.interp(auction.bids, costs, virtual))
        return np.asarray(np.minimum(1, self._rate(auction) / roots.clip(min=1e-150)))

    def allocate(self, auction: Auction) -> Allocation:
        _, costs, virtual = self.quantiles()
        coins = auction.coins()
        order = coins.permutation(len(auction.bids))
        targets = (self._rate(auction) / (1 - coins.random(len(order)))) ** 2
        prices = np.interp(targets, virtual, costs).clip(max=auction.budget)
        order = order[auction.value.useful[order]]
        accepts = at_most(auction.bids[order], prices[order])
        paid = accepts * prices[order]
        # It stops at the first offer that it cannot afford. To go on would favour the cheap.
        is_covered = at_most(paid.cumsum() - paid + prices[order], auction.budget)
        winners = order[accepts & np.logical_and.accumulate(is_covered)]
        return auction.award(winners, prices[winners])
