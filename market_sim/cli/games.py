"""The command that finds an equilibrium."""

from pathlib import Path
from typing import Annotated

import typer

from market_sim.cli.shared import Overrides, ScenarioName, assignments, say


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
) -> None:
    """Find how sellers bid once each replies best to the rest. Exits 1 if ε stays large."""
    import json
    from itertools import count

    from market_sim import games, report
    from market_sim.report.figures import drawn, save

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
    # A scenario may rely on a strategy that was saved earlier, so none is replaced.
    stems = (out / ("equilibrium" if n == 1 else f"equilibrium-{n}") for n in count(1))
    stem = next(s for s in stems if not any(s.with_suffix(e).exists() for e in (".json", ".png")))
    save(drawn(report.bid_function, found), stem.with_suffix(".png"))
    found.save(path := stem.with_suffix(".json"))
    say(f"The bid function is drawn in {stem.with_suffix('.png')}. To use it in a scenario, write:")
    say(f'  strategies = [{{ kind = "bid-table", path = {json.dumps(str(path.resolve()))} }}]')
    raise typer.Exit(0 if found.is_equilibrium else 1)
