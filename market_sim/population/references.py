"""What an estimate is scored against, which depends on the kind of model that was fitted."""

from collections.abc import Callable

import numpy as np

from market_sim.core.errors import InputError
from market_sim.core.numeric import Floats
from market_sim.recovery.measures import reference_lasso

Fit = Callable[[Floats, Floats], Floats]


def lasso(X: Floats, y: Floats) -> Floats:
    return reference_lasso(X, y).coef


def least_squares(X: Floats, y: Floats) -> Floats:
    spread = np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), np.inf)
    return np.asarray(np.linalg.lstsq((X - X.mean(axis=0)) / spread, y, rcond=1e-9)[0] / spread)


def poisson(X: Floats, y: Floats) -> Floats:
    """With a penalty as slight as one row, in standard units."""
    from sklearn.linear_model import PoissonRegressor

    if y.min() < 0:
        raise InputError(f"a Poisson model needs counts, but the target holds {y.min():g}")
    spread = np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), np.inf)
    model = PoissonRegressor(alpha=1 / len(X), solver="newton-cholesky", tol=1e-8)
    return np.asarray(model.fit((X - X.mean(axis=0)) / spread, y).coef_ / spread)


class References:
    """Further fits to all of a population's rows, by family or by name, each made when needed."""

    def __init__(self, X: Floats, y: Floats, fits: dict[str, Fit]) -> None:
        self.X, self._y, self._fits = X, y, fits
        self._fitted: dict[str, Floats] = {}

    def of(self, name: str) -> Floats | None:
        if name in self._fits and name not in self._fitted:
            self._fitted[name] = self._fits[name](self.X, self._y)
        return self._fitted.get(name)
