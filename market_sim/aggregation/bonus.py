"""A peer-prediction bonus for answers, after Cummings, Ioannidis and Ligett.

p is what the other winners' answers predict for someone of typical size in the direction of a
winner's features, clipped to ±L. q is what that winner should expect p to be, given all that they
reported. The bonus is b·(3 + (2pq − q²)/L²)/4, which is best when q is the true expectation.

Scaling one's features cannot move p, so it only spoils q. A report that says nothing earns ¾·b.
"""

from typing import NamedTuple

import numpy as np
import scipy

from market_sim.aggregation.design import Assumptions
from market_sim.core.numeric import Floats, per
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
        self._most = most
        self._assumed = assumed
        self._centre = (limits[0] + limits[1]) / 2
        self._reach = (limits[1] - limits[0]) / 2 / assumed.noise_sd  # L, in units of the noise
        self._origin = everyone.mean(axis=0) if assumed.intercept else 0.0
        self._model = LinearModel(everyone, assumed.noise_sd, assumed.prior_cov, intercept=False)
        self._size = np.sqrt(_squares(self._rows(everyone)[:, :-1]).mean())

    def _rows(self, features: Floats) -> Floats:
        """An intercept's prior is the centre of the range, give or take L."""
        level = np.full(len(features), self._reach if self._assumed.intercept else 0.0)
        return np.column_stack([self._model.rows(features - self._origin), level])

    def _targets(self, rows: Floats) -> Floats:
        """The rows at which p predicts. They have no level, so all saying one thing is no use."""
        slopes = np.column_stack([rows[:, :-1], np.zeros(len(rows))])
        stretch = per(self._size, np.sqrt(_squares(slopes))).clip(max=1e300)
        return np.asarray(slopes * stretch[:, None])

    def pay(self, features: Floats, answers: Floats) -> Floats:
        z = self._rows(features)
        y = (answers - self._centre) / self._assumed.noise_sd
        targets = self._targets(z)
        whitener = factorise(z)[0].T
        own, aims = z @ whitener, targets @ whitener
        # Each winner is taken out of the fit by the Sherman–Morrison formula.
        room = (1 - _squares(own)).clip(min=1e-15)
        overlap = (own * aims).sum(axis=1)
        fit = y @ own
        from_peers = aims @ fit - overlap * (y - own @ fit) / room
        variance = _squares(targets) - _squares(aims) - overlap**2 / room
        covariance = (targets * z).sum(axis=1) - overlap / room
        slope = covariance / (_squares(z) + 1)
        q = self._clipped_mean(slope * y, variance - slope * covariance)
        return self._bonus(2 * from_peers.clip(-self._reach, self._reach) * q - q**2)

    def prospects(self, features: Floats, claimed: Floats | None = None) -> Prospects:
        """For sellers with these features, who report the `claimed` ones."""
        z = self._rows(features)
        said = z if claimed is None else self._rows(claimed)
        targets = self._targets(said)

        def expectation(rows: Floats, answer_variance: Floats) -> Floats:
            """Of p, for someone with these rows, at each of a range of their answers."""
            covariance = (targets * rows).sum(axis=1)
            slope = covariance / (_squares(rows) + 1)
            means = np.outer(slope * np.sqrt(answer_variance), _NODES)
            return self._clipped_mean(means, (_squares(targets) - slope * covariance)[:, None])

        own = _squares(z) + 1
        q = expectation(said, own)
        stranger = np.full(len(z), own.sum() / max(1, len(z)))
        p = q if said is z else expectation(z, own)
        scores = 2 * p * q - q**2, -(expectation(said, stranger) ** 2)
        careful, random = (self._bonus(score @ _MASSES / _MASSES.sum()) for score in scores)
        return Prospects(careful, random, self._bonus(np.zeros(len(z))))

    def imagined_answers(self, features: Floats, rng: np.random.Generator) -> Floats:
        """A draw of everyone's answers, by the model that sellers and the aggregator share."""
        z = self._rows(features)
        drawn = z @ rng.standard_normal(z.shape[1]) + rng.standard_normal(len(z))
        return np.asarray(self._centre + self._assumed.noise_sd * drawn)

    def _bonus(self, score: Floats) -> Floats:
        return np.asarray(self._most * ((3 + score / self._reach**2) / 4).clip(0, 1))

    def _clipped_mean(self, mean: Floats, variance: Floats) -> Floats:
        """Of a normal variable that is clipped to ±L."""
        spread = np.sqrt(variance.clip(min=1e-200))
        reach = self._reach
        low, high = (((end - mean) / spread).clip(-40, 40) for end in (-reach, reach))
        at_low, at_high = (np.exp(-(end**2) / 2) / np.sqrt(2 * np.pi) for end in (low, high))
        below, above = scipy.special.ndtr(low), scipy.special.ndtr(-high)
        inside = mean * (1 - below - above) + spread * (at_low - at_high)
        return np.asarray(inside + reach * (above - below))


def _squares(rows: Floats) -> Floats:
    return np.asarray((rows**2).sum(axis=1))
