"""One round after another, in two halves, so that anyone can supply the reports between them."""

from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np

from market_sim.aggregation.aggregator import Aggregator
from market_sim.aggregation.bonus import PeerBonus
from market_sim.core.numeric import Floats, Indices, Mask
from market_sim.market.buyer.buyer import Buyer
from market_sim.market.buyer.knowledge import Knowledge
from market_sim.market.buyer.valuations import Valuation
from market_sim.market.rules.checks import chances_caught, check
from market_sim.market.rules.defences import NO_DEFENCES, Defences
from market_sim.market.rules.exposure import exposures, revealed_by_a_batch
from market_sim.market.rules.purse import Purse
from market_sim.market.rules.register import Register
from market_sim.market.rules.round import Offer, Privacy, Reports, Round, Settlement
from market_sim.market.rules.schema import Contender, Rules
from market_sim.market.rules.streams import Purpose
from market_sim.market.rules.world import World
from market_sim.mechanisms import Auction, Mechanism, Outcome
from market_sim.mechanisms.response import withdrawal
from market_sim.mechanisms.terms import Without
from market_sim.population import Population, Public
from market_sim.value import ValueFunction

_BOTTOMLESS = Purse()


class Market:
    """Call `open`, gather the sellers' reports, and hand them to `resolve`."""

    def __init__(
        self,
        world: World,
        buyer: Buyer,
        aggregator: Aggregator,
        cumulative: bool,
        defences: Defences,
        fee: float = 0.0,
        privacy_share: float = 0.0,
        purse: Purse = _BOTTOMLESS,
    ) -> None:
        self._fee, self._privacy_share, self.purse = fee, privacy_share, purse
        self.world, self.buyer, self.aggregator = world, buyer, aggregator
        self.cumulative, self.defences, self.round = cumulative, defences, 0
        self.register = Register.of(len(aggregator.public.groups))
        self._at_first = aggregator.public, self.register
        self._silent: list[int] = []
        self.banned: list[int] = []
        self._shut_out = np.empty(0, np.intp)

    def open(self) -> Offer:
        """Let time pass, and say who may sell."""
        self.round += 1
        world, bonus = self.world, self.aggregator.bonus
        world.advance(self.round)
        if not self.cumulative:
            self._forget()
        present = world.present(self.round)
        # As in a real study, a winner who never answered is not invited again.
        present[self.bought] = present[self._silent] = False
        self._shut_out = np.array([user for user in set(self.banned) if present[user]], np.intp)
        present[self._shut_out] = False
        sellers, budget = (
            np.flatnonzero(present),
            self.buyer.allow(self.purse.allowance(self.round)),
        )
        prospects = bonus.prospects(world.population.public.features[sellers]) if bonus else None
        own = world.costs[sellers], world.answers[sellers], prospects
        return Offer(self.round, budget, sellers, *own, self._worths, self._at_stake(sellers))

    def _at_stake(self, sellers: Indices) -> Floats:
        """Selling can only expose what is still unknown of a person, and a batch hides part."""
        if not (share := self._privacy_share):
            return np.ones(len(sellers))
        unknown = 1 - self._exposures(self.buyer.knowledge)[sellers]
        return 1 - share + share * unknown * revealed_by_a_batch(self.buyer.knowledge)

    def _exposures(self, knowledge: Knowledge) -> Floats:
        return exposures(self.register.as_it_is(knowledge, self.world.population.public))

    def _privacy(self, before: Knowledge) -> Privacy:
        if not self._privacy_share:
            return Privacy()
        rise = self._exposures(self.buyer.knowledge) - self._exposures(before)
        return Privacy(self._privacy_share, rise, np.isin(np.arange(len(rise)), self.bought))

    def _worths(self) -> Floats:
        return self.true_value().singles

    def true_value(self) -> ValueFunction:
        """What all the users are worth now, on their true features."""
        people = self.world.population
        known = self.register.as_it_is(self.buyer.knowledge, people.public)
        return self.buyer.appraise(known, np.arange(len(people)))

    def resolve(self, reports: Reports) -> Round:
        """Hold the auction, check and pay the winners, and let the buyer learn."""
        buyer, world, number = self.buyer, self.world, self.round
        identities, claims = self._enrol(reports)
        costs, knowledge, mechanism = world.costs.copy(), buyer.knowledge, buyer.mechanism
        auction, outcome = buyer.buy(identities, reports.bids, world.coins(number))
        responsive = world.responsive(number)
        is_heard = responsive[reports.owners]
        caught, withdrawn, at_risk = self._spot_check(
            reports, outcome.winners[is_heard[outcome.winners]]
        )
        final = auction
        if withdrawn.any():
            mechanism = Without(inner=mechanism, absent=withdrawn)
            bids = np.where(withdrawn, withdrawal(auction.budget), reports.bids)
            final, outcome = buyer.buy(identities, bids, world.coins(number))
        before = number, reports, world.population, costs, world.answers, knowledge, mechanism
        self._silent += reports.owners[outcome.winners[~is_heard[outcome.winners]]].tolist()
        answered = outcome.winners[is_heard[outcome.winners]]
        kept, checks = answered[~caught[answered]], self._count_checks(len(answered))
        bonuses = self._collect(reports, identities, outcome, kept)
        buyer.learn(final, identities[kept], self.aggregator)
        self._put_on_record(reports, identities, claims, kept)
        prices = checks * self.defences.check_cost, self.defences.fine, self._fee
        settled = Settlement(
            responsive,
            kept,
            caught,
            bonuses,
            checks,
            *prices,
            at_risk,
            self.defences.check_rate,
            self._shut_out,
        )
        selling = np.isin(list(world.own_rules), reports.sellers)
        rules = dict(compress(world.own_rules.items(), selling))
        privacy = self._privacy(knowledge)
        played = Round(
            *before, auction, outcome, settled, identities, self.register, rules, privacy
        )
        self.purse = self.purse.after(played.payments.sum() + played.overheads)
        return played

    @property
    def bought(self) -> Indices:
        """The people whose answers the buyer holds."""
        return self.register.owners[self.buyer.knowledge.bought]

    def _forget(self) -> None:
        self.buyer.forget()
        self.aggregator.forget()
        self._silent = []
        self.aggregator.public, self.register = self._at_first

    def _enrol(self, reports: Reports) -> tuple[Indices, dict[int, Floats]]:
        """Show the buyer and the aggregator who is here. Also returns the false features."""
        population, claims = self.world.population, {}
        self.register, identities = self.register.enrol(
            len(population), reports.sellers, reports.alias_owners
        )
        if reports.features is not None:
            false = reports.false_features(population)
            claims = dict(zip(identities[false].tolist(), reports.features[false], strict=True))
        public = self.register.as_claimed(population.public, claims)
        if public is not self.aggregator.public:
            self.aggregator.public = public
            self.buyer.meet(public)
        return identities, claims

    def _spot_check(self, reports: Reports, answered: Indices) -> tuple[Mask, Mask, Floats]:
        """For each row: is it caught, does it withdraw, and how many rounds were at risk?"""
        rules, rows = self.defences, len(reports.owners)
        if not rules.check_rate:
            return np.zeros(rows, dtype=bool), np.zeros(rows, dtype=bool), np.zeros(rows)
        facts = rules, reports, reports.cheats(self.world.population), answered
        caught, withdrawn = check(*facts, self.world.luck(Purpose.CHECKS, self.round))
        if rules.ban:
            self.banned += reports.owners[caught].tolist()
        later_rounds = max(0, self.purse.rounds - self.round) if rules.ban else 0
        return caught, withdrawn, later_rounds * chances_caught(*facts)

    def _count_checks(self, answered: int) -> int:
        if not self.defences.check_rate:
            return 0
        luck = self.world.luck(Purpose.CHECKS, self.round)
        return int(self.defences.draw_checks(answered, luck).sum())

    def _collect(
        self, reports: Reports, identities: Indices, outcome: Outcome, kept: Indices
    ) -> Floats:
        """Give the aggregator the answers that were bought. Returns each row's bonus."""
        users, answers = identities[kept], reports.answers[kept]
        bonuses = np.zeros(len(identities))
        bonuses[kept] = self.aggregator.reward(users, answers)
        weights = None if outcome.chances is None else 1 / outcome.chances[kept]
        self.aggregator.submit(
            users, answers, partial(self.world.luck, Purpose.RELEASE, self.round), weights
        )
        return bonuses

    def _put_on_record(
        self, reports: Reports, identities: Indices, claims: dict[int, Floats], kept: Indices
    ) -> None:
        careless = identities[kept[reports.effort.careless[reports.seats[kept]]]].tolist()
        if claims or careless:
            false = {user: claims[user] for user in identities[kept].tolist() if user in claims}
            self.register = replace(
                self.register,
                false_features={**self.register.false_features, **false},
                careless=self.register.careless.union(careless),
            )


