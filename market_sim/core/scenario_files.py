"""Finding and reading scenario files."""

from pathlib import Path
from typing import Any

from market_sim.core.errors import InputError, suggest
from market_sim.core.parsing import from_toml


def bundled_scenarios() -> dict[str, Path]:
    """By name. A wheel carries them inside the package; a checkout has them beside it."""
    package = Path(__file__).parents[1]
    folder = (
        package / "scenarios" if (package / "scenarios").is_dir() else package.parent / "scenarios"
    )
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}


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
