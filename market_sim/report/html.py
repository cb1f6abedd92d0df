"""Filling a page's template, in which a user's text stays text."""

from typing import Any

import jinja2


def filled(template: str, **parts: Any) -> str:
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("market_sim.report", "."), autoescape=True
    )
    return pages.get_template(template).render(**parts)
