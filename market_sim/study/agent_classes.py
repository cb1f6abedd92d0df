"""The `[agents]` table: a scenario's own classes of user and experimenter."""

import inspect
from typing import Annotated, Any

from pydantic import Field, PlainSerializer, PlainValidator, ValidationInfo

from market_sim import market
from market_sim.core.plugins import code_digest, load_reference, reference_to
from market_sim.core.settings import Settings, folder_of


def _subclass_of(name: str) -> PlainValidator:
    def find(given: Any, info: ValidationInfo) -> type:
        is_reference = isinstance(given, str) and ":" in given
        found = load_reference(given, folder_of(info)) if is_reference else given
        if inspect.isclass(found) and issubclass(found, getattr(market, name)):
            return found
        raise ValueError(
            f"give a subclass of market_sim.market.{name}, or name one as "
            f'"file.py:Class" (got {given!r:.60})'
        )

    return PlainValidator(find)


_BY_REFERENCE = PlainSerializer(lambda cls: reference_to(cls) or cls.__name__)


class Agents(Settings):
    """Mesa agent classes of your own. Naming one runs its code."""

    user: Annotated[Any, _subclass_of("User"), _BY_REFERENCE] | None = Field(
        None, description='A subclass of `User`: the class, or `"file.py:Class"`.'
    )
    experimenter: Annotated[Any, _subclass_of("Experimenter"), _BY_REFERENCE] | None = Field(
        None, description="A subclass of `Experimenter`, given in the same way."
    )

    def classes(self) -> dict[str, Any]:
        """Those that are set, as keywords for `MarketModel`."""
        return {f"{role}_class": cls for role, cls in self if cls is not None}

    def digests(self) -> dict[str, str]:
        """Each changes when its class's code does."""
        return {f"the {role} class": _digest(cls) for role, cls in self if cls is not None}


def _digest(cls: type) -> str:
    own = [c for c in cls.__mro__ if not c.__module__.startswith(("market_sim.", "mesa."))][:-1]
    members = [member for c in own for member in vars(c).values()]
    # `code_digest` passes over constructors and properties, where agents keep much of their code.
    getters = [member.fget for member in members if isinstance(member, property)]
    return code_digest([*own, *(vars(c).get("__init__") for c in own), *getters])
