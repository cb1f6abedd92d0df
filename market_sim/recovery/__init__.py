"""From aggregates to coefficients."""

from typing import TYPE_CHECKING

from market_sim.core.lazy import on_first_use
from market_sim.recovery.isometry import Isometry, isometry

if TYPE_CHECKING:
    from market_sim.recovery.regressor import AggregateRegressor

__all__ = ["AggregateRegressor", "Isometry", "isometry"]

__getattr__ = on_first_use(__name__, {"AggregateRegressor": "regressor"})


def __dir__() -> list[str]:
    return __all__
