"""Lies about features, answers and identities, which go with any way of bidding."""

from itertools import product
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import BeforeValidator, Field

from market_sim.core.numeric import Floats, Indices
from market_sim.core.settings import Settings
from market_sim.strategies.base import Feedback, Situation
from market_sim.strategies.learners import Exp3, Learner, QLearning

ANSWERS = ("careful", "random", "same")
_ONE_OR_MORE = BeforeValidator(lambda given: given if isinstance(given, list | tuple) else [given])


class Lies(Settings):
    """Give a key one value to fix it, or a list for each user to learn which pays them best."""

    exaggerate: Annotated[list[float], _ONE_OR_MORE] = Field(
        [1.0], min_length=1, description="Report the features multiplied by this."
    )
    answer: Annotated[list[Literal["careful", "random", "same"]], _ONE_OR_MORE] = Field(
        ["careful"],
        min_length=1,
        description="`careful`, or give a `random` person's answer, or all the `same` median one.",
    )
    effort: float = Field(
        0.2, ge=0, le=1, description="The share of the cost that a careless answer saves."
    )
    calculating: bool = Field(
        False, description="Answer with care whenever the expected bonus makes up for the effort."
    )
    slant: Annotated[list[float], _ONE_OR_MORE] = Field(
        [0.0], min_length=1, description="Add this to the answer."
    )
    slant_feature: int | None = Field(
        None, ge=0, description="Multiply the slant by this feature, to pull its coefficient."
    )
    identities: Annotated[list[Annotated[int, Field(ge=1, le=100)]], _ONE_OR_MORE] = Field(
        [1], min_length=1, description="Enter this many times, with the same report."
    )
    learner: Literal["q-learning", "exp3"] = Field(
        "q-learning", description="How users learn among listed values, from their own payoff."
    )

    @property
    def kinds(self) -> list[str]:
        """The lies that these users may tell."""
        told = {
            "exaggerate": set(self.exaggerate) != {1},
            "careless": set(self.answer) != {"careful"},
            "slant": any(self.slant),
            "identities": max(self.identities) > 1,
        }
        return [kind for kind, is_told in told.items() if is_told]


class Conduct(NamedTuple):
    """What some users will do in one round, with an entry for each."""

    exaggerate: Floats
    answer: Indices
    """A place in `ANSWERS`."""
    slant: Floats
    identities: Indices


class Liars:
    """Chooses its members' conduct in each round, among all combinations of the listed values."""

    def __init__(self, lies: Lies, members: int, rng: np.random.Generator) -> None:
        self.lies, self.rng = lies, rng
        answers = [ANSWERS.index(answer) for answer in lies.answer]
        options = list(product(lies.exaggerate, answers, lies.slant, lies.identities))
        self._options: list[Any] = [np.array(column) for column in zip(*options, strict=True)]
        kind = Exp3 if lies.learner == "exp3" else QLearning
        self._learner: Learner = kind.parse({"factors": list(range(len(options)))})
        self._learner.start(members, rng)

    def choose(self, situation: Situation) -> Conduct:
        self._situation = situation
        choices = self._learner.choose(situation)
        return Conduct(*(column[choices] for column in self._options))

    def learn(self, utilities: Floats) -> None:
        nothing = np.zeros(len(utilities))
        self._learner.learn(
            Feedback(self._situation, nothing, nothing > 0, nothing, gains=utilities)
        )
