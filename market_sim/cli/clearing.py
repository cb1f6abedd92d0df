"""The command that runs one real auction."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from market_sim import tables
from market_sim.cli.options import KIND, Overrides, Overwrite, assignments, option, refuse_unused
from market_sim.cli.printing import print_table, say
from market_sim.core.wording import quoted

if TYPE_CHECKING:
    from market_sim.field.bidders import Bidding


def clear(
    context: typer.Context,
    file: Annotated[Path, typer.Argument(metavar="BIDS", help="A table with a row per bidder.")],
    budget: Annotated[float, typer.Option(help="The most to pay in all.")],
    mechanism: str = option("recommended", KIND),
    parameters: Overrides = None,
    cents: bool | None = option(None, "Pay whole cents, which is the default."),
    explain: str | None = option(None, "Say why this person won or lost, instead.", metavar="ID"),
    already: list[Path] | None = option(
        None, "What an earlier wave printed; repeatable.", metavar="WINNERS"
    ),
    batch_size: int | None = option(
        None, "Put the winners in batches of at least this many.", min=1
    ),
    template: Path | None = option(None, "Where the batches' means go. Default: batches.csv."),
    overwrite: Overwrite = False,
    *,
    bidding: "Bidding",
    format: "tables.TableFormat",
) -> None:
    """Run one real auction, and print id,bid,payment for the winners."""
    from market_sim.field.subgroups import shares
    from market_sim.field.wave import Wave

    if not batch_size:
        refuse_unused(context, ["template", "overwrite"], "without --batch-size")
    if explain is not None:
        refuse_unused(context, ["template", "overwrite"], "with --explain, which writes no file")
    bids = tables.read_table(file, format)
    as_printed = tables.TableFormat.parse({"skip_bad_rows": format.skip_bad_rows})
    earlier = [tables.read_table(path, as_printed) for path in already or []]
    wave = Wave(bids, budget, bidding, mechanism, assignments(parameters), earlier)
    winners = wave.clear(cents, batch_size)
    if explain is not None:
        print(wave.explain(explain))
        return
    if len(winners) and len(bought := shares(wave.bidders, wave.outcome.winners)):
        say(f"Who bid, and who was bought{' in this wave' if len(wave.earlier.users) else ''}:")
        print_table(bought, 2, sys.stderr)
    if batch_size:
        path = wave.save_template(template, overwrite)
        say(f"Fill in its column y, then run:\n  market-sim recover {quoted(path)}")
    tables.write_csv([winners], sys.stdout)
