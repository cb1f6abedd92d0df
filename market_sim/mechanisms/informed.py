"""What posted prices share when the buyer knows how costs are distributed."""

from functools import lru_cache
from typing import Any

import numpy as np
import scipy
from pydantic import Field, field_validator

from market_sim.core.errors import InputError
from market_sim.core.laws import CostLaw
from market_sim.core.numeric import Floats
from market_sim.mechanisms.base import Mechanism, Promises
from market_sim.value import ValueFunction


class InformedPrices(Mechanism):
    cost_law: CostLaw | None = Field(
        None, description="The believed law, spelt like [costs]. A scenario's default is its own."
    )

    @field_validator("cost_law")
    @classmethod
    def _needs_density(cls, law: CostLaw | None) -> CostLaw | None:
        if law and not law.is_continuous:
            raise ValueError(f"{law.distribution} has no density; give a continuous law")
        return law

    def promises(self) -> Promises:
        return Promises(truthful=True)

    @classmethod
    def examples(cls, budget: float) -> list[dict[str, Any]]:
        return [{"cost_law": {"distribution": "uniform", "scale": budget}}]

    def check(self, value: ValueFunction) -> None:
        super().check(value)
        if self.cost_law is None:
            raise InputError(
                f"{self.kind} needs to know the costs' distribution; "
                'add, say, cost_law = {distribution = "lognorm", s = 0.5}'
            )

    def quantiles(self) -> tuple[Floats, Floats, Floats]:
        """Chances, the costs at them, and those costs' virtual costs."""
        assert self.cost_law is not None
        return _tabulate(self.cost_law.model_dump_json())


@lru_cache(maxsize=16)
def _tabulate(law_json: str) -> tuple[Floats, Floats, Floats]:
    """Quantiles with their virtual costs, dense in both tails, for interpolation."""
    law = CostLaw.model_validate_json(law_json)
    chances = np.r_[0, scipy.special.expit(np.linspace(-20, 20, 20_001)), 1]
    costs = law.frozen().ppf(chances)
    with np.errstate(invalid="ignore", divide="ignore"):
        virtual = law.virtual_costs(costs)
    kept = np.isfinite(virtual)
    # Where virtual cost dips, the lowest price that reaches the target is offered.
    return chances[kept], costs[kept], np.maximum.accumulate(virtual[kept])
