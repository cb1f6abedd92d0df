"""The command that finds the budget for a study."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from market_sim.cli.shared import (
    Categorical,
    Overrides,
    Overwrite,
    assignments,
    names,
    print_table,
    reads_a_table,
    refuse_unused,
    say,
)
from market_sim.core import recommended
from market_sim.core.errors import InputError
from market_sim.core.files import check_output
from market_sim.core.scenario_files import bundled_scenarios

if TYPE_CHECKING:
    from market_sim.planning import BudgetPlan
    from market_sim.tables import TableFormat


@reads_a_table
def plan(
    context: typer.Context,
    source: Annotated[
        str,
        typer.Argument(metavar="TABLE", help="A pilot table with a row per person, or a scenario."),
    ],
    target: Annotated[str | None, typer.Option(help="The pilot's column of answers.")] = None,
    excess_error: Annotated[
        float | None, typer.Option(help="Aim to miss this share of the explainable variance.")
    ] = None,
    recovery_error: Annotated[
        float | None, typer.Option(help="Aim at this relative error in the coefficients.")
    ] = None,
    coefficient: Annotated[str | None, typer.Option(help="Aim at this one's interval.")] = None,
    half_width: Annotated[
        float | None, typer.Option(help="Its half-width, in the table's own units.")
    ] = None,
    costs: Annotated[Path | None, typer.Option(help="A file of asking prices.")] = None,
    cost: Annotated[
        str | None, typer.Option(help="The column of costs, in that file or else in the pilot.")
    ] = None,
    cost_law: Annotated[
        str | None, typer.Option(help="A scipy.stats law, such as lognorm,s=0.5,scale=20.")
    ] = None,
    pool: Annotated[
        int | None,
        typer.Option(min=1, help="How many will bid. Default: as many as the pilot has."),
    ] = None,
    batch_size: Annotated[
        int | None, typer.Option(min=1, help="The least batch. Default for a pilot: 5.")
    ] = None,
    epsilon: Annotated[float | None, typer.Option(help="Differential privacy's ε.")] = None,
    clip: Annotated[
        str | None, typer.Option(metavar="LOW,HIGH", help="The answers' range, for --epsilon.")
    ] = None,
    features: Annotated[
        str | None, typer.Option(help="Feature columns, comma-separated. Default: all others.")
    ] = None,
    exclude: Annotated[str | None, typer.Option(help="Columns that are not features.")] = None,
    categorical: Categorical = None,
    person: Annotated[str | None, typer.Option("--id", help="A column that names people.")] = None,
    overrides: Overrides = None,
    replicates: Annotated[int, typer.Option(help="Studies to simulate at each budget.")] = 40,
    out: Annotated[Path, typer.Option(help="The figure.")] = Path("results/plan.png"),
    overwrite: Overwrite = False,
    *,
    format: "TableFormat",
) -> None:
    """Find the least budget that meets a target, from a pilot table or a scenario."""
    if out.suffix not in (".png", ".pdf", ".svg"):
        raise InputError(f"--out {out}: name a .png, .pdf or .svg file")
    check_output(out, overwrite)
    keys = {
        "population.target": target,
        "population.users": pool,
        "population.features": names(features) or None,
        "population.exclude": names(exclude) or None,
        "population.categorical": names(categorical) or None,
        "population.id": person,
        "costs": _costs(costs, cost, cost_law, format),
        "aggregation.min_group_size": batch_size,
        "aggregation.epsilon": epsilon,
        "aggregation.clip": names(clip) or None,
    }
    keys = {key: value for key, value in keys.items() if value is not None} | assignments(overrides)

    from market_sim import planning, report
    from market_sim.report.figures import drawn, save

    is_scenario = source.lower().endswith(".toml") or source in bundled_scenarios()
    if is_scenario:
        refuse_unused(context, ["format"], "on a scenario, whose [population] says how to read it")
    found = planning.plan(
        source if is_scenario else _pilot(Path(source), keys, format),
        excess_error=excess_error,
        recovery_error=recovery_error,
        coefficient=coefficient,
        half_width=half_width,
        overrides=keys,
        replicates=replicates,
        progress=True,
    )
    _print(found)
    save(drawn(report.error_by_budget, found), out, overwrite)
    say(f"The figure is {out}")


def _costs(
    file: Path | None, column: str | None, law: str | None, format: "TableFormat"
) -> dict[str, Any] | None:
    if law and (file or column):
        raise InputError("give the costs in one way: --cost-law, or --costs and --cost")
    if law:
        name, *arguments = names(law)
        if odd := [argument for argument in arguments if "=" not in argument]:
            raise InputError(
                f"--cost-law: name the argument {odd[0]}, as in lognorm,s=0.5,scale=20"
            )
        return {"distribution": name, **assignments(arguments)}
    if file is None:
        return {"column": column} if column else None
    # The other settings describe the pilot's own layout.
    from market_sim.tables.reader import suited_to

    shared = suited_to(file, format).model_dump(include={"skip_bad_rows", "encoding"})
    return {"path": file.expanduser().resolve(), "column": column or "cost", "format": shared}


def _pilot(path: Path, keys: dict[str, Any], format: "TableFormat") -> dict[str, Any]:
    """A scenario for a pilot. Its features are chosen as `clear` would choose them."""
    from market_sim.tables import read_table
    from market_sim.tables.features import choose_features

    if "population.target" not in keys:
        raise InputError(f"{path}: name its column of answers with --target")
    table, people = read_table(path, format), format.model_dump(exclude_defaults=True)
    target = table.column(keys["population.target"], "Name the column of answers with --target.")
    usual = {role: [n for n in table.matches(role) if n != target][:1] for role in ("id", "cost")}
    if usual["cost"] and not any(key.partition(".")[0] == "costs" for key in keys):
        keys["costs"] = {"column": usual["cost"][0]}
        say(f"The costs are the pilot's column {usual['cost'][0]!r}.")
    if "population.features" not in keys:
        costs = keys.get("costs", {})
        cost = keys.get("costs.column") or ("path" not in costs and costs.get("column"))
        roles = [cost, keys.get("population.id"), *keys.get("population.exclude", [])]
        used = [target, *usual["id"], *usual["cost"], *(table.column(n) for n in roles if n)]
        categorical = keys.get("population.categorical", [])
        if not (features := choose_features(table, None, [*used], categorical)):
            raise InputError(f"{path}: no column is plainly a feature; name some with --features")
        keys["population.features"] = features
    batches = {"min_group_size": recommended.BATCH_SIZE}
    return {
        "population": people | {"path": path, "holdout": 0, "groups": 1},
        "aggregation": batches,
    }


def _print(found: "BudgetPlan") -> None:
    import pandas as pd

    from market_sim.planning.advice import amount

    rows = [
        {
            "mechanism": row.mechanism,
            "budget": amount(row.budget) if row.budget >= 0 else "out of reach",
            "95% interval": f"{amount(row.low)} to {amount(row.high)}" if row.budget >= 0 else "–",
            "people bought": f"{row.winners:,.0f}",
            "spent": amount(row.spent) if row.budget >= 0 else "–",
            "typical payment": amount(row.payment) if row.budget >= 0 else "–",
            "batch size": row.batch_size,
            found.target[0]: f"{row.error:.3g}",
            "chance": f"{row.chance:.0%}",
        }
        for row in found.itertuples()
    ]
    print_table(pd.DataFrame(rows))
    print(found.advice)
    say("chance is the share of simulated studies that met the target.")
    for note in found.notes:
        say(note)
    if found.next_steps:
        say(found.next_steps)
