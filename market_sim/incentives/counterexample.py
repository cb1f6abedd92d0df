"""A market and a deviation that together prove a fault, in a form that anyone can replay."""

import json
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np
from pydantic import Field

from market_sim.core.errors import InputError, located
from market_sim.core.numeric import Floats, amounts
from market_sim.core.settings import Settings, plain_errors
from market_sim.incentives.response import TOLERANCE
from market_sim.mechanisms import MECHANISMS, Auction, Mechanism, create
from market_sim.value import InformationGain

Check = Literal[
    "truthfulness", "monotonicity", "rationality", "losers", "budget", "collusion", "waiting"
]
CHECKS: tuple[Check, ...] = get_args(Check)


@dataclass(frozen=True, eq=False)
class Counterexample:
    """`auction` holds the true costs as bids. `users` deviate to `bids`, a row per round."""

    check: Check
    mechanism: Mechanism
    auction: Auction
    users: tuple[int, ...] = ()
    bids: tuple[tuple[float, ...], ...] = ((),)
    cumulative: bool = False

    @cached_property
    def size(self) -> float:
        """How much money the fault is about, measured by running the mechanism in full."""
        costs, users = self.auction.bids, list(self.users)
        if self.check in ("truthfulness", "collusion", "waiting"):
            return self._earnings(self.bids) - self._earnings([costs[users]] * len(self.bids))
        winners, payments = self.mechanism.decide(self.auction)
        if self.check == "budget":
            return float(payments.sum() - self.auction.budget)
        user = users[0]
        if self.check == "losers":
            return 0.0 if user in winners else float(payments[user])
        if user not in winners:
            return 0.0
        if self.check == "rationality":
            return float(costs[user] - payments[user])
        lower = self.bids[0][0]
        still_wins = user in self.mechanism.decide(self.auction.with_bids(user, lower))[0]
        return 0.0 if still_wins else float(costs[user] - lower)

    @property
    def holds(self) -> bool:
        return self.size > TOLERANCE * self.auction.budget

    def _earnings(self, plan: Any) -> float:
        """The deviating users' joint utility over a whole run in which the others are truthful."""
        mechanism, auction, users = self.mechanism, self.auction, list(self.users)
        total = 0.0
        for bids in plan:
            played = auction.with_bids(users, bids)
            winners, payments = mechanism.decide(played)
            total += payments[users].sum() - auction.bids[users] @ np.isin(users, winners)
            mechanism = mechanism.next_round(played)
            value = auction.value.given(winners) if self.cumulative else auction.value
            auction = replace(auction, value=value, seed=auction.seed + 1)
        return float(total)

    def __str__(self) -> str:
        size, budget = f"{self.size:.6g}", self.auction.budget
        who = " and ".join(map(str, self.users))
        cost = _listed(self.auction.bids[list(self.users)])
        bid = _listed(np.ravel(self.bids))
        market = "cumulative" if self.cumulative else "repeated"
        return {
            "truthfulness": f"user {who}, whose cost is {cost}, gains {size} by bidding {bid}",
            "monotonicity": f"user {who} wins with a bid of {cost} but loses with one of {bid}",
            "rationality": f"user {who} bids {cost} and wins, but is paid {size} less",
            "losers": f"user {who} bids {cost} and loses, but is paid {size}",
            "budget": f"payments exceed the budget of {budget:.6g} by {size}",
            "collusion": f"users {who}, with costs {cost}, gain {size} together by bidding {bid}",
            "waiting": f"user {who}, whose cost is {cost}, gains {size} by bidding {bid} "
            f"in the rounds of a {market} market",
        }[self.check]

    def market(self) -> dict[str, Any]:
        """The market as plain numbers, with the prior and the noise folded into the features."""
        if not isinstance(self.auction.value, InformationGain):
            raise InputError("only markets with a Gaussian value can be written down")
        return {
            "features": self.auction.value.z.tolist(),
            "costs": self.auction.bids.tolist(),
            "budget": self.auction.budget,
            "seed": self.auction.seed,
        }

    def save(self, path: Path | str) -> None:
        """Write a file for `market-sim replay`."""
        saved = {
            "format": 1,
            "check": self.check,
            "mechanism": self.mechanism.as_entry(),
            **self.market(),
            "users": self.users,
            "bids": self.bids,
            "cumulative": self.cumulative,
        }
        lines = (f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in saved.items())
        Path(path).write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


def _listed(numbers: Floats) -> str:
    return ", ".join(f"{number:.10g}" for number in numbers)


class _Saved(Settings):
    format: Literal[1]
    check: Check
    mechanism: dict[str, Any]
    features: list[list[float]]
    costs: list[float]
    budget: float
    seed: int
    users: tuple[int, ...]
    bids: tuple[tuple[float, ...], ...] = Field(min_length=1)
    cumulative: bool


def load_counterexample(path: Path | str, mechanism: Any = None) -> Counterexample:
    """Read a saved counterexample, to replay against its own mechanism or a mended one."""
    path = Path(path)
    with located(path), plain_errors():
        saved = _Saved.model_validate_json(path.read_bytes().removeprefix(b"\xef\xbb\xbf"))
        rule = create(mechanism) if mechanism else MECHANISMS.create(saved.mechanism, path.parent)
        value = InformationGain(saved.features)
        auction = Auction.checked(value, saved.costs, saved.budget, saved.seed, "costs")
        value.indices(saved.users)
        deviates = saved.check not in ("budget", "losers", "rationality")
        if (saved.check != "budget" and not saved.users) or (
            deviates and amounts("bids", saved.bids, 2).shape[1] != len(saved.users)
        ):
            raise InputError("users must name who deviates, and bids give one bid for each")
    return Counterexample(saved.check, rule, auction, saved.users, saved.bids, saved.cumulative)
