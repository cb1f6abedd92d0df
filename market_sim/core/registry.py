"""Finding a mechanism, an estimator or another component by name, built in or the user's own."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, ClassVar, Generic, SupportsIndex, TypeVar, cast

from pydantic import Field, ValidationInfo, model_serializer, model_validator

from market_sim.core.errors import InputError, blamed_on, located, suggest
from market_sim.core.plugins import code_digest, load_reference, reference_to
from market_sim.core.settings import Settings, folder_of
from market_sim.core.wording import with_article


class Component(Settings):
    """A named, swappable part. Its annotated fields are its scenario keys."""

    kind: ClassVar[str]
    origin: ClassVar[Any] = None
    """The plain function that this class wraps, if any."""

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        # A subclass of a built-in is a different thing and must not report under its name.
        if "kind" not in vars(cls):
            cls.kind = getattr(cls.origin, "__name__", cls.__name__)

    @classmethod
    def is_built_in(cls) -> bool:
        return cls.origin is None and cls.__module__.startswith("market_sim.")

    @classmethod
    def summary(cls) -> str:
        return " ".join(((cls.origin or cls).__doc__ or "").strip().split("\n\n")[0].split())

    @classmethod
    def digest(cls) -> str:
        """Changes when a plug-in's code does."""
        parts = [cls.origin] if cls.origin else []
        parts += [c for c in cls.__mro__ if issubclass(c, Component) and not c.is_built_in()]
        return code_digest(parts)

    def as_entry(self) -> dict[str, Any]:
        """This component as a scenario would spell it."""
        cls = type(self)
        kind = cls.kind if cls.is_built_in() else reference_to(cls.origin or cls) or cls.kind
        return {"kind": kind, **self.model_dump(mode="json", exclude_none=True)}

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        """The class around a plain function has no name to be pickled by, so it is made again."""
        cls = type(self)
        if cls.origin is None or cls.__module__ != __name__:
            return super().__reduce_ex__(protocol)
        return _blank, (cls.__base__, cls.origin), self.__getstate__()


Part = TypeVar("Part", bound=Component)
Class = TypeVar("Class", bound=type[Component])


class Registry(Generic[Part]):
    """The known kinds of one sort of component."""

    def __init__(self, noun: str, group: str, wrapper: type[Part]) -> None:
        """`group` is the entry-point group. `wrapper` adapts a plain function to its base."""
        self.noun = noun
        self._group = group
        self._wrapper = wrapper
        self._base = cast(type[Part], wrapper.__base__)
        self._kinds: dict[str, Any] = {}
        self.hints: dict[str, str] = {}
        """Advice for names that the manual uses, but that are not kinds."""

    def register(self, cls: Class) -> Class:
        """A class decorator that makes `cls.kind` usable in scenarios."""
        taken = self._kinds.get(cls.kind)
        if taken is not None and taken.is_built_in():
            raise InputError(f"{cls.kind!r} is a built-in {self.noun}; choose another kind")
        self._kinds[cls.kind] = cls
        return cls

    def __iter__(self) -> Iterator[type[Part]]:
        return iter(self._kinds.values())

    def installed(self) -> list[str]:
        """The names that other packages offer through entry points."""
        return sorted(entry_points(group=self._group).names)

    def find(self, kind: Any, folder: Path | None = None) -> type[Part]:
        """The class for a name, a "file.py:Name" reference, a class or a function."""
        found = self._look_up(kind, folder) if isinstance(kind, str) else kind
        if inspect.isclass(found) and issubclass(found, self._base):
            if inspect.isabstract(found):
                missing = ", ".join(sorted(found.__abstractmethods__))
                raise InputError(f"the {self.noun} {found.kind!r} must define {missing}")
            return found
        if callable(found) and not inspect.isclass(found):
            return _wrapping(self._wrapper, found)
        raise InputError(
            f"{kind!r} is not {with_article(self.noun)}; give a name, a function "
            f"or a subclass of {self._base.__name__}"
        )

    def create(
        self, entry: Mapping[str, Any], folder: Path | None = None, taken: Iterable[str] = ()
    ) -> Part:
        """An instance from a table of `kind` and its parameters, none of which may be `taken`."""
        parameters = dict(entry)
        if "kind" not in parameters:
            raise InputError(f"add a kind for this {self.noun}. {suggest('', self._kinds)}")
        kind = parameters.pop("kind")
        found = type(kind) if isinstance(kind, self._base) else self.find(kind, folder)
        if clashes := [key for key in taken if key in found.model_fields]:
            raise InputError(
                f"its parameter {min(clashes)!r} is also a key of every entry. Rename it"
            )
        if isinstance(kind, self._base):
            return kind.model_validate(dict(kind) | parameters) if parameters else kind
        return found.model_validate(parameters, context={"folder": folder or Path()})

    def _look_up(self, kind: str, folder: Path | None) -> Any:
        if kind in self._kinds:
            return self._kinds[kind]
        if kind.endswith(".py"):
            raise InputError(f"say which {self.noun} in that file, as in {kind}:Name")
        if ":" in kind:
            return load_reference(kind, folder or Path())
        for entry_point in entry_points(group=self._group, name=kind):
            with blamed_on(f"loading the {self.noun} {kind!r}"):
                return entry_point.load()
        known = [*self._kinds, *self.installed()]
        advice = self.hints.get(kind.replace(" ", "-")) or suggest(kind, known)
        raise InputError(f"unknown {self.noun} {kind!r}. {advice}")


def _wrapping(wrapper: type[Part], function: Callable[..., Any]) -> type[Part]:
    members = {"origin": staticmethod(function), "__module__": __name__}
    return type("Function", (wrapper,), members)


def _blank(wrapper: type[Part], function: Callable[..., Any]) -> Part:
    return object.__new__(_wrapping(wrapper, function))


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
