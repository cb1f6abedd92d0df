"""Commands about single auctions: clear one, audit a mechanism, replay a fault."""

import sys
from decimal import Decimal
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from market_sim.cli.shared import Features, Overrides, assignments, names, reads_a_table, say
from market_sim.core.errors import InputError, suggest
from market_sim.core.shell import quoted

if TYPE_CHECKING:
    from market_sim.mechanisms import Auction
    from market_sim.tables import TableFormat

_KIND = "A name from `market-sim list`, or file.py:Name, which runs that file."
CostColumn = Annotated[str, typer.Option("--cost", help="The column of bids.")]
IdColumn = Annotated[str, typer.Option("--id", help="The column that names people.")]
NoiseSd = Annotated[float, typer.Option(help="The noise in one answer.")]
PriorVar = Annotated[float, typer.Option(help="The prior variance of each coefficient.")]
Seed = Annotated[int, typer.Option(min=0, help="For random orders and coins.")]


def _read_auction(
    file: Path,
    format: "TableFormat",
    columns: tuple[str, str, str | None],
    beliefs: tuple[float, float],
    budget: float,
    seed: int,
) -> tuple["Auction", list[str]]:
    import numpy as np

    from market_sim.mechanisms import Auction
    from market_sim.tables import read_table
    from market_sim.value import InformationGain

    table = read_table(file, format)
    person = table.column(columns[0], "Name the column of ids with --id.")
    cost = table.column(columns[1], "Name the column of bids with --cost.")
    features = table.features(names(columns[2]) if columns[2] else None, [person, cost])
    numbers = dict.fromkeys([cost, *features], "fill it in")
    table = table.checked(numbers=numbers, amounts=[cost], ids=person)
    ids, bids = table.labels(person), table.amounts(cost)
    say(f"{len(table):,} bidders; id: {person}; cost: {cost}")
    if not features:
        say("With no features, everyone's data counts the same.")
    X = table.matrix(features) if features else np.ones((len(table), 1))
    return Auction.checked(InformationGain(X, *beliefs), bids, budget, seed), ids.tolist()


@reads_a_table
def clear(
    file: Annotated[Path, typer.Argument(metavar="BIDS", help="A table with a row per bidder.")],
    budget: Annotated[float, typer.Option(help="The most to pay in all.")],
    mechanism: Annotated[str, typer.Option(help=_KIND)],
    parameters: Overrides = None,
    cost: CostColumn = "cost",
    person: IdColumn = "id",
    features: Features = None,
    noise_sd: NoiseSd = 1.0,
    prior_var: PriorVar = 1.0,
    seed: Seed = 0,
    cents: Annotated[bool, typer.Option("--cents", help="Pay whole cents.")] = False,
    explain: Annotated[
        str | None, typer.Option(metavar="ID", help="Say why this person won or lost, instead.")
    ] = None,
    *,
    format: "TableFormat",
) -> None:
    """Run one real auction, and print id,bid,payment for the winners."""
    import pandas as pd

    from market_sim.core.numeric import at_most
    from market_sim.incentives.explain import explain as explanation
    from market_sim.mechanisms import create
    from market_sim.mechanisms.cents import clear_in_cents, in_cents
    from market_sim.tables import write_csv

    rule = create(mechanism, **assignments(parameters))
    columns, beliefs = (person, cost, features), (noise_sd, prior_var)
    auction, ids = _read_auction(file, format, columns, beliefs, budget, seed)
    outcome = clear_in_cents(rule, auction) if cents else rule.clear(auction)
    won, paid = outcome.winners, outcome.payments.sum()
    say(f"winners: {len(won):,}; paid {paid:.10g} of {budget:.10g}; value {outcome.value:.6g} nats")
    if not at_most(paid / (1 + 1e-9), budget):
        say("warning: these payments exceed the budget")
    if not rule.promises().truthful:
        say(f"warning: {rule.kind} does not promise truthfulness, so bidders may overstate costs")
    if explain is not None:
        if explain not in ids:
            raise InputError(f"{file}: there is no id {explain!r}. {suggest(explain, ids)}")
        played = in_cents(auction) if cents else auction
        print(explanation(rule, played, outcome, ids.index(explain), explain, cents))
        return
    payments = [Decimal(f"{p:.2f}") if cents else p for p in outcome.payments[won]]
    winners = {"id": [ids[user] for user in won], "bid": auction.bids[won], "payment": payments}
    write_csv([pd.DataFrame(winners)], sys.stdout)


