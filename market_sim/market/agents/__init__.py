"""The Mesa side of a market: the model, its users and its experimenter."""

from market_sim.market.agents.experimenter import Experimenter
from market_sim.market.agents.model import MarketModel
from market_sim.market.agents.user import Report, User

__all__ = ["Experimenter", "MarketModel", "Report", "User"]
