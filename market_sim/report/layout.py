"""Wrapping a panel's text and placing its legend. All lengths are in points.

Constrained layout makes room for the height of a title or a label, but lets it run over sideways.
"""

from math import ceil
from typing import Any

import numpy as np
from matplotlib import rcParams, rcParamsDefault
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.category import StrCategoryLocator
from matplotlib.figure import Figure, SubFigure
from matplotlib.font_manager import FontProperties
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.legend import Legend
from matplotlib.text import Text
from matplotlib.ticker import FixedLocator
from matplotlib.transforms import offset_copy

from market_sim.report.text import add_fonts, filled_to, width_of

_PAD = 8.0


def unless_set(key: Any, ours: Any) -> Any:
    """Our choice, unless the caller has changed that setting of Matplotlib's."""
    return ours if rcParams[key] == rcParamsDefault[key] else rcParams[key]


def ensure_layout(ax: Axes) -> None:
    """Without one, Matplotlib cuts off a small figure's labels. Margins that were set are kept."""
    figure = ax.get_figure(root=True)
    if figure and not figure.get_layout_engine() and all(a.get_subplotspec() for a in figure.axes):
        defaults = rcParamsDefault.find_all(r"figure\.subplot\.").items()
        if all(getattr(figure.subplotpars, key.split(".")[-1]) == size for key, size in defaults):
            figure.set_layout_engine("constrained")


def panel_size(ax: Axes) -> tuple[float, float]:
    """The width and height that the axes and all their text may take."""
    share = np.array(ax.get_position().size)
    if spec := ax.get_subplotspec():
        cell = spec.get_topmost_subplotspec()
        grid: Any = cell.get_gridspec()
        ratios = (grid.get_width_ratios(), cell.colspan), (grid.get_height_ratios(), cell.rowspan)
        share = np.array([np.take(sizes, span).sum() / np.sum(sizes) for sizes, span in ratios])
        # Less than all of the cell, if it holds a grid of its own.
        share *= np.divide(spec.get_position(grid.figure).size, cell.get_position(grid.figure).size)
    width, height = share * ax.figure.bbox.size * 72 / ax.figure.dpi - _PAD
    return width, height


def wrap(text: Text, room: float) -> float:
    """Break the text to that width. Returns its height."""
    text.set_text(filled_to(text.get_text(), room, text.get_fontproperties()))
    return _height([text])


def _height(texts: list[Text]) -> float:
    sizes = (len(text.get_text().splitlines()) * float(text.get_fontsize()) for text in texts)
    return 1.25 * max(sizes, default=0)


def _width(texts: list[Text]) -> float:
    return max((width_of(text.get_text(), text.get_fontproperties()) for text in texts), default=0)


def fit(ax: Axes, title: Text, series: list[Artist]) -> None:
    """Wrap the panel's text, and put a legend of the `series` outside the data."""
    width, height = panel_size(ax)
    em = float(ax.yaxis.label.get_fontsize())
    bars = [image.colorbar.ax for image in ax.images if image.colorbar]
    _wrap_ticks(ax.yaxis, 0.42 * width)
    names = _width(ax.get_yticklabels())
    # The y label is wrapped last, to the height that is left, so allow it about three lines.
    room = width - names - _PAD - (3.5 * em if ax.get_ylabel() else 0) - 6 * em * len(bars)
    if is_beside := len(series) > 4 and width > 420:
        look = _columns(series, width) | {"ncols": 1, "borderaxespad": None}
        legend = ax.legend(**look, loc="upper left", bbox_to_anchor=(1, 1))
        room -= _width(legend.get_texts()) + 4 * em
    # Beside named rows there is no upright label, so the others can reach over the names.
    reach = room if ax.get_ylabel() else room + names
    below = _fit_x_ticks(ax, room) + wrap(ax.xaxis.label, reach) + 1.5 * _PAD
    height -= below + wrap(title, reach) + _PAD
    if _width([ax.xaxis.label]) > room:
        ax.set_xlabel(ax.get_xlabel(), loc="right")
    if _width([title]) > room:
        title.set(x=1, horizontalalignment="right", multialignment="left")
    if series and not is_beside:
        height -= _legend_below(ax, series, width, below)
    elif ax.figure.legends:
        height -= 4 * em
    for upright in (ax, *bars):
        wrap(upright.yaxis.label, max(8 * em, height + 2 * em))
    _fit_rows(ax, height)


