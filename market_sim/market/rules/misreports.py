"""What sellers report when they tell lies beyond the bid."""

from dataclasses import replace

import numpy as np

from market_sim.core.numeric import Floats, Indices
from market_sim.market.rules.round import Reports
from market_sim.population import Public
from market_sim.strategies.lies import Misreport


def given_answers(
    misreport: Misreport,
    own: Floats,
    users: Indices,
    true: Floats,
    public: Public,
    rng: np.random.Generator,
) -> Floats:
    """The answers that `users` report. `own` has their careful ones, and `true` everyone's."""
    options = own, rng.choice(true, len(users)), np.quantile(true, 0.5, method="lower")
    scale = np.where(
        misreport.slant_feature < 0, 1, public.features[users, misreport.slant_feature]
    )
    answers: Floats = np.choose(misreport.answer, options) + misreport.slant * scale
    if public.family == "gaussian":
        return answers
    # Yes/no answers and counts are rounded at random, which keeps a slant's mean.
    return np.floor(answers + rng.random(len(answers))).clip(0, 1 if public.binary else None)


def with_lies(reports: Reports, misreport: Misreport, answers: Floats, public: Public) -> Reports:
    """The reports with these lies told on top. `misreport` and `answers` go by seller."""
    features = reports.features
    if (misreport.exaggerate != 1).any():
        truth = public.features[reports.sellers] if features is None else features
        features = misreport.exaggerate[:, None] * truth
    rows = seats_of(misreport.identities)
    return replace(reports, features=features, answers=answers, misreport=misreport).take(rows)


def seats_of(identities: Indices) -> Indices:
    """Each row's seller, given each seller's number of identities. The aliases come last."""
    seats = np.arange(len(identities))
    return np.append(seats, np.repeat(seats, identities - 1))
