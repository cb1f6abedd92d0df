"""Reading TOML and JSON that may be nested too deep for their parsers, or for us."""

import json
import re
import tomllib
from collections.abc import Callable
from typing import Any

from market_sim.core.limits import check_nesting, too_deep

# tomllib takes time and memory in the square of a dotted key's length, so look before it does.
_PART = r"""(?:[\w-]++|"[^"\n]*+"|'[^'\n]*+')"""
_LONG_KEY = re.compile(rf"(?:\.[ \t]*+{_PART}[ \t]*+){{200}}")


def from_toml(text: str) -> dict[str, Any]:
    if _LONG_KEY.search(text):
        raise too_deep()
    table: dict[str, Any] = _shallow(tomllib.loads, text)
    return table


def from_json(text: bytes | str) -> Any:
    return _shallow(json.loads, text)


def _shallow(parse: Callable[[Any], Any], text: bytes | str) -> Any:
    try:
        parsed = parse(text)
    except RecursionError:
        raise too_deep() from None
    check_nesting(parsed)
    return parsed
