"""A model of people, fitted to the means of groups. It loads no scikit-learn, which is slow."""

from collections.abc import Sequence
from dataclasses import fields
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from market_sim.core.errors import InputError, suggest
from market_sim.core.numeric import Floats, Mask, amounts, finite_array
from market_sim.recovery.families import FAMILIES, Groups, fit_family
from market_sim.recovery.intervals import intervals
from market_sim.recovery.linear import Choices, LinearFit, warn

if TYPE_CHECKING:
    import pandas as pd

METHODS = ("l1", "reweighted", "ridge", "bayes", "wls", "blend")
INTERCEPT = "(intercept)"


class AggregateModel:
    """All of `AggregateRegressor`, which documents it, but for scikit-learn's conventions."""

    def __init__(
        self,
        method: str = "l1",
        xi: float | None = None,
        *,
        noise_sd: float | None = None,
        bin_width: float = 0.0,
        prior_cov: ArrayLike | None = None,
        fit_intercept: bool = False,
        standardize: bool | str = "auto",
        draws: int = 1_000,
        random_state: int = 0,
        family: str = "gaussian",
        robust: bool | str = "auto",
    ) -> None:
        self.method = method
        self.xi = xi
        self.noise_sd = noise_sd
        self.bin_width = bin_width
        self.prior_cov = prior_cov
        self.fit_intercept = fit_intercept
        self.standardize = standardize
        self.draws = draws
        self.random_state = random_state
        self.family = family
        self.robust = robust

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: ArrayLike | None = None,
        *,
        sampling_weight: ArrayLike | None = None,
        members: Sequence[ArrayLike] | None = None,
        member_weights: Sequence[ArrayLike] | None = None,
        added_variance: ArrayLike | None = None,
    ) -> Self:
        """Fit to feature means X and answer means y. Groups of size 0 are ignored, even if nan.

        Parameters
        ----------
        sample_weight
            Each group's size. By default it is the number of its `members`, or else 1.
        sampling_weight
            How many people of the population each member of a group stands for: one over their
            chance of being included. Only the ratios matter. It makes the intervals robust.
        members
            For "binomial" and "poisson": a table of features for each group, with a row per person.
        member_weights
            A list for each table of `members`, if the groups' means are weighted ones.
        added_variance
            The variance of any noise that was added to each mean, as for privacy.
        """
        self._check_parameters()
        if sample_weight is None and members is not None:
            sample_weight = [np.shape(table)[0] for table in members]
        X, y, counts, kept = self._validate(X, y, sample_weight)
        sampling = _per_group("sampling_weight", sampling_weight, kept)
        added = _per_group("added_variance", added_variance, kept)
        if sampling is not None and not sampling.all():
            raise InputError("sampling_weight must be above zero for every group with people in it")
        choices = Choices(**{field.name: getattr(self, field.name) for field in fields(Choices)})
        if self.family == "gaussian":
            fit = LinearFit(choices, X, y, self._effective(counts, added), sampling)
        else:
            groups = self._groups(X, y, counts, added, members, kept)
            if member_weights is not None:
                lists = [member_weights[group] for group in np.flatnonzero(kept).tolist()]
                groups = groups.weighted_by(amounts("member_weights", np.concatenate(lists)))
            fit = fit_family(FAMILIES[self.family], choices, groups, sampling)
        fit.warn_of_no_answer()
        self._fit = fit
        self.coef_, self.intercept_, self.support_ = fit.coef, fit.intercept, fit.support
        self.noise_sd_, self.xi_, self.xi_widened_ = fit.noise_sd, fit.xi, fit.xi_widened
        self.standardized_ = fit.problem.standardized
        self.residual_ = float(np.linalg.norm(y - self._expected(X)))
        return self

    def predict(self, X: Any) -> Floats:
        """The answer expected of a person with these features: a chance or a mean count too."""
        return self._expected(self._checked_features(X))

    def _expected(self, X: Floats) -> Floats:
        linear: Floats = X @ self.coef_ + self.intercept_
        return linear if self.family == "gaussian" else FAMILIES[self.family].mean(linear)

    @property
    def identified_(self) -> Mask:
        return self._fit.least_squares.identified[:-1]

    def sample(self) -> Floats:
        """Draws of β from the spike-and-slab posterior, one per row."""
        self._require_fit()
        return self._fit.draws

    def intervals(self, level: float = 0.95, *, intercept: bool = False) -> "pd.DataFrame":
        """Each coefficient with an interval and, if the method is sparse, its chance of an effect.

        Where the data determine a coefficient, its interval is that of weighted least squares.
        Elsewhere it is a credible interval: Gaussian for "ridge", and spike-and-slab for the sparse
        methods. "ridge" with a `prior_cov` always uses that prior. An ℓ1 estimate is shrunk and may
        fall outside its interval. Intervals that cannot be trusted come with a warning, and they
        are null if the noise is unknown. `intercept` adds a last row for the intercept, if fitted.
        """
        import pandas as pd

        self._require_fit()
        if not 0 < level < 1:
            raise InputError(f"level is a probability such as 0.95 (got {level})")
        low, high = intervals(self._fit, level, self.robust)
        nonzero = np.full(len(low), np.nan)
        if self.method not in ("ridge", "wls") and self._fit.noise_is != "unknown":
            nonzero[:-1] = (self.sample() != 0).mean(axis=0)
        names = getattr(self, "feature_names_in_", [f"x{j}" for j in range(len(self.coef_))])
        estimates = np.append(self.coef_, self.intercept_)
        columns = {"coefficient": estimates, "low": low, "high": high, "nonzero": nonzero}
        table = pd.DataFrame(columns, index=pd.Index([*names, INTERCEPT], name="feature"))
        return table if intercept and self.fit_intercept else table.iloc[:-1]

    def _checked_data(self, X: Any, y: Any) -> tuple[Floats, Floats]:
        if hasattr(X, "columns"):
            self.feature_names_in_ = np.asarray(X.columns, dtype=object)
        return self._checked_features(X), finite_array("y", y, 1)

    def _checked_features(self, X: Any) -> Floats:
        return finite_array("X", X, 2)

    def _require_fit(self) -> None:
        """Our own code always fits first."""

    def _check_parameters(self) -> None:
        if self.method not in METHODS:
            raise InputError(f"unknown method {self.method!r}. {suggest(self.method, METHODS)}")
        if self.family not in (families := ("gaussian", *FAMILIES)):
            raise InputError(f"unknown family {self.family!r}. {suggest(self.family, families)}")
        if self.family != "gaussian" and self.bin_width:
            raise InputError(f"the {self.family} family needs exact means, not histograms")
        for name in ("standardize", "robust"):
            if getattr(self, name) not in (True, False, "auto"):
                raise InputError(f"{name} is True, False or 'auto' (got {getattr(self, name)!r})")
        if not isinstance(self.draws, int | np.integer) or self.draws < 10:
            raise InputError(f"draws must be a whole number, 10 or more (got {self.draws!r})")
        for name in ("xi", "noise_sd", "bin_width"):
            if getattr(self, name) is not None:
                amounts(name, getattr(self, name), 0)

    def _validate(
        self, X: Any, y: Any, sizes: ArrayLike | None
    ) -> tuple[Floats, Floats, Floats, Mask]:
        """The groups that have people in them, and which those are."""
        counts = None if sizes is None else amounts("sample_weight", sizes)
        if counts is not None:
            X, y = X if hasattr(X, "iloc") else np.asarray(X), np.asarray(y)
            if not len(counts) == len(X) == len(y):
                raise InputError("X, y and sample_weight must each have one row per group")
            if not counts.any():
                raise InputError("every sample_weight is zero; give at least one non-empty group")
            X, y = X[counts > 0], y[counts > 0]
        X, y = self._checked_data(X, y)
        counts = np.ones(len(X)) if counts is None else counts
        return X, y.astype(np.float64), counts[counts > 0], counts > 0

    def _effective(self, counts: Floats, added: Floats | None) -> Floats:
        """How many answers, with no added noise, would be as precise as each mean."""
        if added is None or not added.any():
            return counts
        if not self.noise_sd:
            raise InputError("added_variance needs a noise_sd above zero to be weighed against")
        return counts / (1 + counts * added / self.noise_sd**2)

    def _groups(
        self,
        X: Floats,
        y: Floats,
        counts: Floats,
        added: Floats | None,
        members: Sequence[ArrayLike] | None,
        kept: Mask,
    ) -> Groups:
        added, highest = np.zeros(len(y)) if added is None else added, FAMILIES[self.family].highest
        if (outside := ((y < 0) | (y > highest)) & (added == 0)).any():
            meant = "the share of yes answers, from 0 to 1" if highest == 1 else "a mean count"
            raise InputError(f"y has the value {y[outside][0]:g}; give each group {meant}")
        if members is None:
            if (counts > 1).any():
                warn(
                    "with only the groups' mean features, this model is an approximation that "
                    "shrinks effects; give each person's features as members (--members)"
                )
            return Groups(y, counts, added, X, np.arange(len(X)))
        if len(members) != len(kept):
            raise InputError(f"members needs a table for each of the {len(kept)} groups")
        tables = [
            finite_array(f"members[{g}]", members[g], 2) for g in np.flatnonzero(kept).tolist()
        ]
        if not all(len(table) and table.shape[1] == X.shape[1] for table in tables):
            raise InputError(f"each table of members needs rows, and the {X.shape[1]} columns of X")
        group_of = np.repeat(np.arange(len(tables)), [len(table) for table in tables])
        return Groups(y, counts, added, np.concatenate(tables), group_of)


def _per_group(name: str, numbers: ArrayLike | None, kept: Mask) -> Floats | None:
    if numbers is None:
        return None
    if np.shape(numbers) != kept.shape:
        raise InputError(f"{name} needs one number for each of the {len(kept)} groups")
    return amounts(name, np.asarray(numbers)[kept])
