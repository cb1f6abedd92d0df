"""A live view of one market, on Mesa's SolaraViz. `market-sim dashboard` serves this file."""

import os
import weakref
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import mesa
import solara
from matplotlib.figure import Figure
from mesa.visualization import Slider, SolaraViz
from mesa.visualization.utils import update_counter

from market_sim.core.errors import InputError, PluginError
from market_sim.market import MarketModel
from market_sim.mechanisms import MECHANISMS
from market_sim.report import style
from market_sim.report.behaviour import draw_bids
from market_sim.study.plan import Run, plan
from market_sim.study.scenario import Scenario

_POINT = plan(os.environ.get("MARKET_SIM_SCENARIO", "quickstart")).points[0]
_SCENARIO = _POINT.scenario
_LIARS = [entry for entry in _SCENARIO.strategies if entry.part.kind != "truthful"]
_LIAR_SHARE = sum(entry.share for entry in _LIARS)
_BUDGET = _SCENARIO.experimenter.budget


def _choices() -> Iterator[tuple[str, dict[str, Any]]]:
    """The scenario's mechanisms, then the built-in ones that need no parameters."""
    for entry in _SCENARIO.mechanisms:
        own = {"kind": entry.part, "value": entry.value, "recovery": entry.recovery}
        yield str(entry.label), own | {"aggregation": entry.aggregation}
    listed = {entry.label for entry in _SCENARIO.mechanisms}
    for kind in MECHANISMS:
        if kind.kind not in listed and kind.examples(_BUDGET)[0] == {}:
            yield kind.kind, {"kind": kind.kind}


_MECHANISMS = dict(_choices())


def _scenario_with(mechanism: str, budget: float, liars: float) -> Scenario:
    """The liars follow the scenario's own untruthful strategies, or else a fixed markup."""
    mix = [
        {"kind": entry.part, "label": entry.label, "share": liars * entry.share / _LIAR_SHARE}
        for entry in _LIARS
        if _LIAR_SHARE
    ] or [{"kind": "markup", "share": liars}]
    changes = {
        "strategies": [{"kind": "truthful", "share": 1 - liars}, *mix],
        "mechanisms": [_MECHANISMS[mechanism] | {"label": mechanism}],
        "experimenter": dict(_SCENARIO.experimenter) | {"budget": budget},
        "population": dict(_SCENARIO.population),
    }
    return Scenario.parse(dict(_SCENARIO) | changes)


class LiveMarket(mesa.Model):
    """What SolaraViz rebuilds from the controls on Reset."""

    def __init__(self, mechanism: str, budget: float, liars: float) -> None:
        super().__init__(rng=0)
        self.settings = f"{mechanism}, budget {budget:g}, {liars:.0%} liars"
        point = replace(_POINT, scenario=_scenario_with(mechanism, budget, liars))
        self.market: MarketModel = Run("", point, 0, 0).model()
        weakref.finalize(self, self.market.close)
        self.error = ""

    def step(self) -> None:
        try:
            self.market.step()
        except (InputError, PluginError) as error:
            self.error = str(error)
        self.running = self.market.running and not self.error


def _status(model: LiveMarket) -> str:
    observer = model.market.observer
    if not observer.row:
        return "Press Step or ▶. After changing a control, press Reset."
    row = observer.row
    error = "not measured" if row["recovery_error"] is None else f"{row['recovery_error']:.3f}"
    return (
        f"Round {row['round']} of {model.market.rules.rounds}: {row['winners']} winners, paid "
        f"{row['payments']:.2f}; {row['misreports']} misreports; "
        f"{row['truthfulness_violations'] or 0} of {row['audited']} audited could gain by lying; "
        f"recovery error {error}."
    )


def _figure(market: MarketModel) -> Figure:
    figure = Figure((10, 6.2), layout="constrained")
    first, *others = (style.new_axes(ax) for ax in figure.subplots(2, 2).flat)
    hue = style.hue_of(market.experimenter.mechanism.kind)
    if users := market.observer.users:
        draw_bids(first, users["cost"], users["bid"], users["won"], hue)
    style.finish(first, "true cost (money)", "bid (money)")
    history = market.datacollector.get_model_vars_dataframe().astype(float)
    columns = ("payments", "truthfulness_violations", "recovery_error")
    for ax, column in zip(others, columns, strict=True):
        ax.plot(history["round"], history[column], "o-", color=hue, markersize=4, clip_on=False)
        ax.set_xlim(0.5, max(market.round, min(market.rules.rounds, 10)) + 0.5)
        ax.set_ylim(0, 1.1 * history[column].max() if history[column].any() else 1)
        style.whole_ticks(ax)
        style.finish(ax, "round", style.axis_title(column))
    return figure


@solara.component
def MarketView(model: LiveMarket) -> None:
    update_counter.get()  # redraw whenever the model steps
    with solara.Column(style={"width": "min(72vw, 1050px)"}):
        solara.Text(model.settings, style={"font-weight": "bold", "font-size": "1.15rem"})
        solara.Text(model.error or _status(model))
        solara.FigureMatplotlib(_figure(model.market), format="png", dpi=105)


@solara.component
def Page() -> None:
    first, liars = next(iter(_MECHANISMS)), round(_LIAR_SHARE, 2)
    controls = {
        "mechanism": {
            "type": "Select",
            "label": "Mechanism",
            "value": first,
            "values": [*_MECHANISMS],
        },
        "budget": Slider("Budget", _BUDGET, 0, 4 * _BUDGET or 1, _BUDGET / 10 or 0.1, dtype=float),
        "liars": Slider("Share of liars", liars, 0, 1, 0.01, dtype=float),
    }
    model = solara.use_memo(lambda: LiveMarket(first, _BUDGET, liars), [])
    SolaraViz(model, components=[MarketView], model_params=controls, name=_SCENARIO.name)
