"""Who among real winners is averaged with whom, and the table of means to fill in."""

from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd

from market_sim.clearing.bidders import Bidders
from market_sim.clearing.waves import Earlier
from market_sim.core.errors import InputError
from market_sim.core.files import numbered, save
from market_sim.core.numeric import Floats, Indices
from market_sim.selection.batching import design_batches
from market_sim.tables import write_csv
from market_sim.value.linear_model import LinearModel

_RESERVED = ("group", "count", "y", "bin_low", "bin_high", "sampling_weight")


def assign_batches(
    bidders: Bidders,
    winners: Indices,
    size: int,
    earlier: Earlier,
    beliefs: tuple[float, float],
    chances: Floats | None = None,
) -> Indices:
    """Each winner's batch, numbered on from those of earlier waves."""
    if len(winners) < size:
        raise InputError(
            f"this budget buys {len(winners)} people, too few for one batch of {size}; "
            "raise --budget, or lower --batch-size"
        )
    X = bidders.design if bidders.design.shape[1] else np.zeros((len(bidders.ids), 1))  # all alike
    model = LinearModel(X, *beliefs, intercept=True)
    users, batches = earlier
    for stratum in [winners] if chances is None else _of_like_chances(winners, chances, size):
        means, sizes = _means(X, users, batches)
        known = np.sqrt(sizes.to_numpy())[:, None] * model.rows(means.to_numpy())
        labels = design_batches(model.rows(X[stratum]), size, known, model.targets())
        users, batches = np.r_[users, stratum], np.r_[batches, labels + batches.max(initial=0) + 1]
    return np.asarray(pd.Series(batches, users)[winners])


def _of_like_chances(winners: Indices, chances: Floats, size: int) -> list[Indices]:
    """A batch has one sampling weight, so its members must have had nearly the same chance.

    With √k strata for k batches, a larger study has narrower strata and more to design in each.
    """
    batches = len(winners) // size
    cuts = np.linspace(0, batches, int(np.ceil(np.sqrt(batches))) + 1).round().astype(int) * size
    return np.split(winners[np.argsort(chances[winners], kind="stable")], cuts[1:-1])


def _means(X: Floats, users: Indices, batches: Indices) -> tuple[pd.DataFrame, pd.Series]:
    grouped = pd.DataFrame(X[users[batches > 0]]).groupby(batches[batches > 0])
    return grouped.mean(), grouped.size()


def template(bidders: Bidders, users: Indices, batches: Indices, chances: Floats | None) -> str:
    """CSV for `recover`, with a row per batch and the column of mean answers left empty."""
    columns = dict(zip(bidders.feature_names, bidders.X.T, strict=True))
    columns |= {name: who for name, who in bidders.rare.items() if who[users[batches > 0]].any()}
    columns = {f"{n} (feature)" if n.casefold() in _RESERVED else n: c for n, c in columns.items()}
    if chances is not None:
        columns["sampling_weight"] = np.divide(1, chances, where=chances > 0, out=0 * chances)
    means, sizes = _means(np.column_stack(list(columns.values())), users, batches)
    means = means.map(lambda mean: float(f"{mean:.14g}")).set_axis(list(columns), axis=1)
    table = pd.concat([sizes.rename("count"), means], axis=1).assign(y=np.nan)
    write_csv([table.rename_axis("group").reset_index()], text := StringIO())
    return text.getvalue()


def save_template(text: str, wanted: Path | None, overwrite: bool) -> Path:
    """By default under a free name, as an earlier wave's file may be waiting for its answers."""
    content = text.encode()

    def is_free(path: Path) -> bool:
        return overwrite or not path.exists() or (path.is_file() and path.read_bytes() == content)

    path = wanted or next(filter(is_free, numbered(Path("batches.csv"))))
    save(path, content, overwrite=is_free(path))
    return path
