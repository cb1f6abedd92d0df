"""What passes through one round: the offer, the reports, and what really happened."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from market_sim.aggregation.bonus import Prospects
from market_sim.core.numeric import Floats, Indices, Mask
from market_sim.market.buyer.knowledge import Knowledge
from market_sim.market.defences import Defences
from market_sim.market.payoffs import Outlay
from market_sim.market.rules.register import Register
from market_sim.mechanisms import Auction, Mechanism, Outcome
from market_sim.mechanisms.response import Response, Utility, responses, utility
from market_sim.population import Population
from market_sim.strategies.lies import Misreport


class Effort(NamedTuple):
    """Each seller's care in answering, and the cost that follows. Only the seller knows these."""

    careless: Mask
    costs: Floats
    """What answering in that way costs."""
    reserves: Floats
    """The truthful bid: the part of the cost that selling adds, less the expected bonus."""
    discounts: Floats
    """What the expected bonus takes off the truthful bid."""

    @classmethod
    def of(cls, careless: Mask, costs: Floats, at_stake: Floats, bonus: Floats | float) -> "Effort":
        asked = costs * at_stake
        reserves = (asked - bonus).clip(min=0)
        return cls(careless, costs, reserves, discounts=np.minimum(asked, bonus))


class Privacy(NamedTuple):
    """What a round does to everyone's privacy, where a `share` of each cost is a loss from it."""

    share: float = 0.0
    rise: Floats | float = 0.0
    """The rise in each person's exposure."""
    has_sold: Mask | bool = False
    """Whether the buyer has paid for their answer, in this round or in one that it remembers."""


@dataclass(frozen=True, eq=False)
class Reports:
    """What the sellers say, with a row for each identity."""

    owners: Indices
    """The user behind each row. Sellers come first, in rising order, and then their aliases."""
    _: KW_ONLY
    bids: Floats
    features: Floats | None = None
    """None if everyone reports their true features, which spares a large market a copy."""
    answers: Floats
    """Only a winner's answer is ever read."""
    effort: Effort
    misreport: Misreport | None = None
    """The lies that each seller's strategy told, if any has lies."""

    @property
    def sellers(self) -> Indices:
        return self.owners[: len(self.effort.costs)]

    @property
    def alias_owners(self) -> Indices:
        return self.owners[len(self.effort.costs) :]

    @cached_property
    def seats(self) -> Indices:
        """For each row, its owner's place among the sellers."""
        sellers = self.sellers
        return np.append(np.arange(len(sellers)), np.searchsorted(sellers, self.alias_owners))

    def take(self, rows: Indices | Mask) -> Self:
        """These rows of the reports. `effort` and `misreport` go by seller, and are left alone."""
        return replace(
            self,
            owners=self.owners[rows],
            bids=self.bids[rows],
            features=None if self.features is None else self.features[rows],
            answers=self.answers[rows],
        )

    def false_features(self, population: Population) -> Mask:
        if self.features is None:
            return np.zeros(len(self.owners), dtype=bool)
        return np.asarray((self.features != population.public.features[self.owners]).any(axis=1))

    def cheats(self, population: Population) -> Mask:
        """The rows that would fail a spot check."""
        return self.false_features(population) | np.isin(self.owners, self.alias_owners)


@dataclass(frozen=True, eq=False)
class Offer:
    """An open round: who may sell, and what each of them knows of themselves."""

    round: int
    budget: float
    sellers: Indices
    costs: Floats
    answers: Floats
    bonus: Prospects | None
    standalone_values: Callable[[], Floats]
    """Computes each user's stand-alone value, on true features. Few strategies need it."""
    at_stake: Floats
    """For each seller, the share of their cost that they would bear only if they sold."""

    def standalone_values_of(self, users: Indices) -> Floats:
        return self.standalone_values()[users]

    def honest_reports(self) -> Reports:
        careless = np.zeros(len(self.sellers), dtype=bool)
        bonus = self.bonus.careful if self.bonus else 0.0
        effort = Effort.of(careless, self.costs, self.at_stake, bonus)
        return Reports(self.sellers, bids=effort.reserves, answers=self.answers, effort=effort)


class Settlement(NamedTuple):
    """The dropouts, checks and bonuses. `caught` and `bonuses` have an entry for each row."""

    responsive: Mask
    """For each user, whether they answered, or would have done so had they won."""
    kept: Indices
    """The rows whose answers went to the aggregator."""
    caught: Mask
    """Rows whose owner failed a spot check. They are not paid, and their answers are dropped."""
    bonuses: Floats
    checks: int
    defences: Defences
    fee: float
    """The share of each payment that the buyer pays on top."""
    rounds_at_risk: Floats
    """For each row, the later rounds that its owner should have expected to lose by a ban."""
    banned: Indices
    """Those who would have been selling, had they not been banned."""


