"""The built manual says what its sources and the code say."""

import ast
import inspect
import re
import subprocess
import sys
from functools import reduce
from html import unescape
from importlib import import_module
from pathlib import Path
from textwrap import dedent

import pytest

pytest.importorskip("mkdocs")
pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    subprocess.run([sys.executable, "-m", "mkdocs", "build", "-d", folder], cwd=ROOT, check=True)
    return {page.stem: page.read_text(encoding="utf-8") for page in folder.glob("*.html")}


def words(markup):
    return " ".join(unescape(re.sub("<[^>]+>", "", markup)).split())


def named(path):
    parts = path.split(".")
    for cut in range(len(parts) - 1, 0, -1):
        try:
            return reduce(getattr, parts[cut:], import_module(".".join(parts[:cut])))
        except (ImportError, AttributeError):
            continue
    raise LookupError(path)


def as_written(thing):
    """Each parameter's type and default, from the source."""
    function = inspect.unwrap(thing.__init__ if inspect.isclass(thing) else thing)
    if not inspect.isfunction(function) or function.__module__.split(".")[0] != "market_sim":
        return {}
    if function.__code__.co_filename == "<string>":  # a dataclass's fields are its parameters
        fields = ast.parse(inspect.getsource(thing)).body[0].body
        return {
            f.target.id: (f.annotation, f.value) for f in fields if isinstance(f, ast.AnnAssign)
        }
    given = ast.parse(dedent(inspect.getsource(function))).body[0].args
    positional = [*given.posonlyargs, *given.args]
    defaults = [None] * (len(positional) - len(given.defaults)) + given.defaults + given.kw_defaults
    pairs = zip([*positional, *given.kwonlyargs], defaults, strict=True)
    return {argument.arg: (argument.annotation, default) for argument, default in pairs}


def spelt(text):
    """Without quotes, or the names of modules, which the site leaves out."""
    return re.sub(r"""['"]|[a-z]+\.(?=\D)""", "", text)


def test_the_site_has_the_real_types_and_defaults_and_its_formulas_whole(site):
    """One test, so that parallel workers build the site once."""
    checked = set()
    for path, part in re.findall(r'(?s)<h\d id="(market_sim[\w.]+)"(.*?)(?=<h\d )', site["api"]):
        listed = re.search(r"(?s)Parameters:.*?<ul>(.*?)</ul>", part)
        real = as_written(named(path)) if listed else {}
        for entry in re.findall(r"(?s)<li.*?>(.*?)–", listed[1]) if real else ():
            name, kind, default = re.fullmatch(
                r"(\S+)(?: \((.*?)(?:, default: (.*?))? ?\))?", words(entry)
            ).groups("")
            if name in real:
                expected = [spelt(ast.unparse(node)) if node else "" for node in real[name]]
                assert [spelt(kind), spelt(default)] == expected, f"{path}: {name}"
                checked.add(f"{path}.{name}")
    assert len(checked) > 200 and "market_sim.audit.seed" in checked

    for name, page in site.items():
        prose = re.sub(r"(?s)<(script|code|math)\b.*?</\1>", "", page)
        assert not re.search(r"\w<em>|\w\*|arithmatex", prose), name
        assert "<mi>\\" not in page, f"{name} has a command that was not typeset"
        assert not re.search(r'<(script|link)[^>]*(src|href)="https?:', page), name
    formula = re.search(r'(?s)<math[^>]*display="block".*?</math>', site["model"])[0]
    assert "<mfrac>" in formula and words(formula).count("*") == 4
