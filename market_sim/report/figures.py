"""Making and saving a figure without pyplot."""

import base64
import io
from collections.abc import Callable
from pathlib import Path
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure

from market_sim.core.files import saving
from market_sim.report.layout import unless_set
from market_sim.report.style import subplots


def drawn(plot: Callable[..., Any], subject: Any) -> Figure:
    figure = Figure((7.2, 4.6), layout="constrained")
    plot(subject, ax=subplots(figure))
    return figure


def save(figure: Figure, path: Path, overwrite: bool = False) -> None:
    # Journals refuse the default Type 3 fonts.
    fonts: Any = {key: unless_set(key, 42) for key in ("pdf.fonttype", "ps.fonttype")}
    with saving(path, overwrite) as scratch, rc_context(fonts):
        figure.savefig(scratch, format=path.suffix[1:] or "png", dpi=130)


def png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=130)
    return buffer.getvalue()


def embedded(figure: Figure) -> str:
    """The figure as the source of an image."""
    return "data:image/png;base64," + base64.b64encode(png(figure)).decode()
