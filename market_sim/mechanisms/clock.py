"""A descending clock, one exit at a time."""

from dataclasses import dataclass

import numpy as np

from market_sim.core.numeric import Floats, Indices, Mask, at_most, first_best, per
from market_sim.mechanisms.base import Allocation, Auction
from market_sim.value import Basket


class Dial:
    """How a clock weighs bids. This plain one takes them at face value and learns nothing."""

    def asks(self, active: Indices, bids: Floats) -> Floats:
        """What the `active` users' bids count as. It must rise with the bid."""
        return bids[active]

    def prices(self, asks: Floats) -> Floats:
        """The bids that would count as these."""
        return asks

    def note_exit(self, bid: float, prices: Floats) -> None:
        """Hear all that the clock reveals: a leaver's bid, and the prices of those who stay."""


@dataclass
class Clock:
    """`basket` holds the `active` users, who each accept their one of `prices`."""

    auction: Auction
    power: float
    dial: Dial
    basket: Basket
    active: Indices
    prices: Floats

    @property
    def fits(self) -> bool:
        return bool(at_most(self.prices.sum(), self.auction.budget))

    def run(self) -> Allocation:
        while not self.fits:
            self.tick()
        return self.auction.award(self.active, self.prices)

    def tick(self, frozen: Mask | None = None) -> None:
        """Lower the prices, except those of the `frozen`, until one user leaves."""
        active, bids = self.active, self.auction.bids
        losses = self.basket.losses(active)
        worths = losses if self.power == 1 else (losses > 0) * losses**self.power
        # Whoever adds nothing leaves first, even at a bid of zero. If a zero bid kept them
        # in until their duplicate had left, bidding zero would pay.
        scores = per(self.dial.asks(active, bids), worths)
        if frozen is not None:
            scores[frozen] = -1
        place = len(active) - 1 - first_best(scores[::-1])
        if losses[place] > 0:
            lowered = np.minimum(self.prices, self.dial.prices(worths * scores.max()))
            self.prices = lowered if frozen is None else np.where(frozen, self.prices, lowered)
        leaver, stays = int(active[place]), np.arange(len(active)) != place
        self.basket.remove(leaver)
        self.active, self.prices = active[stays], self.prices[stays]
        self.dial.note_exit(bids[leaver], self.prices)
