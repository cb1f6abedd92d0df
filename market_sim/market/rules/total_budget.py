"""One budget for all the rounds of a run."""

from dataclasses import dataclass, replace
from math import inf
from typing import Self

from market_sim.core.errors import InputError
from market_sim.mechanisms.response import TOLERANCE


@dataclass(frozen=True)
class TotalBudget:
    """The `total` that `rounds` may spend together. By default there is no limit."""

    total: float = inf
    rounds: int = 1
    spent: float = 0.0

    def allowance(self, round: int) -> float:
        """What is left, shared evenly between this round and those still to come."""
        return max(0.0, self.total - self.spent) / max(1, self.rounds - round + 1)

    def after(self, outlay: float) -> Self:
        if self.spent + outlay > self.total * (1 + TOLERANCE):
            raise InputError(
                f"this round would spend {outlay:.6g}, and only {self.total - self.spent:.6g} of "
                "experimenter.total_budget is left; use a mechanism that keeps to its budget"
            )
        return replace(self, spent=self.spent + outlay)
