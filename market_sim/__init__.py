"""An agent-based simulator of markets for data."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from market_sim.core.errors import InputError
    from market_sim.incentives import audit
    from market_sim.mechanisms import clear
    from market_sim.recovery import AggregateRegressor
    from market_sim.study import load, run
    from market_sim.value import InformationGain

__version__ = "0.1.0"
__all__ = ["AggregateRegressor", "InformationGain", "InputError", "audit", "clear", "load", "run"]

# Imported on first use, so that `import market_sim` loads no solver and no Mesa.
_HOMES = {
    "AggregateRegressor": "recovery",
    "InformationGain": "value",
    "InputError": "core.errors",
    "audit": "incentives",
    "clear": "mechanisms",
    "load": "study",
    "run": "study",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'market_sim' has no attribute {name!r}")
    return getattr(import_module(f"market_sim.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
