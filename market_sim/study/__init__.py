"""Scenarios, sweeps, running and storing."""

from typing import TYPE_CHECKING

from market_sim.core.lazy import on_first_use

if TYPE_CHECKING:
    from market_sim.study.first_rounds import auctions
    from market_sim.study.plan import build_model
    from market_sim.study.results import Results, load
    from market_sim.study.runner import run

__all__ = ["Results", "auctions", "build_model", "load", "run"]

__getattr__ = on_first_use(
    __name__,
    {
        "Results": "results",
        "auctions": "first_rounds",
        "build_model": "plan",
        "load": "results",
        "run": "runner",
    },
)


def __dir__() -> list[str]:
    return __all__
