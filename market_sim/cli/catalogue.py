"""Commands that show what there is to choose from."""

from pathlib import Path
from typing import Annotated, Any

import typer

from market_sim.cli.options import Overwrite, option, refuse_unused
from market_sim.cli.printing import print_rows, say
from market_sim.core.files import save
from market_sim.core.wording import quoted


def list_() -> None:
    """List mechanisms with their promises, the other parts of a scenario, and scenarios."""
    from market_sim.core.parsing import bundled_scenarios, read_scenario
    from market_sim.market import ESTIMATORS, RELEASES, VALUES
    from market_sim.mechanisms import MECHANISMS
    from market_sim.mechanisms.catalogue import COLUMNS, promise_rows
    from market_sim.strategies import STRATEGIES

    scenarios = [
        (n, read_scenario(p).get("description", "")) for n, p in bundled_scenarios().items()
    ]
    registries = MECHANISMS, STRATEGIES, VALUES, ESTIMATORS, RELEASES
    plugins = [(name, registry.noun) for registry in registries for name in registry.installed()]
    tables: dict[tuple[str, ...], list[Any]] = {
        COLUMNS: promise_rows(),
        ("strategy", "sees", "rule"): [(k.kind, k.sees, k.summary()) for k in STRATEGIES],
        ("value", "meaning"): [(kind.kind, kind.summary()) for kind in VALUES],
        ("estimator", "meaning"): [(kind.kind, kind.summary()) for kind in ESTIMATORS],
        ("release", "meaning"): [(kind.kind, kind.summary()) for kind in RELEASES],
        ("installed plug-in", "is a"): plugins,
        ("scenario", "shows"): scenarios,
    }
    for header, rows in tables.items():
        if rows:
            print_rows([[title.upper() for title in header], *rows], text_columns=len(header))
            print()


def new(
    context: typer.Context,
    file: Annotated[Path | None, typer.Argument(help="Default: standard output.")] = None,
    like: str = option("quickstart", "The bundled scenario to start from."),
    overwrite: Overwrite = False,
) -> None:
    """Write a commented scenario to edit."""
    from market_sim.core.parsing import find_scenario

    text = find_scenario(like).read_text(encoding="utf-8")
    if file is None:
        refuse_unused(context, ["overwrite"], "without a file")
        print(text, end="")
        return
    file = file if file.suffix else file.with_suffix(".toml")
    save(file, text.encode(), overwrite)
    say(f"Wrote {file}. Edit it, then: market-sim run {quoted(file)}")
