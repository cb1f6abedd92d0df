"""The commands that buy from real people, and take in their answers."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import market_sim as ms
from market_sim import tables
from market_sim.cli.options import (
    KIND,
    Overrides,
    Overwrite,
    Quotas,
    assignments,
    names,
    option,
    refuse_unused,
    typed,
)
from market_sim.cli.printing import say
from market_sim.core.wording import quoted

if TYPE_CHECKING:
    import pandas as pd

    from market_sim.field.bidders import Bidding


def clear(
    context: typer.Context,
    file: Annotated[Path, typer.Argument(metavar="BIDS", help="A table with a row per bidder.")],
    budget: Annotated[float, typer.Option(help="The most to pay in all, with any fees.")],
    study: Path | None = option(
        None, "Store this wave in a study, which it starts if need be.", metavar="DIR"
    ),
    mechanism: str | None = option(None, KIND),
    parameters: Overrides = None,
    quota: Quotas = None,
    explain: str | None = option(None, "Say why this person won or lost, instead.", metavar="ID"),
    batch_size: int | None = option(None, "The least batch. Default in a study: 5.", min=1),
    cents: bool | None = option(None, "Pay whole cents, which is the default."),
    already: list[Path] | None = option(
        None, "With no study: what an earlier wave printed; repeatable.", metavar="WINNERS"
    ),
    template: Path | None = option(None, "With no study: the batches' file. Default: batches.csv."),
    overwrite: Overwrite = False,
    *,
    bidding: "Bidding",
    release: dict[str, Any],
    format: "tables.TableFormat",
) -> None:
    """Run one real auction, and print id,bid,payment for the winners."""
    if study:
        refuse_unused(context, ["already", "template", "overwrite", "cents"], "in a study")
        entry = typed(kind=mechanism) | assignments(parameters)
        settings = bidding.model_dump(exclude_unset=True) | release
        settings |= typed(batch_size=batch_size, mechanism=entry or None)
        field, bids = ms.FieldStudy(study, missing_ok=True), tables.read_table(file, format)
        if explain is not None:
            print(field.explain(explain, bids, budget, quota, **settings))
            return
        _print_winners(winners := field.clear(bids, budget, quota, **settings), in_cents=True)
        if len(winners):
            say("When answers arrive, run:")
            say(f"  market-sim collect {quoted(study)} ANSWERS --answer COLUMN")
        return

    from market_sim.field.unrecorded import UnrecordedWave

    refuse_unused(context, ["release"], "without --study, as only a study handles answers")
    if not batch_size:
        refuse_unused(context, ["template", "overwrite"], "without --batch-size")
    if explain is not None:
        refuse_unused(context, ["template", "overwrite"], "with --explain, which writes no file")
    bids = tables.read_table(file, format)
    rule = mechanism or "recommended", assignments(parameters)
    as_printed = tables.TableFormat.parse({"skip_bad_rows": format.skip_bad_rows})
    earlier = [tables.read_table(path, as_printed) for path in already or []]
    wave = UnrecordedWave(bids, budget, bidding, rule, quota or (), earlier, batch_size)
    winners = wave.clear(cents)
    if explain is not None:
        print(wave.explain(explain))
        return
    if batch_size:
        path = wave.save_template(template, overwrite)
        say(f"Fill in its column y, then run:\n  market-sim recover {quoted(path)}")
        say(
            "warning: these batches are right only if every winner answers, and their means get no "
            "privacy noise. For real people, add --study DIR, which batches those who answer."
        )
    _print_winners(winners, in_cents=cents is not False)


def _print_winners(winners: "pd.DataFrame", in_cents: bool) -> None:
    if in_cents:
        winners = winners.assign(payment=winners["payment"].map("{:.2f}".format))
    tables.write_csv([winners], sys.stdout)


def collect(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A study that `clear` started.")],
    file: Annotated[Path, typer.Argument(metavar="ANSWERS", help="The ids and answers so far.")],
    answer: str | None = option(None, "The column of answers. Default: as before, or y."),
    id: str | None = option(None, "The column that names people. Default: as in the bids."),
    withdrawn: list[str] = option([], "The ids of people to leave out, comma-separated."),
    *,
    release: dict[str, Any],
    format: "tables.TableFormat",
) -> None:
    """Turn answers into payments and the means of batches. Repeat it as more arrive."""
    study, leaving = ms.FieldStudy(folder), [name for listed in withdrawn for name in names(listed)]
    study.collect(tables.read_table(file, format), answer, leaving, id=id, **release)
    if len(study.members):
        say(f"For the estimates, run:\n  market-sim recover {quoted(folder)}")
