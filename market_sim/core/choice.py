"""A scenario table that picks one component, such as `[recovery]` with its `method`."""

from collections.abc import Mapping
from typing import Any, ClassVar

from pydantic import Field, ValidationInfo, model_serializer, model_validator

from market_sim.core.errors import located, suggest
from market_sim.core.registry import Registry
from market_sim.core.settings import Settings, folder_of


class Choice(Settings):
    """Its fields hold for every kind. Any further keys are the chosen component's own."""

    registry: ClassVar[Registry[Any]]
    chosen_by: ClassVar[str]
    """The field that names the component."""

    part: Any = Field(None, exclude=True)

    @model_validator(mode="before")
    @classmethod
    def _build_part(cls, given: Any, info: ValidationInfo) -> Any:
        if not isinstance(given, Mapping):
            return given
        kind = given.get(cls.chosen_by, cls.model_fields[cls.chosen_by].default)
        shared = [key for key in cls.model_fields if key != "part"]
        parameters = {key: value for key, value in given.items() if key not in shared}
        with located(cls.chosen_by):
            is_instance = isinstance(kind, Settings)
            found = type(kind) if is_instance else cls.registry.find(kind, folder_of(info))
        known = [*shared, *found.model_fields]
        if unknown := [key for key in parameters if key not in known]:
            raise ValueError(f"unknown key {unknown[0]!r}. {suggest(unknown[0], known)}")
        part = cls.registry.create({**parameters, "kind": kind if is_instance else found})
        own = {key: value for key, value in given.items() if key in shared}
        return own | {cls.chosen_by: part.as_entry()["kind"], "part": part}

    @model_serializer(mode="wrap")
    def _flatten(self, serialize: Any) -> dict[str, Any]:
        parameters = {key: value for key, value in self.part.as_entry().items() if key != "kind"}
        return {**serialize(self), **parameters}
