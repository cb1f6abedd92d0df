"""A market as a PettingZoo environment. This module needs the `rl` extra."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, ClassVar, cast

import numpy as np
import pandas as pd
from gymnasium.spaces import Box
from pettingzoo import ParallelEnv

from market_sim.core.errors import InputError, located
from market_sim.core.numeric import Floats, amounts
from market_sim.core.running import one_thread
from market_sim.games.episodes import OBSERVED, Episodes, action_box, observation_box
from market_sim.market import MarketModel
from market_sim.market.agents.cohort import Cohort, form_cohorts
from market_sim.market.rules.round import Offer
from market_sim.market.rules.schema import Followers
from market_sim.strategies import Situation, Strategy
from market_sim.study.expansion import Run
from market_sim.study.reading import to_frame
from market_sim.study.recording import Recorder


class _Actions(Strategy):
    """The strategy of the controlled users, who bid what the environment was told."""

    _chosen: Floats

    def bids(self, situation: Situation) -> Floats:
        return self._chosen


class _SteeredModel(MarketModel):
    """Opens each round ahead of its step, so that the controlled users can see their costs."""

    def __init__(self, controlled: list[int], *arguments: Any, **classes: Any) -> None:
        self._controlled = controlled
        super().__init__(*arguments, **classes)
        self.actions = cast(_Actions, self.cohorts[-1].strategy)
        self.open_next()

    def _first_cohorts(self) -> list[Cohort]:
        users = len(self.world.population)
        # Like any truthful user, they are logged as custom from their first false bid.
        entry = Followers.parse({"part": _Actions(), "label": "truthful"})
        own = Cohort(entry, np.array(self._controlled), np.random.default_rng(0))
        return [*form_cohorts(self.rules.strategies, users, self.streams, self._controlled), own]

    def open_next(self) -> None:
        with located(f"round {self.round + 1}"):
            self.offer = super().begin()

    def begin(self) -> Offer:
        return self.offer

    def play_with(self, bids: Floats, recorder: Recorder) -> None:
        """Finish the open round with these bids, log it, and open the next."""
        with one_thread(), self._in_one_piece():
            self.actions._chosen = bids
            self.step()
            recorder.note(self)
            if self.running:
                self.open_next()


class MarketEnv(ParallelEnv):
    """Each agent is a user, each step is a round, an action is a bid, and the reward is utility."""

    metadata: ClassVar[dict[str, Any]] = {"name": "market_sim_v0", "render_modes": []}
    render_mode = None

    def __init__(self, run: Run, controlled: Sequence[int], is_seeded: bool = False) -> None:
        self._episodes, self._users = Episodes(run, is_seeded), sorted(controlled)
        self.possible_agents, self.agents = [f"user_{user}" for user in self._users], list[str]()
        self.observation_spaces = {agent: observation_box(run) for agent in self.possible_agents}
        self.action_spaces = {agent: action_box(run) for agent in self.possible_agents}
        self._model: _SteeredModel | None = None
        self._is_finished = False
        self.episode: tuple[int, int] | None = None
        """The scenario seed and the replicate that are being played."""

    def __getstate__(self) -> dict[str, Any]:
        return {"_files": self._episodes.files(), **vars(self)}

    def observation_space(self, agent: str) -> Box:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Box:
        return self.action_spaces[agent]

    def reset(
        self, seed: int | None = None, options: Mapping[str, Any] | None = None
    ) -> tuple[dict[str, Floats], dict[str, dict[str, Any]]]:
        """Start the first replicate of the scenario with this `seed`, or else the next one.

        Until a seed has been given, each episode has a fresh one, so that copies differ.
        """
        self.close()
        run = self._episodes.next(seed)
        self.episode = run.point.scenario.seed, run.replicate
        self._recorder, self._is_finished = Recorder(None, run.keys), False
        with one_thread():
            self._model = run.model(partial(_SteeredModel, self._users))
        self.agents = self.possible_agents.copy()
        return self._observations(self._model), {agent: {} for agent in self.agents}

    def step(self, actions: Mapping[str, Any]) -> tuple[dict[str, Any], ...]:
        model, agents = self._model, self.agents
        if model is None or not agents:
            raise InputError("no run is under way; call reset first")
        model.play_with(np.array([_bid(agent, actions) for agent in agents]), self._recorder)
        assert model.played is not None
        rewards = dict(zip(agents, model.played.utilities[self._users].tolist(), strict=True))
        observations, is_over = self._observations(model), not model.running
        if is_over:
            self._recorder.close()
            self._is_finished = True
            self.close()
        ended = dict.fromkeys(agents, is_over), dict.fromkeys(agents, False)
        return observations, rewards, *ended, {agent: {} for agent in agents}

    def _observations(self, model: _SteeredModel) -> dict[str, Floats]:
        users, played = self._users, model.played
        rows = np.zeros((len(users), len(OBSERVED)))
        rows[:, 0], rows[:, 1] = model.world.costs[users], model.round + (not model.running)
        rows[:, 2] = model.running & np.isin(users, model.offer.sellers)
        if played:
            rows[:, 3], rows[:, 4] = played.answered[users], played.payments[users]
        return dict(zip(self.possible_agents, rows, strict=True))

    def tables(self) -> dict[str, pd.DataFrame]:
        """The finished run's rounds, users, totals and coefficients, as `run` would give them."""
        if not self._is_finished:
            raise InputError("the tables are ready only after a run's last round; step on")
        return {name: to_frame(table, name) for name, table in self._recorder.kept().items()}

    def close(self) -> None:
        if self._model is not None:
            self._model.close()
        self.agents = []


def _bid(agent: str, actions: Mapping[str, Any]) -> float:
    if agent not in actions or np.size(actions[agent]) != 1:
        raise InputError(f"give one bid for {agent}")
    return float(amounts(f"the bid of {agent}", np.ravel(actions[agent])[0], 0))
