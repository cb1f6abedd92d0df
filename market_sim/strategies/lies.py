"""Lies about features, answers and identities, which go with any way of bidding."""

from collections.abc import Sequence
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

    def options(self, with_the_truth: bool = False) -> list["Misreport"]:
        """Every combination of the listed values, and if so asked of the true ones too."""
        answers = [ANSWERS.index(answer) for answer in self.answer]
        lists: list[Any] = [self.exaggerate, answers, self.slant, self.identities]
        if with_the_truth:
            lists = [[truth, *listed] for truth, listed in zip(HONEST, lists, strict=False)]
        feature = -1 if self.slant_feature is None else self.slant_feature
        return [
            Misreport(
                exaggerate=factor,
                answer=answer,
                slant=slant,
                identities=count,
                saving=self.effort * bool(answer),
                slant_feature=feature if slant else -1,
            )
            for factor, answer, slant, count in product(*lists)
        ]


class Misreport(NamedTuple):
    """What one user does besides bidding or, with an array in each field, what several do."""

    exaggerate: Any = 1.0
    answer: Any = 0
    """A place in `ANSWERS`."""
    slant: Any = 0.0
    identities: Any = 1
    saving: Any = 0.0
    """The share of the cost that their answer saves."""
    slant_feature: Any = -1

    @classmethod
    def of_each(cls, options: Sequence["Misreport"], choices: Indices) -> "Misreport":
        """For users who have chosen these places among the `options`."""
        return cls._make(np.array(column)[choices] for column in zip(*options, strict=True))

    def among(self, users: Any) -> "Misreport":
        return Misreport._make(column[users] for column in self)

    @property
    def fails_a_check(self) -> Any:
        return (self.exaggerate != 1) | (self.identities > 1)

    def as_lies(self) -> Lies:
        keys = {key: getattr(self, key) for key in ("exaggerate", "slant", "identities")}
        feature = self.slant_feature if self.slant_feature >= 0 else None
        return Lies.parse(
            keys | {"answer": ANSWERS[self.answer], "effort": self.saving, "slant_feature": feature}
        )

    def in_words(self) -> str:
        told = {
            f"features × {self.exaggerate:g}": self.exaggerate != 1,
            f"{ANSWERS[self.answer]} answer": self.answer,
            f"slant of {self.slant:g}": self.slant,
            f"{self.identities} identities": self.identities > 1,
        }
        return " + ".join(words for words, is_told in told.items() if is_told) or "none"


HONEST = Misreport()


class Liars:
    """Chooses its members' misreport in each round, among all combinations of the listed values."""

    def __init__(self, lies: Lies, members: int, rng: np.random.Generator) -> None:
        self.is_calculating = lies.calculating
        self.rng = rng
        self._options = lies.options()
        kind = Exp3 if lies.learner == "exp3" else QLearning
        self._learner: Learner = kind.parse({"factors": list(range(len(self._options)))})
        self._learner.start(members, rng)
        self._earned = np.zeros(members)
        self._rounds = 0

    def choose(self, situation: Situation) -> Misreport:
        self._situation = situation
        return Misreport.of_each(self._options, self._learner.choose(situation))

    def learn(self, utilities: Floats, rounds_at_risk: Floats) -> None:
        """A ban comes too late to learn from, so each lie is charged its expected loss."""
        self._earned = self._earned + utilities
        self._rounds += 1
        gains = utilities - rounds_at_risk * self._earned.clip(min=0) / self._rounds
        nothing = np.zeros(len(utilities))
        self._learner.learn(
            Feedback(self._situation, bids=nothing, won=nothing > 0, payments=nothing, gains=gains)
        )
