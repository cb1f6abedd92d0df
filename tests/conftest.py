import gc
import os
import shutil

# Tests run in parallel processes, so each keeps to one thread. Set before NumPy loads.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("MPLBACKEND", "agg")

from io import StringIO
from itertools import count
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import quote

import numpy as np
import pandas as pd
import pytest
from helpers import respondents

import market_sim as ms
from market_sim.cli import main
from market_sim.core.compiled import announce_compiling

announce_compiling()  # it is said once, and must not land in whichever test happens to compile


def pytest_collection_finish():
    """Looking for garbage among all the libraries' objects takes much of a short test's time."""
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture
def blank_pictures(monkeypatch):
    """A report's plots are still made, but not painted, which is most of its time."""

    def blank(figure):
        width, height = 130 * figure.get_size_inches()
        image = f"<svg xmlns='http://www.w3.org/2000/svg' width='{width}' height='{height}'/>"
        return f"data:image/svg+xml,{quote(image)}"

    monkeypatch.setattr("market_sim.report.page.embedded", blank)


@pytest.fixture(
    scope="module", params=["chromium", pytest.param("firefox", marks=pytest.mark.slow)]
)
def browser(request):
    """The system's own. Playwright drives a stock Firefox through WebDriver BiDi."""
    from playwright.sync_api import expect, sync_playwright

    name = request.param
    path = shutil.which(name) or shutil.which(f"{name}-browser") or shutil.which(f"{name}-esr")
    if not path and not os.environ.get("CI"):
        pytest.skip(f"install {name} to test the pages in it")
    own = (
        {"args": ["--disable-background-networking"]}
        if name == "chromium"
        else {"channel": "moz-firefox"}
    )
    with sync_playwright() as playwright:
        expect.set_options(timeout=90_000)
        yield getattr(playwright, name).launch(executable_path=path, **own)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def shared_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the publishers' tables are not beside this checkout; see docs/tables.md")
    return folder


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Run the command in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def invoke(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(code=stop.value.code or 0, out=out, err=err)

    return invoke


@pytest.fixture
def field(tmp_path):
    """Start a real study and clear its first wave. Gives it, and its winners' rows.

    Its means are exact unless a question is declared.
    """
    numbers = count()

    def start(people=None, budget=200, **settings):
        people = respondents() if people is None else people
        is_declared = settings.keys() & {"questions", "clip", "family"}
        usual = {"features": ["age", "site"], "epsilon": 2 if is_declared else np.inf}
        settings = usual | {"mechanism": "recommended"} | settings
        study = ms.FieldStudy.create(tmp_path / f"study{next(numbers) or ''}", **settings)
        return study, people[people.id.isin(study.clear(people, budget).id)]

    return start


@pytest.fixture
def clear(cli):
    """Clear a frame of bids from the command line."""

    def run(table, *options, budget=30, mechanism=None):
        table.to_csv("bids.csv", index=False)
        chosen = ("--mechanism", mechanism) if mechanism else ()
        result = cli("clear", "bids.csv", "--budget", budget, *chosen, *options)
        if result.out.startswith("id,"):
            result.winners = pd.read_csv(StringIO(result.out), index_col="id")
        return result

    return run
