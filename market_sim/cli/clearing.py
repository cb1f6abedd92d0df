"""The command that runs one real auction."""

import sys
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from market_sim.cli.shared import (
    Categorical,
    Features,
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
from market_sim.core.errors import InputError, suggest
from market_sim.core.shell import quoted

if TYPE_CHECKING:
    from market_sim.clearing.bidders import Bidders
    from market_sim.mechanisms import Auction, Mechanism, Outcome
    from market_sim.tables import TableFormat

KIND = "recommended, a name from `market-sim list`, or file.py:Name, which runs that file."
CostColumn = Annotated[str, typer.Option("--cost", help="The column of bids.")]
IdColumn = Annotated[str, typer.Option("--id", help="The column that names people.")]
NoiseSd = Annotated[float, typer.Option(help="The noise in one answer.")]
PriorVar = Annotated[
    float,
    typer.Option(
        help="The variance that you expect all the features to explain or, with --no-standardize, "
        "the prior variance of each coefficient."
    ),
]
Seed = Annotated[int, typer.Option(min=0, help="For the lottery that breaks ties, and for coins.")]
Standardize = Annotated[bool, typer.Option(help="Let no unit, origin or coding decide who wins.")]
ValueKind = Annotated[
    str | None, typer.Option(help="information, or prediction, which `recommended` uses.")
]
Quotas = Annotated[
    list[str] | None,
    typer.Option(metavar="COLUMN=VALUE:N", help="Buy at least N such people; repeatable."),
]


def chosen(
    mechanism: str, parameters: list[str] | None, value: str | None
) -> tuple[Any, dict[str, Any], str]:
    """The mechanism's kind and parameters, and the value."""
    if mechanism != "recommended":
        return mechanism, assignments(parameters), value or "information"
    own = dict(recommended.MECHANISM)
    return own.pop("kind"), own | assignments(parameters), value or recommended.VALUE


@reads_a_table
def clear(
    context: typer.Context,
    file: Annotated[Path, typer.Argument(metavar="BIDS", help="A table with a row per bidder.")],
    budget: Annotated[float, typer.Option(help="The most to pay in all.")],
    mechanism: Annotated[str, typer.Option(help=KIND)] = "recommended",
    parameters: Overrides = None,
    cost: CostColumn = "cost",
    person: IdColumn = "id",
    features: Features = None,
    noise_sd: NoiseSd = 1.0,
    prior_var: PriorVar = 1.0,
    seed: Seed = 0,
    cents: Annotated[
        bool | None, typer.Option(help="Pay whole cents, which is the default.")
    ] = None,
    explain: Annotated[
        str | None, typer.Option(metavar="ID", help="Say why this person won or lost, instead.")
    ] = None,
    standardize: Standardize = True,
    categorical: Categorical = None,
    value: ValueKind = None,
    quota: Quotas = None,
    already: Annotated[
        list[Path] | None,
        typer.Option(metavar="WINNERS", help="What an earlier wave printed; repeatable."),
    ] = None,
    batch_size: Annotated[
        int | None, typer.Option(min=1, help="Put the winners in batches of at least this many.")
    ] = None,
    template: Annotated[
        Path | None, typer.Option(help="Where the batches' means go. Default: batches.csv.")
    ] = None,
    overwrite: Overwrite = False,
    *,
    format: "TableFormat",
) -> None:
    """Run one real auction, and print id,bid,payment for the winners."""
    import numpy as np
    import pandas as pd

    from market_sim.clearing.bidders import UNITS, read_bidders
    from market_sim.clearing.subgroups import with_quotas
    from market_sim.clearing.waves import ONE_WAVE_ONLY, read_earlier
    from market_sim.mechanisms import Auction, create
    from market_sim.mechanisms.cents import in_cents
    from market_sim.tables import TableFormat, read_table, write_csv

    if not batch_size:
        refuse_unused(context, ["template", "overwrite"], "without --batch-size")
    if explain is not None:
        refuse_unused(context, ["template", "overwrite"], "with --explain, which writes no file")
    kind, given, value = chosen(mechanism, parameters, value)
    rule, columns = create(kind, **given), (person, cost, names(features) or None)
    table = read_table(file, format)
    bidders = read_bidders(table, *columns, names(categorical), seed)
    cents = _pays_cents(cents, bidders)
    if batch_size and not bidders.feature_names:
        raise InputError(
            f"{file}: no column is being used as a feature, so `recover` would have nothing "
            "to fit; add such a column, or leave out --batch-size"
        )
    if explain is not None and explain not in bidders.ids:
        if explain in table.text(table.column(person)):
            print(f"{explain} took no part, because their row has a bad cell and was skipped.")
            return
        raise InputError(f"{file}: there is no id {explain!r}. {suggest(explain, bidders.ids)}")
    as_printed = TableFormat.parse({"skip_bad_rows": format.skip_bad_rows})
    earlier = read_earlier([read_table(path, as_printed) for path in already or []], bidders)
    worth = bidders.value(value, standardize, noise_sd, prior_var)
    worth = worth.given(earlier.users) if len(earlier.users) else worth
    auction = Auction.checked(worth, bidders.bids, budget, seed)
    rule = with_quotas(rule, quota or [], bidders.table)
    outcome = _cleared(rule, auction, cents)
    if outcome.chances is not None and already:
        raise InputError(ONE_WAVE_ONLY)
    won = outcome.winners
    payments = [Decimal(f"{p:.2f}") if cents else p for p in outcome.payments[won]]
    ids = [bidders.ids[user] for user in won]
    winners = pd.DataFrame({"id": ids, "bid": auction.bids[won], "payment": payments}, index=won)
    if outcome.chances is not None:
        winners["chance"] = [float(f"{chance:.6g}") for chance in outcome.chances[won]]
    if batch_size:
        from market_sim.clearing import batches

        winners["batch"] = batches.assign_batches(
            bidders, won, batch_size, earlier, (noise_sd, prior_var), outcome.chances
        )
    _tell_totals(rule, outcome, budget, UNITS[value], len(earlier.users))
    if explain is not None:
        from market_sim.incentives.explain import explain as explanation

        user, played = bidders.ids.index(explain), in_cents(auction) if cents else auction
        if user in earlier.users:
            print(f"{explain} was bought in an earlier wave, so has no part in this one.")
            return
        print(explanation(rule, played, outcome, user, explain, cents, UNITS[value]))
        if batch_size and user in won:
            print(f"Their answer goes into batch {winners['batch'][user]}.")
        return
    _tell_shares(bidders, outcome, len(earlier.users))
    if batch_size:
        everyone = np.r_[earlier.users, won], np.r_[earlier.batches, winners["batch"]]
        means = batches.template(bidders, *everyone, outcome.chances)
        path = batches.save_template(means, template, overwrite)
        if known := earlier.batches.max(initial=0):
            say(f"Batches 1 to {known} are those of earlier waves; copy any means that you have.")
        _tell_next_step(path, everyone[1].tolist(), len(bidders.feature_names))
    write_csv([winners.loc[bidders.in_file_order(won)]], sys.stdout)


def _pays_cents(asked: bool | None, bidders: "Bidders") -> bool:
    from market_sim.mechanisms.cents import are_few_cents

    if asked is None and are_few_cents(bidders.bids):
        raise InputError(
            f"{bidders.table.name}: the typical bid is only a few cents, so rounding would help to "
            "choose the winners; add --cents to pay whole cents, or --no-cents to pay exact amounts"
        )
    return asked is not False


def _cleared(rule: "Mechanism", auction: "Auction", cents: bool) -> "Outcome":
    from market_sim.core.numeric import at_most
    from market_sim.mechanisms.cents import clear_in_cents, in_cents
    from market_sim.mechanisms.quotas import ClockWithQuotas

    outcome = clear_in_cents(rule, auction) if cents else rule.clear(auction)
    if isinstance(rule, ClockWithQuotas) and not len(outcome.winners):
        rule.or_refusal(in_cents(auction) if cents else auction)
    if not at_most((paid := outcome.payments.sum()) / (1 + 1e-9), auction.budget):
        raise InputError(
            f"{rule.kind} would pay {paid:.10g} of a budget of {auction.budget:.10g}; choose a "
            "mechanism, or parameters, that keep to the budget"
        )
    return outcome


def _tell_totals(
    rule: "Mechanism", outcome: "Outcome", budget: float, unit: str, earlier: int
) -> None:
    paid = outcome.payments.sum()
    on_top = f", added to {earlier:,} earlier winners" if earlier else ""
    bought = f"winners: {len(outcome.winners):,}; paid {paid:.10g} of {budget:.10g}"
    say(f"{bought}; value {outcome.value:.6g} {unit}{on_top}")
    if outcome.chances is not None:
        say("chance is each winner's chance of being bought; weight their answer by one over it.")
    if not rule.promises().truthful:
        say(f"warning: {rule.kind} does not promise truthfulness, so bidders may overstate costs")


def _tell_shares(bidders: "Bidders", outcome: "Outcome", earlier: int) -> None:
    from market_sim.clearing.subgroups import shares

    table = shares(bidders, outcome.winners)
    if table.empty:
        return
    table.insert(3, "of bidders", (table["bid"] / len(bidders.ids)).map("{:.0%}".format))
    table["of winners"] = (table["bought"] / len(outcome.winners)).map("{:.0%}".format)
    table["column"] = table["column"].mask(table["column"].duplicated(), "")
    say(f"Who bid, and who was bought{' in this wave' * bool(earlier)}:")
    print_table(table, 2, sys.stderr)


def _tell_next_step(template: Path, batches: list[int], features: int) -> None:
    count = len(set(batches) - {0})
    if 0 in batches:
        say(f"warning: {batches.count(0):,} earlier winners have no batch, so are left out of them")
    if count < features + 2:
        say(
            f"warning: {count} batches are too few to determine {features} coefficients and an "
            "intercept, with intervals; buy more, or use fewer features"
        )
    say(f"{template} has a row for each of the {count} batches. Fill in its column y, then run:")
    say(f"  market-sim recover {quoted(template)}")
