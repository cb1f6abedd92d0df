"""The rules of a round, written once. Nothing here knows of Mesa."""

from market_sim.market.rules.market import Market
from market_sim.market.rules.round import Offer, Reports, Round
from market_sim.market.rules.schema import Contender, Followers, Rules

__all__ = ["Contender", "Followers", "Market", "Offer", "Reports", "Round", "Rules"]
