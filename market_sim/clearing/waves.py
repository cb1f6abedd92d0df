"""The winners of earlier waves, read from what `clear` printed for them."""

from typing import NamedTuple

import numpy as np

from market_sim.clearing.bidders import Bidders
from market_sim.core.errors import InputError, suggest
from market_sim.core.numeric import Indices
from market_sim.tables import Table

ONE_WAVE_ONLY = (
    "a mechanism that samples gives the chance of being bought in one wave, and chances from "
    "several waves do not make an unbiased sample; spend the budget in one, without --already"
)


class Earlier(NamedTuple):
    users: Indices
    batches: Indices
    """Numbered from 1, with 0 for a winner who is in none."""


def read_earlier(outputs: list[Table], bidders: Bidders) -> Earlier:
    # Our own CSV puts an apostrophe before an id that a spreadsheet would take for a formula.
    places = {f"'{name}": place for place, name in enumerate(bidders.ids)}
    places |= {name: place for place, name in enumerate(bidders.ids)}
    batch_of: dict[int, int] = {}
    for table in outputs:
        person = table.column("id", "Give --already the winners that `clear` printed.")
        if table.matches("chance"):
            raise InputError(f"{table.name}: {ONE_WAVE_ONLY}")
        numbered = table.matches("batch")[:1]
        table = table.checked(numbers=dict.fromkeys(numbered), amounts=numbered, ids=person)
        batches = np.nan_to_num(table.numbers(numbered[0], None)) if numbered else None
        if batches is not None and (odd := (batches % 1 != 0) | (batches > 1e9)).any():
            table.refuse(numbered[0], odd, "{cell} is not a batch's number; restore it")
        taken = set(batch_of.values()) - {0}
        for row, name in enumerate(table.labels(person).tolist()):
            if name not in places:
                raise InputError(
                    f"{table.name}: {name!r} is not in {bidders.table.name}; keep earlier winners' "
                    f"rows there, as their features are needed. {suggest(name, bidders.ids)}"
                )
            batch = 0 if batches is None else int(batches[row])
            if batch in taken or places[name] in batch_of:
                repeated = repr(name) if places[name] in batch_of else f"batch {batch}"
                raise InputError(
                    f"{table.name}: {repeated} is in another wave too; give each wave once, and "
                    "clear each with --already for all the waves before it"
                )
            batch_of[places[name]] = batch
    numbers = set(batch_of.values()) - {0}
    if lacking := next((n for n in range(1, len(numbers) + 1) if n not in numbers), None):
        raise InputError(
            f"no --already file has batch {lacking}, so an earlier wave is missing and its winners "
            "could be paid again; repeat --already for every earlier wave"
        )
    return Earlier(*(np.array(list(part), dtype=np.intp) for part in (batch_of, batch_of.values())))
