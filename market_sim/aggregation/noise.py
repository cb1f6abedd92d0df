"""Laplace noise on the batches' totals: seeded in a simulation, and from OpenDP for real people."""

from collections.abc import Callable
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np

from market_sim.core.errors import InputError
from market_sim.core.numeric import Floats


class Laplace(NamedTuple):
    """Noise whose density falls as exp(−|x| ÷ `scale`), on all numbers or on the whole ones."""

    scale: float
    is_whole: bool

    @property
    def variance(self) -> float:
        if self.is_whole:
            return float(2 * np.exp(-1 / self.scale) / np.expm1(-1 / self.scale) ** 2)
        return 2 * self.scale**2


def scales(variances: Floats, is_whole: bool) -> Floats:
    """The scales of the Laplace noises that have these variances."""
    if not is_whole:
        return np.sqrt(variances / 2)
    with np.errstate(divide="ignore"):
        return np.asarray(0.5 / np.arcsinh(1 / np.sqrt(2 * variances)))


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


def measurement(law: Laplace) -> Any:
    """OpenDP's measurement that adds this noise to each of some totals."""
    require_opendp()
    from opendp import domains, measurements, metrics, mod

    mod.enable_features("contrib")
    each = domains.atom_domain(T="i64") if law.is_whole else domains.atom_domain(T="f64", nan=False)
    distance = metrics.l1_distance(T="i64" if law.is_whole else "f64")
    return measurements.make_laplace(domains.vector_domain(each), distance, scale=law.scale)


def secure(totals: Floats, law: Laplace) -> Floats:
    """It has no seed, and its rounding gives nothing away."""
    exact = np.rint(totals).astype(np.int64) if law.is_whole else totals
    return np.array(measurement(law)(exact.tolist()), dtype=np.float64)
