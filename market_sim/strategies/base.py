"""How users turn costs into bids, and what they get to see.

One strategy object serves all the users who follow it, with one array entry each. That keeps a
thousand learners as quick as one.
"""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Literal, Protocol

import numpy as np

from market_sim.core.numeric import Floats, Mask
from market_sim.core.registry import Component, Registry


@dataclass(frozen=True, eq=False)
class Situation:
    """What the followers of a strategy know when they bid."""

    costs: Floats
    present: Mask
    """Who is in the market. The others' bids are ignored."""
    round: int
    budget: float
    rng: np.random.Generator
    worths: Callable[[], Floats] | None = None
    """Call it for what each follower's answer is worth alone, which follows from public facts."""


class Hindsight(Protocol):
    """Last round replayed with one follower's bid changed."""

    def utility(self, member: int, bid: float) -> float: ...

    def best_bid(self, member: int, cost: float) -> float: ...


@dataclass(frozen=True, eq=False)
class Feedback:
    """What the followers of a strategy see after a round: their own outcomes."""

    situation: Situation
    bids: Floats
    won: Mask
    payments: Floats
    hindsight: Hindsight | None = None
    """Given only to strategies that declare that they see counterfactuals or everything."""

    @property
    def utilities(self) -> Floats:
        return self.payments - self.won * self.situation.costs


class Strategy(Component):
    """Subclasses declare parameters, write `bids`, and keep any state in `_names`."""

    sees: ClassVar[Literal["own outcome", "peers", "counterfactuals", "everything"]] = "own outcome"

    def start(self, members: int, rng: np.random.Generator) -> None:
        """Set up state for this many followers. Each run has its own copy of the strategy."""

    @abstractmethod
    def bids(self, situation: Situation) -> Floats:
        """One bid per follower."""

    def learn(self, feedback: Feedback) -> None:
        """Take in the round's outcome."""

    def transfers(self, feedback: Feedback) -> Floats:
        """Side payments that the followers make among themselves. They add up to zero."""
        return np.zeros(len(feedback.bids))


class _FunctionStrategy(Strategy):
    def bids(self, situation: Situation) -> Floats:
        bids: Floats = type(self).origin(situation)
        return bids


STRATEGIES: Registry[Strategy] = Registry(
    "strategy",
    "market_sim.strategies",
    Strategy,  # type: ignore[type-abstract]
    _FunctionStrategy,
)
