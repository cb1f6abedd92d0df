"""A real study's settings, and the rules of release that follow from them."""

import math
from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import Field, field_serializer, field_validator, model_validator

from market_sim.aggregation.noise import YES_NO, protection, require_opendp
from market_sim.aggregation.releases import Aggregation
from market_sim.core import recommended
from market_sim.core.errors import InputError, check_known
from market_sim.field.bidders import Bidding
from market_sim.field.buyer import REAL_VALUES
from market_sim.mechanisms import create
from market_sim.mechanisms.terms import WithTerms


class StudySettings(Bidding):
    """`FieldStudy.create` documents these. Reading them runs no plug-in."""

    mechanism: dict[str, Any]
    batch_size: int = Field(recommended.BATCH_SIZE, ge=1)
    family: Literal["gaussian", "binomial", "poisson"] | None = None
    epsilon: float | None = Field(None, gt=0, allow_inf_nan=True)
    clip: tuple[float, float] | None = None

    @field_validator("features", "categorical", mode="before")
    @classmethod
    def _one_name(cls, names: Any) -> Any:
        return [names] if isinstance(names, str) else names

    @field_serializer("epsilon", when_used="json")
    def _spelt_out(self, epsilon: float | None) -> float | str | None:
        return "inf" if epsilon == math.inf else epsilon  # which JSON has no number for

    @model_validator(mode="after")
    def _check_release(self) -> Self:
        if self.family == "binomial" and self.clip not in (None, YES_NO):
            raise ValueError("yes/no answers need no clip; leave it out")
        if self.family == "poisson" and self.clip and self.clip[0] < 0:
            raise ValueError("a count is never below 0; start clip at 0 or more")
        if self.epsilon not in (None, math.inf) and not (self.clip or self.family == "binomial"):
            raise ValueError(
                "epsilon needs the range of the answers; add clip = (low, high) (--clip LOW,HIGH), "
                'or for yes/no answers family = "binomial" (--family binomial)'
            )
        return self

    @classmethod
    def given(cls, settings: Mapping[str, Any]) -> Self:
        """From what a user gave."""
        entry, usual_value = _as_stored(settings.get("mechanism", "recommended"))
        checked = cls.parse({**settings, "mechanism": entry})
        checked = checked.model_copy(update={"value": checked.value or usual_value})
        check_known("value", checked.value, REAL_VALUES)
        return checked

    def changed(self, changes: Mapping[str, Any]) -> Self:
        if "mechanism" not in changes:
            return self.parse({**dict(self), **changes})
        return self.given({**dict(self), "value": None, **changes})

    def release(self, is_yes_no: bool = False) -> Aggregation:
        rules = protection(self.epsilon, self.clip, is_yes_no or self.family == "binomial")
        return Aggregation.parse(rules | {"batches": "designed", "min_group_size": self.batch_size})

    def check_for_a_study(self) -> None:
        """Refuse now what would stop a study later."""
        self.in_cents()
        if self.release().epsilon:
            require_opendp()

    @property
    def auction(self) -> tuple[Any, dict[str, Any]]:
        """The mechanism's kind, and its parameters."""
        return _split(self.mechanism)


def _split(entry: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
    parameters = dict(entry)
    return parameters.pop("kind", "recommended"), parameters


def _as_stored(mechanism: Any) -> tuple[dict[str, Any], str]:
    """Its entry with every parameter, so that no later default changes it, and its usual value."""
    named = _split(mechanism) if isinstance(mechanism, Mapping) else (mechanism, {})
    kind, parameters, value = recommended.resolved(*named)
    if isinstance(rule := create(kind, **parameters), WithTerms):
        raise InputError("give the mechanism without terms, and those as the study's own settings")
    entry = rule.as_entry()
    kind, parameters = _split(entry)
    try:
        create(kind, **parameters)
    except InputError:
        raise InputError(
            f"a later wave could not find the mechanism {kind!r} again; name it as file.py:Name"
        ) from None
    return entry, value
