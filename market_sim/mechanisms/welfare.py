"""Mechanisms for a buyer who knows what value is worth in money, and needs no budget."""

from typing import Any, Literal

import numpy as np
from pydantic import Field

from market_sim.core.errors import InputError
from market_sim.mechanisms.auction import Allocation, Auction
from market_sim.mechanisms.base import MECHANISMS, Mechanism, Promises
from market_sim.selection.profit import ProfitWalk, Score
from market_sim.selection.welfare import EXACT_USERS, can_be_exact, most_welfare
from market_sim.value.simple import is_additive

_RULES = {"margin": (1.0, False), "rate": (1.0, True), "cost-scaled": (2.0, False)}


class ForWelfare(Mechanism):
    """A finite budget bounds each price, as a higher bid is dropped, but not their sum."""

    needs_submodular = True
    needs_budget = False

    worth: float = Field(
        gt=0, description="The money that a unit of value is worth. Default: `experimenter.worth`."
    )

    def promises(self) -> Promises:
        return Promises(truthful=True, within_budget=False)

    @classmethod
    def examples(cls, budget: float) -> list[dict[str, Any]]:
        return [{"worth": budget / 2}]


@MECHANISMS.register
class WelfareGreedy(ForWelfare):
    """Take the user whose value most exceeds their bid, while any does; pay thresholds."""

    kind = "welfare-greedy"

    rule: Literal["margin", "rate", "cost-scaled"] = Field(
        "margin", description="With m the value added, in money: m − c, (m − c)/m, or m − 2c."
    )

    @classmethod
    def examples(cls, budget: float) -> list[dict[str, Any]]:
        return [{"rule": rule, "worth": budget / 2} for rule in _RULES]

    def allocate(self, auction: Auction) -> Allocation:
        multiple, is_rate = _RULES[self.rule]
        score = Score(self.worth, multiple=multiple, is_rate=is_rate)
        walk = ProfitWalk(auction.value, auction.bids, auction.eligible, score)
        return _at_thresholds(auction, walk.chosen, walk.thresholds(auction.focus))


@MECHANISMS.register
class Vcg(ForWelfare):
    """Buy the set with the most welfare, and pay each their bid plus the welfare that they add."""

    kind = "vcg"

    def allocate(self, auction: Auction) -> Allocation:
        value, bids = auction.value, auction.bids
        users = auction.eligible
        if not can_be_exact(value, len(users)):
            raise InputError(
                f"vcg takes exponential time, so it is limited to {EXACT_USERS} users and there "
                f"are {len(users):,}; use welfare-greedy"
            )
        winners, welfare = most_welfare(value, bids, users, self.worth)

        def threshold(user: int) -> float:
            if is_additive(value):
                return self.worth * value.values.item(user)
            without = most_welfare(value, bids, users[users != user], self.worth)[1]
            return bids.item(user) + welfare - without

        prices = [threshold(user) if auction.needs_price(user) else 0.0 for user in winners]
        return _at_thresholds(auction, winners, prices)


def _at_thresholds(auction: Auction, winners: list[int], prices: Any) -> Allocation:
    """A threshold is a difference of larger amounts, so rounding can put it below a tiny bid."""
    capped = np.minimum(prices, auction.budget)
    return auction.award(winners, np.maximum(capped, auction.bids[winners]))
