"""Fitting a plot's words into the room that its panel has, in the caller's own fonts.

Layout engines make room for the height of a title or a label, but let it run over sideways. So
texts are measured here, in points, and broken into lines.
"""

import re
from functools import lru_cache
from typing import Any, cast

import numpy as np
from matplotlib import rcParams, rcParamsDefault
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.category import StrCategoryLocator
from matplotlib.figure import Figure, SubFigure
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.text import Text
from matplotlib.ticker import FixedLocator
from matplotlib.transforms import ScaledTranslation

_LINE = 1.25  # the height of a line, in font sizes
_PAD = 8.0
_BESIDE_FROM = 420.0  # a panel so wide has room for its legend at the side


class _OurLayout(ConstrainedLayoutEngine):
    """For a figure that had no layout. Its owner may yet replace it, as with `tight_layout`."""


def unless_set(key: Any, ours: Any) -> Any:
    """Our choice, unless the caller has changed that setting of Matplotlib's."""
    return ours if rcParams[key] == rcParamsDefault[key] else rcParams[key]


def ensure_layout(ax: Axes) -> None:
    """Without one, Matplotlib cuts off a small figure's labels. Margins that were set are kept."""
    figure = ax.get_figure(root=True)
    if (
        figure is None
        or figure.get_layout_engine()
        or not all(a.get_subplotspec() for a in figure.axes)
    ):
        return
    margins: dict[Any, Any] = {
        f"figure.subplot.{side}": size for side, size in vars(figure.subplotpars).items()
    }
    if all(rcParamsDefault[key] == size for key, size in margins.items() if key in rcParams):
        figure.set_layout_engine(_OurLayout())


def width_of(words: str, font: FontProperties) -> float:
    path, size = findfont(font), font.get_size_in_points()
    return size * max(sum(_advance(path, letter) for letter in line) for line in words.split("\n"))


@lru_cache(maxsize=4_096)
def _advance(path: str, letter: str) -> float:
    """In font sizes. A letter that the font lacks is taken to be a wide one."""
    font = get_font(path)
    if not font.get_char_index(ord(letter)):
        return 1.0
    font.set_size(100, 72)
    return float(font.load_char(ord(letter)).linearHoriAdvance) / 65_536 / 100


def broken(words: str, room: float, font: FontProperties) -> str:
    """With line breaks after spaces or hyphens, so that each line fits if its words allow."""
    lines = []
    for paragraph in words.split("\n"):
        lines.append("")
        for word in filter(None, re.split(r"(?<=[^=] )(?!=)|(?<=\w\w-)(?=\w)", paragraph)):
            if lines[-1] and 1.04 * width_of((lines[-1] + word).rstrip(), font) > room:
                lines.append("")
            lines[-1] += word
    return "\n".join(line.rstrip() for line in lines)


def _fit(text: Text, room: float) -> float:
    """Break the text to that width. Returns its height."""
    text.set_text(broken(text.get_text(), room, text.get_fontproperties()))
    return _height(text)


def _height(text: Text) -> float:
    lines = len(text.get_text().splitlines())
    return lines * _LINE * text.get_fontproperties().get_size_in_points()


def _widest(texts: list[Text]) -> float:
    return max((width_of(text.get_text(), text.get_fontproperties()) for text in texts), default=0)


def panel_size(ax: Axes) -> tuple[float, float]:
    """The points that the axes and all their words may take."""
    width, height = np.array(ax.figure.bbox.size) * 72 / ax.figure.dpi
    if (spec := ax.get_subplotspec()) is None:
        return width * ax.get_position().width, height * ax.get_position().height
    while spec is not None:
        grid = spec.get_gridspec()
        widths, heights = np.array(grid.get_width_ratios()), np.array(grid.get_height_ratios())
        width *= widths[spec.colspan].sum() / widths.sum()
        height *= heights[spec.rowspan].sum() / heights.sum()
        spec = getattr(grid, "_subplot_spec", None)
    return width - _PAD, height - _PAD


