"""All that the experimenter knows, and its estimate of β."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic import Field
from sklearn.linear_model import LogisticRegression

from market_sim.core.numeric import Floats, Indices, Mask, covariance_root
from market_sim.core.settings import Settings
from market_sim.market.aggregator import Aggregation, Batches
from market_sim.population import Public
from market_sim.recovery import AggregateRegressor
from market_sim.value import InformationGain

_DRAWS = 400


class Beliefs(Settings):
    """The buyer's money and assumptions."""

    budget: float = Field(ge=0, description="Money per round. What is left does not carry over.")
    noise_sd: float | None = Field(
        None, gt=0, description="The noise assumed; default the population's own."
    )
    prior_cov: Any = Field(
        None,
        description="Prior of β: a variance, one per feature, or a matrix. See the model page.",
    )


class Recovery(Settings):
    """How β is estimated from the releases."""

    method: Literal["bayes", "l1", "reweighted", "ridge", "logistic", "none"] = Field(
        "bayes", description="`logistic` is for 0/1 answers released as rows."
    )
    xi: float | None = Field(None, ge=0, description="ξ; default from the noise, counts and bins.")


class Estimate(NamedTuple):
    coef: Floats
    intercept: float
    support: Mask


@dataclass(frozen=True, eq=False)
class Knowledge:
    """Public features, purchases and releases. No cost, bid, unreleased answer or true β."""

    public: Public
    beliefs: Beliefs
    aggregation: Aggregation
    recovery: Recovery
    seed: int
    bought: Indices
    pending: Indices
    """Bought, but not yet released."""
    released: Batches

    @property
    def noise_sd(self) -> float:
        """For valuing data. Noise-free answers would have infinite value, so 0 counts as 1."""
        return self.beliefs.noise_sd or self.public.noise_sd or 1.0

    @property
    def prior_cov(self) -> Any:
        given = self.beliefs.prior_cov
        return self.public.prior_variance if given is None else given

    @property
    def min_group_size(self) -> int:
        return self.aggregation.batch_size

    def information(self, rows: Floats) -> InformationGain:
        return InformationGain(rows, self.noise_sd, self.prior_cov)

    @cached_property
    def estimate(self) -> Estimate | None:
        """None until there is something to estimate from."""
        if self.recovery.method == "none" or not len(self.released.sizes):
            return None
        if self.recovery.method == "logistic":
            return self._fit_logistic()
        model = self._regression
        return Estimate(model.coef_, model.intercept_, model.support_)

    def doubt(self) -> Floats:
        """The covariance of β's sparse posterior, kept open a little to what no draw tried."""
        draws = self._regression.sample()
        covariance = np.atleast_2d(np.cov(draws.T))
        floor = 0.05 * (covariance.trace() or 1.0) / len(covariance)
        return np.asarray(covariance + floor * np.eye(len(covariance)))

    @cached_property
    def _regression(self) -> AggregateRegressor:
        method, rules, released = self.recovery.method, self.aggregation, self.released
        model = AggregateRegressor(
            "bayes" if method in ("none", "logistic") else method,
            self.recovery.xi,
            noise_sd=self.beliefs.noise_sd or self.public.noise_sd,
            bin_width=rules.bin_width if rules.release == "histogram" else 0.0,
            prior_cov=self.prior_cov,
            fit_intercept=self.public.has_intercept,
            standardize=False if self.public.comparable_scales else "auto",
            draws=_DRAWS,
            random_state=self.seed,
        )
        return model.fit(released.features, released.answers, released.sizes)

    def _fit_logistic(self) -> Estimate | None:
        """The most probable coefficients under the prior, once both labels have been seen."""
        if not np.ptp(self.released.answers):
            return None
        root = covariance_root(self.prior_cov, self.public.features.shape[1])
        root = np.diag(root) if root.ndim == 1 else root
        model = LogisticRegression(fit_intercept=self.public.has_intercept, max_iter=2_000)
        model.fit(self.released.features @ root, self.released.answers)
        coef = root @ model.coef_[0]
        return Estimate(coef, float(np.ravel(model.intercept_)[0]), coef != 0)
