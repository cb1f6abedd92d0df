"""A market that repeats one given auction, for audits that span several rounds."""

from typing import Any

import numpy as np

from market_sim.market.aggregator import Aggregation, Aggregator
from market_sim.market.buyer import Beliefs, Buyer, Knowledge, Recovery, Valuation
from market_sim.market.rules.defences import Defences
from market_sim.market.rules.market import Market
from market_sim.market.rules.world import World
from market_sim.mechanisms import Auction, Mechanism
from market_sim.population import Population, Public
from market_sim.value import ValueFunction

_AGGREGATION, _RECOVERY = Aggregation.parse({}), Recovery.parse({"method": "none"})


class _Given(Valuation):
    function: Any

    def build(self, knowledge: Knowledge) -> ValueFunction:
        whole: ValueFunction = self.function
        return whole.given(knowledge.bought) if len(knowledge.bought) else whole


def fixed_market(mechanism: Mechanism, auction: Auction, cumulative: bool) -> Market:
    """The auction's bids are the true costs. Nobody has features or answers worth releasing."""
    users = len(auction.bids)
    public = Public(np.zeros((users, 1)), np.zeros(users, dtype=np.intp), 1.0, 1.0, binary=False)
    nobody = np.empty((0, 1)), np.empty(0)
    people = Population(public, np.arange(users), np.arange(1), ["x"], np.zeros(1), nobody)
    beliefs = Beliefs.parse({"budget": auction.budget})
    prior = Knowledge.prior(public, beliefs, _AGGREGATION, _RECOVERY, seed=0)
    return Market(
        World(people, auction.bids, np.zeros(users), auction.seed),
        Buyer(mechanism, _Given.parse({"function": auction.value}), prior),
        Aggregator(_AGGREGATION, public),
        cumulative,
        Defences.parse({}),
    )
