"""Commands that audit a mechanism, and replay a fault."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

from market_sim.cli import clearing as real
from market_sim.cli.shared import (
    Categorical,
    Features,
    Overrides,
    names,
    reads_a_table,
    refuse_unused,
    say,
)
from market_sim.core.errors import InputError
from market_sim.core.files import numbered
from market_sim.core.shell import quoted

if TYPE_CHECKING:
    from market_sim.incentives import Audit
    from market_sim.tables import TableFormat

_FOR_BIDS = "users cost person features noise_sd prior_var standardize categorical quota format"


@reads_a_table
def audit(
    context: typer.Context,
    mechanism: Annotated[str, typer.Argument(help=real.KIND)],
    parameters: Overrides = None,
    bids: Annotated[Path | None, typer.Option(help="Audit this market; default: search.")] = None,
    budget: Annotated[float | None, typer.Option(help="Default for a search: 10.")] = None,
    markets: Annotated[
        int | None,
        typer.Option(min=1, help="How many to search. Default: 200, or 20 of a scenario."),
    ] = None,
    sizes: Annotated[
        str | None, typer.Option(help="Search markets of these numbers of users, comma-separated.")
    ] = None,
    scenario: Annotated[str | None, typer.Option(help="Search this scenario's markets.")] = None,
    users: Annotated[int, typer.Option(min=1, help="With --bids, try lies by this many.")] = 60,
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
    import numpy as np

    from market_sim.incentives.auditor import Auditor, sample_of_users
    from market_sim.incentives.search import Search
    from market_sim.incentives.trial import Options
    from market_sim.mechanisms import MECHANISMS, Auction, create

    kind, given, value = real.chosen(mechanism, parameters, value)
    options = Options(pairs, rounds, market, coins, notion, false_features, sybils)
    if bids is not None:
        from market_sim.clearing.bidders import read_bidders
        from market_sim.clearing.subgroups import with_quotas
        from market_sim.tables import read_table

        refuse_unused(context, ["markets", "sizes", "scenario"], "on the one market of --bids")
        if budget is None:
            raise InputError("--bids needs --budget")
        rule, columns = create(kind, **given), (person, cost, names(features) or None)
        bidders = read_bidders(read_table(bids, format), *columns, names(categorical), seed)
        worth = bidders.value(value, standardize, noise_sd, prior_var)
        rule = with_quotas(rule, quota or [], bidders.table)
        auction = Auction.checked(worth, bidders.bids, budget, seed)
        sample = sample_of_users(rule, auction, users, np.random.default_rng(seed))
        if len(sample) < len(bidders.ids):
            say(f"Trying lies by {len(sample):,} bidders, drawn at random; --users tries more.")
        found = Auditor(rule, options, progress=True).examine(auction, sample)
        _finish(found, given, out, bidders.ids)
    refuse_unused(context, _FOR_BIDS.split(), "without --bids")
    if scenario is not None:
        from market_sim.study import auctions

        refuse_unused(context, ["budget", "sizes", "value"], "on a scenario's markets")
        drawn = auctions(scenario, markets or 20)
        given = MECHANISMS.find(kind).examples(drawn[0].budget)[0] | given
        found = Auditor(create(kind, **given), options, progress=True).go_through(drawn, seed)
        _finish(found, given, out)
    search = Search(markets or 200, 10.0 if budget is None else budget, value, _sizes(sizes))
    given = MECHANISMS.find(kind).examples(search.budget)[0] | given
    _finish(Auditor(create(kind, **given), options, progress=True).search(search, seed), given, out)


def _sizes(typed: str | None) -> list[int] | None:
    if typed is not None and not all(size.isdecimal() for size in names(typed)):
        raise InputError(f"--sizes {typed}: list numbers of users, as in 10,100,1000")
    return None if typed is None else [int(size) for size in names(typed)]


def _finish(
    found: "Audit", parameters: dict[str, Any], out: Path, ids: list[str] | None = None
) -> NoReturn:
    """Print the verdicts, save the counterexamples, and exit."""
    from market_sim.incentives.written import written

    if parameters:
        say(f"parameters: {parameters}")
    print(found)
    for user in sorted({u for fault in found.counterexamples.values() for u in fault.users}):
        if ids:
            print(f"User {user} is {ids[user]}.")
    for check, fault in found.counterexamples.items():
        if written(fault.auction.value) is None:
            print(f"This value cannot be saved; repeat the command to see the {check} fault again.")
            continue
        paths = numbered(out / f"counterexample-{check}.json")
        fault.save(path := next(path for path in paths if not path.exists()))
        print(f"Replay with: market-sim replay {quoted(path)}")
    raise typer.Exit(0 if found.passed else 1)


def replay(
    context: typer.Context,
    source: Annotated[Path, typer.Argument(help="A counterexample file, or a results folder.")],
    run: Annotated[str | None, typer.Option(help="For a folder: the run's id.")] = None,
    round: Annotated[int | None, typer.Option(help="For a folder: the round.")] = None,
    mechanism: Annotated[str | None, typer.Option(help="For a file: try this one instead.")] = None,
) -> None:
    """Measure a violation again. Exits 1 if it is still there."""
    if not source.is_dir():
        from market_sim.incentives import load_counterexample

        refuse_unused(context, ["run", "round"], "on a counterexample's file")
        fault = load_counterexample(source, mechanism)
    elif run is None or round is None:
        raise InputError("a results folder needs --run and --round; its report lists them")
    else:
        from market_sim.study import load
        from market_sim.study.replay import replay_violation

        refuse_unused(context, ["mechanism"], "on a stored run")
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
