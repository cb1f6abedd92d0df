"""Commands that run scenarios and read their results."""

import os
import re
import sys
import warnings
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TextIO

import typer

from market_sim.cli.shared import (
    Overrides,
    Overwrite,
    ScenarioName,
    assignments,
    names,
    print_table,
    refuse_unused,
    say,
)
from market_sim.core.errors import InputError, located, suggest
from market_sim.core.files import check_output, save, saving
from market_sim.core.limits import check_declared_sizes, check_limit
from market_sim.core.scenario_files import find_scenario, read_scenario
from market_sim.core.shell import quoted

if TYPE_CHECKING:
    from market_sim.study.plan import Plan, Run

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="A results folder.")]


def _plan(scenario: str, overrides: list[str] | None) -> "Plan":
    given, table = assignments(overrides), read_scenario(find_scenario(scenario))
    with located(scenario):
        check_declared_sizes(table, given)  # before the library takes seconds to load

    from market_sim.study.plan import plan

    return plan(scenario, given)


def run(
    context: typer.Context,
    scenario: ScenarioName,
    out: Annotated[Path | None, typer.Option(help="Default: results/NAME.")] = None,
    overrides: Overrides = None,
    jobs: Annotated[int, typer.Option(min=1, help="Local processes.")] = 1,
    scheduler: Annotated[str | None, typer.Option(help="A Dask scheduler's address.")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Discard stored runs.")] = False,
) -> None:
    """Run a scenario, or finish an interrupted one."""
    check_limit("jobs", jobs, "give --jobs about one for each core")
    if scheduler:
        refuse_unused(context, ["jobs"], "on a scheduler's workers")
    study = _plan(scenario, overrides)

    from matplotlib.figure import Figure

    from market_sim.report import console, overview, page
    from market_sim.study import derived
    from market_sim.study.runner import describe, execute

    folder = out or Path("results") / (re.sub(r"[^\w-]+", "-", study.name).strip("-") or "study")
    try:
        results, failures = execute(study, folder, jobs, scheduler, overwrite, progress=True)
    except KeyboardInterrupt:
        say(f"Stopped. Finished runs are kept in {folder}; repeat the command to continue.")
        raise typer.Exit(130) from None
    if len(results.runs):
        table, keys, notes = console.comparison(results)
        print_table(table, len(keys))
        say("\n".join(notes))
        save(figure := derived.overview_path(folder), page.png(overview(results, Figure())))
        say(f"Results are in {folder}; the figure is {figure}")
        if results.swept:
            say(f"It shows one swept point. For the rest: market-sim report {quoted(folder)}")
    if failures:
        say("\n".join(describe(failures, len(study.runs))))
        say(f"Tracebacks are in {folder / 'failed'}")
        raise typer.Exit(2 if all(failure.bad_input for _, failure in failures) else 1)


def check(scenario: ScenarioName, overrides: Overrides = None) -> None:
    """Validate a scenario and its input files, and count its runs."""
    study = _plan(scenario, overrides)
    first, checked = study.points[0], set()
    for run in study.runs:
        rules = run.point.scenario
        entry = rules.mechanisms[run.mechanism]
        pairing = entry.part.kind, repr(entry.value or rules.value), id(run.point.source)
        if pairing not in checked:
            checked.add(pairing)
            with located(scenario):
                _try_to_start(run)
    users, features = first.source.shape
    print(
        f"{scenario} is valid: {len(study.runs):,} runs (sweep points {len(study.points):,}, "
        f"mechanisms {len(first.scenario.mechanisms)}, replicates {first.scenario.replicates:,}) "
        f"with {users:,} users and {features:,} features"
    )


def _try_to_start(run: "Run") -> None:
    rules = run.point.scenario
    if rules.plugins() or rules.agents.classes():
        with closing(run.model()) as model:
            model.experimenter.mechanism.check(model.experimenter.value())
    else:  # our own agents always start, and Mesa is slow to load
        buyer = run.bare_market().buyer
        buyer.mechanism.check(buyer.value())


def report(folder: Folder, overwrite: Overwrite = False) -> None:
    """Write DIR/report.html, one file that works offline."""
    from market_sim.report.page import render
    from market_sim.study import derived, load

    check_output(path := folder / derived.REPORT, overwrite)
    save(path, render(load(folder)).encode(), overwrite)
    say(f"Wrote {path}")


def export(
    context: typer.Context,
    folder: Folder,
    table: Annotated[
        str, typer.Option(help="rounds, users, totals, coefficients or summary.")
    ] = "rounds",
    out: Annotated[Path | None, typer.Option(help="A file; default standard output.")] = None,
    format: Annotated[str, typer.Option(help="csv, or latex for the summary.")] = "csv",
    metrics: Annotated[
        str | None, typer.Option(help="For the summary: its columns, comma-separated.")
    ] = None,
    baseline: Annotated[
        str | None, typer.Option(help="For the summary: the mechanism to take differences from.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write one table of results as CSV, or the summary as LaTeX."""
    from market_sim.market.observation import TABLES
    from market_sim.study import load
    from market_sim.study.summary import HEADLINE
    from market_sim.tables import write_csv

    if table not in (known := (*TABLES, "summary")):
        raise InputError(f"there is no table {table!r}. {suggest(table, known)}")
    if format not in ("csv", "latex"):
        raise InputError(f"--format is csv or latex (got {format!r})")
    if format == "latex" and table != "summary":
        refuse_unused(context, ["table"], "with --format latex, which writes the summary")
    if (metrics or baseline) and format == "csv" and table != "summary":
        raise InputError("--metrics and --baseline are for the summary; add --table summary")
    if out and out.suffix.lower() in (".xlsx", ".xls", ".parquet"):
        raise InputError(f"--out {out}: export writes CSV; name the file .csv")
    if out:
        check_output(out, overwrite)
    else:
        refuse_unused(context, ["overwrite"], "without --out")
    results = load(folder)
    if results.runs.empty:
        raise InputError(f"{folder}: no run has finished; run the study again to finish it")
    chosen = names(metrics) or HEADLINE

    def write(file: TextIO) -> None:
        if format == "latex":
            file.write(results.to_latex(chosen, baseline))
        elif table == "summary":
            write_csv([results.summary(chosen, baseline)], file)
        else:
            write_csv(results.chunks(table), file)

    if out is None:
        write(sys.stdout)
        return
    with saving(out, overwrite) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        write(file)


def dashboard(
    scenario: ScenarioName = "quickstart",
    port: Annotated[int, typer.Option(min=1, max=65535)] = 8765,
    browser: Annotated[bool, typer.Option(help="Open the page.")] = True,
) -> None:
    """Step through a market in the browser, served on this computer only."""
    _plan(scenario, None)
    if not (find_spec("solara")):
        raise InputError('the dashboard needs an extra; in the project, pip install ".[dashboard]"')
    # Left to itself, Solara reports usage and looks for updates over the network.
    os.environ.update(MARKET_SIM_SCENARIO=scenario, SOLARA_TELEMETRY_MIXPANEL_ENABLE="false")
    warnings.filterwarnings("ignore", "(?s).*(rules of hooks|samesite)")  # not about our page
    from solara.__main__ import cli

    options = ["--host", "127.0.0.1", "--port", str(port), "--production", "--no-check-version"]
    cli(["run", "market_sim.report.dashboard", *options, "--open" if browser else "--no-open"])
