"""Cached machine code must follow every edit that bears on it, and no other."""

import os
import subprocess
import sys
from types import ModuleType

import pytest

from market_sim.core.compiled import _ingredients

IMPORTS = "from market_sim.core.compiled import compiled\n"
SOURCES = {
    "constants": "RATE = 2\nUNUSED = 0\n",
    "inner": IMPORTS + "from constants import RATE\n@compiled\ndef scale(x): return x * RATE\n",
    "middle": IMPORTS + "from inner import scale\n@compiled\ndef shift(x): return scale(x) + 1\n",
    "outer": IMPORTS + "from middle import shift\n@compiled\ndef total(x): return shift(x)\n",
}


@pytest.fixture
def program(tmp_path):
    """Runs `total(10)` in a new process. Gives its result, and whether it had to compile."""
    for name, source in SOURCES.items():
        (tmp_path / f"{name}.py").write_text(source)

    def run(after_import=""):
        code = f"from outer import total\n{after_import}\nprint(total(10))"
        result = subprocess.run(
            [sys.executable, "-B", "-c", code],
            env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")},
            cwd=tmp_path,
            capture_output=True,
            text=True,
            check=True,
        )
        return int(result.stdout), "Compiling" in result.stderr

    return run


def edit(file, old, new):
    file.write_text(file.read_text().replace(old, new))


@pytest.mark.slow
def test_the_cache_follows_edits_in_other_files_and_does_not_grow(program, tmp_path):
    assert program() == (21, True)
    entries = len(list(tmp_path.rglob("*.nb?")))
    edit(tmp_path / "constants.py", "UNUSED = 0", "UNUSED = 1")
    assert program() == (21, False)
    edit(tmp_path / "constants.py", "RATE = 2", "RATE = 3")
    assert program() == (31, True)
    edit(tmp_path / "inner.py", "@compiled", "\n@compiled")  # Numba names its files by the line
    edit(tmp_path / "inner.py", "x * RATE", "x - RATE")
    assert program() == (8, True)
    assert len(list(tmp_path.rglob("*.nb?"))) == entries


@pytest.mark.slow
def test_code_that_was_imported_before_an_update_is_not_cached_as_the_new_code(program):
    updated = SOURCES["middle"].replace("+ 1", "+ 5")
    assert program(f"import pathlib; pathlib.Path('middle.py').write_text({updated!r})")[0] == 21
    assert program()[0] == 25


HELPERS = """
import numpy as np
from typing import NamedTuple
from market_sim.core.compiled import compiled, compiled_sums
TABLE = np.arange(5000)
class Pair(NamedTuple):
    first: float
    second: float
@compiled
def look_up(place, offset=1): return [TABLE[place + offset] for _ in range(2)][0]
"""
CALLER = "@helpers.compiled\ndef total(pair: helpers.Pair): return helpers.look_up(0) + pair.first"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("place + offset", "place - offset"),
        ("offset=1", "offset=2"),
        ("@compiled", "@compiled_sums"),
        ("class Pair", "TABLE[2500] = 0\nclass Pair"),
        ("first: float\n    second: float", "second: float\n    first: float"),
    ],
    ids=["code", "default", "options", "array", "fields"],
)
def test_what_is_reached_through_a_module_counts(old, new):
    def ingredients(source):
        helpers = ModuleType("market_sim.helpers")
        exec(source, vars(helpers))
        exec(CALLER, namespace := {"helpers": helpers})
        return list(_ingredients(namespace["total"], set()))

    assert ingredients(HELPERS) == ingredients(HELPERS) != ingredients(HELPERS.replace(old, new))
