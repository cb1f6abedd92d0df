"""The `[agents]` table: Mesa agent classes of the user's own, with their parameters."""

import inspect
from collections.abc import Mapping
from copy import deepcopy
from typing import Annotated, Any, ClassVar, NamedTuple, get_origin, get_type_hints

from pydantic import Field, PlainSerializer, PlainValidator, ValidationInfo, create_model

from market_sim import market
from market_sim.core.plugins import code_digest, load_reference, reference_to
from market_sim.core.settings import Settings, folder_of


class AgentClass(NamedTuple):
    """A class, and the checked values that a scenario gives to its parameters."""

    cls: type
    parameters: dict[str, Any]


def _own(cls: type, ours: str = "market_sim.market.") -> list[type]:
    """The class and its parents, apart from ours, Mesa's and `object`."""
    return [c for c in cls.__mro__[:-1] if not c.__module__.startswith((ours, "mesa."))]


def _checked(cls: type, given: dict[str, Any]) -> dict[str, Any]:
    """A parameter is an attribute of the class that has both an annotation and a default."""
    if not given:
        return {}
    own = [name for parent in _own(cls) for name in inspect.get_annotations(parent)]
    hints = get_type_hints(cls, include_extras=True) if own else {}
    fields: dict[str, Any] = {
        name: (hints[name], getattr(cls, name))
        for name in own
        if hasattr(cls, name) and name[0] != "_" and get_origin(hints[name]) is not ClassVar
    }
    if not fields:
        raise ValueError(
            f"{cls.__name__} has no parameters; declare one in the class with a type and a "
            f"default, as in `{next(iter(given))}: float = 1.0`"
        )
    checked = create_model(cls.__name__, __base__=Settings, **fields).model_validate(given)
    return {name: getattr(checked, name) for name in given}


def _subclass_of(name: str) -> PlainValidator:
    def find(given: Any, info: ValidationInfo) -> AgentClass:
        parameters = dict(given) if isinstance(given, Mapping) else {"kind": given}
        kind = parameters.pop("kind", None)
        is_reference = isinstance(kind, str) and ":" in kind
        found = load_reference(kind, folder_of(info)) if is_reference else kind
        if inspect.isclass(found) and issubclass(found, getattr(market, name)):
            return AgentClass(found, _checked(found, parameters))
        raise ValueError(
            f"give a subclass of market_sim.market.{name}, or name one as "
            f'"file.py:Class", alone or as the `kind` of a table (got {given!r:.60})'
        )

    return PlainValidator(find)


def _as_entry(given: AgentClass) -> Any:
    kind = reference_to(given.cls) or given.cls.__name__
    return {"kind": kind, **given.parameters} if given.parameters else kind


class Agents(Settings):
    """Mesa agent classes of your own. Naming one runs its code."""

    user: Annotated[Any, _subclass_of("User"), PlainSerializer(_as_entry)] | None = Field(
        None,
        description='A subclass of `User`, or `"file.py:Class"`, or a table with that as its '
        "`kind` and the class's parameters.",
    )
    experimenter: (
        Annotated[Any, _subclass_of("Experimenter"), PlainSerializer(_as_entry)] | None
    ) = Field(None, description="A subclass of `Experimenter`, given in the same way.")

    def classes(self) -> dict[str, Any]:
        """Those that are set, as keywords for `MarketModel`."""
        return {f"{role}_class": given.cls for role, given in self if given}

    def parameters_of(self, agent: object) -> dict[str, Any]:
        """Each agent gets its own copy, so that it may change a list."""
        for given in (self.user, self.experimenter):
            if given and given.parameters and isinstance(agent, given.cls):
                return dict(deepcopy(given.parameters))
        return {}

    def digests(self) -> dict[str, str]:
        """Each changes when its class's code does."""
        return {f"the {role} class": _digest(given.cls) for role, given in self if given}


def _digest(cls: type) -> str:
    own = _own(cls, ours="market_sim.")
    members = [member for c in own for member in vars(c).values()]
    # `code_digest` passes over constructors and properties, where agents keep much of their code.
    getters = [member.fget for member in members if isinstance(member, property)]
    return code_digest([*own, *(vars(c).get("__init__") for c in own), *getters])