@reads_a_table
def audit(
    mechanism: Annotated[str, typer.Argument(help=_KIND)],
    parameters: Overrides = None,
    bids: Annotated[Path | None, typer.Option(help="Audit this market; default: search.")] = None,
    budget: Annotated[float | None, typer.Option(help="Default for a search: 10.")] = None,
    markets: Annotated[int, typer.Option(min=1, help="How many markets to search.")] = 200,
    pairs: Annotated[bool, typer.Option("--pairs", help="Also try collusion.")] = False,
    rounds: Annotated[int, typer.Option(min=1, help="Above 1, also try holding out.")] = 1,
    market: Annotated[str, typer.Option(help="repeated or cumulative, for --rounds.")] = "repeated",
    out: Annotated[Path, typer.Option(help="The folder for counterexamples.")] = Path(),
    cost: CostColumn = "cost",
    person: IdColumn = "id",
    features: Features = None,
    noise_sd: NoiseSd = 1.0,
    prior_var: PriorVar = 1.0,
    seed: Seed = 0,
    *,
    format: "TableFormat",
) -> None:
    """Try to break a mechanism. Exits 1 if a violation is proven, and 0 if none is found."""
    from market_sim import incentives
    from market_sim.mechanisms import MECHANISMS, create

    given = assignments(parameters)
    subject: dict[str, Any] = {"markets": markets}
    if bids is None:
        given = MECHANISMS.find(mechanism).examples(budget or 10.0)[0] | given
    elif budget is None:
        raise InputError("--bids needs --budget")
    else:
        columns, beliefs = (person, cost, features), (noise_sd, prior_var)
        auction, ids = _read_auction(bids, format, columns, beliefs, budget, seed)
        subject = {"value": auction.value, "costs": auction.bids}
    if given:
        say(f"parameters: {given}")
    found = incentives.audit(
        create(mechanism, **given),
        budget=budget,
        seed=seed,
        pairs=pairs,
        rounds=rounds,
        market=market,
        **subject,
    )
    print(found)
    if bids is not None:
        for user in sorted({u for fault in found.counterexamples.values() for u in fault.users}):
            print(f"User {user} is {ids[user]}.")
    for check, counterexample in found.counterexamples.items():
        out.mkdir(parents=True, exist_ok=True)
        paths = (out / f"counterexample-{check}{f'-{n}' * (n > 1)}.json" for n in count(1))
        counterexample.save(path := next(path for path in paths if not path.exists()))
        print(f"Replay with: market-sim replay {quoted(path)}")
    raise typer.Exit(0 if found.passed else 1)


def replay(
    source: Annotated[Path, typer.Argument(help="A counterexample file, or a results folder.")],
    run: Annotated[str | None, typer.Option(help="For a folder: the run's id.")] = None,
    round: Annotated[int | None, typer.Option(help="For a folder: the round.")] = None,
    mechanism: Annotated[str | None, typer.Option(help="For a file: try this one instead.")] = None,
) -> None:
    """Measure a violation again. Exits 1 if it is still there."""
    if not source.is_dir():
        from market_sim.incentives import load_counterexample

        fault = load_counterexample(source, mechanism)
    elif run is None or round is None:
        raise InputError("a results folder needs --run and --round; its report lists them")
    else:
        from market_sim.study import load
        from market_sim.study.replay import replay_violation

        fault = replay_violation(load(source), run, round)
    if not fault.holds:
        print(f"{fault.mechanism.kind} shows no violation of {fault.check} here.")
        return
    print(f"{fault.mechanism.kind} violates {fault.check}: {fault}.")
    if len(fault.auction.bids) <= 20:
        print(fault.mechanism.clear(fault.auction).to_frame().to_string(index=False))
    raise typer.Exit(1)
