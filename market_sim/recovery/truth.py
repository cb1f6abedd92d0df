"""Made-up truths for sparse recovery, and how close an estimate comes to one."""

import numpy as np

from market_sim.core.numeric import Floats


def random_means(kind: str, groups: int, features: int, rng: np.random.Generator) -> Floats:
    """Entries that are standard normal ("gaussian"), ±1 ("sign") or all 0 ("zero")."""
    normal = rng.standard_normal((groups, features))
    return {"gaussian": normal, "sign": np.sign(normal), "zero": np.zeros_like(normal)}[kind]


def sparse_coefficients(features: int, nonzeros: int, rng: np.random.Generator) -> Floats:
    """Non-zeros of size 1 to 2, with random signs and places."""
    beta = np.zeros(features)
    sizes = rng.uniform(1, 2, nonzeros) * rng.choice([-1, 1], nonzeros)
    beta[rng.choice(features, nonzeros, replace=False)] = sizes
    return beta


def relative_error(estimate: Floats, truth: Floats) -> float:
    """‖β̂ − β‖/‖β‖, or nan when β is zero."""
    size = np.linalg.norm(truth)
    return float(np.linalg.norm(estimate - truth) / size) if size else np.nan


def support_errors(estimate: Floats, truth: Floats) -> int:
    """Coefficients whose sign (−, 0 or +) is wrong."""
    return int((np.sign(estimate) != np.sign(truth)).sum())
