"""Cost distributions, named as in scipy.stats."""

from functools import lru_cache
from typing import Any, Self

import numpy as np
import scipy
from pydantic import ConfigDict, Field, model_validator

from market_sim.core.errors import suggest
from market_sim.core.numeric import Floats, per
from market_sim.core.settings import Settings


class CostLaw(Settings):
    """A scipy.stats distribution: its name, and its arguments as further keys."""

    model_config = ConfigDict(extra="allow")

    distribution: str = Field(description="A scipy.stats name; other keys are its arguments.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        laws = {
            name: law
            for name, law in vars(scipy.stats).items()
            if isinstance(law, scipy.stats.rv_continuous | scipy.stats.rv_discrete)
        }
        name = self.distribution
        given = self.model_extra or {}
        if name not in laws:
            raise ValueError(f"scipy.stats has no distribution {name!r}. {suggest(name, laws)}")
        shapes = (laws[name].shapes or "").replace(",", " ").split()
        allowed = [*shapes, "loc", *(["scale"] if self.is_continuous else [])]
        for key, number in given.items():
            if key not in allowed:
                raise ValueError(f"unknown key {key!r} for {name}. {suggest(key, allowed)}")
            is_number = isinstance(number, int | float) and not isinstance(number, bool)
            if not is_number or not np.isfinite(number):
                raise ValueError(f"{key} must be a finite number (got {number!r})")
        if missing := [shape for shape in shapes if shape not in given]:
            raise ValueError(f"{name} needs the key {missing[0]!r}; add it")
        lowest, _ = self.frozen().support()
        if np.isnan(lowest):
            raise ValueError(f"{name} does not accept {given}; see scipy.stats.{name}")
        if lowest < 0:
            raise ValueError(
                f"this {name} can give negative costs; raise loc, or use a law that starts at "
                "zero or above, such as lognorm, uniform, expon or truncnorm"
            )
        return self

    @property
    def is_continuous(self) -> bool:
        return isinstance(getattr(scipy.stats, self.distribution), scipy.stats.rv_continuous)

    def frozen(self) -> Any:
        return _freeze(self.distribution, **(self.model_extra or {}))

    def virtual_costs(self, costs: Floats) -> Floats:
        """c + F(c)/f(c): what buying at cost c really costs a truthful buyer."""
        below = self.frozen().cdf(costs)
        return costs + np.where(below > 0, per(below, self.frozen().pdf(costs)), 0.0)


@lru_cache(maxsize=32)
def _freeze(name: str, **arguments: float) -> Any:
    return getattr(scipy.stats, name)(**arguments)
