"""A descending clock: one exit at a time, or with a head start that gives the same result."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from market_sim.core.numeric import Floats, Indices, Mask, at_most, first_best, per
from market_sim.mechanisms.base import Allocation, Auction
from market_sim.value import Basket, ValueFunction, exits

_LEAST_FAST_POWER = 0.1  # below it, asks to the power 1/α can underflow


class Dial:
    """How a clock weighs bids. This plain one takes them at face value and learns nothing."""

    patience: float = np.inf
    """How many more exits it will weigh as it does now."""

    def asks(self, bids: Floats) -> Floats:
        """What these bids count as. It must rise with the bid."""
        return bids

    def prices(self, asks: Floats) -> Floats:
        """The bids that would count as these."""
        return asks

    def after(self, bids: Floats, active: Indices, offers: Callable[[Indices], Floats]) -> Self:
        """The dial after hearing all that the clock reveals: leavers' bids, and stayers' offers."""
        return self


class _Phase(NamedTuple):
    """Exits under one dial. Their scores are for asks in this `unit`, to the power 1/α."""

    value: ValueFunction
    dial: Dial
    unit: float
    power: float
    stayed: Indices
    left: exits.Exits

    def lowered(self, users: Indices, prices: Floats) -> Floats:
        """These prices, or the lowest offers that the users met, if those are less."""
        with np.errstate(over="ignore"):
            known = (self.dial.asks(prices) / self.unit) ** (1 / self.power)
        lowest = self.value.lowest_offers(self.stayed, self.left, users, known)
        return np.where(lowest < known, self.dial.prices(self.unit * lowest**self.power), prices)

    def last_offers(self, users: Indices) -> Floats:
        last = self._replace(left=(self.left[0][-1:], self.left[1][-1:]))
        return last.lowered(users, np.full(len(users), np.inf))


@dataclass
class Clock:
    """`basket` holds the `active` users, who each accept their one of `prices`."""

    auction: Auction
    power: float
    dial: Dial
    basket: Basket
    active: Indices
    prices: Floats

    @classmethod
    def at_the_start(cls, auction: Auction, power: float, dial: Dial) -> Self:
        active = auction.eligible
        prices = np.full(len(active), auction.budget)
        return cls(auction, power, dial, auction.value.shrinking(active), active, prices)

    @classmethod
    def with_head_start(cls, auction: Auction, power: float, dial: Dial) -> Self:
        """Prices never fall below bids, so the clock cannot stop while the bids pass the budget.

        Until then only the order of exits is needed, and afterwards the prices of those who stayed.
        A power α orders users as asks to the power 1/α would.
        """
        value, bids, budget, active = auction.value, auction.bids, auction.budget, auction.eligible
        phases: list[_Phase] = []
        while power >= _LEAST_FAST_POWER:
            asks, most = dial.asks(bids), int(min(dial.patience, len(active)))
            unit = 1.0 if power == 1 else asks[active].max() or 1.0
            if power == 1 and dial.patience == np.inf:
                left = value.early_exits(bids, active, budget)
            else:
                stretched = (np.minimum(asks, asks[active].max()) / unit) ** (1 / power)
                left = exits.while_over_budget(value, stretched, bids, active, budget, most)
            if not len(left[0]):
                break
            active = exits.without(active, left[0])
            phases.append(phase := _Phase(value, dial, unit, power, active, left))
            dial = dial.after(bids[left[0]], active, phase.last_offers)
            if len(left[0]) < most:
                break
        prices = np.full(len(active), budget)
        for phase in reversed(phases):  # the lowest offers come late, and rule out earlier ones
            prices = phase.lowered(active, prices)
        return cls(auction, power, dial, value.shrinking(active), active, prices)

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
        scores = per(self.dial.asks(bids[active]), worths)
        if frozen is not None:
            scores[frozen] = -1
        place = len(active) - 1 - first_best(scores[::-1])
        offers = np.full(len(active), np.inf)
        if losses[place] > 0:
            offers = self.dial.prices(worths * scores.max())
        if frozen is not None:
            offers[frozen] = self.prices[frozen]
        stays = np.arange(len(active)) != place
        self.basket.remove(int(active[place]))
        self.active, self.prices = active[stays], np.minimum(self.prices, offers)[stays]
        self.dial = self.dial.after(
            bids[active[place : place + 1]], self.active, lambda u: offers[active.searchsorted(u)]
        )
