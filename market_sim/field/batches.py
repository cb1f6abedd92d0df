"""Who among real winners is averaged with whom, in this wave and in earlier ones."""

from collections.abc import Sequence
from io import StringIO
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from market_sim.aggregation.batches import Batches
from market_sim.aggregation.design import Pool
from market_sim.core.errors import InputError, suggest
from market_sim.core.files import free_path, save
from market_sim.core.numeric import Floats, Indices
from market_sim.field.bidders import Bidders
from market_sim.market.buyer.knowledge import Knowledge
from market_sim.population.base import Public
from market_sim.tables import Table, write_csv

ONE_WAVE_ONLY = (
    "a mechanism that samples gives the chance of being bought in one wave, and chances from "
    "several waves do not make an unbiased sample; spend the budget in one, without --already"
)


class Earlier(NamedTuple):
    """The winners of earlier waves, by their places among today's bidders."""

    users: Indices
    batches: Indices
    """Numbered from 1, with 0 for a winner who is in none."""


def read_earlier(outputs: Sequence[Table], bidders: Bidders) -> Earlier:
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


_RESERVED = ("group", "count", "y", "bin_low", "bin_high", "sampling_weight")


def assign_batches(
    public: Public, winners: Indices, size: int, earlier: Earlier, chances: Floats | None
) -> Indices:
    """Each winner's batch, numbered on from those of earlier waves."""
    if len(winners) < size:
        raise InputError(
            f"this budget buys {len(winners)} people, too few for one batch of {size}; "
            "raise --budget, or lower --batch-size"
        )
    (users, batches), buyer = earlier, Knowledge.of(public)
    for stratum in [winners] if chances is None else _of_like_chances(winners, chances, size):
        pool = Pool(stratum, public, _formed(users, batches, public.features), buyer.assumptions)
        labels = pool.designed_batches(size, buyer.aggregation.added_variance)
        users, batches = np.r_[users, stratum], np.r_[batches, labels + batches.max(initial=0) + 1]
    return np.asarray(pd.Series(batches, users)[winners])


def _of_like_chances(winners: Indices, chances: Floats, size: int) -> list[Indices]:
    """A batch has one sampling weight, so its members must have had nearly the same chance.

    With √k strata for k batches, a larger study has narrower strata and more to design in each.
    """
    batches = len(winners) // size
    cuts = np.linspace(0, batches, int(np.ceil(np.sqrt(batches))) + 1).round().astype(int) * size
    return np.split(winners[np.argsort(chances[winners], kind="stable")], cuts[1:-1])


def _formed(users: Indices, batches: Indices, features: Floats) -> Batches:
    """From batches that are numbered from 1, with 0 for a user who is in none."""
    return Batches.of(users[batches > 0], batches[batches > 0] - 1, features)


def template(bidders: Bidders, users: Indices, batches: Indices, chances: Floats | None) -> str:
    """CSV for `recover`, with a row per batch and the column of mean answers left empty."""
    columns = dict(zip(bidders.feature_names, bidders.X.T, strict=True))
    columns |= {name: who for name, who in bidders.rare.items() if who[users[batches > 0]].any()}
    columns = {f"{n} (feature)" if n.casefold() in _RESERVED else n: c for n, c in columns.items()}
    if chances is not None:
        columns["sampling_weight"] = np.divide(1, chances, where=chances > 0, out=0 * chances)
    formed = _formed(users, batches, np.column_stack(list(columns.values())))
    table = pd.DataFrame(formed.features, columns=list(columns)).map(lambda x: float(f"{x:.14g}"))
    sizes = pd.DataFrame({"group": table.index + 1, "count": formed.sizes.astype(int)})
    write_csv([sizes.join(table).assign(y=np.nan)], text := StringIO())
    return text.getvalue()


def save_template(text: str, wanted: Path | None, overwrite: bool) -> Path:
    """By default under a free name, as an earlier wave's file may be waiting for its answers."""
    content = text.encode()

    def is_free(path: Path) -> bool:
        return overwrite or not path.exists() or (path.is_file() and path.read_bytes() == content)

    path = wanted or free_path(Path("batches.csv"), lambda path: not is_free(path))
    save(path, content, overwrite=is_free(path))
    return path
