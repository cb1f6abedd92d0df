"""A Mesa model that is home to a market and its experimenter."""

from itertools import count
from typing import Any, cast

import mesa

from market_sim.core.errors import blamed_on
from market_sim.core.plugins import PluginFiles
from market_sim.market.agents.experimenter import Experimenter, Supervised
from market_sim.market.aggregator import Aggregator
from market_sim.market.buyer import Buyer
from market_sim.market.rules import Contender, Offer, Rules
from market_sim.market.rules.assembly import assemble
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
        self.market = assemble(rules, contender, world, streams)
        plain, valuation = self.market.buyer, contender.value or rules.value
        with blamed_on(f"the experimenter class {experimenter_class.__name__!r}"):
            self.experimenter = experimenter_class(
                self, plain.mechanism, valuation, plain.knowledge
            )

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
        """Let the model be freed."""
        _id_counters().pop(self, None)

    def __getstate__(self) -> dict[str, Any]:
        counters, next_id = _id_counters(), None
        if self in counters:
            next_id = next(counters[self])
            counters[self] = count(next_id)
        files = PluginFiles([*self.rules.own_code(), *self.agent_types])
        return {"_files": files, "_next_id": next_id, **vars(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        del state["_files"]
        if next_id := state.pop("_next_id"):
            _id_counters()[self] = count(next_id)
        self.__dict__.update(state)


def _id_counters() -> dict[mesa.Model, Any]:
    """Mesa 3.3 counts each model's agents in one table outside it. Later versions have none."""
    return getattr(mesa.Agent, "_ids", {})
