"""Mesa models that are home to a market and its experimenter, but to no users.

The real model builds on `Host`. The others shadow it for comparison, with the same people and a
history of their own.
"""

from copy import copy
from itertools import count
from typing import Any, cast

import mesa
import numpy as np

from market_sim.aggregation.aggregator import Aggregator
from market_sim.core.errors import InputError, blamed_on
from market_sim.core.plugins import PluginFiles
from market_sim.market.agents.experimenter import Experimenter, Supervised
from market_sim.market.buyer.buyer import Buyer
from market_sim.market.rules.market import assemble
from market_sim.market.rules.round import Offer, Round
from market_sim.market.rules.streams import Purpose
from market_sim.market.rules.world import DrawnWorld
from market_sim.market.spec import MarketSpec
from market_sim.mechanisms.knapsack import Knapsack


class Host(mesa.Model):
    """Sets up a `Market` whose buyer is a Mesa agent. It has no users."""

    def __init__(
        self, spec: MarketSpec, world: DrawnWorld, experimenter_class: type[Experimenter]
    ) -> None:
        super().__init__(rng=world.streams.seed(Purpose.POPULATION))
        self.rules = spec
        self.world = world
        self.streams = world.streams
        self.market = assemble(spec, world)
        plain = self.market.buyer
        with blamed_on(f"the experimenter class {experimenter_class.__name__!r}"):
            self.experimenter = experimenter_class(
                self, plain.mechanism, spec.value, plain.knowledge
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
        next_id = None
        if self in (counters := _id_counters()):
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


class HonestRun(Host):
    """The same people, costs and coins as a real market, but every report is true."""

    played: Round | None = None
    """The latest round, or None if it is not known."""
    is_level = False
    """While nobody has lied, the real market is the honest one and need not be played twice."""

    def follow(self, real: Host, played: Round) -> None:
        """Play the round that `real` has just played."""
        self.is_level = self.is_level and not any(told.any() for told in played.lies.values())
        if self.is_level:
            self.played = played
            self.market.round = real.round
            self.market.aggregator = copy(real.aggregator)
            self.market.register = real.market.register
            self.market.spent = real.market.spent
            self.experimenter.mechanism = real.experimenter.mechanism
            self.experimenter.knowledge = real.experimenter.knowledge
        elif self._would_repeat():
            self.market.round += 1
        elif self.rules.benchmarks.truthful:
            self.played = self.market.resolve(self.open().honest_reports())
            self.played.utilities  # noqa: B018 (before a `settle` can change an agent's own)
        else:
            self.played = None

    def _would_repeat(self) -> bool:
        """Would this round be the last one again, in all that is logged of it?"""
        last = self.played
        rules = self.rules
        has_own_code = type(self.experimenter) is not Experimenter or self.world.own_rules
        if last is None or rules.market == "cumulative" or has_own_code:
            return False
        return (
            rules.benchmarks.truthful
            and not (rules.scores_honest_estimate or self.market.aggregator.bonus)
            and not (rules.costs.privacy_share or rules.experimenter.total_budget)
            and self.experimenter.mechanism is last.mechanism
            and last.mechanism.is_built_in()
            and not last.outcome.used_coins
            and np.array_equal(self.world.costs, last.costs)
            and np.array_equal(self.world.present(self.round + 1).nonzero()[0], last.sellers)
        )


class PublicCostRun(Host):
    """A buyer who sees true costs, and pays them for the greedy knapsack's choice each round."""

    total: float | None = 0.0
    """The value of all that it has bought, or None if the greedy rule cannot take this value."""

    def follow(self) -> None:
        if self.total is None:
            return
        offer = self.open()
        self.experimenter.mechanism = Knapsack.parse({})
        try:
            self.total += self.market.resolve(offer.honest_reports()).believed_value
        except InputError:  # or it has passed a limit that the real buyer has not reached
            self.total = None
