"""A real table that has been read, from which each replicate draws its people."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from market_sim.core.numeric import Floats
from market_sim.population.base import Population, Public
from market_sim.population.references import Fit, References, lasso, least_squares, poisson
from market_sim.population.resampling import FreshAnswers
from market_sim.recovery.histograms import Scale
from market_sim.recovery.measures import Reference, cluster


@dataclass(frozen=True, eq=False)
class LoadedTable:
    X: Floats
    y: Floats
    feature_names: list[str]
    reference: Reference
    ids: np.ndarray
    groups: int | np.ndarray
    costs: Floats | None
    sizes: tuple[int, int]
    """How many rows are users, and how many are held out."""
    binary: bool
    standardized: bool
    units: Floats
    """How many of the table's own units make one unit of each column of X."""
    columns: list[str]
    """The table's columns that the features come from."""
    fresh_answers: FreshAnswers | None
    """Set if the users are new people who are like the rows."""

    @cached_property
    def references(self) -> References:
        fits: dict[str, Fit] = {"poisson": poisson, "least squares": least_squares}
        return References(self.X, self.y, fits | ({"gaussian": lasso} if self.binary else {}))

    @property
    def shape(self) -> tuple[int, int]:
        return self.sizes[0], self.X.shape[1]

    @property
    def is_resampled(self) -> bool:
        return sum(self.sizes) > len(self.X)

    def draw(self, rng: np.random.Generator) -> Population:
        order = rng.permutation(len(self.X))
        users, held_out = order[: self.sizes[0]], order[len(order) - self.sizes[1] :]
        if self.is_resampled:
            users = rng.choice(order[: len(order) - self.sizes[1]], self.sizes[0])
        users = np.sort(users)
        features = self.X[users]
        if isinstance(self.groups, int):
            group_names, groups = np.arange(self.groups), cluster(features, self.groups, rng)
        else:
            group_names, groups = np.unique(self.groups[users], return_inverse=True)
        answers = self.fresh_answers.of(users, rng) if self.fresh_answers else self.y[users]
        # By default the prior expects the features together to explain the target's variance.
        prior = 1.0 if self.binary else float(self.y.var() / (self.X.var(axis=0).sum() or 1.0))
        return Population(
            Public(
                features,
                groups,
                self.reference.noise_sd,
                prior,
                self.binary,
                True,
                self.standardized,
                answer_scale=Scale.of(answers if self.fresh_answers else self.y),
            ),
            ids=np.arange(len(users)) if self.is_resampled else self.ids[users],
            group_names=group_names,
            feature_names=self.feature_names,
            beta=self.reference.coef,
            held_out=(self.X[held_out], self.y[held_out]),
            recorded_answers=answers,
            recorded_costs=None if self.costs is None else self.costs[users],
            references=self.references,
        )
