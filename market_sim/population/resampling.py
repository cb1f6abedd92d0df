"""Answers for new people who are like the rows of a table."""

import numpy as np

from market_sim.core.numeric import Floats, Indices
from market_sim.population.references import least_squares

_SMALLEST_BLOCK = 10


class FreshAnswers:
    """A row keeps its fitted value, and takes its residual from a row with a like fitted value.

    If copies of a row all gave its own answer, averaging them would remove none of the noise.
    Drawing from like rows keeps noise that is skewed, or that grows with the answer.
    """

    def __init__(self, X: Floats, y: Floats, costs: Floats | None) -> None:
        if costs is not None:  # so that dear people go on answering as dear people did
            X = np.column_stack([X, np.searchsorted(np.sort(costs), costs)])
        fitted = y.mean() + (X - X.mean(axis=0)) @ least_squares(X, y)
        order, rows = np.argsort(fitted, kind="stable"), len(y)
        blocks = max(1, rows // max(_SMALLEST_BLOCK, int(np.sqrt(rows))))
        self._block = np.empty(rows, dtype=np.intp)
        self._block[order] = np.arange(rows) * blocks // rows
        self._sizes = np.bincount(self._block)
        if y.min() == 0 and (y % 1 == 0).all():  # yes/no answers and counts must stay such
            self._kept, self._drawn = np.zeros(rows), y[order]
            return
        residuals = y - fitted
        residuals -= (np.bincount(self._block, residuals) / self._sizes)[self._block]
        # Fitting has made the residuals smaller than the noise, by the share of rows it used up.
        spare = max(1, rows - X.shape[1] - max(1, blocks - 1))
        self._kept, self._drawn = fitted, residuals[order] * np.sqrt(rows / spare)

    def of(self, rows: Indices, rng: np.random.Generator) -> Floats:
        starts, block = self._sizes.cumsum() - self._sizes, self._block[rows]
        donors = starts[block] + rng.integers(self._sizes[block])
        return np.asarray(self._kept[rows] + self._drawn[donors])
