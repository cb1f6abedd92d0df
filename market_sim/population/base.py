"""The people in a market: what is public about them, and what only the observer knows."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.special import expit

from market_sim.core.numeric import Floats, Indices


@dataclass(frozen=True, eq=False)
class Public:
    """What the experimenter may know before buying anything."""

    features: Floats
    groups: Indices
    noise_sd: float
    prior_variance: float
    """The default prior variance of a coefficient."""
    binary: bool
    has_intercept: bool = False
    comparable_scales: bool = True


@dataclass(frozen=True, eq=False)
class Population:
    public: Public
    ids: np.ndarray
    group_names: np.ndarray
    feature_names: list[str]
    beta: Floats
    """The truth, or for a real table a reference fitted to all its rows."""
    held_out: tuple[Floats, Floats]
    """Features and answers of people who are not in the market."""
    recorded_answers: Floats | None = None
    recorded_costs: Floats | None = None

    def __len__(self) -> int:
        return len(self.ids)

    def answers(self, rng: np.random.Generator) -> Floats:
        if self.recorded_answers is not None:
            return self.recorded_answers.copy()
        signal = self.public.features @ self.beta
        return simulate_answers(signal, self.public.noise_sd, self.public.binary, rng)


def simulate_answers(
    signal: Floats, noise_sd: float, binary: bool, rng: np.random.Generator
) -> Floats:
    if binary:
        return np.asarray(rng.random(len(signal)) < expit(signal), dtype=np.float64)
    return signal + noise_sd * rng.standard_normal(len(signal))


class Source(Protocol):
    """Makes each replicate's population. It needs no files, so it can be sent to a worker."""

    @property
    def shape(self) -> tuple[int, int]:
        """Users and features."""

    def draw(self, rng: np.random.Generator) -> Population: ...
