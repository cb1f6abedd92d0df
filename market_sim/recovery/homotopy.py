"""min ‖β‖₁ subject to ‖Mβ − v‖ ≤ ξ, by following the lasso path."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy

from market_sim.core.numeric import Floats
from market_sim.core.threads import one_thread


def follow_lasso_path(M: Floats, v: Floats, xi: float) -> Floats | None:
    """The solution, or None unless a duality gap proves it optimal. Expects ‖v‖ = 1 > ξ."""
    solve = scipy.linalg.lapack.dposv  # loads SciPy's BLAS, so that the limit covers it
    with one_thread():  # its threads and NumPy's otherwise wait on each other at every step
        return _follow(M, v, xi, solve)


def _follow(M: Floats, v: Floats, xi: float, solve: Callable[..., Any]) -> Floats | None:
    rows, columns = M.shape
    correlations = v @ M
    active = [int(np.abs(correlations).argmax())]
    penalty = first_penalty = abs(correlations[active[0]])
    signs = [np.sign(correlations[active[0]])]
    beta, residual = np.zeros(columns), v.copy()
    for _ in range(10 * min(rows, columns) + 20):
        chosen = M[:, active]
        _, direction, failed = solve(chosen.T @ chosen, np.array(signs))
        if failed or not penalty:
            return None
        motion = chosen @ direction
        slopes = motion @ M
        with np.errstate(divide="ignore", invalid="ignore"):
            # A column that moves in step with the active ones, such as a duplicate, never enters.
            rising = np.where(slopes < 1 - 1e-9, (penalty - correlations) / (1 - slopes), np.inf)
            falling = np.where(slopes > 1e-9 - 1, (penalty + correlations) / (1 + slopes), np.inf)
            leaving = np.where(direction * signs < 0, -beta[active] / direction, np.inf)
        entering = np.minimum(rising, falling)
        entering[active] = np.inf
        newcomer, leaver = int(entering.argmin()), int(leaving.argmin())
        step = max(0.0, min(entering[newcomer], leaving[leaver]))

        # Along this stretch the residual is `rest` plus the falling penalty times `motion`.
        rest = residual - penalty * motion
        last_penalty = np.sqrt(max(0.0, xi**2 - rest @ rest) / (motion @ motion))
        if penalty - step <= last_penalty + 1e-12 * first_penalty:
            beta[active] += (penalty - last_penalty) * direction
            beta[np.abs(beta) < 1e-12 * np.abs(beta).max()] = 0
            dual = motion + rest / last_penalty if last_penalty and xi > 1e-9 else motion
            return beta if _is_optimal(M, v, xi, beta, dual) else None

        beta[active] += step * direction
        residual -= step * motion
        correlations -= step * slopes
        penalty -= step
        if leaving[leaver] <= entering[newcomer]:
            beta[active.pop(leaver)] = 0
            signs.pop(leaver)
        else:
            active.append(newcomer)
            signs.append(np.sign(correlations[newcomer]))
    return None


def is_feasible(M: Floats, v: Floats, xi: float, beta: Floats) -> bool:
    return bool(np.linalg.norm(M @ beta - v) <= xi + 1e-9)


def _is_optimal(M: Floats, v: Floats, xi: float, beta: Floats, dual: Floats) -> bool:
    """Any y with ‖Mᵀy‖∞ ≤ 1 shows that no solution has a norm below yᵀv − ξ‖y‖."""
    bound = (dual @ v - xi * np.linalg.norm(dual)) / np.abs(dual @ M).max()
    return is_feasible(M, v, xi, beta) and bool(bound >= np.abs(beta).sum() * (1 - 1e-7))
