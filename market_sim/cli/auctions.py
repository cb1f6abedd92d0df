"""Commands that audit a mechanism, and replay a fault."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from market_sim.cli import clearing as real
from market_sim.cli.shared import Categorical, Features, Overrides, names, reads_a_table, say
from market_sim.core.errors import InputError
from market_sim.core.files import numbered
from market_sim.core.shell import quoted

if TYPE_CHECKING:
    from market_sim.tables import TableFormat

_SAMPLE = 60


@reads_a_table
def audit(
    mechanism: Annotated[str, typer.Argument(help=real.KIND)],
    parameters: Overrides = None,
    bids: Annotated[Path | None, typer.Option(help="Audit this market; default: search.")] = None,
    budget: Annotated[float | None, typer.Option(help="Default for a search: 10.")] = None,
    markets: Annotated[int, typer.Option(min=1, help="How many markets to search.")] = 200,
    users: Annotated[
        int | None,
        typer.Option(min=1, help=f"With --bids, try lies by this many. Default: {_SAMPLE}."),
    ] = None,
    pairs: Annotated[bool, typer.Option("--pairs", help="Also try collusion.")] = False,
    rounds: Annotated[int, typer.Option(min=1, help="Above 1, also try holding out.")] = 1,
    market: Annotated[str, typer.Option(help="repeated or cumulative, for --rounds.")] = "repeated",
    out: Annotated[Path, typer.Option(help="The folder for counterexamples.")] = Path(),
    cost: real.CostColumn = "cost",
    person: real.IdColumn = "id",
    features: Features = None,
    noise_sd: real.NoiseSd = 1.0,
    prior_var: real.PriorVar = 1.0,
    seed: real.Seed = 0,
    standardize: real.Standardize = True,
    categorical: Categorical = None,
    value: real.ValueKind = None,
    quota: real.Quotas = None,
    coins: Annotated[int | None, typer.Option(min=1, help="Try this many tosses.")] = None,
    notion: Annotated[
        str, typer.Option(help="universal, or expectation for truthfulness on average.")
    ] = "universal",
    false_features: Annotated[
        bool, typer.Option("--false-features", help="Also try larger or smaller features.")
    ] = False,
    sybils: Annotated[int, typer.Option(min=1, help="Also try this many identities.")] = 1,
    *,
    format: "TableFormat",
) -> None:
    """Try to break a mechanism. Exits 1 if a violation is found, and 0 if none is found."""
    from market_sim.clearing.bidders import read_bidders
    from market_sim.clearing.subgroups import with_quotas
    from market_sim.incentives.auditor import Auditor, sample_of_users
    from market_sim.incentives.trial import Options
    from market_sim.mechanisms import MECHANISMS, Auction, create
    from market_sim.tables import read_table

    kind, given, value = real.chosen(mechanism, parameters, value)
    options = Options(pairs, rounds, market, coins, notion, false_features, sybils)
    subject: dict[str, Any] = {"markets": markets}
    if bids is None:
        if quota or users:
            raise InputError("--quota and --users are for a table of bidders; add --bids")
        given = MECHANISMS.find(kind).examples(budget or 10.0)[0] | given
    elif budget is None:
        raise InputError("--bids needs --budget")
    rule = create(kind, **given)
    if bids is not None:
        columns = person, cost, names(features) or None, names(categorical)
        bidders = read_bidders(read_table(bids, format), *columns, seed)
        worth, ids = bidders.value(value, standardize, noise_sd, prior_var), bidders.ids
        rule = with_quotas(rule, quota or [], bidders.table)
        auction = Auction.checked(worth, bidders.bids, budget or 0, seed)
        sample = sample_of_users(rule, auction, users or _SAMPLE)
        if len(sample) < len(ids):
            say(f"Trying lies by {len(sample):,} bidders, drawn at random; --users tries more.")
        subject = {"value": worth, "costs": bidders.bids, "users": sample}
    if given:
        say(f"parameters: {given}")
    found = Auditor(rule, options, progress=True).run(budget=budget, seed=seed, **subject)
    print(found)
    if bids is not None:
        for user in sorted({u for fault in found.counterexamples.values() for u in fault.users}):
            print(f"User {user} is {ids[user]}.")
    for check, counterexample in found.counterexamples.items():
        paths = numbered(out / f"counterexample-{check}.json")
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

        fault = replay_violation(results := load(source), run, round)
        keys = results.runs.set_index("run").loc[run].items()
        print(f"Round {round}, with {', '.join(f'{key} = {value}' for key, value in keys)}:")
    if not fault.holds:
        print(f"{fault.mechanism.kind} shows no violation of {fault.check} here.")
        return
    print(f"{fault.mechanism.kind} violates {fault.check}: {fault}.")
    if len(fault.auction.bids) <= 20:
        table = fault.mechanism.clear(fault.auction).to_frame()
        print(table.assign(user=fault.names or table["user"]).to_string(index=False))
    raise typer.Exit(1)
