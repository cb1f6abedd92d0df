"""The figure of a plan."""

import numpy as np
from matplotlib.axes import Axes

from market_sim.planning import BudgetPlan
from market_sim.report import style

_KINDS = {
    "recommended": "deferred-acceptance",
    "uniform price": "uniform-price",
    "flat price": "posted-price",
}


def error_by_budget(plan: BudgetPlan, ax: Axes | None = None) -> Axes:
    """How does the error fall as the budget grows, and where does it meet the target?

    Parameters
    ----------
    plan
        What `market_sim.plan` returned.
    ax
        Where to draw. By default a new figure is made.

    Returns
    -------
    Axes
        Bands are 95% intervals of the mean. Each planned budget is marked on the target's line.
    """
    ax, (name, size) = style.new_axes(ax), plan.target
    curve = plan.curve[np.isfinite(plan.curve["mean"])]
    ax.axhline(size, color=style.BLACK, linewidth=0.9, gid="target")
    for row in plan.itertuples():
        line, look = (
            curve[curve["mechanism"] == row.mechanism],
            style.look_of(_KINDS[row.mechanism]),
        )
        line = line[line["n"] == line["n"].max()]  # the first, rough looks would only mislead
        if len(line):
            style.series(ax, line["budget"], line, row.mechanism, look)
        ax.vlines(row.budget, 0, size, color=look["color"], linewidth=1, linestyle=":")
    if len(curve):
        ax.set_xscale("log")
        style.plain_log_ticks(ax.xaxis)
    ax.set_ylim(0, min(ax.get_ylim()[1] * 1.05, 4 * max(size, curve["mean"].min())))
    return style.finish(ax, "budget (money)", style.literal(name))
