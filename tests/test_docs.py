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


@pages_with("python")
def test_python_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code = "\n".join(blocks(page, "python"))
    assert "assert " in code
    exec(compile(code, page, "exec"), {"__name__": "__main__"})


@pages_with("toml")
def test_scenario_examples(page):
    for block in blocks(page, "toml"):
        assert plan(tomllib.loads(block)).runs


@pages_with("console")
def test_command_examples(page, cli):
    """Each line shown under a command is part of what it prints."""
    for example in re.split(r"^\$ ", "".join(blocks(page, "console")), flags=re.M)[1:]:
        command, *shown = example.splitlines()
        if not command.startswith("market-sim"):
            subprocess.run(command, shell=True, check=True)
            continue
        result = cli(*shlex.split(command, comments=True)[1:])
        assert result.code == command.endswith("# exits 1"), result.err
        for line in shown:
            assert line in result.out


def test_generated_tables_are_current():
    for page, text in runpy.run_path(ROOT / "docs" / "generate.py")["refreshed_pages"]():
        assert page.read_text(encoding="utf-8") == text, "run `make docs`"


def test_links_lead_somewhere():
    for page in PAGES:
        for link in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text(encoding="utf-8")):
            assert (page.parent / link).exists(), f"{page.name}: {link}"
