"""Chen, Gravin and Lu's half-budget form of Singer's proportional share, and its variants."""

from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import Field

from market_sim.core.errors import InputError, warn
from market_sim.core.numeric import Floats, at_most, per
from market_sim.mechanisms import kernels
from market_sim.mechanisms.auction import Allocation, Allocations, Auction, Auctions
from market_sim.mechanisms.base import MECHANISMS, Branches, Mechanism, Promises
from market_sim.mechanisms.branching import best_single_or, branch, toss_many
from market_sim.selection import exact, relax
from market_sim.selection.exact import check_exact_size
from market_sim.value import ValueFunction
from market_sim.value.gaussian import is_gaussian

_E = np.e
_EXACT_FACTOR = (1 + 4 * _E + np.sqrt(1 + 24 * _E**2)) / (2 * (_E - 1))
_RELAXED_FACTOR = (8 * _E - 1 + np.sqrt(64 * _E**2 - 24 * _E + 9)) / (2 * (_E - 1))


@MECHANISMS.register
class ProportionalShare(Mechanism):
    """Take users greedily while each asks no more than their share of the value; pay thresholds."""

    kind = "proportional-share"
    needs_submodular = True

    share: float = Field(
        0.5, gt=0, le=1, description="The part of the budget shared out. Above 0.5 may overspend."
    )

    def promises(self) -> Promises:
        return Promises(truthful=True, within_budget=self.share <= 0.5)

    def _guarantee(self, ratio: float, **terms: Any) -> Promises:
        """The proofs of the variants' ratios all take the default share."""
        plain = ProportionalShare.promises(self)
        return replace(plain, ratio=ratio, **terms) if self.share == 0.5 else plain

    def allocate(self, auction: Auction) -> Allocation:
        pot = self.share * auction.budget
        walk = auction.value.walk(auction.bids, auction.eligible, share=pot)

        def threshold(user: int) -> float:
            # At each step the user could have won by outscoring the pick within their share.
            steps = walk.without(user)
            fair_share = pot * steps.gain / (steps.value + steps.gain)
            return float(np.minimum(fair_share, per(steps.gain, steps.score)).max())

        prices = [threshold(user) if auction.needs_price(user) else 0.0 for user in walk.chosen]
        return auction.award(walk.chosen, prices)

    def allocate_many(self, auctions: Auctions) -> Allocations:
        pot = self.share * auctions.budget
        focus = np.full(len(auctions), -1) if auctions.focus is None else auctions.focus.copy()
        return kernels.by_rows(kernels.proportional_share, auctions, pot, focus)


@MECHANISMS.register
class ProportionalShareRandom(ProportionalShare):
    """Buy the best single user two times in five; otherwise proportional share."""

    kind = "proportional-share-random"

    def promises(self) -> Promises:
        return self._guarantee(5, in_expectation=True)

    def branches(self) -> Branches:
        return best_single_or(super().allocate, 2 / 5)

    def allocate(self, auction: Auction) -> Allocation:
        return self.toss(auction)

    def allocate_many(self, auctions: Auctions) -> Allocations:
        return toss_many(auctions, self.branches(), super().allocate_many)


@MECHANISMS.register
class ProportionalShareExact(ProportionalShare):
    """Buy the best single user unless the others' exact optimum is far better. Exponential time."""

    kind = "proportional-share-exact"

    def promises(self) -> Promises:
        return self._guarantee(1 + _EXACT_FACTOR)

    def allocate(self, auction: Auction) -> Allocation:
        value = auction.value
        check_exact_size(
            value, len(auction.eligible), "proportional-share-relaxed or proportional-share-random"
        )
        target = _EXACT_FACTOR * value.singles[auction.best_single]

        def others_suffice(bids: Floats) -> bool:
            return not at_most(value(exact(value, bids, auction.budget, beat=target)), target)

        return branch(auction, others_suffice, super().allocate)


@MECHANISMS.register
class ProportionalShareRelaxed(ProportionalShare):
    """Buy the best single user unless the others' relaxed optimum is far better. Gaussian only."""

    kind = "proportional-share-relaxed"

    def promises(self) -> Promises:
        return self._guarantee(1 + _RELAXED_FACTOR, ratio_for="unit-norm Gaussian")

    def check(self, value: ValueFunction) -> None:
        super().check(value)
        if not is_gaussian(value):
            raise InputError(
                f"{self.kind} needs a Gaussian value, such as 'information'; "
                "use proportional-share-random with this one"
            )

    def allocate(self, auction: Auction) -> Allocation:
        value = auction.value
        best = value.singles[auction.best_single]
        if not at_most(best, 0.5 * np.log(2)):
            warn(
                f"{self.kind} stays truthful, but its ratio is proven only when every user's "
                "scaled features have norm at most 1; lower prior_cov to get there"
            )
        target = float(_RELAXED_FACTOR * best)

        def others_suffice(bids: Floats) -> bool:
            return relax(value, bids, auction.budget, gap=1e-12, against=target).lower >= target

        return branch(auction, others_suffice, super().allocate)
