"""What the environments share: their spaces, and the order of episodes. It needs `[rl]`."""

import secrets
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from market_sim.core.limits import check_count
from market_sim.core.plugins import PluginFiles
from market_sim.market.spec import MarketSpec
from market_sim.mechanisms.response import TOLERANCE, withdrawal

OBSERVED = ("cost", "round", "selling", "won", "payment")


class EpisodicEnv:
    """The base of an environment that plays one replicate of a market after another."""

    def __init__(self, spec: MarketSpec, is_seeded: bool) -> None:
        self._market_spec = spec  # Gymnasium has a `spec` of its own
        self._is_seeded = is_seeded
        self.episode: tuple[int, int] | None = None
        """The scenario seed and the replicate that are being played."""

    def __getstate__(self) -> dict[str, Any]:
        # The files go first, so that another process can find the scenario's plug-ins.
        return {"_files": PluginFiles(self._market_spec.own_code()), **vars(self)}

    def _next_episode(self, seed: int | None) -> tuple[MarketSpec, int]:
        """The market with this `seed` and its first replicate, or else the next replicate.

        Until a seed has been given, each episode has a fresh one, so that copies differ.
        """
        if seed is not None:
            check_count("seed", seed, 0)
            self._is_seeded = True
            self.episode = int(seed), 0
        elif not self._is_seeded:
            self.episode = secrets.randbits(63), 0
        elif self.episode is None:
            self.episode = self._market_spec.seed, 0
        else:
            self.episode = self.episode[0], self.episode[1] + 1
        return self._market_spec.changed({"seed": self.episode[0]}), self.episode[1]


def observation_box(spec: MarketSpec) -> Box:
    """The bounds of an observation. A user's own agents can set any cost or budget."""
    cost = payment = np.inf
    if spec.agents.user is None:
        cost = spec.costs.highest(getattr(spec.source, "costs", None))
    if spec.agents.experimenter is None and spec.mechanism.promises().within_budget:
        payment = spec.experimenter.most_in_a_round * (1 + TOLERANCE)
    highs = np.array([cost, spec.rounds + 1, 1, 1, payment])
    return Box(np.zeros(len(OBSERVED)), highs, dtype=np.float64)


def action_box(spec: MarketSpec) -> Box:
    budget = spec.experimenter.most_in_a_round
    return Box(0.0, withdrawal(budget) if budget < np.inf else np.inf, (1,), np.float64)
