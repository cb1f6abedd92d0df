"""Take-it-or-leave-it offers to users who come in a random order."""

from collections.abc import Callable
from typing import Any

import numpy as np
from pydantic import Field

from market_sim.core.numeric import TIE, Indices, at_most
from market_sim.mechanisms import kernels
from market_sim.mechanisms.auction import Allocation, Allocations, Auction, Auctions
from market_sim.mechanisms.base import MECHANISMS, TruthfulMechanism


def queue(auction: Auction) -> Indices:
    """The eligible users in an order that was drawn without looking at bids."""
    order = auction.coins().permutation(len(auction.bids))
    return order[np.isin(order, auction.eligible, kind="table")]


def places_at(price: float, budget: float) -> float:
    """How many people the budget buys at this price."""
    return budget * (1 + TIE) // price if price and budget < np.inf else np.inf


def at_price(auction: Auction, price: float) -> Allocation:
    """Buy the first in the queue who accept this price, until the money runs out."""
    users = queue(auction)
    willing = users[at_most(auction.bids[users], price)]
    return auction.award(willing[: int(min(places_at(price, auction.budget), len(willing)))], price)


def make_offers(
    auction: Auction,
    users: Indices,
    price_for: Callable[[int], float],
    accepted: Callable[[int], None] = lambda user: None,
) -> Allocation:
    """Offer each user in turn their price, if the remaining budget covers it."""
    paid = {}
    spent = 0.0
    for user in users.tolist():
        price = price_for(user)
        if at_most(spent + price, auction.budget) and at_most(auction.bids[user], price):
            paid[user] = price
            spent += price
            accepted(user)
    return auction.award(list(paid), list(paid.values()))


@MECHANISMS.register
class PostedPrice(TruthfulMechanism):
    """Offer everyone the same price until the money runs out."""

    kind = "posted-price"
    needs_budget = False

    price: float = Field(ge=0, description="The offer.")

    @classmethod
    def examples(cls, budget: float) -> list[dict[str, Any]]:
        return [{"price": budget / 4}]

    def allocate(self, auction: Auction) -> Allocation:
        return at_price(auction, self.price)

    def allocate_many(self, auctions: Auctions) -> Allocations:
        queues = auctions.tossed(lambda coins: coins.permutation(len(auctions.value)))
        places = places_at(self.price, auctions.budget)
        return kernels.by_rows(kernels.posted_price, auctions, self.price, places, *queues)


@MECHANISMS.register
class PostedPriceMarginal(TruthfulMechanism):
    """Offer each user a fixed rate for the value that they would add."""

    kind = "posted-price-marginal"
    starts_from_singles = True
    needs_budget = False

    rate: float = Field(ge=0, description="Money offered per unit of marginal value.")

    @classmethod
    def examples(cls, budget: float) -> list[dict[str, Any]]:
        return [{"rate": budget / 2}]

    def allocate(self, auction: Auction) -> Allocation:
        users = queue(auction)
        basket = auction.value.basket()
        if auction.value.submodular:  # nobody is then offered more than they are worth alone
            highest = self.rate * auction.value.singles[users] * (1 + 1e-9)
            users = users[auction.bids[users] <= highest]
        return make_offers(auction, users, lambda user: self.rate * basket.gain(user), basket.add)
