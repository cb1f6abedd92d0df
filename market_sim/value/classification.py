"""What yes/no labels teach about a classifier."""

import numpy as np
import scipy
from numpy.typing import ArrayLike

from market_sim.core.errors import InputError
from market_sim.core.limits import check_table_size
from market_sim.core.numeric import amounts, finite_array
from market_sim.value.gaussian import InformationGain
from market_sim.value.hypotheses import HypothesisInformation


class ClassifierInformation(HypothesisInformation):
    """Exact information about which linear classifier is true, with labels flipped at random.

    Parameters
    ----------
    X
        The features, with a row for each user.
    classifiers
        A table with a row of weights for each, or a number of them to sample.
    flip
        The chance that a user gives a wrong answer.
    prior
        A weight for each hypothesis. By default they are equal.
    seed
        For that sample.
    """

    def __init__(
        self,
        X: ArrayLike,
        classifiers: ArrayLike = 64,
        flip: float = 0.1,
        prior: ArrayLike | None = None,
        seed: int = 0,
    ) -> None:
        features = finite_array("X", X, 2)
        if isinstance(classifiers, int):
            check_table_size(len(features), int(amounts("classifiers", classifiers, 0)))
            shape = (classifiers, features.shape[1])
            classifiers = np.random.default_rng(seed).standard_normal(shape)
        weights = finite_array("classifiers", classifiers, 2)
        if weights.shape[1] != features.shape[1]:
            raise InputError(f"each classifier needs {features.shape[1]} weights, one per feature")
        super().__init__(weights @ features.T > 0, prior, flip)


class LogisticInformation(InformationGain):
    """The information in yes/no answers about a logistic model, by Laplace's approximation.

    Parameters
    ----------
    X
        The features, with a row for each user.
    coef, intercept
        The estimate at which to approximate. By default it is zero.
    prior_cov
        The prior of β: one variance, a variance for each feature, or a covariance matrix.
    added_variance
        That of any noise which is put on each answer, as for privacy.
    """

    def __init__(
        self,
        X: ArrayLike,
        coef: ArrayLike | None = None,
        prior_cov: ArrayLike = 1.0,
        intercept: float = 0.0,
        added_variance: float = 0.0,
    ) -> None:
        features = finite_array("X", X, 2)
        weights = np.zeros(features.shape[1]) if coef is None else finite_array("coef", coef, 1)
        if len(weights) != features.shape[1]:
            raise InputError(f"coef needs {features.shape[1]} weights, one per feature")
        logits = features @ weights + intercept
        variances = scipy.special.expit(logits) * scipy.special.expit(-logits)
        spread = np.sqrt(variances)
        if amounts("added_variance", added_variance, 0):
            spread = variances / np.sqrt(variances + added_variance)
        super().__init__(features * spread[:, None], 1.0, prior_cov)
