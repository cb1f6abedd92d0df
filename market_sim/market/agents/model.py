"""The Mesa model: one mechanism meeting one population."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from typing import Any

import mesa
import numpy as np
from numpy.typing import ArrayLike

from market_sim.core.errors import InputError, located
from market_sim.core.numeric import Floats
from market_sim.core.running import one_thread
from market_sim.market.agents.cohort import Cohort, form_cohorts
from market_sim.market.agents.crowd import Crowd
from market_sim.market.agents.experimenter import Experimenter
from market_sim.market.agents.host import HonestRun, Host, PublicCostRun
from market_sim.market.agents.user import User
from market_sim.market.defences import NO_DEFENCES
from market_sim.market.observation.declaration import ROUNDS
from market_sim.market.observation.observer import Observer
from market_sim.market.rules.round import Offer, Round
from market_sim.market.rules.streams import Purpose
from market_sim.market.rules.world import DrawnWorld
from market_sim.market.schema import Benchmarks, followers_of
from market_sim.market.spec import MarketSpec
from market_sim.population.newcomer import Newcomer


class _RowCollector(mesa.DataCollector):
    """Mesa's own `collect` copies each number deeply, which is much of a small round's time."""

    def collect(self, model: "MarketModel") -> None:
        row = model.observer.row
        if len(self.model_reporters) > len(row) or self.agent_reporters:
            super().collect(model)
            return
        for column, number in row.items():
            self.model_vars[column].append(number)


def _logged(column: str, model: "MarketModel") -> Any:
    return model.observer.row[column]


class MarketModel(Host):
    """The Mesa model of one mechanism meeting one population. `build_model` makes one.

    Call `step` once a round, and `close` when you are done. `users` lists everyone who has ever
    joined, and `played` is the latest round. Between rounds it can be copied or pickled.

    Parameters
    ----------
    spec
        One market of a checked scenario. It becomes the model's `rules`.
    replicate
        It decides the people and the random streams.
    user_class, experimenter_class
        These replace the classes in the scenario's `[agents]`.

    Examples
    --------
    >>> from market_sim.study import build_model
    >>> model = build_model("ten-sellers")
    >>> while model.round < 3:
    ...     model.step()
    >>> model.datacollector.get_model_vars_dataframe()["round"].tolist()
    [1, 2, 3]
    >>> winner = model.users[model.played.winners[0]]
    >>> bool(model.played.payments[winner.position] == winner.cost)  # paid their honest bid
    True
    >>> model.close()
    """

    def __init__(
        self,
        spec: MarketSpec,
        replicate: int = 0,
        user_class: type[User] | None = None,
        experimenter_class: type[Experimenter] | None = None,
    ) -> None:
        classes = spec.agents.classes()
        self._user_class: type[User] = user_class or classes.get("user_class", User)
        buyer_class = experimenter_class or classes.get("experimenter_class", Experimenter)
        world = DrawnWorld(spec, replicate)
        self.played: Round | None = None
        self._crowd = Crowd(self, world)
        self.users = self._crowd.users
        self.cohorts = self._crowd.cohorts
        with located("before round 1"):
            super().__init__(spec, world, buyer_class)
            self.honest = HonestRun(spec, world, buyer_class)
            self._public_costs = None
            has_budget = spec.experimenter.most_in_a_round < np.inf
            if spec.market == "cumulative" and spec.benchmarks.public_costs and has_budget:
                plain = spec.changed({"defences": NO_DEFENCES, "terms.fee": 0.0})
                self._public_costs = PublicCostRun(plain, world, buyer_class)
            self._crowd.enrol(self._first_cohorts(), self._user_class)
        all_truthful = all(cohort.strategy.kind == "truthful" for cohort in self.cohorts)
        self.honest.is_level = self._user_class is User and all_truthful and not spec.has_lies
        self.observer = Observer(spec, world)
        self.datacollector = _RowCollector({name: partial(_logged, name) for name in ROUNDS})
        self._is_in_round = False
        self._is_torn = False
        # After an error Mesa 3.5 skips `step` in silence, so the check goes around Mesa's calls.
        for name in ("step", "run_for", "run_until"):
            if hasattr(self, name):
                setattr(self, name, partial(self._whole, getattr(self, name)))

    def _whole(self, advance: Callable[..., None], *arguments: Any, **keywords: Any) -> None:
        with self._in_one_piece():
            advance(*arguments, **keywords)

    @contextmanager
    def _in_one_piece(self) -> Iterator[None]:
        """Half a round cannot be undone, as agents may have done anything in it."""
        if self._is_torn:
            raise InputError(
                f"this model was interrupted, or copied, partway through round {self.round}, so "
                "it cannot go on; start again, or use a copy that was made between rounds"
            )
        try:
            yield
        except BaseException:
            self._is_torn = True
            raise

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_is_torn": self._is_torn or self._is_in_round}

    def _first_cohorts(self) -> list[Cohort]:
        return form_cohorts(self.rules.strategies, len(self.world.population), self.streams)

    def step(self) -> None:
        """Play a round, settle up, and log it."""
        self._is_in_round = True
        with located(f"round {self.round + 1}"):
            played = self.play()
            transfers = self.settle(played)
            self.observer.record(
                played,
                self.experimenter,
                transfers=transfers,
                strategies=self._crowd.labels,
                honest=self.honest.played,
                honest_knowledge=self.honest.experimenter.knowledge,
                public_cost_total=self._public_costs and self._public_costs.total,
            )
            self.observer.users |= self._crowd.attributes(self.rules.log.attributes, played.sellers)
        self.datacollector.collect(self)
        self.running = self.round < self.rules.rounds
        self._is_in_round = False

    def play(self) -> Round:
        """The round up to the buyer's learning, and the same round of the comparison runs."""
        offer = self.begin()
        played = self.played = self.market.resolve(self._crowd.report(offer))
        self.honest.follow(self, played)
        if self._public_costs:
            self._public_costs.follow()
        return played

    def begin(self) -> Offer:
        """Open a round, and let the sellers act before any bid is taken."""
        offer = self.open()
        self._crowd.step(offer)
        return offer

    def settle(self, played: Round) -> Floats:
        """Tell each user their own outcome. Returns everyone's side payments."""
        return self._crowd.settle(played)

    @property
    def sellers(self) -> mesa.agent.AgentSet:
        """The users who are in the market now: arrived, and not removed, banned or bought."""
        present = self.world.present(max(self.round, 1))
        present[self.market.banned] = False
        if self.market.cumulative:
            present[self.market.bought] = False
        return mesa.agent.AgentSet(self._crowd.at(np.flatnonzero(present)), self.random)

    def add_user(
        self,
        features: ArrayLike,
        cost: float,
        *,
        answer: float | None = None,
        group: Any = None,
        strategy: Any = "truthful",
        user_class: type[User] | None = None,
    ) -> User:
        """Add a person, who sells from the next round that opens. Returns their agent.

        Parameters
        ----------
        features
            Their true features, in the market's own columns and scaling, like those in a `Report`.
        cost
            Their true cost.
        answer
            Their true answer. A table's population needs it; a synthetic one draws it by default.
        group
            A group's label. By default it is the group whose mean is nearest.
        strategy
            A kind, or a table like an entry of `[[strategies]]`. The newcomer follows it alone.
        user_class
            By default, the class of the other users.
        """
        with located("add_user"):
            if len(self.users) < len(self.world.population):
                raise InputError("users are still being made; add newcomers in step()")
            newcomer = Newcomer.checked(self.world.population, features, cost, answer, group)
            entry = followers_of(strategy)
        position = self.world.admit(newcomer)
        rng = self.streams.rng(Purpose.NEWCOMERS, position)
        cohort = Cohort(entry, np.array([position]), rng)
        self._crowd.enrol([cohort], user_class or self._user_class)
        return self.users[position]

    def close(self) -> None:
        super().close()
        self.honest.close()
        if self._public_costs:
            self._public_costs.close()


def replayed(spec: MarketSpec, replicate: int) -> Iterator[Round]:
    """A run's rounds, one by one."""
    # Audits and benchmarks take most of the time, and affect only agents that read the log.
    if not spec.agents.classes():
        unobserved = Benchmarks.parse({"public_costs": False, "truthful": False})
        spec = spec.changed({"audit.users": 0, "benchmarks": unobserved})
    with one_thread(), closing(MarketModel(spec, replicate)) as model:
        while model.running:
            model.step()
            assert model.played is not None
            yield model.played
