"""The trusted party between the users and the buyer, and what it lets the buyer see."""

from market_sim.market.aggregator.aggregator import Aggregator
from market_sim.market.aggregator.batches import Batches
from market_sim.market.aggregator.releases import RELEASES, Aggregation, Release

__all__ = ["RELEASES", "Aggregation", "Aggregator", "Batches", "Release"]
