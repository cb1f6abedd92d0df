"""Means from histograms."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from market_sim.core.numeric import Floats

_DECIMALS = 4
_ROUNDING = 1e-6


@dataclass(frozen=True)
class Scale:
    """The answers that a question allows: `origin` plus multiples of `step`, or any if that is 0.

    Whole numbers lie on the lower edges of their bins, so plain midpoints would raise their mean.
    """

    step: float = 0.0
    origin: float = 0.0

    @classmethod
    def of(cls, answers: ArrayLike) -> Self:
        """The coarsest scale that holds these answers, such as ratings or half points."""
        ticks = np.unique(answers) * 10.0**_DECIMALS
        whole = np.rint(ticks)
        is_exact = np.allclose(ticks, whole, rtol=1e-7, atol=_ROUNDING)  # even from 32-bit storage
        if len(ticks) < 2 or not is_exact or np.abs(whole).max() > 2**52:
            return cls()
        step = int(np.gcd.reduce(np.diff(whole.astype(np.int64))))
        return cls(step / 10**_DECIMALS, whole[0] % step / 10**_DECIMALS) if step else cls()

    def including(self, answers: ArrayLike) -> Self:
        own = [self.origin, self.origin + self.step]
        return self.of(np.append(answers, own)) if self.step else self

    def midpoints(self, answers: Floats, width: float) -> Floats:
        """What each answer counts as: the middle of the possible answers in its bin."""
        if not self.step:
            return (np.floor(answers / width) + 0.5) * width
        allowed = self.origin + self.step * np.rint((answers - self.origin) / self.step)
        bins = np.floor(allowed / width + _ROUNDING) - _ROUNDING
        first, beyond = (
            np.ceil((edge * width - self.origin) / self.step) for edge in (bins, bins + 1)
        )
        middles = self.origin + self.step * (first + beyond - 1) / 2
        return np.asarray(allowed if width <= self.step else middles)

    def blur(self, width: float) -> float:
        """How wide the bins of continuous answers would be that add the same variance, Δ²/12."""
        if not self.step:
            return width
        # A bin holds `fewer` possible answers, or one more. Among n, the variance is (n² − 1)/12.
        held = width / self.step
        fewer, share = divmod(round(held, 6), 1)
        squares = (1 - share) * (fewer**3 - fewer) + share * ((fewer + 1) ** 3 - (fewer + 1))
        return float(self.step * np.sqrt(squares / held))
