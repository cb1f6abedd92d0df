"""What a buyer can do about lies beyond the bid, and how it is paid for."""

from typing import Any, Self

import numpy as np
from pydantic import Field, model_validator

from market_sim.core.numeric import Mask
from market_sim.core.settings import Settings
from market_sim.mechanisms import Mechanism
from market_sim.mechanisms.terms import WithOverhead


class Defences(Settings):
    """Spot checks and a bonus for answers. Both are paid from the round's budget."""

    check_rate: float = Field(
        0.0, ge=0, le=1, description="The chance that a winner's features and identity are checked."
    )
    check_cost: float = Field(0.0, ge=0, description="What one check costs the buyer.")
    fine: float = Field(0.0, ge=0, description="What a cheat pays, on top of losing their payment.")
    respend: bool = Field(
        False,
        description="Clear the auction again without the cheats, so that their money is spent.",
    )
    ban: bool = Field(False, description="Someone who is caught is shut out of later rounds.")
    bonus: float = Field(
        0.0, ge=0, description="The most that a winner gets for an answer that fits the others'."
    )
    bonus_range: tuple[float, float] | None = Field(
        None,
        description="`[low, high]`, centred on the typical answer. Predictions are clipped to it.",
    )

    @model_validator(mode="after")
    def _check_range(self) -> Self:
        if self.bonus and not self.bonus_range:
            raise ValueError(
                "a bonus needs the answers' usual range; add bonus_range = [low, high]"
            )
        if self.bonus_range and self.bonus_range[0] >= self.bonus_range[1]:
            raise ValueError("bonus_range is [low, high]; give the lower end first")
        return self

    def around(self, mechanism: Mechanism) -> Mechanism:
        """The mechanism, leaving enough of the budget for the most that these can cost."""
        per_winner = self.check_rate * self.check_cost + self.bonus
        if not per_winner:
            return mechanism
        rounding_up = self.check_cost if 0 < self.check_rate < 1 else 0.0
        return WithOverhead(inner=mechanism, per_winner=per_winner, fixed=rounding_up)

    def draw_checks(self, winners: int, rng: np.random.Generator) -> Mask:
        """Each winner has exactly the stated chance, and the count is within one of its mean."""
        count = int(self.check_rate * winners + rng.random())
        return rng.permutation(winners) < count

    def chance_caught(self, won: Any, entered: Any) -> Any:
        """For a cheat who has `entered` so many identities, of which some have `won`."""
        return 1 - (1 - self.check_rate) ** (entered * (won > 0) if self.respend else won)


NO_DEFENCES = Defences.parse({})
