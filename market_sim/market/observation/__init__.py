"""What is measured in a run, by the one party who knows the truth."""

from market_sim.market.observation.columns import COEFFICIENTS, TABLES, TOTALS, USERS
from market_sim.market.observation.lies import ROUNDS
from market_sim.market.observation.observer import Comparisons, Observer

__all__ = ["COEFFICIENTS", "ROUNDS", "TABLES", "TOTALS", "USERS", "Comparisons", "Observer"]
