"""The experiments of Bhowmik, Ghosh and Koyejo (ICML 2016), each as a tidy table."""

from collections.abc import Sequence
from itertools import product

import numpy as np
import pandas as pd

from market_sim.core.errors import InputError
from market_sim.core.limits import check_count, check_table_size
from market_sim.core.numeric import Floats, amounts
from market_sim.core.statistics import mean_intervals, proportion_interval
from market_sim.recovery.l1 import minimise_l1
from market_sim.recovery.restricted_isometry import isometry
from market_sim.recovery.truth import (
    random_means,
    relative_error,
    sparse_coefficients,
    support_errors,
)

__all__ = ["isometry_by_group_size", "phase_diagram", "recovery_by_group_size"]

SUCCESS = 0.05
"""Recovery succeeds when the relative error is below this, and the signed support is right."""
ZERO = 0.05
"""An estimate counts as zero below this. The true non-zeros have sizes from 1 to 2."""


def is_recovered(estimate: Floats, beta: Floats) -> bool:
    """The paper's criterion: both magnitude and signed support."""
    kept = np.where(np.abs(estimate) < ZERO, 0.0, estimate)
    return relative_error(estimate, beta) < SUCCESS and not support_errors(kept, beta)


def _recovers(M: Floats, beta: Floats, noise_sd: float, rng: np.random.Generator) -> bool:
    v = M @ beta + noise_sd * rng.standard_normal(len(M))
    return is_recovered(minimise_l1(M, v, noise_sd * np.sqrt(len(M))).coef, beta)


def _check(
    sizes: Sequence[int],
    groups: Sequence[int],
    features: int,
    nonzeros: Sequence[int],
    trials: int,
    seed: int,
) -> None:
    check_count("features", features, 1)
    check_count("trials", trials, 1)
    check_count("seed", seed, 0)
    for name, counts in {"sizes": sizes, "groups": groups, "nonzeros": nonzeros}.items():
        for count in counts if len(counts) else [None]:
            check_count(name, count, 1)
    check_table_size(max(groups), features)
    if max(nonzeros) > features:
        raise InputError(f"nonzeros ({max(nonzeros)}) exceeds features ({features}); lower it")


def _chances(trials: pd.DataFrame) -> pd.DataFrame:
    keys = list(trials.columns.drop("recovered"))
    table = trials.groupby(keys, sort=False)["recovered"].agg(["sum", "count"])
    low, high = zip(*map(proportion_interval, table["sum"], table["count"]), strict=True)
    table = table.assign(probability=table["sum"] / table["count"], low=low, high=high)
    return table.drop(columns="sum").rename(columns={"count": "trials"}).reset_index()


def recovery_by_group_size(
    sizes: Sequence[int] = (1, 3, 10, 30, 100, 300, 1000),
    groups: int = 45,
    features: int = 150,
    nonzeros: int = 10,
    noise_sd: float = 1.0,
    trials: int = 100,
    seed: int = 0,
) -> pd.DataFrame:
    """The paper's Figure 1: the chance of recovery from true, sample and noisy sample means.

    Parameters
    ----------
    sizes
        The numbers of people in a group to try.
    groups, features, nonzeros
        The numbers of groups, of features and of non-zero coefficients.
    noise_sd
        The noise in one answer, for the noisy sample means.
    trials, seed
        How many random problems to draw, and from which seed.

    Returns
    -------
    DataFrame
        The `probability` of recovery with its interval, by `ensemble`, `means` and `group_size`.
    """
    _check(sizes, [groups], features, [nonzeros], trials, seed)
    amounts("noise_sd", noise_sd, 0)
    rng = np.random.default_rng(seed)
    rows = []
    for ensemble, _ in product(("gaussian", "sign"), range(trials)):
        true_means = random_means(ensemble, groups, features, rng)
        beta = sparse_coefficients(features, nonzeros, rng)
        from_truth = _recovers(true_means, beta, 0, rng)
        for size in sizes:
            # The mean of n people with unit Gaussian scatter, drawn directly.
            M = true_means + rng.standard_normal(true_means.shape) / np.sqrt(size)
            rows += [
                (ensemble, "true", size, from_truth),
                (ensemble, "sample", size, _recovers(M, beta, 0, rng)),
                (ensemble, "noisy sample", size, _recovers(M, beta, noise_sd / np.sqrt(size), rng)),
            ]
    return _chances(pd.DataFrame(rows, columns=["ensemble", "means", "group_size", "recovered"]))


def isometry_by_group_size(
    sizes: Sequence[int] = (1, 3, 10, 30, 100, 300, 1000),
    groups: int = 400,
    features: int = 12,
    nonzeros: int = 2,
    trials: int = 20,
    seed: int = 0,
) -> pd.DataFrame:
    """The exact δ_2s of the true means, and of the means of samples from each group.

    The theorems assume that the true means' δ is small, and need groups large enough for the
    samples' to be small too.

    Parameters
    ----------
    sizes
        The numbers of people in a group to try.
    groups, features, nonzeros
        The numbers of groups, of features and of non-zero coefficients.
    trials, seed
        How many random problems to draw, and from which seed.

    Returns
    -------
    DataFrame
        The `mean` of δ with its interval, by `means` and `group_size`.
    """
    _check(sizes, [groups], features, [nonzeros], trials, seed)
    rng = np.random.default_rng(seed)
    rows = []
    for _ in range(trials):
        true_means = random_means("gaussian", groups, features, rng)
        scatter = rng.standard_normal(true_means.shape)
        limit = isometry(true_means, nonzeros).delta
        for size in sizes:
            delta = isometry(true_means + scatter / np.sqrt(size), nonzeros).delta
            rows += [("true means", size, limit), ("sample means", size, delta)]
    keys = ["means", "group_size"]
    return mean_intervals(pd.DataFrame(rows, columns=[*keys, "delta"]), keys, "delta")


def phase_diagram(
    groups: Sequence[int] = tuple(range(5, 81, 5)),
    nonzeros: Sequence[int] = tuple(range(2, 31, 2)),
    features: int = 150,
    trials: int = 20,
    seed: int = 0,
) -> pd.DataFrame:
    """The chance of recovery from exact Gaussian means, by number of groups and of non-zeros.

    Parameters
    ----------
    groups, nonzeros
        The numbers of groups and of non-zero coefficients to try.
    features
        The number of features.
    trials, seed
        How many random problems to draw, and from which seed.

    Returns
    -------
    DataFrame
        The `probability` of recovery with its interval, by `groups` and `nonzeros`.
    """
    _check([1], groups, features, nonzeros, trials, seed)
    rng = np.random.default_rng(seed)
    rows = []
    for k, s, _ in product(groups, nonzeros, range(trials)):
        M = random_means("gaussian", k, features, rng)
        beta = sparse_coefficients(features, s, rng)
        rows.append((k, s, _recovers(M, beta, 0, rng)))
    return _chances(pd.DataFrame(rows, columns=["groups", "nonzeros", "recovered"]))
