"""The manual's examples run, and its generated tables are current."""

import re
import runpy
import shlex
import subprocess
import tomllib
from pathlib import Path

import pytest

from market_sim.study.plan import plan

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.S)


def pages_with(language):
    pages = [page for page in PAGES if blocks(page, language)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pages_with("toml")
def test_scenario_examples(page):
    for block in blocks(page, "toml"):
        assert plan(tomllib.loads(block)).runs


def run_commands(block, cli):
    """Each line shown under a command is part of what it prints."""
    for example in re.split(r"^\$ ", block, flags=re.M)[1:]:
        command, *shown = example.replace("\\\n", "").splitlines()
        if not command.startswith("market-sim"):
            subprocess.run(command, shell=True, check=True)
            continue
        words = shlex.split(command, comments=True)[1:]
        is_saved = words[-2:-1] == [">"]
        result = cli(*(words[:-2] if is_saved else words))
        assert result.code == command.endswith("# exits 1"), result.err
        if is_saved:
            Path(words[-1]).write_text(result.out, encoding="utf-8")
        for line in shown:
            assert line in result.out + result.err


@pages_with("(?:python|console)")
def test_examples_run_in_the_order_shown(page, cli):
    names = {"__name__": "__main__"}
    assert not blocks(page, "python") or "assert " in "".join(blocks(page, "python"))
    for language, block in blocks(page, "(python|console)"):
        if language == "python":
            exec(compile(block, page, "exec"), names)
        else:
            run_commands(block, cli)


def test_generated_tables_are_current():
    for page, text in runpy.run_path(ROOT / "docs" / "generate.py")["refreshed_pages"]():
        assert page.read_text(encoding="utf-8") == text, "run `make docs`"


def test_links_lead_somewhere():
    for page in PAGES:
        for link in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text(encoding="utf-8")):
            assert (page.parent / link).exists(), f"{page.name}: {link}"
