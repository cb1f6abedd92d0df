"""Posted prices for a buyer who learns how costs are distributed from the other bidders."""

from typing import Any, NamedTuple, Self

import numpy as np
import scipy
from pydantic import Field

from market_sim.core.compiled import compiled
from market_sim.core.numeric import TIE, Floats, Indices, Mask, at_most
from market_sim.mechanisms.auction import Allocation, Auction
from market_sim.mechanisms.base import MECHANISMS, Mechanism, TruthfulMechanism
from market_sim.mechanisms.deferred_acceptance import DeferredAcceptance
from market_sim.mechanisms.response import withdrawal

_CLOCK_BELOW = "With fewer bidders than this to learn from, run a clock instead."
_RENEWALS = 10
_FOR_A_CLOCK = 0.6  # of the power, as a clock overpays unusual people more
_JITTER = 1e-4  # of a worth, so that people who are alike can be split between two prices
_LEAST_WORTH = 1e-6  # of the greatest, for those who add something only when fewer are bought


def _jokes(bidders: int) -> int:
    """How many of the highest bids are never offered. With money to spare, a joke would be."""
    return min(bidders // 10, max(2, bidders // 50))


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
    def of(cls, bids: Floats, ceiling: float) -> Self:
        is_possible = at_most(bids, ceiling)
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


class CappedClock(TruthfulMechanism):
    """Leave out the highest bidders, and lower the others' prices from there until they fit."""

    kind = "deferred-acceptance with a cap"

    clock: DeferredAcceptance
    earlier_bids: list[float]

    def allocate(self, auction: Auction) -> Allocation:
        """The cap is the bid of someone who has left, so the clock stays truthful."""
        users = np.flatnonzero(auction.value.useful)
        pool = np.r_[auction.bids[users], self.earlier_bids]
        highest = np.argsort(pool, kind="stable")[-max(1, _jokes(len(pool))) :]
        leavers = users[highest[highest < len(users)]]
        clock = self.clock.started(auction.with_bids(leavers, withdrawal(auction.budget)))
        clock.prices = clock.prices.clip(max=pool[highest[0]])
        return clock.run()


@MECHANISMS.register
class SampledPrices(TruthfulMechanism):
    """Offer each half of the bidders the prices that would be best for the other half's bids."""

    kind = "sampled-prices"

    power: float = Field(
        0.5, ge=0, le=1, description="Offers follow marginal value to this power; 0 ignores it."
    )
    clock_below: int = Field(0, ge=0, description=_CLOCK_BELOW)

    earlier_bids: list[float] = Field([], exclude=True, repr=False)
    """A real study's other bidders, from earlier waves. They count when jokes are set aside."""

    @property
    def clock(self) -> DeferredAcceptance:
        """For what sampled prices cannot do, such as making sure of a quota."""
        return DeferredAcceptance(power=_FOR_A_CLOCK * self.power)

    def for_bidders(self, count: int) -> Mechanism:
        """The rule that so many bidders meet. No bid changes their number."""
        if count >= self.clock_below:
            return self
        return CappedClock(clock=self.clock, earlier_bids=self.earlier_bids)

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
        worths = self._worths(auction) * self._luck(coins.random(len(drawn)))
        drawn = drawn[auction.value.useful[drawn]]
        paid: dict[int, float] = {}
        for own, other in ((drawn[::2], drawn[1::2]), (drawn[1::2], drawn[::2])):
            # The most valuable go first, so that bad luck with the money falls on the least.
            own = own[allowed[own]]
            own = own[np.argsort(-worths[own], kind="stable")]
            share = money * len(own) / max(1, allowed[drawn].sum())
            ceiling = self._ceiling(np.sort(auction.bids[other]), share / max(1, len(own)))
            ladder = Ladder.of(auction.bids[other], min(auction.budget, ceiling))
            paid |= _sales(own, worths[own], auction.bids[own], ladder, share)
        return auction.award(list(paid), list(paid.values()))

    def _luck(self, uniforms: Floats) -> Floats:
        """A random factor for each user's worth."""
        return 1 + _JITTER * uniforms

    def _ceiling(self, bids: Floats, money_each: float) -> float:
        """The highest price to offer, from the other half's bids in rising order."""
        pool = np.sort(np.r_[bids, np.sort(self.earlier_bids)[::2]])
        return float(pool[: len(pool) - _jokes(len(pool))].max(initial=0))

    def _worths(self, auction: Auction) -> Floats:
        """From what each user adds to all the others. No bid is read."""
        users = np.flatnonzero(auction.value.useful)
        losses = np.zeros(len(auction.bids))
        losses[users] = auction.value.shrinking(users).losses(users)
        return np.asarray((losses / (losses.max() or 1)).clip(min=_LEAST_WORTH) ** self.power)


@MECHANISMS.register
class SpreadPrices(SampledPrices):
    """Offer random prices from the other half's bids, so that some dear people are bought too."""

    kind = "spread-prices"

    clock_below: int = Field(50, ge=0, description=_CLOCK_BELOW)
    gamma: float = Field(
        1.0, ge=0.1, description="The chance of an offer falls with its virtual cost to this power."
    )
    quantile: float = Field(
        0.9,
        gt=0,
        le=1,
        description="Offers reach this far up the bids, or further if money allows.",
    )

    @classmethod
    def examples(cls, budget: float) -> list[dict[str, Any]]:
        return [{"clock_below": 0}]

    def _luck(self, uniforms: Floats) -> Floats:
        """An offer then reaches the virtual cost φ with a chance of (λ·w ÷ φ) to the power γ."""
        return np.asarray((1 - uniforms) ** (-1 / self.gamma))

    def _ceiling(self, bids: Floats, money_each: float) -> float:
        """With money to spare, it lies halfway up the bids that one price for all would miss."""
        if not len(bids):
            return 0.0
        affordable = np.mean(bids * np.arange(1, len(bids) + 1) / len(bids) <= money_each)
        highest = np.quantile(bids, max(self.quantile, (1 + affordable) / 2), method="inverted_cdf")
        return min(float(highest), super()._ceiling(bids, money_each))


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
