"""The command that fits a model to a table of group means."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from market_sim.cli.shared import Features, names, reads_a_table, say
from market_sim.core.errors import InputError, located

if TYPE_CHECKING:
    from market_sim.recovery.model import AggregateModel
    from market_sim.tables import TableFormat


@reads_a_table
def recover(
    file: Annotated[Path, typer.Argument(metavar="GROUPS", help="Group means or histograms.")],
    target: Annotated[str, typer.Option(help="The column of mean answers.")] = "y",
    count: Annotated[
        str | None, typer.Option(help="Group sizes. Default: count, n or size.")
    ] = None,
    group: Annotated[str | None, typer.Option(help="Group names. Default: group or id.")] = None,
    features: Features = None,
    method: Annotated[
        str, typer.Option(help="bayes, blend, wls, l1, reweighted or ridge.")
    ] = "bayes",
    noise_sd: Annotated[float | None, typer.Option(help="Default: estimated.")] = None,
    xi: Annotated[float | None, typer.Option(help="Default: from the noise and counts.")] = None,
    intercept: Annotated[bool, typer.Option(help="Fit an intercept.")] = True,
    sparsity: Annotated[
        int | None,
        typer.Option(min=1, help="Check the theory's conditions for this many non-zeros."),
    ] = None,
    robust: Annotated[
        bool | None, typer.Option(help="HC3 intervals. Default: where the groups are enough.")
    ] = None,
    family: Annotated[
        str, typer.Option(help="gaussian, binomial for shares of yes, or poisson for mean counts.")
    ] = "gaussian",
    members: Annotated[
        Path | None, typer.Option(help="For a family: a table of each person's group and features.")
    ] = None,
    sampling_weight: Annotated[
        str | None, typer.Option(help="The column that says how many each member stands for.")
    ] = None,
    *,
    format: "TableFormat",
) -> None:
    """Estimate coefficients, with 95% intervals, from your own table of groups."""
    from market_sim.population import aggregates
    from market_sim.population.members import read_members
    from market_sim.recovery import isometry
    from market_sim.recovery.model import AggregateModel
    from market_sim.tables import read_table, write_csv

    if members and family == "gaussian":
        raise InputError("--members is for --family binomial or poisson; a linear model needs none")
    named, source = names(features) if features else None, read_table(file, format)
    means = aggregates.read_aggregates(source, target, count, group, named, sampling_weight)
    people = members and read_members(read_table(members, format), means, group)
    if not means.has_sizes and not people:
        say(f"warning: {aggregates.missing_sizes(source, means, target)}")
    sizes = means.counts if means.has_sizes else None
    model = AggregateModel(
        method,
        xi,
        noise_sd=noise_sd,
        bin_width=means.bin_width,
        fit_intercept=intercept,
        family=family,
        robust="auto" if robust is None else robust,
    )
    with located(file):
        model.fit(means.X, means.y, sizes, sampling_weight=means.sampling, members=people or None)
    say(f"{len(means.y):,} groups; method {method}; {_about_the_model(model)}")
    say(_about_the_intervals(model))
    if model.xi_widened_:
        say(f"warning: no coefficients fit that closely, so ξ was widened to {model.xi_:.4g}")
    if sparsity:
        say(str(isometry(means.X - intercept * means.X.mean(), sparsity)))
    table = model.intervals(intercept=True)
    write_csv([table.map(lambda number: float(f"{number:.8g}")).reset_index()], sys.stdout)


def _about_the_model(model: "AggregateModel") -> str:
    if model.family != "gaussian":
        scale = "log odds" if model.family == "binomial" else "log of the mean count"
        return f"coefficients are changes in the {scale}"
    if model.noise_sd is None and model.xi is None:
        return f"noise {model.noise_sd_:.4g} (estimated)"
    return f"noise {model.noise_sd_:.4g}"


def _about_the_intervals(model: "AggregateModel") -> str:
    is_sparse = model.method not in ("wls", "ridge")
    text = "low and high bound a 95% interval"
    if is_sparse and not model.identified_.all():
        text += ", which assumes that few features have any effect"
    if is_sparse:
        text += "; nonzero is the chance of any effect under a sparse prior"
    if model.method in ("l1", "reweighted"):
        text += f". {model.method} shrinks or selects, so it may fall outside the interval"
    return text
