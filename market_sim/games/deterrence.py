"""Deterrence: the least rate of spot checks at which no lie pays."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from market_sim.core.errors import InputError
from market_sim.core.numeric import Floats, Indices, amounts
from market_sim.core.running import progress_bar
from market_sim.games.bayesian_game import ANY_GAME, BayesianGame, check_game
from market_sim.games.lying import LyingStage
from market_sim.market.schema import followers_of
from market_sim.market.spec import MarketSpec, Tool
from market_sim.mechanisms.response import TOLERANCE, utility

DETERRENCE = Tool(
    "deterrence",
    honours=f"{ANY_GAME.honours} recovery.method recovery.intercept strategies.lies",
    lists={
        "defences.check_rate": "It finds the rate.",
        "strategies": "It tries their lies, while all other sellers are honest.",
        "aggregation.batches aggregation.weighted aggregation.bin_width recovery": "They bear only "
        "on the buyer's estimate.",
        **ANY_GAME.lists,
    },
    refuses=ANY_GAME.refuses,
)
NEGLIGIBLE = 0.01
"""A gain below this share of what an honest seller earns on average does not count."""
_REPLICATES = 20
_SELLERS_IN_A_DRAW = 50
_COST_LEVELS = 60
_RESAMPLES = 200
_ATTEMPTS = 8
_RATE_TOLERANCE = 0.05


@dataclass(frozen=True, eq=False)
class DeviationGains:
    """What one seller gains by each lie while the others are honest, at any check rate and fine."""

    stage: LyingStage
    unchecked: Floats
    """The stage's `unchecked_curves`, for each replicate."""
    costs: Floats
    """The deviating seller may have any of these."""

    def gains(self, unchecked: Floats, rate: float, fine: float) -> Floats:
        """For each lie, the most that any cost gains by it, beyond what is negligible."""
        defences = self.stage.defences.model_copy(update={"check_rate": rate, "fine": fine})
        curves = self.stage.with_checks(unchecked, defences)
        best = utility(curves[:, 0, None], curves[:, 1, None], self.costs[:, None]).max(axis=2)
        slack = max(NEGLIGIBLE * best[0].mean(), TOLERANCE * self.stage.scale)
        return np.asarray((best - best[0]).max(axis=1) - slack)

    def least_rate(self, fine: float, replicates: Indices | slice = slice(None)) -> float:
        """The least check rate at which no lie pays in these replicates, by bisection."""
        unchecked = self.unchecked[replicates].mean(axis=0)
        low, high = 0.0, 1.0
        if self.gains(unchecked, low, fine).max() <= 0:
            return 0.0
        if self.gains(unchecked, high, fine).max() > 0:
            return np.inf
        while high - low > 0.002 * high + 1e-6:
            middle = (low + high) / 2
            pays = self.gains(unchecked, middle, fine).max() > 0
            low, high = (middle, high) if pays else (low, middle)
        return high


@dataclass(frozen=True)
class Deterrence:
    """How much checking keeps sellers honest.

    Attributes
    ----------
    check_rate
        The least rate at which no lie pays. It is infinite if no rate is enough.
    low, high
        A 95% interval for it.
    is_possible
        Whether some rate is enough.
    lie
        The lie that needs the most checking, in words.
    mechanism, fine
        The mechanism's label, and the scenario's fine.
    """

    check_rate: float
    low: float
    high: float
    lie: str
    mechanism: str
    fine: float
    _gains: DeviationGains = field(repr=False, compare=False)

    @property
    def is_possible(self) -> bool:
        return self.check_rate <= 1

    def at_fines(self, fines: ArrayLike) -> Floats:
        """The least rate under each of these fines, with what checks cost held as it is."""
        return np.array([self._gains.least_rate(fine) for fine in amounts("fines", fines)])

    def __str__(self) -> str:
        opening = f"Under {self.mechanism}, with a fine of {self.fine:g},"
        ends = (f"{end:.3g}" if end <= 1 else "none" for end in (self.low, self.high))
        interval = f"(95% interval: {' to '.join(ends)})"
        if not self.is_possible:
            doubt = f" {interval}" if self.low <= 1 else ""
            return (
                f"{opening} no check rate is enough{doubt}. Checks do not find this lie, and it "
                f"pays: {self.lie}. Only a bonus can discourage it."
            )
        if not self.check_rate:
            return f"{opening} no lie pays even with no checks {interval}."
        return (
            f"{opening} no lie pays once the check rate is {self.check_rate:.3g} {interval}. "
            f"The last to stop paying is: {self.lie}."
        )