def assemble(rules: Rules, contender: Contender, world: World) -> Market:
    """A market before its first round. It has no agents, so the caller supplies the reports."""
    public, seed = world.population.public, world.streams.seed(Purpose.ESTIMATION)
    aggregation = contender.aggregation or rules.aggregation
    recovery = contender.recovery or rules.recovery
    prior = Knowledge.prior(public, rules.experimenter, aggregation, recovery, seed)
    defences, bonus = contender.defences or rules.defences, None
    if defences.bonus and defences.bonus_range:
        assumed = prior.assumptions._replace(prior_cov=prior.prior_cov)
        bonus = PeerBonus(defences.bonus, defences.bonus_range, public.features, assumed)
    mechanism = rules.terms.around(defences.around(contender.part))
    buyer = Buyer(mechanism, contender.value or rules.value, prior)
    aggregator = Aggregator(aggregation, public, prior.assumptions, bonus)
    total, is_cumulative = rules.experimenter.total_budget, rules.market == "cumulative"
    purse = Purse(np.inf if total is None else total, rules.rounds)
    shares = rules.terms.fee, rules.costs.privacy_share
    return Market(world, buyer, aggregator, is_cumulative, defences, *shares, purse)


class _Given(Valuation):
    """A value function that was made beforehand."""

    function: Any

    def build(self, knowledge: Knowledge) -> ValueFunction:
        whole: ValueFunction = self.function
        return whole.given(knowledge.bought) if len(knowledge.bought) else whole


def fixed_market(mechanism: Mechanism, auction: Auction, cumulative: bool) -> Market:
    """A market that repeats one auction, whose bids are the true costs, for audits of a run."""
    users = len(auction.bids)
    public = Public(np.zeros((users, 1)), np.zeros(users, dtype=np.intp), 1.0, 1.0, binary=False)
    nobody = np.empty((0, 1)), np.empty(0)
    people = Population(public, np.arange(users), np.arange(1), ["x"], np.zeros(1), nobody)
    prior = Knowledge.of(public, auction.budget)
    return Market(
        World(people, auction.bids, np.zeros(users), auction.seed),
        Buyer(mechanism, _Given.parse({"function": auction.value}), prior),
        Aggregator(prior.aggregation, public, prior.assumptions),
        cumulative,
        NO_DEFENCES,
    )
