"""The Mesa model, its agents and its observer."""

from market_sim.market.agents import Experimenter, User
from market_sim.market.knowledge import Knowledge
from market_sim.market.model import MarketModel
from market_sim.market.valuations import VALUES, Valuation

__all__ = ["VALUES", "Experimenter", "Knowledge", "MarketModel", "User", "Valuation"]
