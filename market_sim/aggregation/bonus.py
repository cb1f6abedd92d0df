"""A peer-prediction bonus for answers, after Cummings, Ioannidis and Ligett.

p is the prediction of a winner's answer from the other winners' answers, clipped to ±L about the
centre of the range. q is what that winner should expect p to be, given the answer that they gave.
The bonus is b·(1 − (p − q)²/(2L)²), so an answer is best when q is the true expectation.
"""

from typing import NamedTuple

import numpy as np
import scipy

from market_sim.aggregation.design import Assumptions
from market_sim.core.numeric import Floats
from market_sim.value.gaussian_basket import factorise
from market_sim.value.linear_model import LinearModel

_NODES, _MASSES = np.polynomial.hermite_e.hermegauss(41)


class Prospects(NamedTuple):
    """The bonus that each seller expects from each way of answering, if many others are honest."""

    careful: Floats
    random: Floats
    same: Floats


class PeerBonus:
    """Pays each winner up to `most`, by how well their answer fits the other winners'."""

    def __init__(
        self, most: float, limits: tuple[float, float], everyone: Floats, assumed: Assumptions
    ) -> None:
        self._most, self._assumed = most, assumed
        self._centre = (limits[0] + limits[1]) / 2
        self._reach = (limits[1] - limits[0]) / 2 / assumed.noise_sd  # L, in units of the noise
        self._origin = everyone.mean(axis=0) if assumed.intercept else 0.0
        self._model = LinearModel(everyone, assumed.noise_sd, assumed.prior_cov, intercept=False)

    def _rows(self, features: Floats) -> Floats:
        """An intercept's prior is the centre of the range, give or take L."""
        level = np.full(len(features), self._reach if self._assumed.intercept else 0.0)
        return np.column_stack([self._model.rows(features - self._origin), level])

    def pay(self, features: Floats, answers: Floats) -> Floats:
        z, y = self._rows(features), (answers - self._centre) / self._assumed.noise_sd
        whitened = z @ factorise(z)[0].T
        room, signal = (1 - (whitened**2).sum(axis=1)).clip(min=1e-15), (z**2).sum(axis=1)
        from_peers = y - (y - whitened @ (y @ whitened)) / room
        explained = (signal + 1 - 1 / room).clip(min=0)  # both Var p and Cov(p, y)
        slope = explained / (signal + 1)
        expected, _ = self._clipped(slope * y, explained * (1 - slope))
        return self._bonus((from_peers.clip(-self._reach, self._reach) - expected) ** 2)

    def prospects(self, features: Floats) -> Prospects:
        signal = (self._rows(features) ** 2).sum(axis=1)
        slope = signal / (signal + 1)

        def mean_square_of_q(answer_variance: Floats | float) -> Floats:
            means = np.outer(slope * np.sqrt(answer_variance), _NODES)
            expected, _ = self._clipped(means, (signal * (1 - slope))[:, None])
            return np.asarray(expected**2 @ _MASSES / _MASSES.sum())

        blind = self._clipped(0 * signal, signal)[1]
        return Prospects(
            self._bonus(blind - mean_square_of_q(signal + 1)),
            self._bonus(blind + mean_square_of_q(signal.sum() / max(1, len(signal)) + 1)),
            self._bonus(blind),
        )

    def _bonus(self, squared_miss: Floats) -> Floats:
        return np.asarray(self._most * (1 - squared_miss / (2 * self._reach) ** 2).clip(0, 1))

    def _clipped(self, mean: Floats, variance: Floats) -> tuple[Floats, Floats]:
        """The mean and the mean square of a normal variable that is clipped to ±L."""
        spread, reach = np.sqrt(variance.clip(min=1e-200)), self._reach
        low, high = (((end - mean) / spread).clip(-40, 40) for end in (-reach, reach))
        at_low, at_high = (np.exp(-(end**2) / 2) / np.sqrt(2 * np.pi) for end in (low, high))
        below, above = scipy.special.ndtr(low), scipy.special.ndtr(-high)
        inside = 1 - below - above
        first = mean * inside + spread * (at_low - at_high) + reach * (above - below)
        edges = spread * ((mean - reach) * at_low - (mean + reach) * at_high)
        return first, (mean**2 + variance) * inside + edges + reach**2 * (above + below)
