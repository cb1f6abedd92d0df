"""The one-file HTML report."""

import base64
import io
import json
from collections.abc import Callable, Iterator
from functools import partial
from importlib.resources import files
from itertools import combinations
from typing import Any

import jinja2
from matplotlib.figure import Figure

from market_sim.report import behaviour, outcomes
from market_sim.report.findings import findings, worst_violations
from market_sim.study import Results, derived
from market_sim.study.comparison import Comparison
from market_sim.study.summary import overview

_MOST_PANELS = 4


def render(results: Results) -> str:
    """The report as HTML that needs no other file and no network."""
    summary = results.summary()
    rivals = Comparison(results).described(summary)["rival"]
    others = summary[rivals != rivals.iloc[0]].drop(columns=["audited", "no_estimate"])
    differences = others.assign(mean=others["difference"], high=others["difference_high"])
    template = files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    return (
        jinja2.Environment(autoescape=True)
        .from_string(template)
        .render(
            results=results,
            findings=findings(results),
            comparison=overview(summary, results.keys),
            baseline=rivals.iloc[0],
            differences=overview(differences, results.keys) if len(others) else None,
            overview=_embedded(outcomes.overview(results, Figure())),
            figures=[(title, _draw(plot, results)) for title, plot in _plots(results)],
            violations=worst_violations(results),
            scenario=json.dumps(results.scenario, indent=2, ensure_ascii=False),
            sweep={key: results.runs[key].unique().tolist() for key in results.swept},
        )
    )


def _plots(results: Results) -> Iterator[tuple[str, Callable[..., Any]]]:
    rounds = results.rounds
    measured = set(rounds.columns[rounds.notna().any()])
    yield "Which mechanism buys the most?", outcomes.league
    yield "Where did the budget go?", outcomes.budget_split
    varied = [key for key in results.swept if results.runs[key].nunique() > 1][:3]
    value = "total_value" if Comparison(results).is_cumulative else "value"
    for key in varied:
        for column in sorted(measured & {value, Comparison(results).error}, reverse=True):
            title = f"How does {column.replace('_', ' ')} depend on {key}?"
            yield title, partial(outcomes.by_key, key=key, column=column)
    for x, y in combinations(varied, 2):
        if len(results.runs.groupby([x, y])) > results.runs[x].nunique():
            yield f"Value by {x} and {y}", partial(outcomes.heat_map, x=x, y=y, column=value)
    if "recovery_error" in measured:
        if Comparison(results).is_cumulative or "experimenter.budget" in varied:
            yield "What does a given error cost?", outcomes.error_by_spend
        yield "Were the coefficients recovered?", outcomes.coefficients
    if (rounds["max_regret"] > 0).any() and rounds["round"].max() > 1:
        yield "How much could a lie gain?", partial(outcomes.by_round, column="max_regret")
    if rounds["misreports"].any():
        for label in rounds["mechanism"].unique()[:_MOST_PANELS]:
            yield from _behaviour_plots(results, label)


def _behaviour_plots(results: Results, label: str) -> Iterator[tuple[str, Callable[..., Any]]]:
    # Only this mechanism's first point is read: the users table of a whole study can be huge.
    first = results.runs[results.runs["mechanism"] == label].iloc[0]
    part = results.subset(first[results.keys].to_dict(), ["strategy", "cost", "bid", "won"])
    if len(part.users):
        yield f"Who won under {label}?", lambda _, ax: behaviour.bids(part, ax)
        fixed = all(s["kind"] in ("truthful", "markup") for s in results.scenario["strategies"])
        if not fixed and part.users["round"].nunique() > 1:
            yield f"How did bids move under {label}?", lambda _, ax: behaviour.markups(part, ax)


def _draw(plot: Callable[..., Any], results: Results) -> str:
    crowd = results.runs["mechanism"].nunique()
    figure = Figure((6.8, max(4.0, 1.2 + 0.28 * crowd)), layout="constrained")
    plot(results, ax=figure.subplots())
    return _embedded(figure)


def png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=130, metadata={"Software": derived.MARK})
    return buffer.getvalue()


def _embedded(figure: Figure) -> str:
    return base64.b64encode(png(figure)).decode()
