"""Who the users are."""

from market_sim.population.base import Population, Public, Source
from market_sim.population.costs import Costs, Turnover
from market_sim.population.real import RealTable
from market_sim.population.synthetic import Synthetic

__all__ = ["Costs", "Population", "Public", "RealTable", "Source", "Synthetic", "Turnover"]
