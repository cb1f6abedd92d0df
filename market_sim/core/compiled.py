"""Compilation of the measured hot loops."""

import hashlib
from collections.abc import Callable, Iterator
from functools import cache, cached_property
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, TypeVar, cast

import numpy as np

from market_sim.core.errors import log, warn

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function, **options: Any) -> Function:
    """Compile with Numba at the first call, caching on disk where that is possible."""
    return cast(Function, _Deferred(function, options))


def compiled_sums(function: Function) -> Function:
    """Also let sums be reordered, which vectorises them. Infinities keep their meaning."""
    return compiled(function, fastmath={"reassoc", "contract"})


def compiled_rows(function: Function) -> Function:
    """For loops over many small auctions, which may run in threads and must allocate nothing.

    Numba then need not count references to arrays, which would take much of their time.
    """
    return compiled(function, nogil=True, _nrt=False, forceinline=True)


class _Deferred:
    """Stands in for a compiled function, so that commands which need none do not load Numba."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        self._function = function
        self._options = {**options, "error_model": "numpy"}

    @cached_property
    def _dispatcher(self) -> Any:
        import numba

        try:
            dispatcher = numba.njit(self._function, cache=True, **self._options)
        except RuntimeError:  # Numba found no folder that it may write to
            return numba.njit(self._function, **self._options)
        if hasattr(dispatcher, "_cache"):  # absent when compilation is switched off
            digest = hashlib.sha256("\n".join(_ingredients(self, set())).encode()).hexdigest()
            dispatcher._cache = _Cache(dispatcher._cache, digest)
        return dispatcher

    def __call__(self, *arguments: Any) -> Any:
        return self._dispatcher(*arguments)

    def __getattr__(self, name: str) -> Any:
        """This is also how Numba finds the type of one compiled function that another calls."""
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self._dispatcher, name)


def _ingredients(thing: Any, seen: set[_Deferred]) -> Iterator[str]:
    """All that goes into a compiled function: its code, its callees' and the constants they read.

    It describes the code that is loaded, as the files may have changed since they were imported.
    """
    parts: Any = ()
    if isinstance(thing, _Deferred):
        function = thing._function
        yield f"{function.__module__}.{function.__qualname__}"
        if thing not in seen:
            seen.add(thing)
            code = function.__code__
            parts = [code, function.__defaults__, *thing._options.items()]
            parts += _named_by(code, function.__globals__)
            parts += [cell.cell_contents for cell in function.__closure__ or ()]
            parts += function.__annotations__.values()  # for the layout of named tuples
    elif isinstance(thing, CodeType):
        parts = thing.co_code, thing.co_names, thing.co_varnames, thing.co_consts
    elif isinstance(thing, tuple | set | frozenset):
        yield f"{getattr(thing, '_fields', len(thing))}"
        parts = thing if isinstance(thing, tuple) else sorted(thing)
    elif isinstance(thing, np.ndarray):
        parts = thing.dtype.str, thing.shape, thing.tobytes()
    elif hasattr(thing, "_fields"):  # a named tuple's class
        parts = thing._fields, *thing._field_defaults.items(), *thing.__annotations__.values()
    else:
        yield getattr(thing, "__name__", None) or repr(thing)
    for part in parts:
        yield from _ingredients(part, seen)


def _named_by(code: CodeType, namespace: dict[str, Any]) -> Iterator[Any]:
    """The globals that this code reads, also through our modules, as in `kernels.update`."""
    for found in (namespace[name] for name in code.co_names if name in namespace):
        yield found
        if isinstance(found, ModuleType) and found.__name__.startswith("market_sim."):
            yield from _named_by(code, vars(found))
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _named_by(inner, namespace)


class _Cache:
    """Numba's cache of one function, mended in two ways.

    Numba watches only the function's own file, so we name its entries by a `digest` of all its
    ingredients. And it fails a call if the cache is damaged or full, though it could just compile.
    """

    def __init__(self, inner: Any, digest: str) -> None:
        from numba.core.caching import IndexDataCacheFile

        name, _, line_and_python = inner._impl.filename_base.rpartition("-")
        python = line_and_python.partition(".")[2]
        # A new name, because Numba writes the index first: were the write of the code then to
        # fail, the index would vouch for the old code.
        self._name = f"{name}-{digest[:16]}.{python}"
        self._any_version = f"{name}-*.{python}.*nb[ic]"
        self._inner = inner
        inner._cache_file = IndexDataCacheFile(inner.cache_path, self._name, digest)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._inner, name)

    def load_overload(self, *arguments: Any) -> Any:
        found = self._attempt(self._inner.load_overload, *arguments)
        if found is None:
            announce_compiling()
        return found

    def save_overload(self, *arguments: Any) -> None:
        self._attempt(self._delete_other_versions)
        self._attempt(self._inner.save_overload, *arguments)

    def _delete_other_versions(self) -> None:
        for file in Path(self._inner.cache_path).glob(self._any_version):
            if not file.name.startswith(self._name):
                file.unlink(missing_ok=True)

    def _attempt(self, use: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return use(*arguments)
        except Exception:  # unpickling a damaged file can raise anything
            _warn_once(self._inner.cache_path)
            return None


@cache
def announce_compiling() -> None:
    log.warning(
        "Compiling market-sim's inner loops, which takes some seconds the first time each is used."
    )


@cache
def _warn_once(folder: str) -> None:
    warn(
        f"the cache of compiled code in {folder} is damaged or cannot be written, so starting is "
        "slow but results are unaffected; delete that folder, free some disk space, or set "
        "NUMBA_CACHE_DIR to another folder"
    )
