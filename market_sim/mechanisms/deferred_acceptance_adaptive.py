"""A descending clock that learns the law of the costs from those who leave."""

import numpy as np
from scipy.special import log_ndtr

from market_sim.core.numeric import Floats, Indices
from market_sim.mechanisms.base import MECHANISMS, Allocation, Auction
from market_sim.mechanisms.clock import Dial
from market_sim.mechanisms.deferred_acceptance import DeferredAcceptance

_EXITS_PER_FIT = 20
_STANDARD = np.linspace(-8, 8, 257)
_LOG_MILLS = log_ndtr(_STANDARD) + _STANDARD**2 / 2 + np.log(2 * np.pi) / 2  # log Φ/φ
_FAR = 800.0  # beyond the logarithm of any float


@MECHANISMS.register
class DeferredAcceptanceAdaptive(DeferredAcceptance):
    """The clock on virtual costs, with a lognormal cost law fitted to those who have left."""

    kind = "deferred-acceptance-adaptive"

    def allocate(self, auction: Auction) -> Allocation:
        return self.started(auction).run()

    def _dial(self) -> Dial:
        return _Virtual()


class _Virtual(Dial):
    """Weighs a bid c as ψ(c) = c + F(c)/f(c). No active user's bid enters F, so none can steer it.

    One table, straight between its points in logarithms, serves for ψ and for its exact inverse.
    """

    def __init__(self) -> None:
        self._left: list[float] = []
        self._next_fit = _EXITS_PER_FIT
        self._table: tuple[Floats, Floats] | None = None
        self._asks: Floats | None = None

    def asks(self, active: Indices, bids: Floats) -> Floats:
        if self._asks is None:
            self._asks = bids if self._table is None else _through(bids, *self._table)
        return self._asks[active]

    def prices(self, asks: Floats) -> Floats:
        return asks if self._table is None else _through(asks, *self._table[::-1])

    def note_exit(self, bid: float, prices: Floats) -> None:
        if bid > 0:
            self._left.append(np.log(bid))
        if len(self._left) >= self._next_fit:
            self._next_fit += max(_EXITS_PER_FIT, len(self._left) // 10)
            centre, spread = fit_censored_normal(np.array(self._left), np.log(prices[prices > 0]))
            costs = centre + spread * _STANDARD
            virtual = costs + np.logaddexp(0, np.log(spread) + _LOG_MILLS)
            self._table, self._asks = (_extended(costs), _extended(virtual)), None


def _extended(points: Floats) -> Floats:
    return np.concatenate([[points[0] - _FAR], points, [points[-1] + _FAR]])


def _through(amounts: Floats, logs: Floats, images: Floats) -> Floats:
    with np.errstate(divide="ignore", over="ignore"):
        return np.asarray(np.exp(np.interp(np.log(amounts), logs, images)) * (amounts > 0))


def fit_censored_normal(seen: Floats, ceilings: Floats) -> tuple[float, float]:
    """The most likely mean and standard deviation, given some values and upper bounds on others.

    The likelihood is concave in (mean, 1) ÷ the standard deviation, so Newton's method finds it.
    """
    origin, unit = float(seen.mean()), max(float(seen.std()), 0.01)
    exact, bounds = ((part - origin) / unit for part in (seen, ceilings))
    rows = np.column_stack([-np.ones(len(exact) + len(bounds)), np.concatenate([exact, bounds])])
    count = len(exact)
    floor = 1.0  # a slight penalty keeps the spread above 0 if all bids are alike
    point = np.array([0.0, 1.0])
    for _ in range(40):
        standard = rows @ point
        tail = standard[count:]
        hazard = np.exp(-(tail**2) / 2 - np.log(2 * np.pi) / 2 - log_ndtr(tail))
        slopes = np.concatenate([-standard[:count], hazard])
        bends = np.concatenate([np.ones(count), hazard * (hazard + tail)])
        gradient = slopes @ rows + np.array([0, count / point[1] - floor * point[1]])
        curvature = rows.T * bends @ rows + np.diag([0, count / point[1] ** 2 + floor])
        step = np.linalg.solve(curvature, gradient)
        point = point + step * min(1.0, 0.8 * point[1] / max(-step[1], 1e-300))
        if np.abs(step).max() < 1e-12 * point[1]:
            break
    return origin + unit * point[0] / point[1], unit / point[1]
