"""One round as it really was."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from market_sim.core.numeric import Floats, Indices, Mask
from market_sim.mechanisms import Auction, Mechanism, Outcome


@dataclass(frozen=True, eq=False)
class Round:
    """The auction numbers the sellers from 0. The arrays here have an entry for every user."""

    number: int
    sellers: Indices
    costs: Floats
    mechanism: Mechanism
    auction: Auction
    outcome: Outcome

    @cached_property
    def winners(self) -> Indices:
        return self.sellers[self.outcome.winners]

    @cached_property
    def won(self) -> Mask:
        won = np.zeros(len(self.costs), dtype=bool)
        won[self.winners] = True
        return won

    @cached_property
    def bids(self) -> Floats:
        return self._for_everyone(self.auction.bids, np.nan)

    @cached_property
    def payments(self) -> Floats:
        return self._for_everyone(self.outcome.payments, 0.0)

    @cached_property
    def utilities(self) -> Floats:
        return self.payments - self.won * self.costs

    def _for_everyone(self, of_sellers: Floats, otherwise: float) -> Floats:
        spread = np.full(len(self.costs), otherwise)
        spread[self.sellers] = of_sellers
        return spread
