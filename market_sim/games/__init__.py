"""The market as a game: how far from equilibrium people are, and where it lies."""

from market_sim.games.deterring import Deterrence, deterrence
from market_sim.games.environment import parallel_env, vector_env
from market_sim.games.equilibria import Equilibrium, equilibrium
from market_sim.games.exploiting import Exploitability, exploitability

__all__ = [
    "Deterrence",
    "Equilibrium",
    "Exploitability",
    "deterrence",
    "equilibrium",
    "exploitability",
    "parallel_env",
    "vector_env",
]
