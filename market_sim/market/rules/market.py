"""One round after another, in two halves, so that anyone can supply the reports between them."""

from dataclasses import replace

import numpy as np

from market_sim.core.numeric import Floats
from market_sim.market.aggregator import Aggregator
from market_sim.market.buyer import Buyer
from market_sim.market.rules.round import Offer, Reports, Round
from market_sim.market.rules.world import World


class Market:
    """Call `open`, gather the sellers' reports, and hand them to `resolve`."""

    def __init__(
        self, world: World, buyer: Buyer, aggregator: Aggregator, cumulative: bool
    ) -> None:
        self.world, self.buyer, self.aggregator = world, buyer, aggregator
        self.cumulative, self.round = cumulative, 0
        self._first_public = aggregator.public
        self._false_features: dict[int, Floats] = {}
        """What bought users claimed. It stays on record for as long as their answers do."""

    def open(self) -> Offer:
        """Let time pass, and say who may sell."""
        self.round += 1
        self.world.advance(self.round)
        if not self.cumulative:
            self._forget()
        present = self.world.present(self.round)
        present[self.buyer.knowledge.bought] = False
        sellers, budget = np.flatnonzero(present), self.buyer.knowledge.beliefs.budget
        costs, answers = self.world.costs[sellers], self.world.answers[sellers]
        return Offer(self.round, budget, sellers, costs, answers)

    def resolve(self, reports: Reports) -> Round:
        """Hold the auction, give the aggregator the winners' answers, and let the buyer learn."""
        buyer, world, number = self.buyer, self.world, self.round
        claims = self._record_features(reports)
        before = world.population, world.costs.copy(), buyer.knowledge, buyer.mechanism
        auction, outcome = buyer.buy(reports.owners, reports.bids, world.coins(number))
        played = Round(number, reports, *before, auction, outcome)
        answers, noise = reports.answers[outcome.winners], world.release_noise(number)
        self.aggregator.submit(played.winners, answers, noise, played.sampling_weights)
        buyer.learn(auction, played.winners, self.aggregator)
        self._false_features |= {user: claims[user] for user in claims if played.won[user]}
        return played

    def _forget(self) -> None:
        self.buyer.forget()
        self.aggregator.forget()
        self.aggregator.public, self._false_features = self._first_public, {}

    def _record_features(self, reports: Reports) -> dict[int, Floats]:
        """Tell the buyer and the aggregator the features as reported. Returns the false ones."""
        public, claims = self.world.population.public, {}
        if reports.features is not None:
            false = (reports.features != public.features[reports.owners]).any(axis=1)
            claims = dict(zip(reports.owners[false].tolist(), reports.features[false], strict=True))
        if on_record := self._false_features | claims:
            public = replace(public, features=public.features.copy())
            public.features[list(on_record)] = list(on_record.values())
        if public is not self.aggregator.public:
            self.aggregator.public = public
            self.buyer.meet(public)
        return claims
