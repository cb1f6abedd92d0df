"""The figure and the report in a results folder, which are made from its runs."""

import logging
from pathlib import Path

from market_sim.core.errors import InputError
from market_sim.core.files import write_whole
from market_sim.study.manifest import Manifest

OVERVIEW, REPORT = NAMES = "overview.png", "report.html"
MARK = "market-sim"
"""Near the start of each file that we make, to tell it from a user's file of the same name."""


def is_ours(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(2_000)
    if MARK.encode() in start:
        return True
    made_by_0_1 = Manifest.read(path.parent).versions.get("market-sim") == "0.1.0"
    return made_by_0_1 and path.name == OVERVIEW and b"Matplotlib" in start  # it left no mark


def save(path: Path, content: bytes) -> None:
    if path.exists() and not is_ours(path):
        raise InputError(f"{path} was not made by market-sim, so it is kept; move it, and repeat")
    write_whole(path, content)


def remove_outdated(folder: Path) -> None:
    for path in (folder / name for name in NAMES):
        if path.is_file() and is_ours(path):
            path.unlink()
            if path.name == REPORT:
                logging.getLogger("market_sim").warning(
                    "%s was removed, as the runs have changed; market-sim report makes it anew",
                    path,
                )
