"""How users bid."""

from market_sim.strategies import (  # noqa: F401 (importing registers them)
    best_response,
    fixed,
    imitation,
    learners,
    ring,
    table,
)
from market_sim.strategies.base import STRATEGIES, Feedback, Situation, Strategy

__all__ = ["STRATEGIES", "Feedback", "Situation", "Strategy"]
