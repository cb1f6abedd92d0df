"""One random stream per purpose, so that changing one part changes no other's numbers."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np


class Purpose(IntEnum):
    """These numbers fix every published result. Add to them; never renumber."""

    POPULATION = 0
    COSTS = 1
    NOISE = 2
    STRATEGIES = 3
    MECHANISM = 4
    AUDIT = 5
    TURNOVER = 6
    GROUP_COSTS = 7
    ESTIMATION = 8
    RELEASE = 9
    NEWCOMERS = 10
    CHECKS = 11
    GAMES = 12
    LOTTERY = 13
    RESPONSE = 14


@dataclass(frozen=True)
class Streams:
    """The random streams of one replicate. `index` tells apart, say, the rounds of a purpose."""

    root: int
    replicate: int

    def _sequence(self, purpose: Purpose, index: int) -> np.random.SeedSequence:
        return np.random.SeedSequence(self.root, spawn_key=(self.replicate, purpose, index))

    def rng(self, purpose: Purpose, index: int = 0) -> np.random.Generator:
        return np.random.default_rng(self._sequence(purpose, index))

    def seed(self, purpose: Purpose, index: int = 0) -> int:
        return int(self._sequence(purpose, index).generate_state(1)[0])
