"""Rules that buy either the best single user or a greedy set."""

from collections.abc import Callable
from functools import partial

from market_sim.core.numeric import Floats, highest_where
from market_sim.mechanisms import kernels
from market_sim.mechanisms.auction import Allocation, Allocations, Auction, Auctions
from market_sim.mechanisms.base import Branches, Rule


def buy_best_single(auction: Auction) -> Allocation:
    return auction.award([auction.best_single], auction.budget)


def best_single_or(rule: Rule, chance: float) -> Branches:
    return [(chance, buy_best_single), (1 - chance, rule)]


def toss_many(
    auctions: Auctions, branches: Branches, rule: Callable[[Auctions], Allocations]
) -> Allocations:
    """`toss` for every row, between the best single user and the compiled `rule`."""
    lucks, toss_of = auctions.tossed(lambda coins: coins.random())
    is_single = (lucks < branches[0][0])[toss_of]
    won, payments = auctions.nobody()
    buy_single = partial(kernels.by_rows, kernels.best_single)
    for side, follow in ((is_single, buy_single), (~is_single, rule)):
        if side.any():
            won[side], payments[side] = follow(auctions.rows(side))
    return won, payments


def branch(auction: Auction, others_suffice: Callable[[Floats], bool], rule: Rule) -> Allocation:
    """Follow `rule` if the users other than i* offer enough at their bids; otherwise buy i*.

    A winner who bid more could tip the choice, so each threshold is capped where that happens.
    """

    def holds(user: int, bid: float) -> bool:
        bids = auction.bids.copy()
        bids[user] = bid
        bids[auction.best_single] = 2 * auction.budget + 1
        return others_suffice(bids)

    if not holds(auction.best_single, 0.0):
        return buy_best_single(auction)
    winners, payments = rule(auction)

    def capped(user: int) -> float:
        if user == auction.best_single or not auction.needs_price(user):
            return float(payments[user])
        return highest_where(lambda bid: holds(user, bid), auction.bids[user], payments[user])

    return auction.award(winners, [capped(user) for user in winners])
