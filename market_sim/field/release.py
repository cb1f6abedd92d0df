"""Releasing one question's answers, as the means of new batches."""

import numpy as np
import pandas as pd
import scipy

from market_sim.aggregation import noise
from market_sim.aggregation.batches import Held
from market_sim.core.errors import InputError
from market_sim.field.buyer import RealBuyer
from market_sim.field.history import History
from market_sim.field.settings import StudySettings

_FALSE_ALARM = 1e-7


def release(
    history: History, settings: StudySettings, name: str, answers: pd.DataFrame
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The new rows of `members` and of `means`, for these people's answers to one question."""
    question = settings.questions[name]
    if question is not settings.first_question:  # the study's beliefs are in the first one's units
        settings = settings.model_copy(update={"noise_sd": None, "prior_var": None})
    buyer = RealBuyer(history.everyone, settings, question)
    earlier = history.formed(name, history.everyone.coded[0])
    users = history.everyone.ids.get_indexer(answers.index)
    batches = buyer.batches(users, earlier, history.chances(answers.index), history.price_ranks) + 1
    numbers, batch_of, counts = np.unique(batches, return_inverse=True, return_counts=True)
    rows = []
    for label, values in answers.items():
        # Means are plain, because unequal weights would let single answers be worked out of one.
        held = Held(values.to_numpy(), batch_of, np.ones(len(users)))
        means, added = buyer.rules.protected_means(held, noise.secure)
        if not np.isfinite(means).all():
            raise InputError(f"the answers to {name!r} are too large to add up; use larger units")
        batch = {"question": name, "label": label, "batch": numbers, "count": counts}
        rounded = [float(f"{mean:.14g}") for mean in means]
        rows.append(pd.DataFrame(batch | {"y": rounded, "added_variance": added}))
    members = pd.DataFrame({"question": name, "id": answers.index, "batch": batches})
    return members.sort_values("batch", kind="stable"), pd.concat(rows)


def check_against_released(history: History, name: str, answers: pd.DataFrame) -> None:
    """Refuse answers that the released means could not have come from, such as corrected ones."""
    members = history.members_of(name)
    if members.empty:
        return
    theirs = answers.reindex(members["id"]).groupby(members["batch"].to_numpy())
    is_whole = theirs.count().iloc[:, 0] == theirs.size()
    sizes = theirs.size()[is_whole].to_numpy()[:, None]
    released = history.means_of(name)[is_whole].to_numpy()
    gaps = np.abs(theirs.mean()[is_whole].to_numpy() - released) * sizes
    gaps[gaps <= 1e-9 * np.abs(released) * sizes] = 0
    variances = history.means_of(name, "added_variance")[is_whole].to_numpy() * sizes**2
    rules = history.settings.questions[name]
    if _is_beyond_noise(gaps.ravel(), noise.scales(variances.ravel(), rules.has_whole_totals)):
        raise InputError(
            f"these answers to {name!r} contradict the means that were released from the same "
            "people, and a release cannot be undone. If the earlier file was wrong, rename the "
            "column and declare it as a new question, which spends its ε again. If this file is "
            "wrong, give the right one, or only the people who are in no batch yet"
        )


def _is_beyond_noise(gaps: np.ndarray, scales: np.ndarray) -> bool:
    """In units of its scale, the size of Laplace noise is exponential, and their sum is gamma."""
    is_exact = scales == 0
    if gaps[is_exact].any() or is_exact.all():
        return bool(gaps.any())
    sizes = gaps[~is_exact] / scales[~is_exact]
    most_in_all = scipy.special.gammainccinv(len(sizes), _FALSE_ALARM)
    return bool(sizes.sum() > most_in_all or sizes.max() > np.log(len(sizes) / _FALSE_ALARM))
