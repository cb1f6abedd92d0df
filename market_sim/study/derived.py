"""The figure and the report in a results folder, which are made from its runs."""

import logging
import re
from pathlib import Path

from market_sim.core.files import is_ours, numbered

OVERVIEW, REPORT = "overview.png", "report.html"
_NAMES = r"report\.html|overview(-\d+)?\.png"
_log = logging.getLogger("market_sim")


def overview_path(folder: Path) -> Path:
    """`run --overwrite` is about runs, so the figure steps aside for a user's file of its name."""
    return next(path for path in numbered(folder / OVERVIEW) if not path.exists() or is_ours(path))


def remove_outdated(folder: Path, kept: set[Path]) -> None:
    """Remove those that are ours. Any other is named once, and added to `kept`."""
    for path in sorted(set(folder.iterdir()) - kept):
        if not re.fullmatch(_NAMES, path.name):
            continue
        if not is_ours(path):
            kept.add(path)
            _log.warning("%s may hold your work, so it is kept; it predates the new runs", path)
            continue
        path.unlink()
        if path.name == REPORT:
            _log.warning(
                "%s was removed, as the runs have changed; market-sim report makes it anew", path
            )
