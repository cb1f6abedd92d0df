"""Finding scenario files, and reading TOML and JSON that may be nested too deep."""

import json
import re
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from market_sim.core.errors import InputError, suggest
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


def bundled_scenarios() -> dict[str, Path]:
    """By name. A wheel carries them inside the package; a checkout has them beside it."""
    package = Path(__file__).parents[1]
    found = [*package.glob("scenarios/*.toml")] or package.parent.glob("scenarios/*.toml")
    return {path.stem: path for path in sorted(found)}


def find_scenario(name: Path | str) -> Path:
    if Path(name).is_file():
        return Path(name)
    bundled = bundled_scenarios()
    if str(name) in bundled:
        return bundled[str(name)]
    known = [*bundled, *map(str, Path().glob("*.toml"))]
    raise InputError(f"{name}: there is no such file or bundled scenario. {suggest(name, known)}")


def read_scenario(path: Path) -> dict[str, Any]:
    try:
        return {"name": path.stem} | from_toml(path.read_text(encoding="utf-8-sig"))
    except UnicodeError:
        raise InputError(f"{path}: this is not UTF-8 text; save it as UTF-8") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except ValueError as error:
        raise InputError(
            f"{path}: not valid TOML: {error}. Put text in straight quotes, use a point in "
            "decimals and forward slashes in paths, and give each key once"
        ) from None
