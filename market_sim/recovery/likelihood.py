"""Intervals for yes/no answers and counts, from the likelihood alone and with no prior.

The intercept comes last throughout.
"""

from collections.abc import Sequence
from functools import cache, cached_property

import numpy as np
import scipy

from market_sim.core.numeric import Floats, Mask
from market_sim.core.statistics import spreads, t_multiplier
from market_sim.recovery.families import Groups
from market_sim.recovery.least_squares import LeastSquares, widest
from market_sim.recovery.linear import with_sampling
from market_sim.recovery.problem import Problem

_UNBOUNDED = 100  # times the standard error that a coefficient would have if nothing had any effect
_FAR = 25.0  # an effect this large, per standard deviation of its feature, is as good as infinite


class Likelihood:
    """What the groups say of the coefficients. `noise_sd` scales the family's own, if given."""

    def __init__(self, groups: Groups, noise_sd: float | None) -> None:
        self._groups = groups
        self._noise_sd = noise_sd or 1.0

    @cached_property
    def design(self) -> LeastSquares:
        """Which coefficients the groups' features could determine, whatever the answers."""
        no_effects = np.zeros(self._groups.members.features.shape[1])
        return LeastSquares(self._groups.problem(no_effects, self._groups.level))

    @cached_property
    def _peak(self) -> tuple[Floats, float, bool]:
        return self._groups.mode(np.sqrt(self._groups.flat_prior()))

    @cached_property
    def _at_peak(self) -> tuple[LeastSquares, LeastSquares] | None:
        """The linear problem there, with and without sampling weights. None if it is empty."""
        coef, intercept, _ = self._peak
        X, y, counts = self._groups.linearised(coef, intercept)
        # A group whose answers the fit makes certain says nothing more, even of the dispersion.
        live = (counts > 1e-7) | (np.abs(y - X @ coef - intercept) > 10)
        if not live.any():
            return None
        sampling = None if self._groups.sampling is None else self._groups.sampling[live]
        weighted, plain = (
            LeastSquares(Problem(X[live], y[live], weights, self._groups.has_intercept))
            for weights in (with_sampling(counts[live], sampling), counts[live])
        )
        return weighted, plain

    @cached_property
    def unbounded(self) -> Mask:
        """The coefficients with no finite best value, as under separation."""
        open_ = self.design.identified.copy()
        open_[-1] &= self._groups.has_intercept
        if not open_[:-1].any() and self.design.varies.any():
            return np.zeros_like(open_)
        if self._at_peak is None:
            return open_
        at_peak, at_rest = (
            np.ptp(fit.intervals(0.95, 1.0, robust=False), axis=0)
            for fit in (self._at_peak[0], self.design)
        )
        return np.asarray(open_ & (np.isnan(at_peak) | (at_peak > _UNBOUNDED * at_rest)))

    @property
    def residuals(self) -> LeastSquares | None:
        """For checks of the model."""
        return self._at_peak[1] if self.design.spare and self._at_peak else None

    def intervals(self, level: float, robust: bool | str, wanted: Sequence[int]) -> Floats:
        """Lower ends, then upper ends: infinite if the data set no limit, and nan if unknown.

        A coefficient with no best value takes a long search, which only the `wanted` ones get.
        """
        ends = np.full((2, len(self.unbounded)), np.nan)
        if not self.design.identified.any():
            return ends
        if self._at_peak and (self._peak[2] or self.unbounded.any()):
            ends = self._wald(*self._at_peak, level, robust)
        ends[:, ~self.design.identified | self.unbounded] = np.nan
        for place in (place for place in wanted if self.unbounded[place]):
            ends[:, place] = self._profile_interval(place, self._allowed_loss(level))
        return ends

    def _wald(
        self, weighted: LeastSquares, plain: LeastSquares, level: float, robust: bool | str
    ) -> Floats:
        own = weighted.intervals(level, self._noise_sd, robust=False)
        if not weighted.spare:
            return own
        if robust is True or self._groups.sampling is not None:
            return widest(own, weighted.intervals(level, None, robust=True))
        scattered = weighted.intervals(level, None, robust=False)
        if robust is False:
            return scattered if plain.contradicts(self._noise_sd) else own
        # A few groups can hide much overdispersion from a test, so none is relied on.
        return widest(own, scattered, weighted.safest_intervals(level, None))

    def _allowed_loss(self, level: float) -> float:
        """In log-likelihood. With no events it gives the rule of three, where χ² would give 1.9."""
        spare = self.residuals.spare if self.residuals else 0
        noise = max(self._noise_sd, self.residuals.noise_sd if self.residuals and spare else 0)
        return float(noise**2 * max(-np.log1p(-level), t_multiplier(spare or None, level) ** 2 / 2))

    @cached_property
    def _rows(self) -> tuple[Floats, Floats]:
        """The members' features and a column for the intercept, each divided by its scale."""
        features = self._groups.members.features
        constant = np.full(len(features), float(self._groups.has_intercept))
        rows = np.column_stack([features, constant])
        spread = spreads(rows, if_constant=np.abs(rows[0]))
        scales = np.where(spread > 0, spread, 1.0)
        return rows / scales, scales

    def _loss(self, linear: Floats) -> tuple[float, Floats]:
        """Minus the log-likelihood of the members' linear predictors, and its gradient."""
        groups = self._groups
        members = groups.members
        counts = with_sampling(groups.counts, groups.sampling)
        means = groups.family.mean(linear)
        # Added noise acts on the variance as would moving both means this far from the limits.
        shift = groups.counts * groups.added_variance
        if is_yes_no := groups.family.highest == 1:
            shift = np.sqrt(0.25 + shift) - 0.5
            counts = counts / (1 + 2 * shift)
        seen, expected = groups.answers + shift, members.means(means) + shift + 1e-200
        losses = expected - seen * np.log(expected)
        slopes = 1 - seen / expected
        if is_yes_no:
            against = groups.family.mean(-linear)
            seen_no, expected_no = 1 + 2 * shift - seen, members.means(against) + shift + 1e-200
            losses += expected_no - seen_no * np.log(expected_no)
            slopes = seen_no / expected_no - seen / expected
            means = means * against
        each = counts * slopes / np.bincount(members.group_of, members.weights)
        return float(counts @ losses), each[members.group_of] * members.weights * means

    def _profile_interval(self, place: int, allowed: float) -> Floats:
        """The values of one coefficient at which the best fit loses no more than `allowed`."""
        rows, scales = self._rows
        # The other coefficients move in an orthonormal basis, which keeps the search well scaled.
        left, singular, _ = np.linalg.svd(np.delete(rows, place, axis=1), full_matrices=False)
        basis = left[:, singular > 1e-10 * singular.max()] * np.sqrt(len(rows))
        own = rows[:, place] - basis @ (rows[:, place] @ basis) / len(rows)
        peak = np.append(*self._peak[:2]) * scales
        at_peak = rows @ peak
        unit = np.sqrt((own**2).mean())
        flat = np.full(len(rows), self._groups.level if self._groups.has_intercept else 0.0)

        def loss(others: Floats, value: float) -> tuple[float, Floats]:
            total, slopes = self._loss(basis @ others + value * own)
            return total, slopes @ basis

        def profile(value: float) -> float:
            if not basis.size:
                return loss(np.empty(0), value)[0]
            # Means of batches can give several dips, so start from the peak and from no effects.
            share = value / peak[place] if peak[place] else 1.0
            starts = [start @ basis / len(rows) for start in (at_peak, share * at_peak, flat)]
            with np.errstate(all="ignore"):
                found = [
                    scipy.optimize.minimize(loss, start, (value,), "BFGS", jac=True).fun
                    for start in starts
                ]
            return float(np.nanmin([*found, np.inf]))

        limit = profile(float(peak[place])) + allowed

        @cache
        def excess(value: float) -> float:
            return min(profile(value) - limit, 1e6)

        def end(direction: int) -> float:
            inside = float(peak[place])
            step = 1 / unit
            while direction * inside * unit < _FAR - 1e-9:
                # Never leap over zero, around which the loss is at its steepest.
                trial = direction * min(direction * inside + step, _FAR / unit)
                trial = 0.0 if trial * inside < 0 else trial
                if excess(trial) > 0:
                    return float(scipy.optimize.brentq(excess, inside, trial, xtol=1e-4 / unit))
                inside = trial
                step = step if trial == 0 else 2 * step
            return direction * np.inf

        return np.asarray(np.array([end(-1), end(1)]) / scales[place])
