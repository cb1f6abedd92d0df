"""A market for data: its rules, its buyer and aggregator, the Mesa agents, and what is logged."""

from typing import TYPE_CHECKING

from market_sim.core.lazy import on_first_use

if TYPE_CHECKING:
    from market_sim.market.agents import Experimenter, MarketModel, Report, User
    from market_sim.market.aggregator import RELEASES, Release
    from market_sim.market.buyer import (
        ESTIMATORS,
        VALUES,
        Estimate,
        Estimator,
        Knowledge,
        Valuation,
    )

__all__ = [
    "ESTIMATORS",
    "RELEASES",
    "VALUES",
    "Estimate",
    "Estimator",
    "Experimenter",
    "Knowledge",
    "MarketModel",
    "Release",
    "Report",
    "User",
    "Valuation",
]

# Imported on first use, so that the rules of a round can be used without Mesa.
_HOMES = {
    **dict.fromkeys(["Experimenter", "MarketModel", "Report", "User"], "agents"),
    **dict.fromkeys(["RELEASES", "Release"], "aggregator"),
    **dict.fromkeys(["ESTIMATORS", "Estimate", "Estimator"], "buyer"),
    **dict.fromkeys(["VALUES", "Knowledge", "Valuation"], "buyer"),
}
__getattr__ = on_first_use(__name__, _HOMES)


def __dir__() -> list[str]:
    return __all__
