"""Commands that show what there is to choose from."""

from pathlib import Path
from typing import Annotated

import typer

from market_sim.cli.shared import print_table, say
from market_sim.core.errors import InputError
from market_sim.core.files import write_whole
from market_sim.core.shell import quoted


def list_() -> None:
    """List mechanisms with their promises, the other parts of a scenario, and scenarios."""
    import pandas as pd

    from market_sim.core.scenario_files import bundled_scenarios, read_scenario
    from market_sim.market import ESTIMATORS, RELEASES, VALUES
    from market_sim.mechanisms import MECHANISMS
    from market_sim.mechanisms.catalogue import promise_table
    from market_sim.strategies import STRATEGIES

    scenarios = [
        (n, read_scenario(p).get("description", "")) for n, p in bundled_scenarios().items()
    ]
    registries = MECHANISMS, STRATEGIES, VALUES, ESTIMATORS, RELEASES
    plugins = [(name, registry.noun) for registry in registries for name in registry.installed()]
    for table in (
        promise_table(),
        pd.DataFrame(
            [(kind.kind, kind.sees, kind.summary()) for kind in STRATEGIES],
            columns=["strategy", "sees", "rule"],
        ),
        *(
            pd.DataFrame([(k.kind, k.summary()) for k in kinds], columns=[title, "meaning"])
            for title, kinds in (
                ("value", VALUES),
                ("estimator", ESTIMATORS),
                ("release", RELEASES),
            )
        ),
        pd.DataFrame(plugins, columns=["installed plug-in", "is a"]),
        pd.DataFrame(scenarios, columns=["scenario", "shows"]),
    ):
        if len(table):
            print_table(table.rename(columns=str.upper), text_columns=table.shape[1])
            print()


def new(
    file: Annotated[Path | None, typer.Argument(help="Default: standard output.")] = None,
    like: Annotated[str, typer.Option(help="The bundled scenario to start from.")] = "quickstart",
) -> None:
    """Write a commented scenario to edit."""
    from market_sim.core.scenario_files import find_scenario

    text = find_scenario(like).read_text(encoding="utf-8")
    if file is None:
        print(text, end="")
        return
    file = file if file.suffix else file.with_suffix(".toml")
    if file.exists():
        raise InputError(f"{file} already exists; choose another name")
    write_whole(file, text.encode())
    say(f"Wrote {file}. Edit it, then: market-sim run {quoted(file)}")
