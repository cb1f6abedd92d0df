"""The Mesa model: one mechanism meeting one population."""

import mesa
import numpy as np

from market_sim.core.errors import InputError, PluginError, blamed_on, located
from market_sim.core.numeric import Floats, Indices, amounts
from market_sim.market.agents import Experimenter, User
from market_sim.market.aggregator import Aggregator
from market_sim.market.cohort import form_cohorts
from market_sim.market.columns import ROUNDS
from market_sim.market.knowledge import Knowledge
from market_sim.market.observer import Observer
from market_sim.market.round import Round
from market_sim.market.rules import Contender, Rules
from market_sim.market.streams import Purpose, Streams
from market_sim.market.world import World
from market_sim.population import Population


class MarketModel(mesa.Model):
    """Call `step` once a round, and `close` when done."""

    def __init__(
        self,
        rules: Rules,
        contender: Contender,
        population: Population,
        replicate: int = 0,
        user_class: type[User] = User,
        experimenter_class: type[Experimenter] = Experimenter,
        is_twin: bool = False,
    ) -> None:
        self.streams = Streams(rules.seed, replicate)
        super().__init__(rng=self.streams.seed(Purpose.POPULATION))
        self.rules, self.round = rules, 0
        self.world = World(rules, population, self.streams)
        self.cohorts = form_cohorts(rules.strategies, len(population), self.streams)
        seats = {u: (c, seat) for c in self.cohorts for seat, u in enumerate(c.members.tolist())}
        costs = self.world.costs.tolist()
        self.users = [user_class(self, *seats[user], cost) for user, cost in enumerate(costs)]
        self.aggregator = Aggregator(rules.aggregation, population.public)
        nobody = self.aggregator.pending
        knowledge = Knowledge(
            population.public,
            rules.experimenter,
            rules.aggregation,
            contender.recovery or rules.recovery,
            self.streams.seed(Purpose.ESTIMATION),
            bought=nobody,
            pending=nobody,
            released=self.aggregator.released,
        )
        valuation = contender.value or rules.value
        self.experimenter = experimenter_class(self, contender.part, valuation, knowledge)
        self.observer = None if is_twin else Observer(rules, self.world, self.cohorts, self.streams)
        self.datacollector = mesa.DataCollector(
            {column: lambda model, key=column: model.observer.row[key] for column in ROUNDS}
        )
        self.twin: MarketModel | None = None
        may_lie = user_class is not User or any(c.strategy.kind != "truthful" for c in self.cohorts)
        if may_lie and rules.benchmarks.truthful:
            honest = rules.with_everyone_truthful()
            self.twin = MarketModel(
                honest, contender, population, replicate, User, experimenter_class, True
            )
        self._may_lie = may_lie

    def step(self) -> None:
        if self.twin is not None:
            self.twin.step()
        self.round += 1
        with located(f"round {self.round}"):
            sellers = self._open_round()
            costs, bids = self._collect_bids(sellers)
            mechanism, seed = (
                self.experimenter.mechanism,
                self.streams.seed(Purpose.MECHANISM, self.round),
            )
            auction, outcome = self.experimenter.buy(sellers, bids, seed)
            played = self.played = Round(self.round, sellers, costs, mechanism, auction, outcome)
            self.aggregator.submit(played.winners, self.world.answers[played.winners])
            self.experimenter.learn(auction, played.winners, self.aggregator)
            transfers = self._settle(played)
            if self.observer is not None:
                honest = self.twin.played if self.twin else None if self._may_lie else played
                self.observer.record(played, transfers, honest, self.experimenter.knowledge)
                self.datacollector.collect(self)
        self.running = self.round < self.rules.rounds

    def _open_round(self) -> Indices:
        """Start the round, and say who is selling."""
        if self.rules.market == "repeated":
            self.experimenter.forget()
            self.aggregator = Aggregator(self.rules.aggregation, self.world.population.public)
        if self.world.advance(self.round):
            for user, cost in zip(self.users, self.world.costs.tolist(), strict=True):
                user.cost = cost
        present = self.world.present(self.round)
        present[self.experimenter.knowledge.bought] = False
        return np.flatnonzero(present)

    def _collect_bids(self, sellers: Indices) -> tuple[Floats, Floats]:
        """Everyone's true cost, for the observer, and the sellers' bids, for the experimenter."""
        users, name = self.users, f"the user class {type(self.users[0]).__name__!r}"
        costs = np.array([user.cost for user in users], dtype=float)
        for cohort in self.cohorts:
            cohort.plan(costs, sellers, self.round, self.rules.experimenter.budget)
        with blamed_on(name):
            bids = [users[seller].bid() for seller in sellers.tolist()]
        try:
            return costs, amounts("bids", bids)
        except InputError as error:
            raise PluginError(f"{name} returned nonsense: {error}") from None

    def _settle(self, played: Round) -> Floats:
        """Tell each user their own outcome. Returns everyone's side payments."""
        won, payments = played.won.tolist(), played.payments.tolist()
        for seller in played.sellers.tolist():
            self.users[seller].settle(won[seller], payments[seller])
        transfers = np.zeros(len(self.users))
        for cohort in self.cohorts:
            transfers[cohort.members] = cohort.learn(played)
        return transfers

    def close(self) -> None:
        """Let the model be freed: Mesa 3.3 keeps every model in a table of id counters."""
        getattr(mesa.Agent, "_ids", {}).pop(self, None)
        if self.twin is not None:
            self.twin.close()
