"""How users bid. Importing a module of strategies registers them."""

from market_sim.strategies import fixed, learners, table  # noqa: F401
from market_sim.strategies.base import STRATEGIES, Feedback, Situation, Strategy

__all__ = ["STRATEGIES", "Feedback", "Situation", "Strategy"]
