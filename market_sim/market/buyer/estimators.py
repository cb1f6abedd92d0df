"""The ways in which the buyer can estimate β from what has been released."""

from abc import abstractmethod
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from market_sim.core.choice import Choice
from market_sim.core.errors import InputError, blamed_on, checked_reply
from market_sim.core.numeric import Floats, Mask, finite_array
from market_sim.core.registry import Component, Registry
from market_sim.market.aggregator import Aggregation
from market_sim.market.buyer.evidence import Evidence
from market_sim.population import RealTable, Synthetic


class Estimate(NamedTuple):
    """An estimate of the model.

    Parameters
    ----------
    coef
        β̂, with an entry for each feature.
    intercept
        The constant term, or 0 if none was fitted.
    support
        Which coefficients are taken to be non-zero.
    """

    coef: Floats
    intercept: float
    support: Mask


class Estimator(Component):
    """Turns released batches into coefficients. To add one, subclass it and write `fit`.

    Parameters
    ----------
    **keys
        A subclass's annotated fields. They become keys of `[recovery]` in a scenario.
    """

    family: ClassVar[str] = "gaussian"
    """The kind of model: "gaussian", "binomial" or "poisson". It is scored against the like."""

    @abstractmethod
    def fit(self, evidence: Evidence) -> Estimate | ArrayLike | None:
        """An `Estimate`, or just coefficients, or None if there is too little to go on."""

    def predict(self, estimate: Estimate, features: Floats) -> Floats:
        """The answers expected of people with these features."""
        return features @ estimate.coef + estimate.intercept

    def check(self, population: Synthetic | RealTable, aggregation: Aggregation) -> None:
        """Raise InputError if it cannot work with such answers, released in that way."""

    def estimate(self, evidence: Evidence) -> Estimate | None:
        """`fit`, with its answer checked for sense."""
        name, size = f"the estimator {self.kind!r}", evidence.public.features.shape[1]
        with blamed_on(name):
            fitted = self.fit(evidence)
        if fitted is None:
            return None
        with checked_reply(name):
            coef, intercept, support = fitted if isinstance(fitted, Estimate) else (fitted, 0, None)
            coef = finite_array("coef", coef, 1)
            support = coef != 0 if support is None else np.asarray(support, dtype=bool)
            if not coef.shape == support.shape == (size,):
                raise InputError(f"give one coefficient for each of the {size} features")
            return Estimate(coef, float(finite_array("intercept", intercept, 0)), support)

    def predictions(self, estimate: Estimate, features: Floats) -> Floats:
        """`predict`, with its answer checked for sense."""
        name = f"the estimator {self.kind!r}"
        with blamed_on(name):
            predicted = self.predict(estimate, features)
        with checked_reply(name):
            return finite_array("predictions", predicted, 1).reshape(len(features))


class _FunctionEstimator(Estimator):
    def fit(self, evidence: Evidence) -> Any:
        return type(self).origin(evidence)


ESTIMATORS: Registry[Estimator] = Registry(
    "estimator",
    "market_sim.estimators",
    Estimator,  # type: ignore[type-abstract]
    _FunctionEstimator,
)
"""The known estimators. Decorate a class with its `register` to use that class's `kind` by name."""


class _Regression(Estimator):
    method: ClassVar[str]

    def fit(self, evidence: Evidence) -> Estimate | None:
        model = evidence.regression(self.method)
        return Estimate(model.coef_, model.intercept_, model.support_)


@ESTIMATORS.register
class Bayes(_Regression):
    """The posterior mean under a sparse, spike-and-slab prior."""

    kind = method = "bayes"


@ESTIMATORS.register
class L1(_Regression):
    """The coefficients of least ℓ1 norm that fit the means to within ξ."""

    kind = method = "l1"


@ESTIMATORS.register
class Reweighted(_Regression):
    """ℓ1 on rows weighted by batch size, reweighted twice, and refitted on its support."""

    kind = method = "reweighted"


@ESTIMATORS.register
class Ridge(_Regression):
    """The posterior mean under the experimenter's Gaussian prior."""

    kind = method = "ridge"


@ESTIMATORS.register
class WeightedLeastSquares(_Regression):
    """Least squares weighted by precision. It has no estimate until it has a batch per unknown."""

    kind = method = "wls"

    def fit(self, evidence: Evidence) -> Estimate | None:
        batches, varying = evidence.batches, np.ptp(evidence.public.features, axis=0) > 0
        is_determined = len(batches.sizes) >= varying.sum() + evidence.intercept
        return super().fit(evidence) if is_determined else None


@ESTIMATORS.register
class NoEstimate(Estimator):
    """Estimate nothing, which saves time in a study of the auction alone."""

    kind = "none"

    def fit(self, evidence: Evidence) -> None:
        return None


class Recovery(Choice):
    """How β is estimated from the releases."""

    registry = ESTIMATORS
    chosen_by = "method"

    method: Any = Field(
        "bayes",
        description="An estimator below, or your own. For 0/1 answers the default is `logistic`.",
    )
    xi: float | None = Field(None, ge=0, description="ξ; default from the noise, counts and bins.")
    intercept: bool | None = Field(
        None, description="Fit an intercept. By default a table has one, and made-up people do not."
    )
