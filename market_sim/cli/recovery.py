"""The command that fits a model to a table of group means."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from market_sim.cli.shared import Features, names, reads_a_table, refuse_unused, say
from market_sim.core import recommended
from market_sim.core.errors import InputError, located

if TYPE_CHECKING:
    import pandas as pd

    from market_sim.population.aggregates import Aggregates
    from market_sim.recovery.model import AggregateModel
    from market_sim.tables import TableFormat


@reads_a_table
def recover(
    context: typer.Context,
    file: Annotated[Path, typer.Argument(metavar="GROUPS", help="Group means or histograms.")],
    target: Annotated[str, typer.Option(help="The column of mean answers.")] = "y",
    count: Annotated[
        str | None, typer.Option(help="Group sizes. Default: count, n or size.")
    ] = None,
    group: Annotated[
        str | None, typer.Option(help="Group names. Default: group, id or batch.")
    ] = None,
    features: Features = None,
    method: Annotated[
        str, typer.Option(help="blend, wls, bayes, ridge, l1 or reweighted.")
    ] = recommended.ESTIMATOR,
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
        str | None, typer.Option(help="How many each member stands for. Default: sampling_weight.")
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
    from market_sim.tables.reader import suited_to

    if members and family == "gaussian":
        raise InputError("--members is for --family binomial or poisson; a linear model needs none")
    if noise_sd is not None and method not in ("l1", "reweighted"):
        refuse_unused(context, ["xi"], f"on {method} once --noise-sd is given")
    named, source = names(features) if features else None, read_table(file, format)
    means = aggregates.read_aggregates(source, target, count, group, named, sampling_weight)
    if means.bin_width:
        refuse_unused(context, ["target"], "on histograms, whose answers are their bins")
    people = None
    if members:
        people = read_members(read_table(members, suited_to(members, format)), means, group)
    if people is None:
        with located(file):
            _check_without_members(means, family, noise_sd)
    if robust is None and not means.has_sizes and people is None:
        robust = True  # the groups' noise is unequal in a way that we cannot know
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
        model.fit(
            means.X,
            means.y,
            means.counts if means.has_sizes else None,
            sampling_weight=means.sampling,
            members=people.features if people else None,
            member_weights=people.weights if people else None,
        )
        table = model.intervals(intercept=True)
    say(f"{len(means.y):,} groups; method {method}; {_about_the_model(model)}")
    say(_about_the_table(model, table))
    if model.xi_widened_ and method in ("l1", "reweighted"):
        say(f"warning: no coefficients fit that closely, so ξ was widened to {model.xi_:.4g}")
    if sparsity:
        say(str(isometry(means.X - intercept * means.X.mean(), sparsity)))
    write_csv([table.map(lambda number: float(f"{number:.8g}")).reset_index()], sys.stdout)


def _check_without_members(means: "Aggregates", family: str, noise_sd: float | None) -> None:
    from market_sim.recovery.families import FAMILIES
    from market_sim.recovery.members import are_plainly_shared

    if not means.has_sizes:
        if family in FAMILIES and (means.y % 1).any():  # whole answers are single people's
            raise InputError(
                f"the {family} family needs the groups' sizes; add a column called count, "
                "or name it with --count"
            )
        unit = "" if noise_sd is None else ", with --noise-sd as the noise in each mean"
        say(
            f"warning: no column of group sizes was found, so all groups count equally{unit}. "
            "If their sizes differ, a column called count makes the estimates more precise"
        )
    elif family in FAMILIES and not are_plainly_shared(means.X.to_numpy(), means.counts):
        raise InputError(
            f"with only the groups' mean features, a {family} model shrinks the effects. Give "
            "each person's group and features with --members FILE; if everyone in a group has "
            "the same features, that file can be this one"
        )


def _about_the_model(model: "AggregateModel") -> str:
    if model.family != "gaussian":
        scale = "log odds" if model.family == "binomial" else "log of the mean count"
        return f"coefficients are changes in the {scale}"
    if not model.knows_noise_:
        return "noise unknown"
    if model.noise_sd is None and model.xi is None:
        return f"noise {model.noise_sd_:.4g} (estimated)"
    return f"noise {model.noise_sd_:.4g}"


def _about_the_table(model: "AggregateModel", table: "pd.DataFrame") -> str:
    has_interval = table["low"].notna().to_numpy()[: len(model.coef_)]
    text = (
        "low and high bound a 95% interval" if has_interval.any() else "no feature has an interval"
    )
    if (has_interval & ~model.identified_).any():
        text += ", which assumes that few features have any effect"
    if table["nonzero"].notna().any():
        text += "; nonzero is the chance of any effect under a sparse prior"
    if model.method in ("l1", "reweighted"):
        text += f". {model.method} shrinks or selects, so it may fall outside the interval"
    elif model.method != "wls":
        text += f". {model.method} shrinks weak effects towards zero; --method wls does not"
    return text
