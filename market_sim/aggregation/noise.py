"""Laplace noise on the batches' totals: seeded in a simulation, and from OpenDP for real people."""

from collections.abc import Callable
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np

from market_sim.core.errors import InputError
from market_sim.core.numeric import Floats

_USUAL_EPSILON = 2.0
YES_NO = (0.0, 1.0)


def protection(epsilon: Any, clip: Any, is_yes_no: bool) -> dict[str, Any]:
    """The keys of `[aggregation]` that protect real answers, in a study and in a plan for one.

    Answers get noise whenever their range is known, unless `epsilon` is infinite.
    """
    clip = clip or (YES_NO if is_yes_no else None)
    if clip and epsilon is None:
        epsilon = _USUAL_EPSILON
    if epsilon in (None, np.inf):
        return {"clip": clip, "epsilon": None}
    return {"clip": clip, "epsilon": epsilon, "whole_noise": is_yes_no}


class Laplace(NamedTuple):
    """Noise whose density falls as exp(−|x| ÷ `scale`), on all numbers or on the whole ones."""

    scale: float
    is_whole: bool

    @property
    def variance(self) -> float:
        if self.is_whole:
            return float(2 * np.exp(-1 / self.scale) / np.expm1(-1 / self.scale) ** 2)
        return 2 * self.scale**2


Source = Callable[[Floats, Laplace], Floats]
"""Gives the totals with the noise added."""


def seeded(rng: np.random.Generator, totals: Floats, law: Laplace) -> Floats:
    if not law.is_whole:
        return rng.laplace(totals, law.scale)
    up, down = rng.geometric(-np.expm1(-1 / law.scale), (2, len(totals)))
    return np.asarray(totals + up - down)


def require_opendp() -> None:
    if not find_spec("opendp"):
        raise InputError(
            "these answers need privacy noise, which OpenDP draws; in the project, "
            'pip install ".[privacy]". To go without noise, give epsilon = inf (--epsilon inf)'
        )


def secure(totals: Floats, law: Laplace) -> Floats:
    """It has no seed, and its rounding gives nothing away."""
    require_opendp()
    from opendp import domains, measurements, metrics, mod

    mod.enable_features("contrib")
    each = domains.atom_domain(T="i64") if law.is_whole else domains.atom_domain(T="f64", nan=False)
    distance = metrics.l1_distance(T="i64" if law.is_whole else "f64")
    add = measurements.make_laplace(domains.vector_domain(each), distance, scale=law.scale)
    exact = np.rint(totals).astype(np.int64) if law.is_whole else totals
    return np.array(add(exact.tolist()), dtype=np.float64)
