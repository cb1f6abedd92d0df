"""An agent-based simulator of markets for data."""

from typing import TYPE_CHECKING

from market_sim.core.lazy import on_first_use

if TYPE_CHECKING:
    from market_sim.core.errors import InputError
    from market_sim.games import equilibrium, exploitability, parallel_env
    from market_sim.incentives import audit
    from market_sim.mechanisms import clear
    from market_sim.planning import plan
    from market_sim.recovery import AggregateRegressor
    from market_sim.study import load, run
    from market_sim.value import InformationGain

__version__ = "0.3.0"
__all__ = [
    "AggregateRegressor",
    "InformationGain",
    "InputError",
    "audit",
    "clear",
    "equilibrium",
    "exploitability",
    "load",
    "parallel_env",
    "plan",
    "run",
]

# Imported on first use, so that `import market_sim` loads no solver and no Mesa.
_HOMES = {
    "AggregateRegressor": "recovery",
    "InformationGain": "value",
    "InputError": "core.errors",
    "audit": "incentives",
    "clear": "mechanisms",
    "equilibrium": "games",
    "exploitability": "games",
    "load": "study",
    "parallel_env": "games",
    "plan": "planning",
    "run": "study",
}
__getattr__ = on_first_use(__name__, _HOMES)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
