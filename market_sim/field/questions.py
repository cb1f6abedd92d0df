"""A real study's questions. All about their release follows from how they were declared."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any, Literal, Self

from pydantic import model_validator

from market_sim.aggregation.releases import Aggregation
from market_sim.core.errors import InputError
from market_sim.core.settings import Settings
from market_sim.core.wording import comma_separated, quoted
from market_sim.tables.cells import answer_key

USUAL_EPSILON = 2.0
_YES_NO = (0.0, 1.0)
_FORMS = (
    'a range such as (70, 230), "yes/no", labels with scores such as {"Never": 0, "Often": 1}, '
    'or labels as text such as ["meat", "fish"]'
)


class Question(Settings):
    """A number within a `range`, yes or no, labels with `scores`, or `labels` with shares."""

    kind: Literal["number", "yes/no", "scores", "shares"]
    range: tuple[float, float] | None = None
    """Only a number whose means are exact can do without one."""
    clips: bool = False
    """Whether a number outside the range is moved into it, and not refused."""
    is_count: bool = False
    scores: dict[str, float] = {}  # noqa: RUF012
    labels: list[str] = []  # noqa: RUF012

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.range and self.range[0] >= self.range[1]:
            raise ValueError("a range is (low, high); give the lower end first")
        if self.is_count and self.range and self.range[0] < 0:
            raise ValueError("a count is never below 0; start clip at 0 or more")
        if self.kind == "scores" and len(set(self.scores.values())) < 2:
            raise ValueError("give at least two labels with different scores")
        if self.kind == "shares" and len(self.labels) < 2:
            raise ValueError("give at least two labels")
        keys = [answer_key(label) for label in [*self.scores, *self.labels]]
        if "" in keys or len(set(keys)) < len(keys):
            raise ValueError("a label is empty, or is given twice; correct it")
        return self

    @classmethod
    def declared(cls, form: Any) -> Self:
        """From one of the four forms that a user writes, or from a stored question."""
        if isinstance(form, cls):
            return form
        if isinstance(form, str) and form.strip().lower() == "yes/no":
            return cls(kind="yes/no")
        if isinstance(form, Mapping) and isinstance(form.get("kind"), str):
            return cls.parse(form)
        if isinstance(form, Mapping):
            return cls.parse({"kind": "scores", "scores": {str(k): form[k] for k in form}})
        if isinstance(form, list | tuple):
            is_pair = len(form) == 2 and all(isinstance(end, Real) for end in form)
            if is_pair and isinstance(form, tuple):
                return cls.parse({"kind": "number", "range": form})
            if not is_pair:  # a list of two numbers could mean a range, or two codes
                return cls.parse({"kind": "shares", "labels": [str(label) for label in form]})
        raise InputError(f"a question is {_FORMS} (got {form!r:.60})")

    @classmethod
    def described(cls, family: str | None, clip: Any, before: Self | None = None) -> Self:
        """The question that `family` and `clip` describe. What they leave open is as `before`."""
        if family == "binomial":
            if clip is not None and tuple(map(float, clip)) != _YES_NO:
                raise InputError("yes/no answers need no clip; leave it out")
            return cls(kind="yes/no")
        keys: dict[str, Any] = (
            dict(before) if before and before.kind == "number" else {"kind": "number"}
        )
        if family is not None:
            keys["is_count"] = family == "poisson"
        if clip is not None:
            keys |= {"range": clip, "clips": True}
        return cls.parse(keys)

    @classmethod
    def undeclared(cls, epsilon: float) -> Self:
        """It is yes/no. Exact means need no range, so with those it may be any number."""
        return cls(kind="number" if epsilon == math.inf else "yes/no")

    @property
    def form(self) -> Any:
        """As a user would declare it. A number with no range has None."""
        forms = {"number": self.range, "scores": self.scores, "shares": self.labels}
        return forms.get(self.kind, self.kind)

    @property
    def bounds(self) -> tuple[float, float] | None:
        """The least and the greatest that an answer, or its part in a label's share, can be."""
        if self.kind == "scores":
            return min(self.scores.values()), max(self.scores.values())
        return self.range if self.kind == "number" else _YES_NO

    @property
    def outcomes(self) -> list[str]:
        """The label of each mean that a batch releases. Most questions have one, with no label."""
        return self.labels or [""]

    @property
    def family(self) -> str:
        if self.kind == "number":
            return "poisson" if self.is_count else "gaussian"
        return "binomial" if set(self.scores.values()) <= set(_YES_NO) else "gaussian"

    @property
    def has_whole_totals(self) -> bool:
        return self.kind != "number" and not any(score % 1 for score in self.scores.values())

    @property
    def assumed_sd(self) -> float:
        """A guess at the answers' standard deviation, to weigh against the privacy noise."""
        low, high = self.bounds or (-3, 3)
        return (high - low) / (2 if self.family == "binomial" else 6)

    def release(self, epsilon: float, batch_size: int) -> Aggregation:
        """The rules that release each of the `outcomes`, with ε for all of them together."""
        rules = {"batches": "designed", "min_group_size": batch_size, "clip": self.bounds}
        if epsilon == math.inf:
            return Aggregation.parse(rules)
        counts_moved = 2 if self.kind == "shares" else 1  # by a change in one person's answer
        noise = {"epsilon": epsilon / counts_moved, "whole_noise": self.has_whole_totals}
        return Aggregation.parse(rules | noise)

    def can_follow(self, earlier: Self) -> bool:
        """Can its means be pooled with those that were released under the `earlier` one?"""
        if not self.kind == earlier.kind == "number":
            return self == earlier
        if earlier.clips:
            return self.clips and self.range == earlier.range
        if earlier.range and self.range:
            return self.range[0] <= earlier.range[0] and earlier.range[1] <= self.range[1]
        return True

    def as_option(self, name: str) -> str:
        """The value of `--question` that declares it."""
        if self.range:
            return f"{name}={self.range[0]:.10g}..{self.range[1]:.10g}"
        scored = [f"{label}:{score:g}" for label, score in self.scores.items()]
        return f"{name}={comma_separated(scored or self.labels) or self.kind}"


def how_to_declare(name: str) -> str:
    """It holds no answer, because a declaration that came from the answers would disclose them."""
    numbers, scores, labels = (
        f"--question {quoted(f'{name}={form}')}" for form in ("LOW..HIGH", "A:0,B:1", "A,B,C")
    )
    return (
        f"declare its range as {numbers} (questions={{{name!r}: (LOW, HIGH)}}), its labels or "
        f"codes with scores as {scores}, or its labels as {labels}"
    )
