"""A descending clock that buys a least number from each of some subgroups."""

from typing import NamedTuple

import numpy as np

from market_sim.core.errors import InputError
from market_sim.core.numeric import at_most
from market_sim.mechanisms.base import Allocation, Auction, Mechanism, Promises
from market_sim.mechanisms.deferred_acceptance import DeferredAcceptance


class Quota(NamedTuple):
    """At least `least` of these `members` must be bought."""

    name: str
    members: list[int]
    least: int


class UnmetQuotaError(InputError):
    """A quota cannot be met within the budget."""


class ClockWithQuotas(Mechanism):
    """Lower prices until they fit, but freeze a subgroup's once it is down to its quota.

    Who is frozen depends only on who has left, so the clock stays truthful.
    """

    kind = "deferred-acceptance with quotas"

    clock: DeferredAcceptance
    quotas: list[Quota]

    def promises(self) -> Promises:
        return Promises(truthful=True)

    def allocate(self, auction: Auction) -> Allocation:
        """Nobody is bought if a quota cannot be met, which is how an audit sees a refusal."""
        try:
            return self.or_refusal(auction)
        except UnmetQuotaError:
            return auction.award([], 0)

    def or_refusal(self, auction: Auction) -> Allocation:
        belongs = np.zeros((len(self.quotas), len(auction.bids)), dtype=bool)
        for row, quota in zip(belongs, self.quotas, strict=True):
            row[quota.members] = True
            if (able := row[auction.eligible].sum()) < quota.least:
                raise UnmetQuotaError(
                    f"the quota of {quota.least} for {quota.name} cannot be met: of its "
                    f"{len(quota.members)} bidders, {able} bid within the budget and would add "
                    "something; lower the quota, or find more bidders"
                )
        clock, least = self.clock.started(auction), [quota.least for quota in self.quotas]
        while not clock.fits:
            within = belongs[:, clock.active]
            is_down = within.sum(axis=1) <= least
            frozen = within[is_down].any(axis=0)
            if frozen.all() or not at_most(clock.prices[frozen].sum(), auction.budget):
                raise self._too_dear(is_down.tolist(), clock.prices[frozen].tolist(), auction)
            clock.tick(frozen)
        return auction.award(clock.active, clock.prices)

    def _too_dear(self, is_down: list[bool], prices: list[float], auction: Auction) -> InputError:
        down = [quota for quota, tight in zip(self.quotas, is_down, strict=True) if tight]
        named = " and of ".join(f"{quota.least} for {quota.name}" for quota in down)
        if max(prices) >= auction.budget:
            return UnmetQuotaError(
                f"the quota of {named} cannot be met: too few of them compete to bring their "
                "prices down from the whole budget; lower the quota, or find more bidders"
            )
        return UnmetQuotaError(
            f"the quota of {named} cannot be met: at truthful prices those people alone cost "
            f"{sum(prices):.6g}, of a budget of {auction.budget:.6g}; raise it, or lower the quota"
        )
