"""The trusted party that holds bought answers and releases them in batches."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import Field

from market_sim.core.numeric import Floats, Indices
from market_sim.core.settings import Settings
from market_sim.population import Public
from market_sim.recovery.histograms import bin_midpoints
from market_sim.value.groups import group_means


class Aggregation(Settings):
    """What the experimenter gets to see of the answers it has paid for."""

    release: Literal["means", "individual", "histogram"] = Field(
        "means", description="Group means, single rows, or group histograms."
    )
    min_group_size: int = Field(
        1, ge=1, description="A group's answers wait until this many are pending. Not for rows."
    )
    bin_width: float = Field(1.0, gt=0, description="For histograms, in the answers' units.")

    @property
    def batch_size(self) -> int:
        return 1 if self.release == "individual" else self.min_group_size


@dataclass(frozen=True, eq=False)
class Batches:
    """Everything released so far, a row per batch."""

    features: Floats
    answers: Floats
    sizes: Floats

    def rows(self) -> Floats:
        """A mean of n answers teaches as much as one answer at √n times its features."""
        return np.sqrt(self.sizes)[:, None] * self.features


class Aggregator:
    """No answer is in two batches, so one batch cannot be subtracted from another."""

    def __init__(self, rules: Aggregation, public: Public) -> None:
        self._rules, self._public = rules, public
        self.pending: Indices = np.empty(0, dtype=np.intp)
        self._pending_answers: Floats = np.empty(0)
        self.released = Batches(public.features[:0], np.empty(0), np.empty(0))

    def submit(self, users: Indices, answers: Floats) -> None:
        """Take these answers, and release every group that now has enough."""
        if self._rules.release == "histogram":
            answers = bin_midpoints(answers, self._rules.bin_width)
        users, answers = np.r_[self.pending, users], np.r_[self._pending_answers, answers]
        batches = users if self._rules.release == "individual" else self._public.groups[users]
        ready = np.bincount(batches)[batches] >= self._rules.batch_size
        self.pending, self._pending_answers = users[~ready], answers[~ready]
        if ready.any():
            rows = np.column_stack([self._public.features[users[ready]], answers[ready]])
            means, codes = group_means(rows, batches[ready])
            self.released = Batches(
                np.r_[self.released.features, means[:, :-1]],
                np.r_[self.released.answers, means[:, -1]],
                np.r_[self.released.sizes, np.bincount(codes)],
            )
