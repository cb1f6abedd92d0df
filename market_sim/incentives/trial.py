"""One market under audit, with the reruns that its checks share."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from market_sim.core.numeric import Indices, Mask
from market_sim.mechanisms import Auction, Mechanism, Outcome
from market_sim.mechanisms.response import TOLERANCE, Response, responses


@dataclass(frozen=True)
class Options:
    """What an audit was asked to try, beyond the checks that always run."""

    pairs: bool
    rounds: int
    cumulative: bool


@dataclass(frozen=True, eq=False)
class Trial:
    """The auction's bids are the true costs, and only `users` may deviate."""

    mechanism: Mechanism
    auction: Auction
    users: Indices
    options: Options

    @property
    def slack(self) -> float:
        return TOLERANCE * self.auction.budget

    @cached_property
    def outcome(self) -> Outcome:
        return self.mechanism.clear(self.auction)

    @cached_property
    def won(self) -> Mask:
        return np.isin(np.arange(len(self.auction.bids)), self.outcome.winners)

    @cached_property
    def responses(self) -> list[Response]:
        """Each user's outcomes at other bids, starting with whoever can gain most."""
        costs = self.auction.bids[self.users]
        searched = responses(self.mechanism, self.auction, self.outcome, self.users, costs)
        return sorted(searched, key=lambda response: -response.best()[1])
