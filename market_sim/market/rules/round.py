"""What passes through one round: the offer, the reports, and what really happened."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from market_sim.core.numeric import Floats, Indices, Mask
from market_sim.market.buyer import Knowledge
from market_sim.mechanisms import Auction, Mechanism, Outcome
from market_sim.population import Population


@dataclass(frozen=True, eq=False)
class Reports:
    """What the sellers say, with a row each."""

    owners: Indices
    """The user behind each row, in rising order."""
    bids: Floats
    features: Floats | None
    """None if everyone reports their true features, which spares a large market a copy."""
    answers: Floats
    """Only a winner's answer is ever read."""


@dataclass(frozen=True, eq=False)
class Offer:
    """An open round: who may sell, and what each of them knows of themselves."""

    round: int
    budget: float
    sellers: Indices
    costs: Floats
    answers: Floats

    def honest_reports(self) -> Reports:
        return Reports(self.sellers, self.costs, None, self.answers)


@dataclass(frozen=True, eq=False)
class Round:
    """The auction numbers the sellers from 0. The arrays here have an entry for every user."""

    number: int
    reports: Reports
    population: Population
    costs: Floats
    knowledge: Knowledge
    """What the buyer knew when it held the auction."""
    mechanism: Mechanism
    auction: Auction
    outcome: Outcome

    @property
    def sellers(self) -> Indices:
        return self.reports.owners

    @property
    def has_false_features(self) -> bool:
        """Whether the buyer held any false feature, from this round or an earlier one."""
        believed, true = self.knowledge.public.features, self.population.public.features
        return believed is not true and not np.array_equal(believed, true)

    @cached_property
    def winners(self) -> Indices:
        return self.sellers[self.outcome.winners]

    @property
    def sampling_weights(self) -> Floats | None:
        """For each winner, one over their chance of being bought, if the mechanism samples."""
        chances = self.outcome.chances
        return None if chances is None else 1 / chances[self.outcome.winners]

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
