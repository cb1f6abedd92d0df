"""What a seller gains, and what one would gain at other bids, found by rerunning the mechanism."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from market_sim.core.compiled import compiled
from market_sim.core.numeric import Floats, Indices
from market_sim.mechanisms.auction import ANY_PRICE, Auction, Outcome
from market_sim.mechanisms.base import Mechanism

Utility = Callable[[Any, Any, Any], Any]


def utility(won: Any, payment: Any, cost: Any) -> Any:
    """The payment, less the cost of answering if they won. It takes numbers or arrays.

    The log, earnings, learners, audits, equilibria and environments all go by this rule.
    """
    return payment - won * cost


compiled_utility = compiled(utility)

TOLERANCE = 1e-8
"""Gains, shortfalls and overruns up to this share of the budget are put down to rounding."""

_FACTORS = np.array([0, 0.5, 0.8, 0.95, 1.05, 1.25, 1.5, 2, 4])
_BUDGET_SHARES = np.array([0.1, 0.3, 1])
_SMALL_MARKET = 16
_RESOLUTION = 1e-9


def withdrawal(budget: float) -> float:
    """A bid that no mechanism can accept."""
    return 2 * min(budget, ANY_PRICE) or 1.0


class Response:
    """One user's outcome at each bid tried, with the other bids and the coins held fixed."""

    def __init__(
        self,
        mechanism: Mechanism,
        auction: Auction,
        user: int,
        cost: float,
        rule: Utility = utility,
    ) -> None:
        self._mechanism = mechanism
        self._auction = auction
        self._rule = rule
        self.user, self.cost = user, cost
        self.tried: dict[float, tuple[bool, float]] = {}

    def at(self, bid: float) -> tuple[bool, float]:
        """Whether the user wins at this bid, and their payment."""
        if (bid := float(bid)) not in self.tried:
            self.tried[bid] = self._mechanism.outcome_for(self._auction, self.user, bid)
        return self.tried[bid]

    def utility(self, bid: float) -> float:
        return float(self._rule(*self.at(bid), self.cost))

    def search(self) -> "Response":
        """Try a grid, then close in on each place where winning flips. There may be several."""
        bids = self._auction.bids
        budget = self._auction.scale
        grid = [
            [self.cost, withdrawal(self._auction.budget)],
            self.cost * _FACTORS,
            budget * _BUDGET_SHARES,
        ]
        if len(bids) <= _SMALL_MARKET:
            grid += [bids * 0.999, bids * 1.001, budget * np.linspace(0, 1, 21)]
        for bid in np.concatenate(grid):
            self.at(bid)
        # A truthful mechanism pays the very bid at which winning flips, which saves bisecting.
        if winning := self.winning_bids():
            payment = self.at(winning[-1])[1]
            self.at(payment * (1 - _RESOLUTION / 4))
            self.at(payment * (1 + _RESOLUTION / 4) + 1e-15 * budget)
        for low, high in list(pairwise(sorted(self.tried))):
            while self.at(low)[0] != self.at(high)[0]:
                if high - low <= _RESOLUTION * max(high, 1e-5 * budget) or not budget:
                    break
                middle = (low + high) / 2
                same = self.at(middle)[0] == self.at(low)[0]
                low, high = (middle, high) if same else (low, middle)
        return self

    def confirms_threshold(self) -> bool:
        """Is the payment for a winning bid the very bid at which winning stops?"""
        self.at(self.cost)
        if not self.winning_bids() and not self.at(0)[0]:
            return not any(payment for _, payment in self.tried.values())
        price = self.at(self.winning_bids()[0])[1]
        below = price * (1 - _RESOLUTION)
        above = price * (1 + _RESOLUTION) + 1e-15 * self._auction.scale
        return self.at(below)[0] and not self.at(above)[0] and not self.best()[1]

    def table(self) -> tuple[Floats, Floats, Floats]:
        """The bids tried in rising order, with 1 or 0 for whether each won, and its payment."""
        bids = np.array(sorted(self.tried))
        won, payments = np.array([self.tried[bid] for bid in bids], dtype=float).T
        return bids, won, payments

    def winning_bids(self) -> list[float]:
        return sorted(bid for bid, (won, _) in self.tried.items() if won)

    def best(self) -> tuple[float, float]:
        """The best bid tried and what it gains over the truth; (cost, 0) if none gains."""
        truthful = self.utility(self.cost)
        bid = max(self.tried, key=lambda bid: (self.utility(bid), -abs(bid - self.cost)))
        gain = self.utility(bid) - truthful
        return (bid, gain) if gain > TOLERANCE * self._auction.scale else (self.cost, 0.0)


def responses(
    mechanism: Mechanism,
    auction: Auction,
    outcome: Outcome,
    users: Indices,
    costs: Floats,
    thorough: bool = True,
) -> Iterator[Response]:
    """A searched response for each of `users`, whose true costs are `costs`.

    Unless `thorough`, a built-in that is known to be monotone only has its thresholds confirmed.
    """
    is_known = not thorough and mechanism.is_built_in() and mechanism.promises().truthful
    limits = np.full(len(users), np.nan)
    if mechanism.is_built_in():  # a subclass may have changed the rule behind the proof
        limits = mechanism.winning_limits(auction, users)
    winners = set(outcome.winners.tolist())
    for user, cost, limit in zip(users.tolist(), costs.tolist(), limits.tolist(), strict=True):
        response = Response(mechanism, auction, user, cost)
        response.tried[float(auction.bids[user])] = user in winners, float(outcome.payments[user])
        if np.isnan(limit):
            is_settled = is_known and response.confirms_threshold()
        else:
            is_settled = limit <= cost or response.at(limit * (1 - 1e-11))[0]
        if not is_settled:
            response.search()
        yield response
