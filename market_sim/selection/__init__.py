"""The most valuable set within a budget, when costs are known."""

from market_sim.selection.exact import exact
from market_sim.selection.greedy import affordable, greedy, sviridenko
from market_sim.selection.relaxation import Relaxation, relax

__all__ = ["Relaxation", "affordable", "exact", "greedy", "relax", "sviridenko"]