def find_deterrence(spec: MarketSpec, samples: int, progress: bool | None = None) -> Deterrence:
    """The least check rate over the market's first replicates, with a bootstrap interval."""
    if not spec.has_lies:
        raise InputError(
            "there is no lie to deter; give a strategy some, as in lies = { exaggerate = [2, 4] }"
        )
    check_game(spec, DETERRENCE)
    fine = spec.defences.fine
    with progress_bar("sampling", 1, progress) as advance:
        tried = _fixed_point_rate(spec, samples // 5) if spec.defences.check_cost else 0.0
        found = _sample_gains(spec, tried, samples, advance)
        rate = found.least_rate(fine)
        rng = np.random.default_rng(spec.seed)
        resamples = rng.integers(_REPLICATES, size=(_RESAMPLES, _REPLICATES))
        rates = [found.least_rate(fine, chosen) for chosen in resamples]
    low, high = np.quantile(rates, [0.025, 0.975], method="nearest").tolist()
    if spec.defences.check_cost and rate <= 1 and abs(rate - tried) > 2 * _RATE_TOLERANCE * tried:
        # Prices change too fast with the rate to be held fixed, and the answer is in between.
        rate = max(rate, tried)
        low, high = min(low, tried), max(high, tried)
    gains = found.gains(found.unchecked.mean(axis=0), min(1, 0.99 * rate), fine)
    return Deterrence(
        check_rate=rate,
        low=min(low, rate),
        high=max(high, rate),
        lie=found.stage.menu[1 + gains[1:].argmax() if rate else 0].in_words(),
        mechanism=spec.label,
        fine=fine,
        _gains=found,
    )


def _fixed_point_rate(spec: MarketSpec, samples: int) -> float:
    """A rough rate that deters lies at the prices that are left once its checks are paid for."""
    low, high = 0.0, 1.0
    rate = 0.0
    for attempt in range(_ATTEMPTS):
        gains = _sample_gains(spec, rate, samples, lambda step: None)
        needed = min(1.0, gains.least_rate(spec.defences.fine))
        if abs(needed - rate) <= _RATE_TOLERANCE * rate:
            return needed
        low, high = (rate, min(high, needed)) if needed > rate else (max(low, needed), rate)
        rate = high if attempt == 0 else (low + high) / 2
    return high


def _sample_gains(
    spec: MarketSpec, rate: float, samples: int, on_step: Callable[[float], None]
) -> DeviationGains:
    """The gains from lying, at the prices of a buyer who keeps money back for this check rate."""
    spec = spec.changed({"defences.check_rate": rate})
    count = -(-samples // _REPLICATES)
    curves, costs = [], []
    for replicate in range(_REPLICATES):
        game = BayesianGame(spec, replicate)
        stage = game.stage
        assert isinstance(stage, LyingStage)
        if replicate == 0:
            first = stage
        stage.grid = first.grid  # so that the replicates' curves can be averaged
        truthful = game.sampler([followers_of("truthful")])
        # Each seller has their turn before any has another.
        sellers = np.resize(game.rng.permutation(len(game.value)), count)
        turns = np.array_split(sellers, -(-count // min(len(game.value), _SELLERS_IN_A_DRAW)))
        sums = (stage.unchecked_curves(truthful(1), own, 0 * own, 1, game.rng)[0] for own in turns)
        curves.append(sum(sums) / count)
        costs.append(game.cost_sample)
        on_step(1 / _REPLICATES)
    levels = np.quantile(np.concatenate(costs), np.linspace(0.001, 0.999, _COST_LEVELS))
    return DeviationGains(stage=first, unchecked=np.array(curves), costs=levels)