def _fit_rows(ax: Axes, height: float) -> None:
    """The names of rows get a smaller font if they would touch."""
    rows = ax.get_yticklabels()
    needed = _height(rows) * max(len(rows), np.ptp(ax.get_ylim()))
    if _is_named(ax.yaxis) and len(rows) > 1 and needed > height:
        ax.tick_params("y", labelsize=float(rows[0].get_fontsize()) * max(0.6, height / needed))


def _is_named(axis: Axis) -> bool:
    """Are its tick labels ours, and not numbers that Matplotlib chooses?"""
    return isinstance(axis.get_major_locator(), FixedLocator | StrCategoryLocator)


def _wrap_ticks(axis: Axis, room: float) -> None:
    if _is_named(axis) and _width(ticks := axis.get_ticklabels()) > room:
        names = [filled_to(tick.get_text(), room, tick.get_fontproperties()) for tick in ticks]
        axis.set_ticks(axis.get_ticklocs(), names)


def _fit_x_ticks(ax: Axes, room: float) -> float:
    """Numbers are thinned out, and names are wrapped or else turned. Returns their height."""
    ticks = ax.get_xticklabels()
    if _is_named(ax.xaxis) and ax.get_xscale() == "log":
        gap = np.ptp(np.log(ax.get_xlim())) * (_width(ticks) + _PAD / 2) / room
        kept: list[float] = []
        for place in sorted(ax.get_xticks()):
            if not kept or np.log(place / kept[-1]) > gap:
                kept.append(place)
        ax.set_xticks(kept)
    elif _is_named(ax.xaxis) and ticks:
        _wrap_ticks(ax.xaxis, share := 0.9 * room / len(ticks))
        if (widest := _width(ax.get_xticklabels())) > share:
            ax.tick_params("x", labelrotation=90)
            return widest
    return _height(ax.get_xticklabels())


def _legend_below(ax: Axes, series: list[Artist], width: float, drop: float) -> float:
    """Under the panel or, if another has the same one, under the figure. Returns its height."""
    figure = ax.figure
    name = repr([artist.get_gid() for artist in series])
    others = (other.get_legend() for other in figure.axes if other is not ax)
    twins = [legend for legend in others if legend and legend.get_label() == name]
    can_share = isinstance(figure.get_layout_engine(), ConstrainedLayoutEngine)
    if twins and can_share and not figure.legends:
        for twin in twins:
            twin.remove()
        shared = figure_legend(figure, series)
        shared.set_label(name)
        if not figure.get_supxlabel():
            # A later `tight_layout` ignores the legend, but leaves room for blank lines behind it.
            figure.supxlabel("\n" * int(_legend_height(shared) / 6), fontsize=5)
    legend = next((shared for shared in figure.legends if shared.get_label() == name), None)
    if legend is None:
        under = offset_copy(ax.transAxes, figure.figure, y=-drop, units="points")
        place = {"loc": "upper right", "bbox_to_anchor": (1, 0), "bbox_transform": under}
        legend = ax.legend(**_columns(series, width), **place)
        legend.set_label(name)
    return _legend_height(legend)


def _legend_height(legend: Legend) -> float:
    add_fonts(legend)  # or measuring it warns of missing glyphs
    return legend.get_window_extent().height * 72 / legend.figure.dpi


def figure_legend(figure: Figure | SubFigure, series: list[Artist]) -> Legend:
    width = figure.bbox.width * 72 / figure.dpi - _PAD
    return figure.legend(**_columns(series, width), loc="outside lower center")


def _columns(series: list[Artist], width: float) -> dict[str, Any]:
    """The options of a legend with as many columns as fit."""
    font = FontProperties(size=unless_set("legend.fontsize", "small"))
    handle = 4 * font.get_size_in_points()
    labels = [filled_to(str(artist.get_gid()), width - handle, font) for artist in series]
    fitting = width // (width_of("\n".join(labels), font) + handle)
    rows = ceil(len(labels) / max(1, fitting))
    look = {"prop": font, "frameon": False, "columnspacing": 1, "borderaxespad": 0}
    return {"handles": series, "labels": labels, "ncols": ceil(len(labels) / rows), **look}
