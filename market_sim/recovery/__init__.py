"""From aggregates to coefficients."""

from market_sim.recovery.isometry import Isometry, isometry
from market_sim.recovery.regressor import AggregateRegressor

__all__ = ["AggregateRegressor", "Isometry", "isometry"]
