"""Compilation of the measured hot loops."""

import warnings
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function, **options: Any) -> Function:
    """Compile with Numba, caching on disk where that is possible."""
    options["error_model"] = "numpy"
    try:
        dispatcher = numba.njit(function, cache=True, **options)
    except RuntimeError:  # Numba found no folder that it may write to
        return cast(Function, numba.njit(function, **options))
    if hasattr(dispatcher, "_cache"):  # absent when compilation is switched off
        dispatcher._cache = _ForgivingCache(dispatcher._cache)
    return cast(Function, dispatcher)


def compiled_sums(function: Function) -> Function:
    """Also let sums be reordered, which vectorises them. Infinities keep their meaning."""
    return compiled(function, fastmath={"reassoc", "contract"})


class _ForgivingCache:
    """Numba fails a call if its cache is damaged or full, though it could simply compile."""

    def __init__(self, inner: Any) -> None:
        self._inner = inner

    def __getattr__(self, name: str) -> Any:
        return getattr(self._inner, name)

    def load_overload(self, *arguments: Any) -> Any:
        return self._attempt(self._inner.load_overload, arguments)

    def save_overload(self, *arguments: Any) -> None:
        self._attempt(self._inner.save_overload, arguments)

    def _attempt(self, use: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        try:
            return use(*arguments)
        except Exception:  # unpickling a damaged file can raise anything
            _warn_once(self._inner.cache_path)
            return None


@cache
def _warn_once(folder: str) -> None:
    warnings.warn(
        f"the cache of compiled code in {folder} is damaged or cannot be written, so starting is "
        "slow but results are unaffected; delete that folder, free some disk space, or set "
        "NUMBA_CACHE_DIR to another folder",
        stacklevel=1,
    )
