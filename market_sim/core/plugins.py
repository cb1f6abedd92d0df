"""Loading users' code, and noticing when it has changed."""

import hashlib
import inspect
import sys
from collections.abc import Iterable, Iterator
from importlib import import_module
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from market_sim.core.errors import InputError, blamed_on, suggest

_FILE_MODULE = "market_sim_plugin_"


def load_reference(reference: str, folder: Path) -> Any:
    """The object named by "file.py:Name" or "package.module:Name". This runs that code."""
    place, name = reference.rsplit(":", 1)
    with blamed_on(f"loading {place}"):
        if place.endswith(".py"):
            module = _run_file((folder / Path(place).expanduser()).resolve())
        else:
            try:
                module = import_module(place)
            except ModuleNotFoundError as error:
                raise InputError(f"{error}; install it, or name a file as 'file.py:Name'") from None
    if not hasattr(module, name):
        public = [key for key in vars(module) if not key.startswith("_")]
        raise InputError(f"{place} defines no {name!r}. {suggest(name, public)}")
    return getattr(module, name)


def _run_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise InputError(f"{path} does not exist; paths are relative to the file that names them")
    source = path.read_bytes()
    name = _FILE_MODULE + hashlib.sha256(bytes(path) + source).hexdigest()[:16]
    if name not in sys.modules:
        module = sys.modules[name] = ModuleType(name)
        vars(module).update(__file__=str(path), __digest__=hashlib.sha256(source).hexdigest())
        try:
            exec(compile(source, path, "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
        cloudpickle.register_pickle_by_value(module)  # workers may not have the file
    return sys.modules[name]


def reference_to(thing: Any) -> str | None:
    """How another process could load `thing`, if it can."""
    module = sys.modules.get(getattr(thing, "__module__", ""))
    name = getattr(thing, "__name__", "")
    if module is None or getattr(module, name, None) is not thing:
        return None
    if module.__name__ == "__main__":
        return None
    is_file = module.__name__.startswith(_FILE_MODULE)
    return f"{module.__file__ if is_file else module.__name__}:{name}"


def code_digest(things: Iterable[Any]) -> str:
    """A hash of the code behind classes and functions, also those typed into a notebook."""
    parts = []
    for thing in things:
        module = sys.modules.get(getattr(thing, "__module__", ""))
        if digest := getattr(module, "__digest__", None):
            parts.append(digest)
            continue
        members = vars(thing).values() if inspect.isclass(thing) else [thing]
        for member in members:
            parts += _fingerprint(getattr(member, "__func__", member), set())
    return hashlib.sha256("\n".join(parts).encode()).hexdigest()


def _fingerprint(thing: Any, seen: set[int]) -> Iterator[str]:
    """Bytecode and plain constants, following the helpers and globals that a function uses."""
    if isinstance(thing, bool | int | float | str):
        yield repr(thing)
    elif isinstance(thing, tuple | list):
        for item in thing:
            yield from _fingerprint(item, seen)
    elif isinstance(thing, CodeType):
        yield thing.co_code.hex()
        yield from _fingerprint([thing.co_names, thing.co_consts], seen)
    elif isinstance(thing, FunctionType) and id(thing) not in seen:
        seen.add(id(thing))
        if (thing.__module__ or "").startswith(("market_sim.", "pydantic")):
            return
        used = inspect.getclosurevars(thing)
        near = [
            item
            for _, item in sorted({**used.globals, **used.nonlocals}.items())
            if getattr(item, "__module__", thing.__module__) == thing.__module__
        ]
        yield from _fingerprint([thing.__code__, thing.__defaults__, near], seen)
