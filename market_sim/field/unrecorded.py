"""A wave with no study folder: earlier ones are told by file, and batches fixed in advance."""

from collections.abc import Sequence
from io import StringIO
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from market_sim.aggregation.batches import Batches
from market_sim.aggregation.releases import Aggregation
from market_sim.core.errors import InputError, log, suggest, warn
from market_sim.core.files import free_path, save
from market_sim.core.numeric import Floats, Indices
from market_sim.field.bidders import Bidders, Bidding, read_bidders
from market_sim.field.buyer import RealBuyer
from market_sim.field.wave import ONE_WAVE_ONLY, Past, Wave
from market_sim.mechanisms.terms import are_few_cents
from market_sim.tables import Table, write_csv


class UnrecordedWave:
    """The auction among these bids. `already` has earlier waves' winners."""

    def __init__(
        self,
        bids: Table,
        budget: float,
        bidding: Bidding,
        mechanism: tuple[Any, dict[str, Any]] = ("recommended", {}),
        quotas: Sequence[str] = (),
        already: Sequence[Table] = (),
        batch_size: int | None = None,
    ) -> None:
        self._bids, self._size, bidders = bids, batch_size, read_bidders(bids, bidding)
        rules = Aggregation.parse({"min_group_size": batch_size or 1})
        self._buyer = RealBuyer(bidders.people(), bidding, rules)
        self._earlier = _read_earlier(already, bidders)
        bought = [bidders.ids[user] for user in self._earlier.users]
        past = Past(len(already), bought, bought)
        self.wave = Wave(bidders, budget, self._buyer, mechanism, quotas, past)

    def clear(self, cents: bool | None = None) -> pd.DataFrame:
        """A row for each winner, in the file's order. It pays whole cents unless told not to."""
        if cents is None and are_few_cents(self.wave.bidders.bids):
            raise InputError(
                f"{self._bids.name}: the typical bid is only a few cents, so rounding would help "
                "to choose the winners; add --cents to pay whole cents, or --no-cents to pay exact "
                "amounts"
            )
        if self._size and not self._buyer.everyone.coded[1]:
            raise InputError(
                f"{self._bids.name}: no column is being used as a feature, so `recover` would have "
                "nothing to fit; add such a column, or leave out --batch-size"
            )
        self._winners = self.wave.clear(cents is not False)
        if self._size:
            self._winners["batch"] = self._batches(self._winners.sort_index(), self._size)
        self.wave.tell_totals(self._bids.unassigned(self.wave.bidders.roles))
        return self._winners

    def _batches(self, winners: pd.DataFrame, size: int) -> pd.Series:
        if len(winners) < size:
            raise InputError(
                f"this budget buys {len(winners)} people, too few for one batch of {size}; "
                "raise --budget, or lower --batch-size"
            )
        everyone, chances = self._buyer.everyone, self.wave.outcome.chances
        earlier = _formed(*self._earlier, everyone.coded[0])
        users = everyone.ids.get_indexer(winners["id"])
        own = None if chances is None else chances[winners.index]
        return pd.Series(self._buyer.batches(users, earlier, own) + 1, winners.index)

    def explain(self, name: str) -> str:
        """After `clear`: why this person won or lost."""
        text, row = self.wave.explain(name, self._bids), self._winners["id"] == name
        if self._size and row.any():
            text += f"\nTheir answer goes into batch {self._winners['batch'][row].item()}."
        return text

    def save_template(self, path: Path | None = None, overwrite: bool = False) -> Path:
        """After `clear` with a batch size: write every wave's batches, for their mean answers."""
        everyone, earlier, winners = self._buyer.everyone, self._earlier, self._winners
        users = np.r_[earlier.users, everyone.ids.get_indexer(winners["id"])]
        numbers = np.r_[earlier.batches, winners["batch"]]
        columns = everyone.in_the_model(users[numbers > 0])
        if (chances := self.wave.outcome.chances) is not None:
            columns["sampling_weight"] = np.divide(1, chances, where=chances > 0, out=0 * chances)
        path = _save(_template(columns, users, numbers), path, overwrite)
        count, features = numbers.max(), len(everyone.coded[1])
        if known := earlier.batches.max(initial=0):
            log.info(
                f"Batches 1 to {known} are those of earlier waves; copy any means that you have."
            )
        if unbatched := (numbers == 0).sum():
            warn(f"{unbatched:,} earlier winners have no batch, so are left out of them")
        if count < features + 2:
            warn(
                f"{count} batches are too few to determine {features} coefficients and an "
                "intercept, with intervals; buy more, or use fewer features"
            )
        log.info(f"{path} has a row for each of the {count} batches.")
        return path


class Earlier(NamedTuple):
    """The winners of earlier waves, by their places among today's bidders."""

    users: Indices
    batches: Indices
    """Numbered from 1, with 0 for a winner who is in none."""


def _read_earlier(outputs: Sequence[Table], bidders: Bidders) -> Earlier:
    # Our own CSV puts an apostrophe before an id that a spreadsheet would take for a formula.
    places = {f"'{name}": place for place, name in enumerate(bidders.ids)}
    places |= {name: place for place, name in enumerate(bidders.ids)}
    batch_of: dict[int, int] = {}
    for table in outputs:
        person = table.column("id", "Give --already the winners that `clear` printed.")
        if table.matches("chance"):
            raise InputError(f"{table.name}: {ONE_WAVE_ONLY}, without --already")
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


def _formed(users: Indices, batches: Indices, features: Floats) -> Batches:
    """From batches that are numbered from 1, with 0 for a user who is in none."""
    return Batches.of(users[batches > 0], batches[batches > 0] - 1, features)


def _template(columns: pd.DataFrame, users: Indices, batches: Indices) -> str:
    """CSV for `recover`, with a row per batch and the column of mean answers left empty."""
    formed = _formed(users, batches, columns.to_numpy())
    table = pd.DataFrame(formed.features, columns=columns.columns).map(lambda x: float(f"{x:.14g}"))
    sizes = pd.DataFrame({"group": table.index + 1, "count": formed.sizes.astype(int)})
    write_csv([sizes.join(table).assign(y=np.nan)], text := StringIO())
    return text.getvalue()


def _save(text: str, wanted: Path | None, overwrite: bool) -> Path:
    """By default under a free name, as an earlier wave's file may be waiting for its answers."""
    content = text.encode()

    def is_free(path: Path) -> bool:
        return overwrite or not path.exists() or (path.is_file() and path.read_bytes() == content)

    path = wanted or free_path(Path("batches.csv"), lambda path: not is_free(path))
    save(path, content, overwrite=is_free(path))
    return path
