"""Making and saving a figure without pyplot."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure


def drawn(plot: Callable[..., Any], subject: Any) -> Figure:
    figure = Figure((7.2, 4.2), layout="constrained")
    plot(subject, ax=figure.subplots())
    return figure


def save(figure: Figure, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=130)
