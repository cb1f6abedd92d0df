"""Compilation of the measured hot loops."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function, **options: Any) -> Function:
    """Compile with Numba, caching on disk where that is possible."""
    options["error_model"] = "numpy"
    try:
        return cast(Function, numba.njit(function, cache=True, **options))
    except RuntimeError:  # Numba found no folder that it may write to
        return cast(Function, numba.njit(function, **options))


def compiled_sums(function: Function) -> Function:
    """Also let sums be reordered, which vectorises them. Infinities keep their meaning."""
    return compiled(function, fastmath={"reassoc", "contract"})
