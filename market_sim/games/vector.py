"""Many copies of a market as a Gymnasium vector environment. This module needs the `rl` extra."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike

from market_sim.core.errors import InputError, warn
from market_sim.core.numeric import Floats, Mask, amounts
from market_sim.games.copies import Apart, Copies, Together, obstacle
from market_sim.games.episodes import OBSERVED, Episodes, action_box, observation_box
from market_sim.study.expansion import Run


class MarketVectorEnv(VectorEnv):
    """A slot for each controlled user of the first copy, then of the second, and so on."""

    def __init__(self, run: Run, controlled: Sequence[int], copies: int, is_seeded: bool) -> None:
        self.metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP, "render_modes": []}
        self._episodes, self._rounds = Episodes(run, is_seeded), run.point.scenario.rounds
        self.controlled, self.copies = sorted(controlled), copies
        self.num_envs = copies * len(self.controlled)
        self.single_observation_space = observation_box(run)
        self.single_action_space = action_box(run)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._playing: Copies | None = None
        self._played = 0
        self.episode: tuple[int, int] | None = None
        """The scenario seed and the replicate that the first copy is playing."""
        self._obstacle = obstacle(run, self.controlled)
        if self._obstacle:
            warn(f"with {self._obstacle}, each copy is played in turn, no faster than parallel_env")
        elif not Together(run, self.controlled, 1).is_compiled:
            warn(
                "this mechanism has no compiled loop for this value and size, so each copy's "
                "auction is cleared in turn, which is far slower"
            )

    def __getstate__(self) -> dict[str, Any]:
        return {"_files": self._episodes.files(), **vars(self)}

    def reset(
        self, *, seed: int | None = None, options: Mapping[str, Any] | None = None
    ) -> tuple[Floats, dict[str, Any]]:
        """Start the first replicate of the scenario with this `seed`, or else the next one."""
        if options and not np.all(options.get("reset_mask", True)):
            raise InputError("all slots end their episodes together; reset them all, with no mask")
        run = self._episodes.next(seed)
        super().reset(seed=None if seed is None else int(seed))
        self.close_extras()
        kind = Apart if self._obstacle else Together
        self._playing, self._played = kind(run, self.controlled, self.copies), 0
        self.episode = run.point.scenario.seed, run.replicate
        return self._playing.seen.reshape(-1, len(OBSERVED)), {}

    def step(self, actions: ArrayLike) -> tuple[Floats, Floats, Mask, Mask, dict[str, Any]]:
        """Play a round. The step after the last round ignores its actions, and resets."""
        if self._playing is None:
            raise InputError("no run is under way; call reset first")
        never = np.zeros(self.num_envs, dtype=bool)
        if self._played == self._rounds:
            return self.reset()[0], np.zeros(self.num_envs), never, never.copy(), {}
        if np.shape(actions) not in [(self.num_envs,), (self.num_envs, 1)]:
            raise InputError(
                f"the actions have shape {np.shape(actions)}; give one bid for each of the "
                f"{self.num_envs} slots, in shape ({self.num_envs}, 1)"
            )
        rewards = self._playing.play(amounts("actions", np.ravel(actions)).reshape(self.copies, -1))
        self._played += 1
        seen = self._playing.seen.reshape(-1, len(OBSERVED))
        return seen, rewards.ravel(), never | (self._played == self._rounds), never, {}

    def close_extras(self, **_: Any) -> None:
        if self._playing is not None:
            self._playing.close()
        self._playing = None
