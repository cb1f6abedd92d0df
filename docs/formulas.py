"""For MkDocs: formulas become MathML as the site is built, so a page needs no script or network."""

import html
import re

from latex2mathml.converter import convert

_MARKED = re.compile(r'<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>', re.S)


def on_page_content(content, **_):
    def typeset(found):
        return convert(html.unescape(found[2]), display="block" if found[1] == "div" else "inline")

    return _MARKED.sub(typeset, content)
