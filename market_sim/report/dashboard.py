"""A live view of one market, on Solara. `market-sim dashboard` serves this file."""

import os
import threading
from typing import Any

import solara

from market_sim.report.live import Controls, LiveMarket, View, mechanisms
from market_sim.study.plan import plan

_STUDY = plan(os.environ.get("MARKET_SIM_SCENARIO", "quickstart"))
_POINTS = {
    ", ".join(f"{key} = {value}" for key, value in point.swept.items()): point
    for point in _STUDY.points
}
_FRAMES = 40  # the most times that playing a whole run redraws the charts
_STYLE = """
.market { padding: 8px 16px; max-width: 1400px; margin: 0 auto; width: 100%; }
.market .line { display: flex; flex-wrap: wrap; gap: 4px 20px; align-items: center; }
.market .line > .v-input { flex: 1 1 270px; min-width: 0; margin-top: 8px; }
.market .v-messages, .market .v-text-field__details { display: none; }
.market .v-label { font-variant-numeric: tabular-nums; }
.market h1 { font-size: 1.25rem; overflow-wrap: anywhere; }
.market .status { min-height: 1.5em; overflow-wrap: anywhere; }
.market .charts { display: grid; grid-template-columns: 1fr 1fr; gap: 4px 12px; }
.market .charts img { width: 100%; max-height: max(200px, 50vh - 125px); object-fit: contain; }
@media (max-width: 700px) {
  .market .charts { grid-template-columns: 1fr; }
  .market .charts img { max-height: none; }
}
"""


@solara.component
def Layout(children: list[Any]) -> None:
    solara.Column(children=children)


@solara.component
def Page() -> None:
    name, set_name = solara.use_state(next(iter(_POINTS)))
    solara.Title(f"{_STUDY.name} · market-sim")
    solara.Style(_STYLE)
    Market(name, set_name).key(name)


@solara.component
def Market(name: str, set_name: Any) -> None:
    scenario = _POINTS[name].scenario
    first = Controls.of(scenario)
    controls, set_controls = solara.use_state(first)
    starts, set_starts = solara.use_state(0)
    tenth = first.budget / 10 or 0.1

    def change(**moved: Any) -> None:
        set_controls(controls._replace(**moved))

    with solara.Column(classes=["market"], gap="6px"):
        solara.v.Html(tag="h1", children=[_STUDY.name])
        with solara.Div(classes=["line"]):
            if len(_POINTS) > 1:
                solara.Select(
                    f"Swept point, of {len(_POINTS):,}", [*_POINTS], name, set_name, dense=True
                )
            solara.Select(
                "Mechanism",
                [*mechanisms(scenario)],
                controls.mechanism,
                lambda label: change(mechanism=label),
                dense=True,
            )
            solara.SliderInt(
                f"Budget: {controls.budget:.6g}",
                round(controls.budget / tenth),
                max=40,
                on_value=lambda tenths: change(
                    budget=first.budget * (tenths / 10) or tenths * tenth
                ),
                thumb_label=False,
            )
            solara.SliderInt(
                f"Liars: {controls.liars}%",
                controls.liars,
                max=100,
                on_value=lambda share: change(liars=share),
                thumb_label=False,
            )
        # A new key makes a new market, so that a changed control starts again.
        Player(name, controls, lambda: set_starts(starts + 1)).key(f"{controls}{starts}")


@solara.component
def Player(name: str, controls: Controls, restart: Any) -> None:
    market = solara.use_memo(lambda: LiveMarket(_POINTS[name], controls), [])
    last = _POINTS[name].scenario.rounds
    wanted, set_wanted = solara.use_state(1)
    view, set_view = solara.use_state(View(0, False, "Playing round 1…", []))

    def catch_up(cancelled: threading.Event) -> None:
        shown = view
        while shown.round < wanted and not shown.is_over and not cancelled.is_set():
            shown = market.advance(min(wanted, shown.round + 1 + last // _FRAMES))
            set_view(shown)

    error = solara.use_thread(catch_up, [wanted], intrusive_cancel=False).error
    is_busy = view.round < wanted and not (view.is_over or error)
    with solara.Div(classes=["line"]):
        solara.Button(
            "Step",
            lambda: set_wanted(min(last, view.round + 1)),
            disabled=view.is_over or is_busy,
            small=True,
        )
        if is_busy and wanted > view.round + 1:
            solara.Button("Pause", lambda: set_wanted(view.round + 1), small=True)
        else:
            solara.Button("Play", lambda: set_wanted(last), disabled=view.is_over, small=True)
        solara.Button("Restart", restart, small=True)
        solara.Text(f"Something failed: {error!r}" if error else view.status, classes=["status"])
    with solara.Div(style={"height": "4px"}):
        if is_busy:
            solara.ProgressLinear(True)
    with solara.Div(classes=["charts"]):
        for title, image in view.charts:
            solara.v.Html(tag="img", attributes={"src": image, "alt": title})
