"""Bids in, winners and payments out."""

from typing import Any

from numpy.typing import ArrayLike

from market_sim.core.errors import InputError, located
from market_sim.core.settings import plain_errors
from market_sim.mechanisms import (  # noqa: F401 (importing registers them)
    deferred_acceptance,
    deferred_acceptance_adaptive,
    iterative_pruning,
    knapsack,
    knapsack_truthful,
    posted_price,
    posted_price_bayesian,
    posted_price_random,
    posted_price_ucb,
    potential,
    proportional_share,
    triple_eagle,
    uniform_price,
)
from market_sim.mechanisms.base import MECHANISMS, Auction, Mechanism, Outcome, Promises
from market_sim.value import ValueFunction

__all__ = ["MECHANISMS", "Auction", "Mechanism", "Outcome", "Promises", "clear", "create"]


def create(mechanism: Any, /, **parameters: Any) -> Mechanism:
    """A mechanism from its name, class, function or instance."""
    name = mechanism if isinstance(mechanism, str) else "mechanism"
    with located(name), plain_errors():
        if "kind" in parameters:
            raise InputError("kind is not a parameter; name the mechanism once")
        return MECHANISMS.create({**parameters, "kind": mechanism})


def clear(
    mechanism: Any,
    value: ValueFunction,
    bids: ArrayLike,
    budget: float,
    seed: int = 0,
    **parameters: Any,
) -> Outcome:
    """Run one auction. Further keywords are the mechanism's parameters."""
    return create(mechanism, **parameters).clear(Auction.checked(value, bids, budget, seed))
