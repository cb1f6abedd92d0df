"""A study's waves: the settings of the next one, storing it, and finding a stored one again."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from market_sim.core.errors import InputError, log, warn
from market_sim.core.wording import comma_separated, counted, quoted
from market_sim.field.bidders import id_column
from market_sim.field.folder import Folder, WaveRecord
from market_sim.field.history import History
from market_sim.field.settings import StudySettings
from market_sim.field.wave import Wave, quotas_as_text
from market_sim.mechanisms.terms import floor_to_cent
from market_sim.tables import Table
from market_sim.tables.features import possible_features, words_of

_OF_A_FILE = ("id", "cost")


def next_wave(
    history: History, bids: Table, budget: float, quotas: Any, changes: Mapping[str, Any]
) -> Wave:
    """The wave that a study would run next, with these changes to its settings."""
    settings = _settings(history, bids, changes)
    settings.check_for_a_study()
    wave = Wave(bids, budget, settings, quotas, history)
    if not wave.has_bids:
        raise InputError(f"{bids.name}: there are no bids; add a row for each bidder")
    return wave


def _settings_to_store(wave: Wave) -> StudySettings:
    """They keep the columns' names as the first wave's file spelt them."""
    if wave.history.waves:
        first = wave.history.settings
        return wave.settings.changed({"id": first.id, "cost": first.cost})
    person, cost = wave.bidders.roles
    features = {"features": list(wave.features), "categorical": wave.bidders.labelled}
    return wave.settings.changed({"id": person, "cost": cost, **features})


def _bids_to_store(wave: Wave) -> pd.DataFrame:
    settings = _settings_to_store(wave)
    bids = pd.DataFrame({settings.id: wave.bidders.ids, settings.cost: wave.bidders.bids})
    return pd.concat([bids, wave.features.reset_index(drop=True)], axis=1)


def store(wave: Wave, winners: pd.DataFrame, folder: Folder) -> None:
    """Make a wave that has been cleared count."""
    if winners.empty:
        warn("nobody is bought on these terms, so no wave was stored; raise the budget")
        return
    history = wave.history
    record = WaveRecord(
        settings=_settings_to_store(wave),
        budget=floor_to_cent(wave.auction.budget),
        quotas=wave.quotas,
        bases={name: levels[0] for name, levels in wave.everyone.levels.items()},
        has_integer_ids=wave.table.holds_integers(wave.bidders.roles[0]),
    )
    _tell_if_repeated(history, record)
    tables = {"bids": _bids_to_store(wave), "winners": winners.assign(fee=wave.fees)}
    path = folder.add(record, tables)
    with_quotas = [wave.table.column(text.partition("=")[0].strip()) for text in wave.quotas]
    wave.tell_totals(list(dict.fromkeys([*wave.bidders.features, *with_quotas])))
    number = len(history.waves) + 1
    log.info(f"Wave {number} is stored. The people to invite are in {path / 'winners.csv'}")
    people = len(history.past().bought) + len(winners)
    size = wave.settings.batch_size
    if people // size < (needed := len(wave.everyone.coded[1]) + 2):
        warn(
            f"even if all answer, {counted(people, 'winner')} fill fewer than the {needed} "
            f"batches of {size} that the estimates need; buy more in another wave"
        )


def _tell_if_repeated(history: History, record: WaveRecord) -> None:
    last = history.steps[-1].record if history.steps else None
    asked = record.budget, record.quotas
    if isinstance(last, WaveRecord) and (last.budget, last.quotas) == asked:
        log.warning(
            "This is a further wave, which promises the same budget again. If you only wanted "
            f"the last wave's winners, invite nobody from this one, and read them in "
            f"{history.steps[-1].path / 'winners.csv'}"
        )


def explained(
    history: History, name: str, bids: Table, budget: float, quotas: Any, changes: Mapping[str, Any]
) -> str:
    """Why a person won or lost in the stored wave that had these arguments, or else in the next."""
    asked = floor_to_cent(budget), quotas_as_text(quotas)
    for number, step in reversed(list(enumerate(history.waves, 1))):
        before = history.before(step)
        if (step.record.budget, step.record.quotas) != asked or name in before.past().closed:
            continue
        first = replace(before, first_settings=step.record.settings)
        then = {**changes, "mechanism": step.record.settings.mechanism}
        then.setdefault("value", step.record.settings.value)
        wave = next_wave(first, bids, budget, quotas, then)
        if _bids_to_store(wave).to_numpy().tolist() == step.table("bids").to_numpy().tolist():
            wave.clear()
            return f"In wave {number}:\n{wave.explain(name)}"
    wave = next_wave(history, bids, budget, quotas, changes)
    wave.clear()
    return f"If this wave were cleared now (nothing has been stored):\n{wave.explain(name)}"


def _settings(history: History, bids: Table, changes: Mapping[str, Any]) -> StudySettings:
    """The study's, with these changes. After a wave, only the mechanism and columns may change."""
    stored = history.settings
    if isinstance(asked := changes.get("mechanism"), Mapping) and "kind" not in asked:
        changes = {**changes, "mechanism": stored.mechanism | dict(asked)}
    keeps_value = {"value": stored.value} if history.waves else {}
    settings = stored.changed(keeps_value | dict(changes))
    may_differ = (*_OF_A_FILE, "mechanism")
    for key in changes.keys() - may_differ if history.waves else ():
        if not _agree(key, settings, stored):
            raise InputError(
                f"this study's {key} is {getattr(stored, key)!r}, and every wave must have the "
                f"same; leave out --{key.replace('_', '-')}, or start another study"
            )
    if history.waves:
        return stored.model_copy(update={key: getattr(settings, key) for key in may_differ})
    if settings.features is not None or settings.categorical:
        return settings.changed({"features": settings.features or []})
    used = [id_column(bids, settings.id), *bids.matches(settings.cost)]
    if possible := possible_features(bids, used):
        raise InputError(
            f"{bids.name}: a study stores and uses only the features that you name. Give features "
            f"(--features) from among {quoted(comma_separated(possible[:30]))}, or "
            '[] (--features "") for none'
        )
    return settings.changed({"features": []})


def _agree(key: str, asked: StudySettings, stored: StudySettings) -> bool:
    """Do the two mean the same by this key? Stored lists are spelt as the first file was."""
    if key not in ("features", "categorical"):
        return bool(getattr(asked, key) == getattr(stored, key))
    ours, theirs = ({words_of(name) for name in getattr(s, key) or ()} for s in (asked, stored))
    categories = set(map(words_of, stored.categorical))
    return ours <= theirs and theirs - ours <= categories
