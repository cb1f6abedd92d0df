"""The base of everything that a scenario can set, with errors in plain words."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Self, get_args, get_origin

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from market_sim.core.errors import InputError, suggest


class Settings(BaseModel):
    """Checked, unchangeable parameters. Unknown keys and nan are errors."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        ser_json_inf_nan="constants",
        arbitrary_types_allowed=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        for key, value in given.items():
            if field := cls.model_fields.get(key):
                allowed = _leaves(field.annotation)
                if allowed & {int, float} and bool not in allowed:
                    refuse_booleans(key, value)
            elif cls.model_config["extra"] == "forbid":
                raise ValueError(f"unknown key {key!r}. {cls._advice(str(key))}")
        return given

    @classmethod
    def _advice(cls, key: str) -> str:
        if "." in key:
            return "A quoted, dotted key belongs under [sweep]."
        for table, field in cls.model_fields.items():
            if key in getattr(field.annotation, "model_fields", ()):
                return f"Did you mean '{table}.{key}'?"
        return suggest(key, cls.model_fields)

    @classmethod
    def parse(cls, given: Mapping[str, Any], **context: Any) -> Self:
        with plain_errors():
            return cls.model_validate(given, context=context)


def _leaves(annotation: Any) -> set[Any]:
    """The types within one such as `list[float] | None`."""
    if isinstance(annotation, list):  # a Callable's arguments
        return set()
    parts = get_args(annotation)[: 1 if get_origin(annotation) is Annotated else None]
    return {leaf for part in parts for leaf in _leaves(part)} if parts else {annotation}


def refuse_booleans(key: str, value: Any) -> None:
    """Python would take true for 1, wherever in a list it stands."""
    if isinstance(value, bool):
        raise ValueError(f"{key} must be a number, not {str(value).lower()}")
    if isinstance(value, list | tuple):
        for entry in value:
            refuse_booleans(key, entry)


def folder_of(info: ValidationInfo) -> Path:
    """Where the paths in the settings being checked start from."""
    folder: Path = (info.context or {}).get("folder", Path())
    return folder


@contextmanager
def plain_errors() -> Iterator[None]:
    """Turn pydantic's report into one line per fault: the key, then the fix."""
    try:
        yield
    except ValidationError as error:
        lines = dict.fromkeys(_describe(fault) for fault in error.errors())
        raise InputError("\n".join(lines)) from None


def _describe(fault: Mapping[str, Any]) -> str:
    # Pydantic also puts the members of a union in the path, such as "list[float]".
    keys = [
        str(key)
        for key in fault["loc"]
        if isinstance(key, int) or (key.isidentifier() and key not in ("int", "float", "str"))
    ]
    if fault["type"] == "missing":
        message = "this key is required; add it"
    elif fault["type"] == "value_error":
        message = str(fault["ctx"]["error"])
    elif fault["type"] in ("model_type", "dict_type"):
        message = f"should be a table of keys (got {fault['input']!r:.60})"
    else:
        message = f"{fault['msg'].removeprefix('Input ')} (got {fault['input']!r:.60})"
        if isinstance(fault["input"], list) and fault["type"] in ("int_type", "float_type"):
            message += "; to try several values, put the key under [sweep]"
    return f"{'.'.join(keys)}: {message}" if keys else message


def _from_scenario_folder(path: Path, info: ValidationInfo) -> Path:
    return (folder_of(info) / path.expanduser()).resolve()


InputPath = Annotated[Path, AfterValidator(_from_scenario_folder)]
"""A file that a scenario names, relative to the scenario's own folder."""
