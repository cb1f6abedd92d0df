"""A Mesa model that is home to a market and its experimenter."""

from typing import cast

import mesa

from market_sim.core.errors import blamed_on
from market_sim.market.agents.experimenter import Experimenter, Supervised
from market_sim.market.aggregator import Aggregator
from market_sim.market.aggregator.pool import Assumptions
from market_sim.market.buyer import Buyer, Knowledge
from market_sim.market.rules import Contender, Market, Offer, Rules
from market_sim.market.rules.streams import Purpose, Streams
from market_sim.market.rules.world import DrawnWorld


class Host(mesa.Model):
    """Sets up a `Market` whose buyer is a Mesa agent. It has no users."""

    def __init__(
        self,
        rules: Rules,
        contender: Contender,
        world: DrawnWorld,
        streams: Streams,
        experimenter_class: type[Experimenter],
    ) -> None:
        super().__init__(rng=streams.seed(Purpose.POPULATION))
        self.rules, self.world, self.streams = rules, world, streams
        public, seed = world.population.public, streams.seed(Purpose.ESTIMATION)
        recovery, valuation = contender.recovery or rules.recovery, contender.value or rules.value
        aggregation = contender.aggregation or rules.aggregation
        prior = Knowledge.prior(public, rules.experimenter, aggregation, recovery, seed)
        assumptions = Assumptions(prior.noise_sd, prior.prior_cov, prior.has_intercept)
        aggregator = Aggregator(aggregation, public, assumptions)
        buyer = Buyer(contender.part, valuation, prior)  # so that an __init__ can read `round`
        self.market = Market(world, buyer, aggregator, rules.market == "cumulative")
        with blamed_on(f"the experimenter class {experimenter_class.__name__!r}"):
            self.experimenter = experimenter_class(self, contender.part, valuation, prior)

    @property
    def experimenter(self) -> Experimenter:
        return self._experimenter

    @experimenter.setter
    def experimenter(self, experimenter: Experimenter) -> None:
        self._experimenter = experimenter
        self._supervised = Supervised(experimenter)
        self.market.buyer = cast(Buyer, self._supervised)

    @property
    def round(self) -> int:
        """The round being played, or else the last one; 0 before the first."""
        return self.market.round

    @property
    def aggregator(self) -> Aggregator:
        return self.market.aggregator

    def open(self) -> Offer:
        offer = self.market.open()
        self._supervised.step()
        return offer

    def close(self) -> None:
        """Let the model be freed: Mesa 3.3 keeps every model in a table of id counters."""
        getattr(mesa.Agent, "_ids", {}).pop(self, None)
