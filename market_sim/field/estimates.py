"""What a real study's released means say: the coefficients, and the average answer."""

import warnings
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from market_sim.aggregation.batches import Batches
from market_sim.core.errors import InputError, warn
from market_sim.core.numeric import Floats, Mask
from market_sim.core.statistics import varies
from market_sim.core.wording import abridged
from market_sim.field.bidders import with_whole_features
from market_sim.field.fitting import reported
from market_sim.field.history import History
from market_sim.population.design import read_features
from market_sim.recovery.families import FAMILIES
from market_sim.recovery.model import AggregateModel
from market_sim.tables import Table

_EVENTS_FOR_A_CURVE = 10  # for each coefficient, which is the usual rule
_EXTRAPOLATION = 0.25  # standard deviations; for a category, about one person in sixteen


class Mean(NamedTuple):
    """The average answer, or the share of yes.

    Attributes
    ----------
    estimate
        The model's predictions, averaged over the population.
    low, high
        Its 95% interval.
    """

    estimate: float
    low: float
    high: float


def coefficients(history: History, model: AggregateModel) -> pd.DataFrame:
    """Fit `model` as a simulated buyer does, and report it as `recover` does."""
    batches, everyone = _released(history)
    model.family = history.settings.family or "gaussian"
    batches.fit(model, everyone, batches.shows(everyone) if model.fit_intercept else True)
    if history.columns.empty:
        return reported(model, len(batches.sizes))[-1:].reset_index(drop=True)
    model.check_fit(list(history.columns))
    return reported(model, len(batches.sizes))


def mean(history: History, population: Table | None) -> Mean:
    """The mean answer of `population`, or else of all who bid."""
    batches, everyone = _released(history)
    people = _population(history, population, batches, batches.shows(everyone))
    found = mean_of(people, batches, everyone, history.settings.family or "gaussian")
    if found is None:
        raise InputError(
            f"{len(batches.sizes):,} batches are too few, or too alike, to carry their answers to "
            "this population; collect more answers, or buy more"
        )
    return found


def mean_of(people: Floats, batches: Batches, everyone: Floats, family_name: str) -> Mean | None:
    """These people's mean, or None if the batches leave it open. A plan measures its interval."""
    used = batches.shows(everyone)
    family = FAMILIES.get(family_name)
    if len(batches.sizes) <= (unknowns := (used & varies(everyone)).sum() + 1):
        return None
    if family is None:
        return _predicted(people, batches, everyone, used, "gaussian")
    yes, no = batches.answers, family.highest - batches.answers
    events = min(batches.sizes @ yes, batches.sizes @ no)
    if not (events or np.ptp(yes)):  # nobody says yes, or everyone does: the rule of three
        ends = yes[0] + np.array([0, -3, 3]) / batches.plain_sizes().sum()
        return Mean(*ends.clip(0, family.highest).tolist())
    is_enough = events >= _EVENTS_FOR_A_CURVE * unknowns
    if is_enough and (found := _predicted(people, batches, everyone, used, family_name)):
        return found
    # A curve through rare answers is biased, and may have no best fit. A line is safe from both.
    found = _predicted(people, batches, everyone, used, "gaussian")
    return found and Mean(*np.clip(found, 0, family.highest).tolist())


def _predicted(
    people: Floats, batches: Batches, everyone: Floats, used: Mask, family_name: str
) -> Mean | None:
    """These people's mean prediction, which is the intercept once the features are centred."""
    family = FAMILIES.get(family_name)
    centre = people.mean(axis=0)
    # Shrinking the slopes would leave part of the difference between the bought and the rest.
    model = AggregateModel("ridge" if family else "wls", family=family_name)
    if family:  # the centre is then that of the people who move the mean most
        if batches.fit(model, everyone, used).unbounded_.any():
            return None
        slopes = family.variance(model.predict(people * used))
        centre = np.average(people, axis=0, weights=slopes + 1e-300)
    replace(batches, features=batches.features - centre).fit(model, everyone - centre, used)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of the coefficients
        ends = model.level_interval()
    if np.isnan(ends).any() or not model.converged_:
        return None
    levels = np.array([model.intercept_, *ends])
    if family:
        offsets = ((people - centre) * used) @ model.coef_
        levels = np.array([family.mean(offsets + level).mean() for level in levels])
    return Mean(*levels.tolist())


def _released(history: History) -> tuple[Batches, Floats]:
    """The batches and everyone's features. With no features, a column of zeros stands in."""
    if history.means.empty:
        raise InputError("no batch has been released yet; collect more answers first")
    if history.columns.empty:
        nothing = np.zeros((len(history.columns.index), 1))
        return history.released.with_features(nothing), nothing
    return history.released, history.columns.to_numpy()


def _population(history: History, table: Table | None, batches: Batches, used: Mask) -> Floats:
    """The population's design matrix. Raises if it would need extrapolation."""
    if history.everyone.features.columns.empty:
        return np.zeros((1, 1))
    study = history.everyone.design_matrix()
    people = study if table is None else _read_population(history, table)
    seen = study.iloc[batches.members].mean()
    spread = np.maximum(study.std(ddof=0), people.std(ddof=0))
    fitted = [name for name, is_used in zip(history.columns, used, strict=False) if is_used]
    gaps = (people.mean() - seen).abs().drop(fitted)
    gaps = gaps[gaps > 1e-9 * seen[gaps.index].abs()]
    names = [repr(name) for name in gaps.index]
    is_far = gaps > _EXTRAPOLATION * spread[gaps.index]
    if is_far.any():
        raise InputError(
            f"those who answered do not differ in {gaps[is_far].index[0]!r}, and are unlike this "
            "population in it; buy such people with a quota, or give a population without them"
        )
    if names:
        warn(f"those who answered do not differ in {abridged(names)}, so the mean ignores that")
    return np.zeros((1, 1)) if history.columns.empty else people[history.columns.columns].to_numpy()


def _read_population(history: History, table: Table) -> pd.DataFrame:
    everyone = history.everyone
    names = [table.column(name, "Give each of the study's features.") for name in everyone.features]
    labelled = [table.column(name) for name in everyone.levels]
    table = with_whole_features(table, names, labelled)
    if not len(table):
        raise InputError(f"{table.name}: there is nobody in this population; add some rows")
    features = pd.DataFrame(read_features(table, names, labelled, "correct it"))
    people = everyone.like(features)
    for name in everyone.levels:
        labels = people.features[name]
        if (is_new := ~labels.isin(everyone.features[name])).mean() > _EXTRAPOLATION**2:
            raise InputError(
                f"{table.name}: in {name!r}, no bidder has {labels[is_new].mode()[0]!r}, so the "
                "study says nothing of such people; spell it as the bids do, or leave them out"
            )
    return people.design_matrix()
