"""Compilation of the measured hot loops."""

from collections.abc import Callable
from functools import cache, cached_property
from typing import Any, TypeVar, cast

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
        self._function, self._options = function, {**options, "error_model": "numpy"}

    @cached_property
    def _dispatcher(self) -> Any:
        import numba

        try:
            dispatcher = numba.njit(self._function, cache=True, **self._options)
        except RuntimeError:  # Numba found no folder that it may write to
            dispatcher = numba.njit(self._function, **self._options)
        if hasattr(dispatcher, "_cache"):  # absent when compilation is switched off
            dispatcher._cache = _ForgivingCache(dispatcher._cache)
        return dispatcher

    def __call__(self, *arguments: Any) -> Any:
        return self._dispatcher(*arguments)

    def __getattr__(self, name: str) -> Any:
        """This is also how Numba finds the type of one compiled function that another calls."""
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self._dispatcher, name)


class _ForgivingCache:
    """Numba fails a call if its cache is damaged or full, though it could simply compile."""

    def __init__(self, inner: Any) -> None:
        self._inner = inner

    def __getattr__(self, name: str) -> Any:
        return getattr(self._inner, name)

    def load_overload(self, *arguments: Any) -> Any:
        found = self._attempt(self._inner.load_overload, arguments)
        if found is None:
            announce_compiling()
        return found

    def save_overload(self, *arguments: Any) -> None:
        self._attempt(self._inner.save_overload, arguments)

    def _attempt(self, use: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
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
