"""What can be put around any mechanism: an overhead for each winner, and whole cents."""

from dataclasses import replace
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal

import numpy as np

from market_sim.core.errors import InputError
from market_sim.core.numeric import Floats
from market_sim.mechanisms.base import Allocation, Auction, Mechanism, Outcome, Promises
from market_sim.value import ValueFunction

# Above this, the relative tolerance for ties would be more than a tenth of a cent.
_LARGEST_BUDGET = 1e9
_FEW_CENTS = 0.10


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
        payments = payments.copy()
        # Working from the surplus keeps rounding from taking a price below its bid.
        surplus = payments[winners] - gross.bids[winners]
        payments[winners] = np.maximum(0, auction.bids[winners] + surplus)
        return winners, payments

    def inclusion_chances(self, auction: Auction) -> Floats | None:
        return self.inner.inclusion_chances(self._gross(auction))

    def after(self, auction: Auction) -> Mechanism:
        return self.model_copy(update={"inner": self.inner.next_round(self._gross(auction))})


def _cents(amount: float, rounding: str) -> float:
    return float((Decimal(repr(float(amount))) * 100).to_integral_value(rounding)) / 100


def are_few_cents(bids: Floats) -> bool:
    """Is the typical bid so small that rounding it to a cent would choose the winners?"""
    return bool(bids.any() and np.median(bids[bids > 0]) < _FEW_CENTS)


def in_cents(auction: Auction) -> Auction:
    """Bids rounded up and the budget rounded down."""
    if auction.budget > _LARGEST_BUDGET:
        raise InputError(
            f"cents are exact for budgets up to {_LARGEST_BUDGET:,.0f}; lower it, or add --no-cents"
        )
    bids = np.array([_cents(bid, ROUND_CEILING) for bid in auction.bids])
    return replace(auction, bids=bids, budget=_cents(auction.budget, ROUND_FLOOR))


def floor_to_cent(amount: float) -> float:
    """Round down, except from a whole cent that rounding error has put just below itself."""
    return _cents(amount * (1 + 1e-13), ROUND_FLOOR)


def clear_in_cents(mechanism: Mechanism, auction: Auction) -> Outcome:
    """Round the bids up before clearing and the payments down after.

    A payment then stays at or above its bid and the total within the budget. A threshold rounded
    down is the highest winning bid in whole cents, so a truthful mechanism stays truthful.
    """
    outcome = mechanism.clear(in_cents(auction))
    return replace(outcome, payments=np.array([floor_to_cent(p) for p in outcome.payments]))
