"""Whether the recovery theorems cover a given matrix of means."""

from dataclasses import dataclass
from itertools import combinations
from math import comb

import numpy as np
from numpy.typing import ArrayLike

from market_sim.core.errors import InputError
from market_sim.core.numeric import finite_array
from market_sim.recovery.l1 import column_norms

EXACT_RECOVERY = 3 / (4 + np.sqrt(6))
STABLE_RECOVERY = np.sqrt(2) - 1


@dataclass(frozen=True)
class Isometry:
    """A table of means' restricted isometry constant δ_2s. Printing it says what the theory covers.

    Attributes
    ----------
    sparsity
        s, the number of non-zero coefficients.
    delta, best_delta
        δ_2s of M/√k, and of the multiple of M that makes it smallest.
    exact
        If false, both are only lower bounds.
    coherence
        The largest correlation between two columns.
    """

    sparsity: int
    delta: float
    best_delta: float
    exact: bool
    coherence: float

    def covers(self, threshold: float) -> bool | None:
        """Is δ_2s below the threshold? None when sampling cannot say."""
        if self.best_delta >= threshold:
            return False
        return True if self.exact else None

    def __str__(self) -> str:
        verdicts = {True: "is guaranteed", False: "is not guaranteed", None: "is undecided"}
        sign, how = ("=", "exact") if self.exact else ("≥", "lower bounds from sampled columns")
        return (
            f"δ_{2 * self.sparsity} {sign} {self.delta:.3f}, or {self.best_delta:.3f} at the best "
            f"scale ({how}); coherence {self.coherence:.3f}.\n"
            f"With {self.sparsity} non-zeros, exact recovery (δ < {EXACT_RECOVERY:.3f}) "
            f"{verdicts[self.covers(EXACT_RECOVERY)]}, and error of order ξ "
            f"(δ < {STABLE_RECOVERY:.3f}) {verdicts[self.covers(STABLE_RECOVERY)]}.\n"
            "The conditions are sufficient, not necessary: recovery often works without them. "
            "This is δ of the means given, which for small groups can be far from the true means'."
        )


def isometry(M: ArrayLike, sparsity: int, subsets: int = 50_000, seed: int = 0) -> Isometry:
    """Check whether the theory of sparse recovery covers a table of group means.

    Parameters
    ----------
    M
        The groups' mean features, with a row for each group.
    sparsity
        The number of non-zero coefficients to allow for.
    subsets
        If there are more sets of columns than this, only a sample is tried.
    seed
        For that sample.

    Returns
    -------
    Isometry
        The constant, and whether it is exact.
    """
    means = finite_array("M", M, 2)
    if sparsity < 1 or not means.any():
        raise InputError("isometry needs a sparsity of 1 or more and means that are not all zero")
    columns = means.shape[1]
    size = min(2 * sparsity, columns)
    gram = means.T @ means / len(means)
    exact = comb(columns, size) <= subsets
    if exact:
        sets = np.array(list(combinations(range(columns), size)))
    else:
        rng = np.random.default_rng(seed)
        count = min(subsets, max(20, 5_000_000 // size**3))
        sets = np.array([rng.choice(columns, size, replace=False) for _ in range(count)])
    low, high = np.inf, 0.0
    for block in np.array_split(sets, min(len(sets), 1 + len(sets) * size**2 // 2_000_000)):
        eigenvalues = np.linalg.eigvalsh(gram[block[:, :, None], block[:, None, :]])
        low, high = min(low, max(0.0, eigenvalues.min())), max(high, eigenvalues.max())
    unit = means / column_norms(means)
    return Isometry(
        sparsity=sparsity,
        delta=float(max(1 - low, high - 1)),
        best_delta=float((high - low) / (high + low)) if high else 1.0,
        exact=exact,
        coherence=float(np.abs(np.triu(unit.T @ unit, 1)).max()),
    )
