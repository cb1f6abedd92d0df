"""Any mechanism, with money set aside for what each winner will cost beyond their price."""

from dataclasses import replace

import numpy as np

from market_sim.core.numeric import Floats
from market_sim.mechanisms.base import Allocation, Auction, Mechanism, Promises
from market_sim.value import ValueFunction


class WithOverhead(Mechanism):
    """Add the overhead to every bid before the auction, and take it off every winner's price.

    All thresholds move by the same amount, so a truthful mechanism stays truthful.
    """

    kind = "defended auction"

    inner: Mechanism
    per_winner: float
    fixed: float

    def is_built_in(self) -> bool:  # type: ignore[override]
        return self.inner.is_built_in()

    def promises(self) -> Promises:
        return replace(self.inner.promises(), ratio=None)

    def check(self, value: ValueFunction) -> None:
        self.inner.check(value)

    def _gross(self, auction: Auction) -> Auction:
        bids, budget = auction.bids + self.per_winner, max(0.0, auction.budget - self.fixed)
        return replace(auction, bids=bids, budget=budget)

    def allocate(self, auction: Auction) -> Allocation:
        gross = self._gross(auction)
        winners, payments = self.inner.decide(gross)
        vars(auction)["has_tossed"] = gross.has_tossed
        payments = payments.copy()
        # Working from the surplus keeps rounding from taking a price below its bid.
        surplus = payments[winners] - gross.bids[winners]
        payments[winners] = np.maximum(0, auction.bids[winners] + surplus)
        return winners, payments

    def inclusion_chances(self, auction: Auction) -> Floats | None:
        return self.inner.inclusion_chances(self._gross(auction))

    def after(self, auction: Auction) -> Mechanism:
        return self.model_copy(update={"inner": self.inner.next_round(self._gross(auction))})
