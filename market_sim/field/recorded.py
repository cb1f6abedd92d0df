"""A wave of a study that has a folder: it knows the earlier ones, and is stored with them."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from market_sim.core.errors import InputError, log, warn
from market_sim.core.wording import comma_separated, counted, quoted
from market_sim.field.bidders import Bidders, id_column, read_bidders
from market_sim.field.buyer import RealBuyer
from market_sim.field.folder import Folder, Step, WaveRecord
from market_sim.field.history import History
from market_sim.field.people import People
from market_sim.field.settings import StudySettings
from market_sim.field.wave import ONE_WAVE_ONLY, Wave
from market_sim.mechanisms.terms import floor_to_cent
from market_sim.tables import Table
from market_sim.tables.features import possible_features, words_of

_OF_A_FILE = ("id", "cost")


class RecordedWave:
    """The next wave after this history, already cleared. `save` makes it count."""

    def __init__(
        self, history: History, bids: Table, budget: float, quotas: Any, changes: Mapping[str, Any]
    ) -> None:
        self._history, self._bids, self._quotas = history, bids, _as_text(quotas)
        settings, past = _settings(history, bids, changes), history.past()
        settings.check_noise()
        bidders = read_bidders(bids, settings, words_are_labels=not history.waves)
        if not bidders.ids:
            raise InputError(f"{bids.name}: there are no bids; add a row for each bidder")
        self._features, everyone = _with_earlier_bidders(history, bidders, past.closed)
        if not history.waves:
            found = {"features": list(bidders.features), "categorical": bidders.labelled}
            settings = settings.changed(found | dict(zip(_OF_A_FILE, bidders.roles, strict=True)))
        if "chance" in history.winners:
            raise InputError(ONE_WAVE_ONLY)
        of_the_first_file = {key: getattr(history.settings, key) for key in _OF_A_FILE}
        self._settings = settings.changed(of_the_first_file) if history.waves else settings
        self._bases = {name: levels[0] for name, levels in everyone.levels.items()}
        self._unknowns = len(everyone.coded[1]) + 1
        buyer = RealBuyer(everyone, settings, settings.release())
        self.wave = Wave(bidders, budget, buyer, settings.auction, self._quotas, past)
        self.winners = self.wave.clear().reset_index(drop=True)

    def _stored_bids(self) -> pd.DataFrame:
        person, cost = self._settings.id, self._settings.cost
        bids = pd.DataFrame({person: self.wave.bidders.ids, cost: self.wave.bidders.bids})
        return pd.concat([bids, self._features.reset_index(drop=True)], axis=1)

    def is_stored_as(self, step: Step) -> bool:
        ours, theirs = self._stored_bids(), step.table("bids")
        return bool(ours.to_numpy().tolist() == theirs.to_numpy().tolist())

    def explain(self, name: str) -> str:
        return self.wave.explain(name, self._bids)

    def save(self, folder: Folder, has_integer_ids: bool) -> None:
        if self.winners.empty:
            warn("nobody is bought on these terms, so no wave was stored; raise the budget")
            return
        record = WaveRecord(
            settings=self._settings,
            budget=floor_to_cent(self.wave.auction.budget),
            quotas=self._quotas,
            bases=self._bases,
            has_integer_ids=has_integer_ids,
        )
        winners = self.winners.assign(fee=self.wave.fees)
        self._tell_if_repeated(record)
        path = folder.add(record, {"bids": self._stored_bids(), "winners": winners})
        with_quotas = [self._bids.column(text.partition("=")[0].strip()) for text in self._quotas]
        self.wave.tell_totals(list(dict.fromkeys([*self.wave.bidders.features, *with_quotas])))
        number = len(self._history.waves) + 1
        log.info(f"Wave {number} is stored. The people to invite are in {path / 'winners.csv'}")
        people, size = len(self._history.past().bought) + len(winners), self._settings.batch_size
        if people // size < (needed := self._unknowns + 1):
            warn(
                f"even if all answer, {counted(people, 'winner')} fill fewer than the {needed} "
                f"batches of {size} that the estimates need; buy more in another wave"
            )

    def _tell_if_repeated(self, record: WaveRecord) -> None:
        last = self._history.steps[-1].record if self._history.steps else None
        asked = record.budget, record.quotas
        if isinstance(last, WaveRecord) and (last.budget, last.quotas) == asked:
            log.warning(
                "This is a further wave, which promises the same budget again. If you only wanted "
                f"the last wave's winners, invite nobody from this one, and read them in "
                f"{self._history.steps[-1].path / 'winners.csv'}"
            )


def explained(
    history: History, name: str, bids: Table, budget: float, quotas: Any, changes: Mapping[str, Any]
) -> str:
    """About the stored wave that had these bids, budget and quotas, or else about the next."""
    asked = floor_to_cent(budget), _as_text(quotas)
    for number, step in reversed(list(enumerate(history.waves, 1))):
        before = history.before(step)
        if (step.record.budget, step.record.quotas) != asked or name in before.past().closed:
            continue
        first = replace(before, first_settings=step.record.settings)
        then = {**changes, "mechanism": step.record.settings.mechanism}
        then.setdefault("value", step.record.settings.value)
        if (wave := RecordedWave(first, bids, budget, quotas, then)).is_stored_as(step):
            return f"In wave {number}:\n{wave.explain(name)}"
    text = RecordedWave(history, bids, budget, quotas, changes).explain(name)
    return f"If this wave were cleared now (nothing has been stored):\n{text}"


def _as_text(quotas: Any) -> list[str]:
    """Each as COLUMN=VALUE:N."""
    if not isinstance(quotas, Mapping):
        return [quotas] if isinstance(quotas, str) else list(map(str, quotas or ()))
    written = []
    for key, least in quotas.items():
        if isinstance(least, Mapping):
            written += [f"{key}={label}:{number}" for label, number in least.items()]
        else:
            written.append(f"{'='.join(map(str, key)) if isinstance(key, tuple) else key}:{least}")
    return written


def _settings(history: History, bids: Table, changes: Mapping[str, Any]) -> StudySettings:
    """Once there is a wave, only the mechanism and the names of a file's columns may differ."""
    stored = history.settings
    if isinstance(asked := changes.get("mechanism"), Mapping) and "kind" not in asked:
        changes = {**changes, "mechanism": stored.mechanism | dict(asked)}
    keeps_value = {"value": stored.value} if history.waves else {}
    settings, may_differ = stored.changed(keeps_value | dict(changes)), (*_OF_A_FILE, "mechanism")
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
    """The stored lists have each feature as the first file spelt it, and all the categories."""
    if key not in ("features", "categorical"):
        return bool(getattr(asked, key) == getattr(stored, key))
    ours, theirs = ({words_of(name) for name in getattr(s, key) or ()} for s in (asked, stored))
    categories = set(map(words_of, stored.categorical))
    return ours <= theirs and theirs - ours <= categories


def _with_earlier_bidders(
    history: History, bidders: Bidders, closed: Collection[str]
) -> tuple[pd.DataFrame, People]:
    """The features of those who may win now, named as in the study; and all who have ever bid."""
    if not history.waves:
        return bidders.features, bidders.people()
    earlier = history.everyone
    features = earlier.like(bidders.features[~bidders.features.index.isin(closed)]).features
    bases = history.waves[-1].record.bases
    return features, history.people(pd.concat([earlier.features, features]), bases)
