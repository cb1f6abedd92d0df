"""What sellers report when they tell lies beyond the bid."""

import numpy as np

from market_sim.core.numeric import Floats, Indices
from market_sim.market.rules.round import Reports
from market_sim.population import Public
from market_sim.strategies.lies import Misreport


def given_answers(
    conduct: Misreport,
    own: Floats,
    users: Indices,
    true: Floats,
    public: Public,
    rng: np.random.Generator,
) -> Floats:
    """What these users hand in, whose careful answers are `own`. `true` has everyone's."""
    ways = own, rng.choice(true, len(users)), np.quantile(true, 0.5, method="lower")
    lever = np.where(conduct.slant_feature < 0, 1, public.features[users, conduct.slant_feature])
    answers: Floats = np.choose(conduct.answer, ways) + conduct.slant * lever
    if public.family == "gaussian":
        return answers
    # Yes/no answers and counts are rounded at random, which keeps a slant's mean.
    return np.floor(answers + rng.random(len(answers))).clip(0, 1 if public.binary else None)


def with_lies(reports: Reports, conduct: Misreport, answers: Floats, public: Public) -> Reports:
    """The reports with these lies told on top. `conduct` and `answers` go by seller."""
    sellers, features = reports.sellers, reports.features
    if (conduct.exaggerate != 1).any():
        truth = public.features[sellers] if features is None else features
        features = conduct.exaggerate[:, None] * truth
    rows = seats_of(conduct.identities)
    claimed = None if features is None else features[rows]
    return Reports(
        sellers[rows], reports.bids[rows], claimed, answers[rows], reports.effort, conduct
    )


def seats_of(identities: Indices) -> Indices:
    """Whose each identity is: the sellers' own come first, and then their aliases."""
    seats = np.arange(len(identities))
    return np.append(seats, np.repeat(seats, identities - 1))
