"""One auction as a game, and what a seller would get in it at every bid."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple, Protocol

import numpy as np

from market_sim.core.numeric import Floats, Indices, Mask
from market_sim.games.curves import by_reruns, paid_as_bid, summed
from market_sim.mechanisms import Mechanism
from market_sim.mechanisms.auction import Auctions
from market_sim.mechanisms.response import TOLERANCE, withdrawal
from market_sim.strategies.lies import HONEST, Misreport
from market_sim.value import ValueFunction

_FINE, _COARSE = 600, 40
_CELLS = 500_000  # of the bids that are rerun together


class Play(NamedTuple):
    """Independent draws of everyone's costs and bids: a row for each draw, a column per seller."""

    costs: Floats
    bids: Floats
    lies: Indices
    """Places on the game's menu, where 0 is honest."""


class Game(Protocol):
    """What solving and measuring need of a `Stage`, or of one with lies."""

    @property
    def menu(self) -> Sequence[Misreport]: ...

    @property
    def grid(self) -> Floats: ...

    @property
    def scale(self) -> float: ...

    def curves(
        self, play: Play, sellers: Indices, group_of: Indices, groups: int, rng: np.random.Generator
    ) -> Floats: ...


@dataclass(frozen=True, eq=False)
class Stage:
    """One auction as a game: its rules and value are fixed, and the bids are open."""

    mechanism: Mechanism
    value: ValueFunction
    budget: float
    dear: float
    """A cost that few exceed."""
    menu = (HONEST,)

    @property
    def scale(self) -> float:
        """The highest bid worth trying: the budget, if there is one."""
        return self.budget if self.budget < np.inf else 100 * self.dear or 1.0

    @cached_property
    def grid(self) -> Floats:
        """The bids to try: evenly spaced where costs lie, then wider apart, then a refusal."""
        top = min(self.scale, 1.5 * self.dear or self.scale)
        spans = np.linspace(0, top, _FINE + 1), np.geomspace(top, self.scale, _COARSE)
        return np.append(np.unique(np.concatenate(spans)), withdrawal(self.budget))

    def auctions(self, bids: Floats, rng: np.random.Generator) -> Auctions:
        """Each row gets coins of its own."""
        return Auctions(self.value, bids, self.budget, rng.integers(2**32, size=len(bids)))

    def curves(
        self, play: Play, sellers: Indices, group_of: Indices, groups: int, rng: np.random.Generator
    ) -> Floats:
        """For each group of `sellers`, lie and bid: the costs that they bear, and their receipts.

        Both are summed over the group's sellers and over the draws. A cost counts as 1.
        """
        auctions = self.auctions(play.bids, rng)
        sums = np.zeros((groups, 2, len(self.grid)))
        stride = max(1, _CELLS // (len(sellers) * len(self.value)))
        for start in range(0, len(auctions), stride):
            some = auctions.rows(slice(start, start + stride))
            limits = np.full(len(some) * len(sellers), np.nan)
            if (
                self.mechanism.is_built_in()
            ):  # a subclass may have changed the rule behind the proof
                limits = self.mechanism.winning_limits_many(some, sellers).ravel()
            proven, unknown = np.flatnonzero(~np.isnan(limits)), np.flatnonzero(np.isnan(limits))
            pieces = [paid_as_bid(proven, limits[proven], self.grid)]
            if len(unknown):
                rerun = partial(self._rerun, some, sellers)
                pieces += by_reruns(rerun, unknown, self.grid, TOLERANCE * self.scale)
            sums += summed(pieces, np.tile(group_of, len(some)), groups, self.grid)
        return sums[:, None]

    def _rerun(
        self, auctions: Auctions, sellers: Indices, cases: Indices, bids: Floats
    ) -> tuple[Mask, Floats]:
        """The cases are each of the `sellers` in the first auction, then in the next, and so on."""
        rows, own = np.arange(len(cases)), sellers[cases % len(sellers)]
        changed = replace(auctions.rows(cases // len(sellers)), focus=own)
        changed.bids[rows, own] = bids
        outcomes = self.mechanism.clear_many(changed, valued=False)
        return outcomes.won[rows, own], outcomes.payments[rows, own]


def stand_ins(type_of: Indices, count: int, rng: np.random.Generator) -> Indices:
    """Some sellers at random, spread evenly over the types."""
    by_type = np.lexsort((rng.random(len(type_of)), type_of))
    places = (np.arange(count) + rng.random()) * len(type_of) / count
    return np.asarray(by_type[places.astype(int)])
