"""The market as a game: how far from equilibrium people are, and where it lies."""

from market_sim.games.environment import parallel_env, vector_env
from market_sim.games.equilibria import Equilibrium, equilibrium
from market_sim.games.exploiting import Exploitability, exploitability

__all__ = [
    "Equilibrium",
    "Exploitability",
    "equilibrium",
    "exploitability",
    "parallel_env",
    "vector_env",
]
