"""The scenario schema."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

import numpy as np
from pydantic import (
    Field,
    PlainSerializer,
    PlainValidator,
    ValidationInfo,
    field_validator,
    model_validator,
)

from market_sim.core.errors import InputError, blamed_on, located, suggest
from market_sim.core.numeric import covariance_root
from market_sim.core.registry import Component
from market_sim.market.buyer import ESTIMATORS, Valuation
from market_sim.market.observation import USERS
from market_sim.market.rules.schema import Contender, ContenderEntry, Rules, with_labels
from market_sim.population import RealTable, Source, Synthetic
from market_sim.population.loaded import LoadedTable
from market_sim.study.agent_classes import Agents

_SOURCES = ("synthetic", "table", "diabetes", "breast-cancer", "digits")
_FAMILY_KEYS = {"binary": "binomial", "counts": "poisson"}


def source_of(population: Mapping[str, Any]) -> Any:
    return population.get("source", "table" if {"path", "data"} & set(population) else "synthetic")


def _population(table: Any, info: ValidationInfo) -> Synthetic | RealTable:
    if not isinstance(table, Mapping):
        raise ValueError("should be a table of keys, under [population]")
    source = source_of(table)
    if not isinstance(source, str) or source not in _SOURCES:
        raise ValueError(f"unknown source {source!r:.60}. {suggest(source, _SOURCES)}")
    kind = Synthetic if source == "synthetic" else RealTable
    return kind.model_validate({**table, "source": source}, context=info.context)


def _dump(population: Synthetic | RealTable) -> Any:
    return population.model_dump(mode="json", exclude_none=True)


class Scenario(Rules):
    """One market, the mechanisms to compare in it, and how often to repeat it."""

    name: str = Field("scenario", min_length=1, description="Default: the file's name.")
    description: str = Field("", description="A line for listings and reports.")
    replicates: int = Field(1, ge=1, description="Independent draws of the whole market.")
    population: Annotated[
        Synthetic | RealTable, PlainValidator(_population), PlainSerializer(_dump)
    ] = Synthetic.parse({})
    mechanisms: list[ContenderEntry] = Field(min_length=1)
    agents: Agents = Agents()

    @model_validator(mode="before")
    @classmethod
    def _suit_recovery_to_answers(cls, given: Any) -> Any:
        population = given.get("population") if isinstance(given, Mapping) else None
        if not isinstance(population, Mapping):
            return given
        family = next((f for key, f in _FAMILY_KEYS.items() if population.get(key) is True), None)
        aggregation = given.get("aggregation")
        is_binned = isinstance(aggregation, Mapping) and aggregation.get("release") == "histogram"
        if family is None or is_binned:
            return given
        method = next(kind.kind for kind in ESTIMATORS if kind.family == family)

        def with_method(table: Any) -> Any:
            if isinstance(table, Mapping) and isinstance(table.get("recovery"), Mapping):
                return {**table, "recovery": {"method": method, **table["recovery"]}}
            return table

        given = with_method({"recovery": {}, **given})
        if isinstance(given.get("mechanisms"), list):
            given = {**given, "mechanisms": [with_method(entry) for entry in given["mechanisms"]]}
        return given

    @model_validator(mode="before")
    @classmethod
    def _share_with_entries(cls, given: Any) -> Any:
        """An entry's own keys add to the shared ones. Of `recovery` it keeps the intercept."""
        if not (isinstance(given, Mapping) and isinstance(given.get("mechanisms"), list)):
            return given

        def completed(entry: Any, name: str) -> Any:
            own, shared = entry.get(name) if isinstance(entry, Mapping) else None, given.get(name)
            if not (isinstance(own, Mapping) and isinstance(shared, Mapping)):
                return entry
            kept = {k: v for k, v in shared.items() if name != "recovery" or k == "intercept"}
            return {**entry, name: {**kept, **own}}

        entries = given["mechanisms"]
        for name in ("aggregation", "recovery", "defences", "audit"):
            entries = [completed(entry, name) for entry in entries]
        return {**given, "mechanisms": entries}

    @field_validator("mechanisms")
    @classmethod
    def _complete(cls, contenders: list[Contender], info: ValidationInfo) -> list[Contender]:
        costs = info.data.get("costs")
        law = costs.law if costs and not costs.group_spread else None  # a spread changes the law

        def informed(contender: Contender) -> Contender:
            if law is None or getattr(contender.part, "cost_law", law) is not None:
                return contender
            part = contender.part.model_validate(dict(contender.part) | {"cost_law": law})
            return contender.model_copy(update={"part": part})

        return [informed(contender) for contender in with_labels(contenders)]

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.costs.population_column and isinstance(self.population, Synthetic):
            raise ValueError("costs.column needs a table as the population; give a distribution")
        for contender in self.mechanisms:
            estimator = (contender.recovery or self.recovery).part
            with blamed_on(f"the estimator {estimator.kind!r}"):
                estimator.check(self.population, contender.aggregation or self.aggregation)
        values = [entry.value or self.value for entry in self.mechanisms]
        listed = any(getattr(v, "values", None) or getattr(v, "answers", None) for v in values)
        if listed and any(e.lies and "identities" in e.lies.kinds for e in self.strategies):
            raise ValueError(
                "a value that lists its users has no entry for their further identities; "
                "use a value that is computed from the features"
            )
        names = self.log.attributes
        if taken := [n for n in names if n in (*USERS, "mechanism", "replicate", "run")]:
            raise ValueError(
                f"log.attributes: {taken[0]!r} is already a column; give the attribute another name"
            )
        return self

    def source(self) -> Source:
        if isinstance(self.population, Synthetic):
            return self.population
        with located("population"):
            return self.population.load(self.costs.population_column)

    def check_against(self, source: Source) -> None:
        """What can be checked only once the population's table has been read."""
        with located("costs"):
            self.costs.asking_prices  # noqa: B018 (read here once, and not in every worker)
        if isinstance(source, LoadedTable):
            with located("recovery"):
                for entry in self.mechanisms:  # fitted here once, and not in every worker
                    source.references.of((entry.recovery or self.recovery).part.family)
                source.references.of("least squares")
        for lies in (followers.lies for followers in self.strategies):
            if lies and (lies.slant_feature or 0) >= source.shape[1]:
                raise InputError(
                    f"strategies: lies.slant_feature is a position, from 0 to {source.shape[1] - 1}"
                )
        if self.experimenter.prior_cov is not None:
            with located("experimenter"):
                covariance_root(self.experimenter.prior_cov, source.shape[1])

    def resolved(self) -> dict[str, Any]:
        """Every key with its value, defaults included, as plain JSON types."""
        try:
            return self.model_dump(mode="json", exclude_none=True, fallback=_plain)
        except ValueError as error:
            raise InputError(f"a parameter cannot be stored ({error}); use plain numbers") from None

    def plugins(self) -> list[Component]:
        parts = [entry.part for entry in (*self.strategies, *self.mechanisms)]
        values = [self.value, *(entry.value for entry in self.mechanisms if entry.value)]
        recoveries = [self.recovery, *(entry.recovery for entry in self.mechanisms)]
        releases = [self.aggregation, *(entry.aggregation for entry in self.mechanisms)]
        chosen = [choice.part for choice in (*recoveries, *releases) if choice]
        return [part for part in (*parts, *values, *chosen) if not part.is_built_in()]

    def valuations(self) -> list[Valuation]:
        return [entry.value or self.value for entry in self.mechanisms]

    def own_code(self) -> list[Any]:
        parts = [type(part).origin or type(part) for part in self.plugins()]
        return [*parts, *self.agents.classes().values()]


def _plain(thing: Any) -> Any:
    return np.asarray(thing, dtype=float).tolist()
