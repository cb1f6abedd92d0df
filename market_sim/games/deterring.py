"""The least rate of spot checks at which no lie pays."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from market_sim.core.errors import InputError
from market_sim.core.limits import check_count
from market_sim.core.numeric import Floats, amounts
from market_sim.core.running import one_thread, progress_bar
from market_sim.games.choice import one_run
from market_sim.games.lottery import Lottery
from market_sim.games.lying import LyingStage
from market_sim.market.rules.schema import followers_of
from market_sim.mechanisms.response import TOLERANCE, utility
from market_sim.study.expansion import Run, ScenarioLike

NEGLIGIBLE = 0.01
"""A gain below this share of what an honest seller earns on average does not count."""
_POPULATIONS, _SELLERS_IN_A_DRAW, _COSTS, _RESAMPLES = 20, 50, 60, 200
_ATTEMPTS, _CLOSE = 8, 0.05


@dataclass(frozen=True, eq=False)
class _Temptation:
    """What a lone liar would get before checks: `tallies` by population, and typical costs."""

    game: LyingStage
    tallies: Floats
    costs: Floats

    def gains(self, tallies: Floats, rate: float, fine: float) -> Floats:
        """For each lie, the most that any cost gains by it, beyond what is negligible."""
        defences = self.game.defences.model_copy(update={"check_rate": rate, "fine": fine})
        curves = self.game.checked(tallies, defences)
        best = utility(curves[:, 0, None], curves[:, 1, None], self.costs[:, None]).max(axis=2)
        slack = max(NEGLIGIBLE * best[0].mean(), TOLERANCE * self.game.scale)
        return np.asarray((best - best[0]).max(axis=1) - slack)

    def least_rate(self, fine: float, populations: Any = slice(None)) -> float:
        tallies, low, high = self.tallies[populations].mean(axis=0), 0.0, 1.0
        if self.gains(tallies, low, fine).max() <= 0:
            return 0.0
        if self.gains(tallies, high, fine).max() > 0:
            return np.inf
        while high - low > 0.002 * high + 1e-6:
            middle = (low + high) / 2
            pays = self.gains(tallies, middle, fine).max() > 0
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
    _temptation: _Temptation = field(repr=False, compare=False)

    @property
    def is_possible(self) -> bool:
        return self.check_rate <= 1

    def at_fines(self, fines: ArrayLike) -> Floats:
        """The least rate under each of these fines, with what checks cost held as it is."""
        return np.array([self._temptation.least_rate(fine) for fine in amounts("fines", fines)])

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


def deterrence(
    scenario: ScenarioLike,
    mechanism: Any = 0,
    *,
    overrides: Mapping[str, Any] | None = None,
    samples: int = 6_000,
    progress: bool | None = None,
) -> Deterrence:
    """Find the least check rate at which no seller gains by any lie while the others are honest.

    The seller may have any cost, and picks the best bid to go with each lie. Their gain is a mean
    over the features of the sellers in 20 replicates.

    Parameters
    ----------
    scenario
        A file, a bundled name or a dict. Its strategies supply the menu of `lies`, and its
        defences all but the check rate. A ban does not count: it deters nobody in the last round.
    mechanism
        The position, label or kind of one of the scenario's mechanisms, or any other mechanism.
    overrides
        Scenario keys to set, by dotted name.
    samples
        How many times to work out one seller's outcomes under every lie.
    progress
        Show a progress bar. By default it is shown in a terminal.

    Returns
    -------
    Deterrence
        The rate, with its interval.

    Examples
    --------
    >>> import market_sim as ms
    >>> ms.deterrence("deterrence", "uniform price", samples=200).check_rate
    0.0
    """
    check_count("samples", samples, 100)
    run = one_run(scenario, mechanism, overrides, 0, "truthful")
    if not run.point.scenario.has_lies:
        raise InputError(
            "there is no lie to deter; give a strategy some, as in lies = { exaggerate = [2, 4] }"
        )
    rules = run.point.scenario
    defences = rules.mechanisms[run.mechanism].defences or rules.defences
    with one_thread(), progress_bar("sampling", 1, progress) as advance:
        tried = _rough_rate(run, defences.fine, samples // 5) if defences.check_cost else 0.0
        found = _sampled(run, tried, samples, advance)
        rate, rng = found.least_rate(defences.fine), np.random.default_rng(rules.seed)
        resamples = rng.integers(_POPULATIONS, size=(_RESAMPLES, _POPULATIONS))
        rates = [found.least_rate(defences.fine, chosen) for chosen in resamples]
    low, high = np.quantile(rates, [0.025, 0.975], method="nearest").tolist()
    if defences.check_cost and rate <= 1 and abs(rate - tried) > 2 * _CLOSE * tried:
        # The prizes change too fast with the rate to be held still, and the answer is in between.
        rate, low, high = max(rate, tried), min(low, tried), max(high, tried)
    gains = found.gains(found.tallies.mean(axis=0), min(1, 0.99 * rate), defences.fine)
    worst = found.game.menu[1 + gains[1:].argmax() if rate else 0].in_words()
    interval = rate, min(low, rate), max(high, rate)
    return Deterrence(*interval, worst, str(run.keys["mechanism"]), defences.fine, found)


def _rough_rate(run: Run, fine: float, samples: int) -> float:
    """Checks take money from the prizes, so look for the rate that its own prizes call for."""
    low, high, rate = 0.0, 1.0, 0.0
    for attempt in range(_ATTEMPTS):
        needed = min(1.0, _sampled(run, rate, samples, lambda step: None).least_rate(fine))
        if abs(needed - rate) <= _CLOSE * rate:
            return needed
        low, high = (rate, min(high, needed)) if needed > rate else (max(low, needed), rate)
        rate = high if attempt == 0 else (low + high) / 2
    return high


def _sampled(run: Run, rate: float, samples: int, on_step: Callable[[float], None]) -> _Temptation:
    rules, entries = run.point.scenario, list(run.point.scenario.mechanisms)
    defences = (entries[run.mechanism].defences or rules.defences).model_copy(
        update={"check_rate": rate}
    )
    entries[run.mechanism] = entries[run.mechanism].model_copy(update={"defences": defences})
    point = replace(run.point, scenario=rules.model_copy(update={"mechanisms": entries}))
    tallies, costs, first = [], [], None
    for replicate in range(_POPULATIONS):
        lottery = Lottery(replace(run, point=point, replicate=replicate))
        game, rng, users = lottery.game, lottery.rng, len(lottery.stage.value)
        assert isinstance(game, LyingStage)
        first = first or game
        game.grid, play = first.grid, lottery.player([followers_of("truthful")])
        count = -(-samples // _POPULATIONS)
        # Each seller has their turn before any has another.
        sellers = np.resize(rng.permutation(users), count)
        draws = np.array_split(sellers, -(-count // min(users, _SELLERS_IN_A_DRAW)))
        tallies.append(
            sum(game.tallies(play(1), some, 0 * some, 1, rng)[0] for some in draws) / count
        )
        costs.append(lottery.some_costs)
        on_step(1 / _POPULATIONS)
    assert first is not None
    levels = np.quantile(np.concatenate(costs), np.linspace(0.001, 0.999, _COSTS))
    return _Temptation(first, np.array(tallies), levels)