@dataclass(frozen=True, eq=False)
class Round:
    """A played round. Its arrays have an entry per user, and its auction's one per reported row."""

    number: int
    reports: Reports
    population: Population
    costs: Floats
    """The true cost of a careful answer."""
    answers: Floats
    """The true answers."""
    knowledge: Knowledge
    """What the buyer knew when it held the auction."""
    mechanism: Mechanism
    auction: Auction
    outcome: Outcome
    settlement: Settlement
    identities: Indices
    """The identity behind each row of the reports."""
    register: Register
    """The register of identities after the round."""
    own_rules: Mapping[int, Utility] = field(default_factory=dict)
    """The custom utility functions, by seller."""
    privacy: Privacy = field(default_factory=Privacy)

    @property
    def sellers(self) -> Indices:
        return self.reports.sellers

    @cached_property
    def available(self) -> Indices:
        """The sellers and the banned. The optima may buy both, and so show what a ban costs."""
        banned = self.settlement.banned
        return np.union1d(self.sellers, banned) if len(banned) else self.sellers

    @cached_property
    def winners(self) -> Indices:
        """The people who won, under any identity."""
        return np.flatnonzero(self.won)

    @cached_property
    def won(self) -> Mask:
        won = np.zeros(len(self.costs), dtype=bool)
        won[self.reports.owners[self.outcome.winners]] = True
        won[self.reports.owners[self.settlement.caught]] = True  # respending drops them
        return won

    @cached_property
    def answered(self) -> Mask:
        """The winners who answered. They bear their cost even if they are caught."""
        return self.won & self.settlement.responsive

    @cached_property
    def believed_value(self) -> float:
        """The value of the answers that were kept, if the reports are true."""
        kept = self.settlement.kept
        has_lost = len(kept) < len(self.outcome.winners)
        return self.auction.value.evaluate(kept) if has_lost else self.outcome.value

    @cached_property
    def careful_seats(self) -> Indices:
        """The places among the sellers of those who gave the aggregator a careful answer."""
        seats = np.unique(self.reports.seats[self.settlement.kept])
        return seats[~self.reports.effort.careless[seats]]

    @cached_property
    def paid_by_row(self) -> Floats:
        is_unpaid = self.settlement.caught | ~self.settlement.responsive[self.reports.owners]
        return np.where(is_unpaid, 0, self.outcome.payments) + self.settlement.bonuses

    @cached_property
    def bids(self) -> Floats:
        return self._for_everyone(self.auction.bids[: len(self.sellers)], np.nan)

    @cached_property
    def payments(self) -> Floats:
        """Prices and bonuses, over all of a person's identities."""
        return np.bincount(self.reports.owners, self.paid_by_row, len(self.costs)).astype(float)

    @cached_property
    def outlay(self) -> Outlay:
        settled = self.settlement
        check_costs = settled.checks * settled.defences.check_cost
        return Outlay(payments=float(self.payments.sum()), fee=settled.fee, check_costs=check_costs)

    @cached_property
    def fines(self) -> Floats:
        caught = self.settlement.caught[: len(self.sellers)]
        return self._for_everyone(np.where(caught, self.settlement.defences.fine, 0.0))

    @cached_property
    def _costs_of_answering(self) -> Floats:
        return self._for_everyone(self.reports.effort.costs) * (1 - self.privacy.share)

    @cached_property
    def exposure_losses(self) -> Floats:
        """Each person's privacy loss, which they bear whether or not they sold."""
        return self.privacy.share * self.costs * self.privacy.rise

    @cached_property
    def burden(self) -> float:
        """The social cost: the winners' costs of answering, and everyone's privacy loss."""
        answering = (self.answered * self._costs_of_answering)[self.winners]
        return float(answering.sum() + self.exposure_losses.sum())

    @cached_property
    def unpaid_loss(self) -> float:
        return float(np.where(self.privacy.has_sold, 0, self.exposure_losses).sum())

    @cached_property
    def rounds_at_risk(self) -> Floats:
        return self._for_everyone(self.settlement.rounds_at_risk[: len(self.sellers)])

    @cached_property
    def discounts(self) -> Floats:
        return self._for_everyone(self.reports.effort.discounts)

    @cached_property
    def reserves(self) -> Floats:
        return self._for_everyone(self.reports.effort.reserves)

    @cached_property
    def utilities(self) -> Floats:
        """What each user gained in this round, by the usual rule or by their own."""
        received = self.payments - self.fines
        costs = self._costs_of_answering
        gains: Floats = utility(self.answered, received, costs)
        for user, rule in self.own_rules.items():
            gains[user] = rule(self.answered.item(user), received.item(user), costs.item(user))
        return gains - self.exposure_losses

    @cached_property
    def lies(self) -> dict[str, Mask]:
        """For each kind of lie, which of the sellers told it."""
        reports = self.reports
        count = len(self.sellers)
        careless = reports.effort.careless
        return {
            "bid": reports.bids[:count] != reports.effort.reserves,
            "features": reports.false_features(self.population)[:count],
            "careless": careless,
            "answer": ~careless & (reports.answers[:count] != self.answers[self.sellers]),
            "identities": np.bincount(reports.seats, minlength=count) > 1,
        }

    def true_knowledge(self) -> Knowledge:
        return self.register.without_lies(self.knowledge, self.population.public)

    def responses(self, seats: Indices, costs: Floats) -> Iterator[Response]:
        """What other bids would have earned these sellers, by the quick search."""
        return responses(self.mechanism, self.auction, self.outcome, seats, costs, thorough=False)

    def _for_everyone(self, of_sellers: Floats, otherwise: float = 0.0) -> Floats:
        spread = np.full(len(self.costs), otherwise)
        spread[self.sellers] = of_sellers
        return spread
