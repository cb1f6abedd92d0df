"""Posted prices for a buyer who learns how costs are distributed from the other bidders."""

from typing import NamedTuple, Self

import numpy as np
import scipy
from pydantic import Field

from market_sim.core.compiled import compiled
from market_sim.core.numeric import TIE, Floats, Indices, Mask, at_most
from market_sim.mechanisms.auction import Allocation, Auction
from market_sim.mechanisms.base import MECHANISMS, Mechanism, TruthfulMechanism
from market_sim.mechanisms.deferred_acceptance import DeferredAcceptance

_RENEWALS = 10
_FOR_A_CLOCK = 0.6  # of the power, as a clock overpays unusual people more
_JITTER = 1e-4  # of a worth, so that people who are alike can be split between two prices
_LEAST_WORTH = 1e-6  # of the greatest, for those who add something only when fewer are bought


class Ladder(NamedTuple):
    """The only prices worth offering to people whose costs are like a sample of bids.

    They are the corners of the lower convex hull of expected spend against the chance of a sale,
    which is Myerson's ironing. The first is 0.
    """

    prices: Floats
    chances: Floats
    """That each price is accepted."""
    virtual_costs: Floats
    """For each step up, the extra spend for each extra sale. They rise."""

    @classmethod
    def of(cls, bids: Floats, budget: float) -> Self:
        # With money to spare, one joke bid would otherwise become somebody's price.
        usual = np.sort(bids)[: len(bids) - min(len(bids) // 10, max(2, len(bids) // 50))]
        is_possible = at_most(bids, min(budget, usual.max(initial=0)))
        prices, counts = np.unique(bids[is_possible], return_counts=True)
        takers = counts.cumsum()
        slopes = np.diff(prices * takers, prepend=0) / counts
        ironed = scipy.optimize.isotonic_regression(slopes, weights=counts)
        corners = ironed.blocks[1:] - 1 if len(prices) else counts
        chances = takers[corners] / max(1, len(bids))
        return cls(np.r_[0, prices[corners]], np.r_[0, chances], ironed.x[corners])

    def offers(self, worths: Floats, money: float) -> Floats:
        """For each worth w, the price p with the largest F(p)·(w − λp).

        λ is the least at which the expected spend is within `money`. `worths` must be falling.
        """
        costs = self.virtual_costs / (self.virtual_costs.max(initial=0) or 1)
        rises = np.diff(self.prices * self.chances)
        rate = _least_rate(worths[::-1].copy(), costs, rises, float(money))
        return np.asarray(self.prices[(costs * rate).searchsorted(worths, "right")])


@compiled
def _least_rate(worths: Floats, costs: Floats, rises: Floats, money: float) -> float:
    """λ, by bisection. A step up adds its rise for each of the rising `worths` that reaches it."""
    low, high = -50.0, 700.0  # of log λ
    for _ in range(40):
        middle = (low + high) / 2
        spend = 0.0
        for step in range(len(costs)):
            reached = len(worths) - np.searchsorted(worths, costs[step] * np.exp(middle))
            spend += rises[step] * reached
        low, high = (low, middle) if spend <= money * (1 + TIE) else (middle, high)
    return float(np.exp(high))


@MECHANISMS.register
class SampledPrices(TruthfulMechanism):
    """Offer each half of the bidders the prices that would be best for the other half's bids."""

    kind = "sampled-prices"

    power: float = Field(
        0.5, ge=0, le=1, description="Offers follow marginal value to this power; 0 ignores it."
    )
    clock_below: int = Field(
        0, ge=0, description="With fewer bidders than this to learn from, run a clock instead."
    )

    @property
    def clock(self) -> DeferredAcceptance:
        """For what sampled prices cannot do: serve very few bidders, or make sure of a quota."""
        return DeferredAcceptance(power=_FOR_A_CLOCK * self.power)

    def for_bidders(self, count: int) -> Mechanism:
        """The rule that so many bidders meet. No bid changes their number."""
        return self.clock if count < self.clock_below else self

    def allocate(self, auction: Auction) -> Allocation:
        if (rule := self.for_bidders(len(auction.bids))) is not self:
            return rule.allocate(auction)
        return self.among(auction, np.ones(len(auction.bids), dtype=bool), auction.budget)

    def among(self, auction: Auction, allowed: Mask, money: float) -> Allocation:
        """Spend up to `money` on these users. Everyone's bid may inform the prices.

        The halves share no money, or a bid could come back to its maker through the other half.
        """
        coins = auction.coins()
        drawn = coins.permutation(len(auction.bids))
        worths = self._worths(auction) * (1 + _JITTER * coins.random(len(drawn)))
        drawn = drawn[auction.value.useful[drawn]]
        paid: dict[int, float] = {}
        for own, other in ((drawn[::2], drawn[1::2]), (drawn[1::2], drawn[::2])):
            # The most valuable go first, so that bad luck with the money falls on the least.
            own = own[allowed[own]]
            own = own[np.argsort(-worths[own], kind="stable")]
            share = money * len(own) / max(1, allowed[drawn].sum())
            ladder = Ladder.of(auction.bids[other], auction.budget)
            paid |= _sales(own, worths[own], auction.bids[own], ladder, share)
        return auction.award(list(paid), list(paid.values()))

    def _worths(self, auction: Auction) -> Floats:
        """From what each user adds to all the others. No bid is read."""
        users = np.flatnonzero(auction.value.useful)
        losses = np.zeros(len(auction.bids))
        losses[users] = auction.value.shrinking(users).losses(users)
        return np.asarray((losses / (losses.max() or 1)).clip(min=_LEAST_WORTH) ** self.power)


def _sales(
    users: Indices, worths: Floats, bids: Floats, ladder: Ladder, money: float
) -> dict[int, float]:
    """Make the offers in turn, and now and then fit those still to come to the money left."""
    paid = {}
    slack = TIE * money
    for places in filter(len, np.array_split(np.arange(len(users)), _RENEWALS)):
        offers = ladder.offers(worths[places[0] :], money)[: len(places)]
        accepts = at_most(bids[places], offers)
        takers = users[places[accepts]].tolist()
        for user, price in zip(takers, offers[accepts].tolist(), strict=True):
            if price <= money + slack:
                paid[user] = price
                money = max(0.0, money - price)
    return paid
