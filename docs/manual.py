"""A Markdown extension for the site: the full API reference, formulas, and figures that enlarge."""

import html
import re

from api_groups import GROUPS, paths
from latex2mathml.converter import convert
from markdown import Extension
from markdown.postprocessors import Postprocessor
from markdown.preprocessors import Preprocessor

_FORMULA = re.compile(r'<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>', re.S)
_FIGURE = re.compile(r'<p>(<img [^>]*src="([^"]+)"[^>]*>)</p>')


class FullReference(Preprocessor):
    """Each group's table of names becomes their full documentation."""

    def run(self, lines):
        if (marker := "<!-- generated: api -->") not in lines:
            return lines
        groups = (
            f"## {title}\n\n" + "".join(f"::: {p}\n\n" for p in paths(title)) for title in GROUPS
        )
        return [*lines[: lines.index(marker)], *"".join(groups).splitlines()]


class Finish(Postprocessor):
    """Formulas become MathML and each figure a link to itself, so neither needs the network."""

    def run(self, text):
        return _FIGURE.sub(
            r'<p><a class="figure" href="\2">\1</a></p>', _FORMULA.sub(_typeset, text)
        )


def _typeset(found):
    return convert(html.unescape(found[2]), display="block" if found[1] == "div" else "inline")


class Manual(Extension):
    def extendMarkdown(self, md):
        md.preprocessors.register(FullReference(md), "reference", 40)
        md.postprocessors.register(Finish(md), "finish", 0)


def makeExtension(**options):
    return Manual(**options)
