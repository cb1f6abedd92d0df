"""The commands that fit a model to group means, and repeat the recovery paper's experiments."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import market_sim as ms
from market_sim import tables
from market_sim.cli.options import (
    Features,
    Overrides,
    Overwrite,
    assignments,
    names,
    option,
    refuse_unused,
)
from market_sim.cli.printing import say
from market_sim.core import recommended
from market_sim.core.files import check_figure
from market_sim.core.limits import check_limit

if TYPE_CHECKING:
    import pandas as pd

_FOR_A_STUDY = "mean population by max_price ignore_price question"
_FOR_A_TABLE = "target count group features xi sparsity robust family members sampling_weight"


def recover(
    context: typer.Context,
    file: Annotated[
        Path,
        typer.Argument(metavar="GROUPS", help="Group means or histograms, or a study's folder."),
    ],
    mean: bool = option(False, "For a study: print the average answer instead.", "--mean"),
    population: Path | None = option(None, "The same, among the people in this table."),
    by: str | None = option(None, "The same in each subgroup of a feature, as in age:30,50."),
    max_price: float | None = option(None, "The same, among those who ask no more than this."),
    ignore_price: bool = option(False, "The same, if no price bears on it.", "--ignore-price"),
    question: str | None = option(None, "For a study: only this question. Default: all."),
    target: str | None = option(None, "Mean answers. Default: y."),
    count: str | None = option(None, "Group sizes. Default: count, n or size."),
    group: str | None = option(None, "Group names. Default: group, id or batch."),
    features: Features = None,
    method: str = option(recommended.ESTIMATOR, "blend, wls, bayes, ridge, l1 or reweighted."),
    noise_sd: float | None = option(None, "Default: estimated."),
    xi: float | None = option(None, "Default: from the noise and counts."),
    intercept: bool = option(True, "Fit an intercept."),
    sparsity: int | None = option(
        None, "Check the theory's conditions for this many non-zeros.", min=1
    ),
    robust: bool | None = option(None, "HC3 intervals. Default: where the groups are enough."),
    family: str = option(
        "gaussian", "gaussian, binomial for shares of yes, or poisson for mean counts."
    ),
    members: Path | None = option(
        None, "For a family: a table of each person's group and features."
    ),
    sampling_weight: str | None = option(
        None, "How many each member stands for. Default: sampling_weight."
    ),
    *,
    format: "tables.TableFormat",
) -> None:
    """Estimate coefficients, with 95% intervals, from a study or a table of groups."""
    if file.is_dir():
        refuse_unused(context, _FOR_A_TABLE.split(), "on a study, which has its own settings")
        if population is None:
            refuse_unused(context, ["format"], "on a study without --population")
        study = ms.FieldStudy(file)
        if mean or population or by or ignore_price or max_price is not None:
            refuse_unused(context, ["method", "intercept", "noise_sd"], "on the mean")
            people = population and tables.read_table(population, format)
            prices: dict[str, Any] = {"max_price": max_price, "ignore_price": ignore_price}
            _print_means(study.means(by, people, question=question, **prices))
        else:
            fitted = study.recover(
                method, intercept=intercept, noise_sd=noise_sd, question=question
            )
            tables.write_csv([fitted], sys.stdout)
            say("For the average answer, add --mean.")
        return
    refuse_unused(context, _FOR_A_STUDY.split(), "on a table; give a study's folder")

    from market_sim.field import fitting, means
    from market_sim.recovery.model import AggregateModel
    from market_sim.tables.reader import suited_to

    if noise_sd is not None and method not in ("l1", "reweighted"):
        refuse_unused(context, ["xi"], f"on {method} once --noise-sd is given")
    model = AggregateModel(method, xi, noise_sd=noise_sd, fit_intercept=intercept, family=family)
    model.robust = "auto" if robust is None else robust
    named = means.Columns(target, count, group, names(features) or None, sampling_weight)
    table = tables.read_table(file, format)
    rows = tables.read_table(members, suited_to(members, format)) if members else None
    tables.write_csv([fitting.recover(table, model, named, rows, sparsity)], sys.stdout)


def _print_means(means: "pd.DataFrame") -> None:
    """A single mean needs no name, and an empty column is left out."""
    from market_sim.field.fitting import rounded

    numbers = rounded(means.select_dtypes("number"))
    named = [name for name in means if name not in numbers and means[name].any() and len(means) > 1]
    numbers = numbers if "group" in named else numbers.dropna(axis=1)
    tables.write_csv([means[named].join(numbers)], sys.stdout)


def experiment(
    name: Annotated[
        str,
        typer.Argument(help="figure-1, isometry, phase-diagram, or a scenario with a real table."),
    ],
    out: Path | None = option(None, "The figure. Default: results/NAME.png."),
    trials: int | None = option(None, "Trials, or clusterings.", min=1),
    seed: int = option(0, "", min=0),
    overrides: Overrides = None,
    overwrite: Overwrite = False,
) -> None:
    """Repeat an experiment of the recovery paper. Prints CSV and saves a figure."""
    check_limit("trials", trials or 1, "lower --trials")

    check_figure(out := out or Path("results") / f"{Path(name).stem}.png", overwrite)
    from market_sim.report.experiments import replicate
    from market_sim.report.figures import save

    table, figure = replicate(name, trials, seed, assignments(overrides))
    save(figure, out, overwrite)
    tables.write_csv([table], sys.stdout)
    say(f"The figure is {out}")
