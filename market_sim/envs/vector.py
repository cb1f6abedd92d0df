"""Many copies of a market as a Gymnasium vector environment. This module needs the `rl` extra."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike

from market_sim.core.errors import InputError, warn
from market_sim.core.numeric import Floats, Mask, amounts
from market_sim.envs.copies import BatchedMarkets, SerialMarkets, why_not_batchable
from market_sim.envs.episodes import OBSERVED, EpisodicEnv, action_box, observation_box
from market_sim.market.spec import MarketSpec


class MarketVectorEnv(EpisodicEnv, VectorEnv):
    """A slot for each controlled user of the first copy, then of the second, and so on."""

    def __init__(
        self, spec: MarketSpec, controlled: list[int], copies: int, is_seeded: bool
    ) -> None:
        super().__init__(spec, is_seeded)
        self.metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP, "render_modes": []}
        self.controlled = controlled
        self.copies = copies
        self.num_envs = copies * len(self.controlled)
        self.single_observation_space = observation_box(spec)
        self.single_action_space = action_box(spec)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._markets: BatchedMarkets | SerialMarkets | None = None
        self._rounds_played = 0
        reason = why_not_batchable(spec, controlled)
        self._markets_class = SerialMarkets if reason else BatchedMarkets
        if reason:
            warn(f"with {reason}, each copy is played in turn, no faster than parallel_env")
        elif not BatchedMarkets(spec, 0, controlled, 1).is_compiled:
            warn(
                "this mechanism has no compiled loop for this value and size, so each copy's "
                "auction is cleared in turn, which is far slower"
            )

    def reset(
        self, *, seed: int | None = None, options: Mapping[str, Any] | None = None
    ) -> tuple[Floats, dict[str, Any]]:
        """Start the first replicate of the scenario with this `seed`, or else the next one."""
        if options and not np.all(options.get("reset_mask", True)):
            raise InputError("all slots end their episodes together; reset them all, with no mask")
        spec, replicate = self._next_episode(seed)
        super().reset(seed=None if seed is None else int(seed))
        self.close_extras()
        self._markets = self._markets_class(spec, replicate, self.controlled, self.copies)
        self._rounds_played = 0
        return self._markets.observations.reshape(-1, len(OBSERVED)), {}

    def step(self, actions: ArrayLike) -> tuple[Floats, Floats, Mask, Mask, dict[str, Any]]:
        """Play a round. The step after the last round ignores its actions, and resets."""
        if self._markets is None:
            raise InputError("no run is under way; call reset first")
        never = np.zeros(self.num_envs, dtype=bool)
        if self._rounds_played == self._market_spec.rounds:
            return self.reset()[0], np.zeros(self.num_envs), never, never.copy(), {}
        if np.shape(actions) not in [(self.num_envs,), (self.num_envs, 1)]:
            raise InputError(
                f"the actions have shape {np.shape(actions)}; give one bid for each of the "
                f"{self.num_envs} slots, in shape ({self.num_envs}, 1)"
            )
        rewards = self._markets.play(amounts("actions", np.ravel(actions)).reshape(self.copies, -1))
        self._rounds_played += 1
        seen = self._markets.observations.reshape(-1, len(OBSERVED))
        terminated = never | (self._rounds_played == self._market_spec.rounds)
        return seen, rewards.ravel(), terminated, never, {}

    def close_extras(self, **_: Any) -> None:
        if isinstance(self._markets, SerialMarkets):
            self._markets.close()
        self._markets = None
