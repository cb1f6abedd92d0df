"""The command that finds an equilibrium."""

from pathlib import Path
from typing import Annotated

import typer

from market_sim.cli.shared import Overrides, ScenarioName, assignments, say
from market_sim.core.files import check_output, numbered
from market_sim.core.limits import check_limit


def equilibrium(
    scenario: ScenarioName,
    mechanism: Annotated[
        str | None, typer.Option(help="A label or a kind. Default: the scenario's first.")
    ] = None,
    overrides: Overrides = None,
    replicate: Annotated[int, typer.Option(min=0, help="Whose population to use.")] = 0,
    types: Annotated[int, typer.Option(min=1, help="Groups of sellers who bid alike.")] = 40,
    samples: Annotated[int, typer.Option(help="More take longer and get closer.")] = 60_000,
    out: Annotated[Path, typer.Option(help="The folder for the strategy and its figure.")] = Path(
        "results"
    ),
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace equilibrium.json and its figure.")
    ] = False,
) -> None:
    """Find how sellers bid once each replies best to the rest. Exits 1 if ε stays large."""
    check_limit("types", types, "lower --types")
    check_limit("samples", samples, "lower --samples")

    import json

    from market_sim import games, report
    from market_sim.report.figures import drawn, save

    path = out / "equilibrium.json"
    check_output(path if overwrite else _unused(path), overwrite)
    found = games.equilibrium(
        scenario,
        mechanism or 0,
        overrides=assignments(overrides),
        replicate=replicate,
        types=types,
        samples=samples,
        progress=True,
    )
    print(found)
    path = path if overwrite else _unused(path)
    save(drawn(report.bid_function, found), figure := path.with_suffix(".png"), overwrite)
    found.save(path, overwrite)
    say(f"The bid function is drawn in {figure}. To use it in a scenario, write:")
    say(f'  strategies = [{{ kind = "bid-table", path = {json.dumps(str(path.resolve()))} }}]')
    raise typer.Exit(0 if found.is_equilibrium else 1)


def _unused(path: Path) -> Path:
    """A scenario may rely on a strategy that was saved earlier, so even ours is not replaced."""
    return next(p for p in numbered(path) if not (p.exists() or p.with_suffix(".png").exists()))
