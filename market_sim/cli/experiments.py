"""The command that repeats the experiments of the recovery paper."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from market_sim.cli.shared import Overrides, Overwrite, assignments, say
from market_sim.core.errors import InputError
from market_sim.core.files import check_output
from market_sim.core.limits import check_limit


def experiment(
    name: Annotated[
        str,
        typer.Argument(help="figure-1, isometry, phase-diagram, or a scenario with a real table."),
    ],
    out: Annotated[Path | None, typer.Option(help="The figure. Default: results/NAME.png.")] = None,
    trials: Annotated[int | None, typer.Option(min=1, help="Trials, or clusterings.")] = None,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    overrides: Overrides = None,
    overwrite: Overwrite = False,
) -> None:
    """Repeat an experiment of the recovery paper. Prints CSV and saves a figure."""
    check_limit("trials", trials or 1, "lower --trials")

    from matplotlib.figure import Figure

    from market_sim import report
    from market_sim.population.loaded import LoadedTable
    from market_sim.recovery import experiments
    from market_sim.report.experiments import isometry_curve
    from market_sim.report.figures import save
    from market_sim.study.plan import plan
    from market_sim.tables import write_csv

    out = out or Path("results") / f"{Path(name).stem}.png"
    if out.suffix not in (".png", ".pdf", ".svg"):
        raise InputError(f"--out {out}: name a .png, .pdf or .svg file")
    if overrides and name in ("figure-1", "isometry", "phase-diagram"):
        raise InputError(
            "--set is for scenarios; vary this one from market_sim.recovery.experiments"
        )
    check_output(out, overwrite)
    figure = Figure((10.5, 4), layout="constrained")
    if name == "figure-1":
        table = experiments.recovery_by_group_size(trials=trials or 100, seed=seed)
        for ensemble, ax in zip(("gaussian", "sign"), figure.subplots(1, 2), strict=True):
            report.recovery_chance(table, ensemble, ax)
    elif name == "isometry":
        table = experiments.isometry_by_group_size(trials=trials or 20, seed=seed)
        figure.set_figwidth(6.8)
        isometry_curve(table, figure.subplots())
    elif name == "phase-diagram":
        table = experiments.phase_diagram(trials=trials or 20, seed=seed)
        figure.set_figwidth(6.8)
        report.phase_diagram(table, figure.subplots())
    else:
        people = plan(name, assignments(overrides)).points[0].source
        if not isinstance(people, LoadedTable) or not isinstance(people.groups, int):
            raise InputError(f"{name}: this needs a real table, with population.groups a number")
        table = experiments.recovery_on_table(
            people.X, people.y, people.groups, trials=trials or 20, seed=seed
        )
        for measure, ax in zip(table["measure"].unique(), figure.subplots(1, 2), strict=True):
            report.table_errors(table, measure, ax)
    save(figure, out, overwrite)
    write_csv([table], sys.stdout)
    say(f"The figure is {out}")
