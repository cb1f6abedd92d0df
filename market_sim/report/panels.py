"""The four-panel figure that sums up a study."""

from matplotlib.artist import Artist
from matplotlib.figure import Figure

from market_sim.report import style
from market_sim.report.curves import by_round
from market_sim.report.outcomes import league
from market_sim.report.style import Where
from market_sim.report.text import add_fonts, wrapped
from market_sim.report.unfinished import every_run
from market_sim.study import Results


def overview(results: Results, figure: Figure | None = None, where: Where = None) -> Figure:
    """Draw value, payments, profitable lies and error in four panels, as `run` does.

    Parameters
    ----------
    results
        What `run` or `load` returned.
    figure
        Where to draw. By default a new one is made.
    where
        Picks mechanisms or swept values, as in `{"mechanism": "knapsack"}`. A swept key that is
        left open shows its first value.

    Returns
    -------
    Figure
        The panels go by round or, if there is only one, by mechanism.
    """
    if figure is None:
        from matplotlib import pyplot

        figure = pyplot.figure()
    rounds, caption = style.narrow(
        results.compared.of_matched_runs(results.rounds), where, results.swept
    )
    learned = "accuracy" if rounds["accuracy"].notna().any() else results.compared.error
    has_rate = rounds["violation_rate"].notna().any()
    violations = "violation_rate" if has_rate else "truthfulness_violations"
    questions = {
        "total_value" if results.compared.is_cumulative else "value": "What did the money buy?",
        "payments": "What was paid?",
        violations: "Could one user gain by a false bid?",
        learned: "How good is the model?",
    }
    count, over_time = rounds["mechanism"].nunique(), rounds["round"].max() > 1
    figure.set_layout_engine("constrained")
    entries: dict[str, Artist] = {}
    for ax, (column, question) in zip(figure.subplots(2, 2).flat, questions.items(), strict=True):
        if over_time:
            by_round(results, column, ax, where)
            entries |= {line.get_gid(): line for line in ax.lines}
        else:
            league(
                results, column, ax, {key: rounds[key].unique().tolist() for key in results.keys}
            )
        if legend := ax.get_legend():
            legend.remove()
        ax.set_title(question, loc="left", fontsize=11, fontweight="bold", color=style.BLACK)
    if over_time:
        lines = sum(1 + wrapped(name).count("\n") for name in rounds["mechanism"].unique())
        figure.set_size_inches(10.5, 7 + 0.07 * lines)
    else:
        labels = ([tick.get_text() for tick in ax.get_yticklabels()] for ax in figure.axes)
        figure.set_size_inches(10.5, 2.8 + 2 * max(map(style.rows_height, labels)))
    if entries:
        figure.legend(
            list(entries.values()),
            list(entries),
            loc="outside lower center",
            ncols=min(count, 3),
            frameon=False,
        )
    title = f"{wrapped(results.name, 60)}: {style.of_means(results, rounds, '')}"
    if results.swept:
        points = len(every_run(results).groupby(results.swept))
        title += f"\nOne of {points:,} swept points: {caption}" if points > 1 else f"\n{caption}"
    figure.suptitle(title)
    add_fonts(figure)
    return figure
