"""The buyer: what it knows, how it values users, and how it estimates β."""

from market_sim.market.buyer import blend, logistic  # noqa: F401 (importing registers them)
from market_sim.market.buyer.buyer import Buyer
from market_sim.market.buyer.estimators import ESTIMATORS, Estimate, Estimator, Recovery
from market_sim.market.buyer.knowledge import Beliefs, Knowledge
from market_sim.market.buyer.valuations import VALUES, Valuation

__all__ = [
    "ESTIMATORS",
    "VALUES",
    "Beliefs",
    "Buyer",
    "Estimate",
    "Estimator",
    "Knowledge",
    "Recovery",
    "Valuation",
]
