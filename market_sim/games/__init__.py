"""One round of a market as a Bayesian game: exploitability, equilibria and deterrence."""

from market_sim.games.deterrence import Deterrence
from market_sim.games.equilibrium import Equilibrium
from market_sim.games.exploitability import Exploitability

__all__ = ["Deterrence", "Equilibrium", "Exploitability"]
