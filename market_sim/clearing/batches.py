"""Who among real winners is averaged with whom, and the table of means to fill in."""

from io import StringIO
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd

from market_sim.clearing.bidders import Bidders
from market_sim.clearing.waves import Earlier
from market_sim.core.errors import InputError
from market_sim.core.numeric import Floats, Indices
from market_sim.selection.batching import design_batches
from market_sim.tables import write_csv
from market_sim.value.linear_model import LinearModel

_RESERVED = ("group", "count", "y", "bin_low", "bin_high")


def assign_batches(
    bidders: Bidders, winners: Indices, size: int, earlier: Earlier, beliefs: tuple[float, float]
) -> Indices:
    """Each winner's batch, numbered on from those of earlier waves."""
    if len(winners) < size:
        raise InputError(
            f"this budget buys {len(winners)} people, too few for one batch of {size}; "
            "raise --budget, or lower --batch-size"
        )
    X = bidders.design if bidders.design.shape[1] else np.zeros((len(bidders.ids), 1))  # all alike
    model = LinearModel(X, *beliefs, intercept=True)
    means, sizes = _means(X, *earlier)
    known = np.sqrt(sizes.to_numpy())[:, None] * model.rows(means.to_numpy())
    labels = design_batches(model.rows(X[winners]), size, known, model.targets())
    return np.asarray(labels + earlier.batches.max(initial=0) + 1)


def _means(X: Floats, users: Indices, batches: Indices) -> tuple[pd.DataFrame, pd.Series]:
    grouped = pd.DataFrame(X[users[batches > 0]]).groupby(batches[batches > 0])
    return grouped.mean(), grouped.size()


def template(bidders: Bidders, users: Indices, batches: Indices) -> str:
    """CSV for `recover`, with a row per batch and the column of mean answers left empty."""
    means, sizes = _means(bidders.X, users, batches)
    names = [f"{n} (feature)" if n.casefold() in _RESERVED else n for n in bidders.feature_names]
    means = means.map(lambda mean: float(f"{mean:.14g}")).set_axis(names, axis=1)
    table = pd.concat([sizes.rename("count"), means], axis=1).assign(y=np.nan)
    write_csv([table.rename_axis("group").reset_index()], text := StringIO())
    return text.getvalue()


def save_template(text: str, wanted: Path | None) -> Path:
    """Never over a different file, which may hold answers that were typed in."""
    numbered = (Path("batches.csv" if n == 1 else f"batches-{n}.csv") for n in count(1))
    for path in [wanted] if wanted else numbered:
        if not path.exists() or (path.is_file() and path.read_bytes() == text.encode()):
            path.write_bytes(text.encode())
            return path
    raise InputError(f"--template {wanted} already exists and may hold answers; name a new file")
