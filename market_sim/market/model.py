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


class TruthfulMarket(mesa.Model):
    """The buying side of a market. On its own, it is the twin in which every bid is a cost."""

    def __init__(
        self,
        rules: Rules,
        contender: Contender,
        population: Population,
        replicate: int,
        experimenter_class: type[Experimenter],
    ) -> None:
        self.streams = Streams(rules.seed, replicate)
        super().__init__(rng=self.streams.seed(Purpose.POPULATION))
        self.rules, self.round = rules, 0
        self.world = World(rules, population, self.streams)
        self.aggregator = Aggregator(rules.aggregation, population.public)
        knowledge = Knowledge(
            population.public,
            rules.experimenter,
            rules.aggregation,
            contender.recovery or rules.recovery,
            self.streams.seed(Purpose.ESTIMATION),
            bought=self.aggregator.pending,
            pending=self.aggregator.pending,
            released=self.aggregator.released,
        )
        valuation = contender.value or rules.value
        self.experimenter = experimenter_class(self, contender.part, valuation, knowledge)

    def play(self) -> Round:
        sellers = self._open_round()
        costs, bids = self._collect_bids(sellers)
        mechanism = self.experimenter.mechanism
        coins = self.streams.seed(Purpose.MECHANISM, self.round)
        auction, outcome = self.experimenter.buy(sellers, bids, coins)
        played = Round(self.round, sellers, costs, mechanism, auction, outcome)
        self.aggregator.submit(played.winners, self.world.answers[played.winners])
        self.experimenter.learn(auction, played.winners, self.aggregator)
        return played

    def _open_round(self) -> Indices:
        """Start the next round, and say who is selling."""
        self.round += 1
        self.world.advance(self.round)
        if self.rules.market == "repeated":
            self.experimenter.forget()
            self.aggregator = Aggregator(self.rules.aggregation, self.world.population.public)
        present = self.world.present(self.round)
        present[self.experimenter.knowledge.bought] = False
        return np.flatnonzero(present)

    def _collect_bids(self, sellers: Indices) -> tuple[Floats, Floats]:
        """Everyone's true cost, for the observer, and the sellers' bids, for the experimenter."""
        return self.world.costs, self.world.costs[sellers]

    def close(self) -> None:
        """Let the model be freed: Mesa 3.3 keeps every model in a table of id counters."""
        getattr(mesa.Agent, "_ids", {}).pop(self, None)


class MarketModel(TruthfulMarket):
    """Users who bid as they choose. Call `step` once a round, and `close` when done."""

    def __init__(
        self,
        rules: Rules,
        contender: Contender,
        population: Population,
        replicate: int = 0,
        user_class: type[User] = User,
        experimenter_class: type[Experimenter] = Experimenter,
    ) -> None:
        super().__init__(rules, contender, population, replicate, experimenter_class)
        self.cohorts = form_cohorts(rules.strategies, len(population), self.streams)
        seats = {u: (c, seat) for c in self.cohorts for seat, u in enumerate(c.members.tolist())}
        self._costs_dealt = costs = self.world.costs
        self.users = [user_class(self, *seats[u], cost) for u, cost in enumerate(costs.tolist())]
        self.observer = Observer(rules, self.world, self.cohorts, self.streams)
        self.datacollector = mesa.DataCollector(
            {column: lambda model, key=column: model.observer.row[key] for column in ROUNDS}
        )
        kinds = {cohort.strategy.kind for cohort in self.cohorts}
        self._all_truthful = user_class is User and kinds == {"truthful"}
        self.twin: TruthfulMarket | None = None
        if rules.benchmarks.truthful and not self._all_truthful:
            self.twin = TruthfulMarket(rules, contender, population, replicate, experimenter_class)

    def step(self) -> None:
        with located(f"round {self.round + 1}"):
            played = self.played = self.play()
            transfers = self.settle(played)
            honest = self.twin.play() if self.twin else played if self._all_truthful else None
            self.observer.record(played, transfers, honest, self.experimenter.knowledge)
        self.datacollector.collect(self)
        self.running = self.round < self.rules.rounds

    def _collect_bids(self, sellers: Indices) -> tuple[Floats, Floats]:
        users, name = self.users, f"the user class {type(self.users[0]).__name__!r}"
        if self._costs_dealt is not self.world.costs:  # they were redrawn
            self._costs_dealt = self.world.costs
            for user, cost in zip(users, self.world.costs.tolist(), strict=True):
                user.cost = cost
        costs = np.array([user.cost for user in users], dtype=float)
        for cohort in self.cohorts:
            cohort.plan(costs, sellers, self.round, self.rules.experimenter.budget)
        with blamed_on(name):
            bids = [users[seller].bid() for seller in sellers.tolist()]
        try:
            return costs, amounts("bids", bids)
        except InputError as error:
            raise PluginError(f"{name} returned nonsense: {error}") from None

    def settle(self, played: Round) -> Floats:
        """Tell each user their own outcome. Returns everyone's side payments."""
        won, payments = played.won.tolist(), played.payments.tolist()
        for seller in played.sellers.tolist():
            self.users[seller].settle(won[seller], payments[seller])
        transfers = np.zeros(len(self.users))
        for cohort in self.cohorts:
            transfers[cohort.members] = cohort.learn(played)
        return transfers

    def close(self) -> None:
        super().close()
        if self.twin is not None:
            self.twin.close()
