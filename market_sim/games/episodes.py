"""What the environments share: their spaces, and which run comes next. It needs the `rl` extra."""

import secrets
from dataclasses import dataclass, replace

import numpy as np
from gymnasium.spaces import Box

from market_sim.core.limits import check_count
from market_sim.core.plugins import PluginFiles
from market_sim.mechanisms.response import TOLERANCE, withdrawal
from market_sim.study.expansion import Run

OBSERVED = ("cost", "round", "selling", "won", "payment")


@dataclass
class Episodes:
    """The runs that an environment plays, one after another."""

    coming: Run
    is_seeded: bool

    def next(self, seed: int | None) -> Run:
        """The first replicate with this `seed`, or else the next one.

        Until a seed has been given, each episode has a fresh one, so that copies differ.
        """
        run = self.coming
        if seed is not None:
            check_count("seed", seed, 0)
            run, self.is_seeded = replace(with_seed(run, int(seed)), replicate=0), True
        elif not self.is_seeded:
            run = replace(with_seed(run, secrets.randbits(63)), replicate=0)
        self.coming = replace(run, replicate=run.replicate + 1)
        return run

    def files(self) -> PluginFiles:
        """Pickle this first, so that another process can find the scenario's plug-ins."""
        return PluginFiles(self.coming.point.scenario.own_code())


def with_seed(run: Run, seed: int) -> Run:
    rules = run.point.scenario.model_copy(update={"seed": seed})
    return replace(run, point=replace(run.point, scenario=rules))


def observation_box(run: Run) -> Box:
    """A user's own agents can set any cost or budget."""
    rules, cost, payment = run.point.scenario, np.inf, np.inf
    if rules.agents.user is None:
        cost = rules.costs.highest(getattr(run.point.source, "costs", None))
    mechanism = rules.mechanisms[run.mechanism].part
    if rules.agents.experimenter is None and mechanism.promises().within_budget:
        payment = rules.experimenter.most_in_a_round * (1 + TOLERANCE)
    highs = np.array([cost, rules.rounds + 1, 1, 1, payment])
    return Box(np.zeros(len(OBSERVED)), highs, dtype=np.float64)


def action_box(run: Run) -> Box:
    budget = run.point.scenario.experimenter.most_in_a_round
    return Box(0.0, withdrawal(budget) if budget < np.inf else np.inf, (1,), np.float64)