def fit(ax: Axes, title: Text, named: list[Artist], labels: list[str]) -> None:
    """Break the axes' words into lines, and put a legend of the `named` outside the data."""
    width, height = panel_size(ax)
    size = ax.yaxis.label.get_fontproperties().get_size_in_points()
    bars = [image.colorbar.ax for image in ax.images if image.colorbar]
    font = _legend_font()
    at_the_side = (
        _legend_width(labels, font) if named and width > _BESIDE_FROM and len(named) > 4 else 0
    )
    _break_ticks(ax.yaxis, 0.42 * width)
    ticks, texts = _widest(ax.get_yticklabels()) + _PAD, [title, ax.xaxis.label, ax.yaxis.label]
    wordings, upright = [text.get_text() for text in texts], _height(ax.yaxis.label)
    for is_final in (False, True):  # each label's lines take room from the other
        for text, words in zip(texts, wordings, strict=True):
            text.set_text(words)
        room = max(4 * size, 0.94 * (width - ticks - upright - at_the_side - 6 * size * len(bars)))
        # Beside named rows there is no upright label, so the others can reach over the names.
        reach = room if upright else room + ticks
        below = _fit_x_ticks(ax, room) + _fit(ax.xaxis.label, reach) + 1.5 * _PAD
        tall = height - below - _fit(title, reach) - _PAD
        if named and not at_the_side:
            tall -= _legend_below(ax, named, labels, width, below) if is_final else 3 * size
        elif ax.figure.legends:
            tall -= 4 * size
        upright = _fit(ax.yaxis.label, max(8 * size, tall + 2 * size))
    if _widest([ax.xaxis.label]) > room:
        ax.set_xlabel(ax.get_xlabel(), loc="right")
    if _widest([title]) > room:
        title.set(x=1, horizontalalignment="right", multialignment="left")
    if at_the_side:
        ax.legend(named, labels, prop=font, frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    for bar in bars:
        _fit(bar.yaxis.label, max(8 * size, tall))
    _fit_rows(ax, tall)


def _fit_rows(ax: Axes, room: float) -> None:
    """The names of rows get a smaller font if they would touch."""
    if _is_fixed(ax.yaxis) and len(ticks := ax.get_yticklabels()) > 1:
        pitch = room / max(len(ticks), abs(np.diff(ax.get_ylim())[0]))
        if (needed := max(map(_height, ticks))) > pitch:
            size = ticks[0].get_fontproperties().get_size_in_points()
            ax.tick_params("y", labelsize=size * max(0.6, pitch / needed))


def _is_fixed(axis: Any) -> bool:
    """Are its tick labels words of ours, and not numbers that Matplotlib chooses?"""
    return isinstance(axis.get_major_locator(), FixedLocator | StrCategoryLocator)


def _break_ticks(axis: Any, room: float) -> None:
    ticks = axis.get_ticklabels()
    if _is_fixed(axis) and _widest(ticks) > room:
        words = [broken(tick.get_text(), room, tick.get_fontproperties()) for tick in ticks]
        axis.set_ticks(axis.get_ticklocs(), words)


def _fit_x_ticks(ax: Axes, room: float) -> float:
    """Numbers are thinned out, and words are broken or else turned. Returns their height."""
    ticks = ax.get_xticklabels()
    if ax.get_xscale() == "log" and _is_fixed(ax.xaxis):
        places, (low, high), kept = np.sort(ax.get_xticks()), np.log(ax.get_xlim()), [-np.inf]
        for place in np.log(places):
            if (place - kept[-1]) / (high - low) * room > _widest(ticks) + _PAD / 2:
                kept.append(place)
        ax.set_xticks(places[np.isin(np.log(places), kept)])
    elif _is_fixed(ax.xaxis) and ticks:
        _break_ticks(ax.xaxis, share := 0.9 * room / len(ticks))
        if (widest := _widest(ax.get_xticklabels())) > share:
            ax.tick_params("x", labelrotation=90)
            return widest
    return max(map(_height, ax.get_xticklabels()), default=0)


def _legend_width(labels: list[str], font: FontProperties) -> float:
    return max(width_of(label, font) for label in labels) + 4 * font.get_size_in_points()


def _legend_below(
    ax: Axes,
    named: list[Artist],
    labels: list[str],
    width: float,
    drop: float,
) -> float:
    """Under the axis label or, if another panel has the same one, under the whole figure.

    Returns the height that it takes.
    """
    figure, font = ax.figure, _legend_font()
    twins = [
        other for other in figure.axes if other is not ax and _says(other.get_legend(), labels)
    ]
    if (
        twins
        and not figure.legends
        and isinstance(figure.get_layout_engine(), ConstrainedLayoutEngine)
    ):
        for other in twins:
            cast(Artist, other.get_legend()).remove()
        figure_legend(figure, named, labels)
    if any(_says(legend, labels) for legend in figure.legends):
        return _in_columns(labels, font, figure.bbox.width * 72 / figure.dpi)[1]
    under = ax.transAxes + ScaledTranslation(0, -drop / 72, figure.dpi_scale_trans)
    look, height = _in_columns(labels, font, width)
    ax.legend(handles=named, loc="upper right", bbox_to_anchor=(1, 0), bbox_transform=under, **look)
    return height


def figure_legend(figure: Figure | SubFigure, named: list[Artist], labels: list[str]) -> None:
    look, height = _in_columns(labels, _legend_font(), figure.bbox.width * 72 / figure.dpi - _PAD)
    if isinstance(figure.get_layout_engine(), _OurLayout) and not figure.get_supxlabel():
        figure.supxlabel(" ", fontsize=0.8 * height)  # `tight_layout` ignores legends
        figure.legend(handles=named, loc="lower center", **look)
    else:
        figure.legend(handles=named, loc="outside lower center", **look)


def _legend_font() -> FontProperties:
    return FontProperties(size=unless_set("legend.fontsize", "small"))


def _in_columns(
    labels: list[str], font: FontProperties, width: float
) -> tuple[dict[str, Any], float]:
    """The options of a legend with as many columns as fit, and its height."""
    size = font.get_size_in_points()
    labels = [broken(label, width - 4 * size, font) for label in labels]
    rows = -(-len(labels) // int(max(1, width // _legend_width(labels, font))))
    columns = -(-len(labels) // rows)
    look = {
        "labels": labels,
        "prop": font,
        "frameon": False,
        "ncols": columns,
        "columnspacing": 1,
        "borderaxespad": 0,
    }
    lines = sum(1 + label.count("\n") for label in labels)
    return look, (-(-lines // columns) + 0.5) * 1.6 * size


def _says(legend: Any, labels: list[str]) -> bool:
    def letters(texts: Any) -> list[str]:
        return ["".join(text.split()) for text in texts]

    return bool(legend) and letters(text.get_text() for text in legend.texts) == letters(labels)
