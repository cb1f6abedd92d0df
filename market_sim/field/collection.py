"""From real answers to what is owed, and to the means of batches."""

import math
from collections.abc import Iterable, Mapping
from io import StringIO
from typing import Any

import numpy as np
import pandas as pd

from market_sim.aggregation import noise
from market_sim.aggregation.batches import Held
from market_sim.aggregation.releases import Aggregation
from market_sim.core.errors import InputError, log, warn
from market_sim.core.wording import counted, listed
from market_sim.field.answers import Answers, as_invited, read_answers
from market_sim.field.bidders import id_column
from market_sim.field.buyer import RealBuyer
from market_sim.field.folder import BONUSES, CollectionRecord, Folder
from market_sim.field.history import History
from market_sim.field.settings import StudySettings
from market_sim.recovery.families import FAMILIES
from market_sim.tables import Table, write_csv
from market_sim.tables.features import words_of

_STRAY = 0.05


class Collection:
    """What these answers add to a study's history. `save` makes it count."""

    def __init__(
        self,
        history: History,
        table: Table,
        answer: str | None,
        withdrawn: Iterable[Any],
        changes: Mapping[str, Any],
    ) -> None:
        if not history.waves:
            raise InputError("nobody has been invited yet; clear a wave first")
        self._history = history
        everyone = history.everyone.ids
        self._settings = history.settings.changed({k: v for k, v in changes.items() if k != "id"})
        person = id_column(table, changes.get("id", self._settings.id))
        self._answer = _answer_column(history, table, answer)
        self._leaving = _leaving(history, withdrawn)
        winners = set(history.winners["id"])
        answers = read_answers(table, person, self._answer, self._settings, winners, everyone)
        _refuse_another_question(history, self._settings, answers.values)
        # The order is the lottery's, as the file's own could follow the answers.
        answered = everyone[everyone.isin(answers.values.index)]
        newly = answered[~answered.isin(history.payments["id"])]
        self._payments = history.winners.set_index("id").loc[newly, ["payment", "fee"]]
        settled = [*history.members["id"], *history.withdrawn, *self._leaving]
        waiting = answered[~answered.isin(settled)]
        self._members = history.members[:0]
        self._means = history.means[:0]
        self._rules = self._settings.release()
        if len(waiting) >= self._settings.batch_size:
            self._settings, self._rules = _infer_family(self._settings, answers)
            self._release(answers.values, waiting)

    def _release(self, answers: pd.Series, waiting: pd.Index) -> None:
        history = self._history
        rules = self._rules
        values = answers[waiting].to_numpy()
        if rules.epsilon:
            noise.require_opendp()
        buyer = RealBuyer(history.everyone, self._settings, rules)
        before = len(history.means)
        users = history.everyone.ids.get_indexer(waiting)
        batch_of = buyer.batches(users, history.released, history.chances(waiting)) - before
        if not rules.epsilon and self._settings.epsilon != math.inf:
            _refuse_telling_batches(values, batch_of, answers)
        bounded = values.clip(*rules.clip) if rules.clip else values
        if moved := (bounded != values).sum():
            warn(
                f"{counted(moved, 'answer')} of {len(values):,} lay outside clip, and counted as "
                "its nearer end. The estimates are about the answers after that change"
            )
        # Means are plain, because unequal weights would let single answers be worked out of one.
        held = Held(bounded, batch_of, np.ones(len(users)))
        means, added = rules.protected_means(held, noise.secure)
        if not np.isfinite(means).all():
            raise InputError("the answers are too large to add up; give them in larger units")
        self._members = pd.DataFrame({"id": waiting, "batch": batch_of + before + 1})
        self._means = pd.DataFrame(
            {
                "batch": np.arange(len(means)) + before + 1,
                "count": np.bincount(batch_of),
                "y": [float(f"{mean:.14g}") for mean in means],
                "added_variance": added,
            }
        )

    def save(self, folder: Folder) -> None:
        """A collection that adds nothing leaves no trace, unless it is the first since a wave."""
        history = self._history
        rules = self._rules
        is_new = len(self._payments) or len(self._means) or self._leaving
        is_again = history.steps[-1] in history.collections
        if is_again and not is_new and dict(self._settings) == dict(history.settings):
            log.info("There is nothing new, so the study is as it was.")
            return
        record = CollectionRecord(
            settings=self._settings, answer=self._answer, epsilon=rules.epsilon, clip=rules.clip
        )
        payments = self._payments.rename_axis("id").reset_index()
        tables = {
            "payments": payments,
            "members": self._members.sort_values("batch", kind="stable"),
            "means": self._means,
            "withdrawn": pd.DataFrame({"id": pd.Series(self._leaving, dtype=object)}),
        }
        bonuses = _for_prolific(payments)
        path = folder.add(record, tables, bonuses)
        if len(self._means):
            added = f"noise at ε = {rules.epsilon:g}" if rules.epsilon else "no noise"
            batches = f"{len(self._means):,}, of {len(self._members):,} people in all"
            log.info(f"New batches: {batches}. Their means have {added}.")
        if bonuses:
            owed = f"{payments['payment'].sum():.2f} to the {len(payments):,} who newly answered"
            log.info(f"Pay {owed}. {path / BONUSES} lists only them, so use it once.")
        self._tell_withdrawals()

    def _tell_withdrawals(self) -> None:
        released = set(self._history.members["id"])
        if late := [name for name in self._leaving if name in released]:
            warn(
                f"{listed(late)} withdrew after their answer was released in a batch's mean. That "
                "cannot be undone: the mean stays in the study and its estimates, as a second mean "
                "without them would give their answer away. Delete the answer from your own files"
            )
        if early := len(self._leaving) - len(late):
            log.info(f"{early:,} withdrew in time, and will be in no batch.")


def tell_standing(history: History) -> None:
    """Who is still to answer or be released, and the money that is not spoken for."""
    money = history.money()
    spent = money["paid"].sum() + money["fees"].sum()
    answered = f"{money['answered'].sum():,} of {money['bought'].sum():,} winners have answered"
    log.info(f"So far {answered}, at a cost of {spent:.2f} with any fees.")
    if held := len(history.held):
        log.info(
            f"{held:,} of them are held back until there are {history.settings.batch_size} for a "
            "batch. Their answers are not stored, so give them again next time."
        )
    for wave in money[money["answered"] < money["bought"]].itertuples():
        log.info(
            f"Wave {wave.Index} promised {wave.unclaimed:.2f} to {wave.bought - wave.answered:,} "
            "who have not. Once they can no longer answer, you can offer that money again, once."
        )


def _answer_column(history: History, table: Table, named: str | None) -> str:
    earlier = [step.record.answer for step in history.collections if len(step.table("means"))]
    usual = history.collections[-1].record.answer if history.collections else "y"
    answer = table.column(named or usual, "Name the column of answers with --answer.")
    if earlier and words_of(answer) != words_of(earlier[0]):
        raise InputError(
            f"{table.name}: this study has released means of {earlier[0]!r}, and it has only one "
            f"question; if {answer!r} is the same one, rename that column"
        )
    return answer


def _refuse_another_question(history: History, settings: StudySettings, answers: pd.Series) -> None:
    """All the means are pooled, so a new family or clip must hold for the released ones too."""
    for step in history.collections if settings != history.settings else ():
        means = step.table("means")["y"]
        was = step.record.clip or (-math.inf, math.inf)
        if means.empty:
            continue
        low, high = was if step.record.epsilon else (means.min(), means.max())
        if (family := FAMILIES.get(settings.family or "")) and (low < 0 or high > family.highest):
            raise InputError(
                f"the means that were released do not suit the family {settings.family}; "
                "leave it out"
            )
        if settings.clip == history.settings.clip:
            continue
        theirs = answers.reindex(step.table("members")["id"])
        is_unknown = step.record.clip and theirs.isna().any()
        if is_unknown or not theirs.clip(*was).equals(theirs.clip(*settings.clip or was)):
            raise InputError(
                "this clip must treat the answers that were released as they were treated then, or "
                "the means could not be pooled. Keep the clip as it was, or give all the answers "
                "so far and a clip that cuts none of them"
            )


def _leaving(history: History, withdrawn: Iterable[Any]) -> list[str]:
    """Those who withdraw now, and had not done so before."""
    names = [withdrawn] if isinstance(withdrawn, str | int) else withdrawn
    everyone = history.everyone.ids
    ids = as_invited([str(name).strip() for name in names], everyone)
    if unknown := [repr(name) for name in ids if name not in everyone]:
        raise InputError(f"withdrawn: this study has no id {listed(unknown, 'or')}; correct it")
    return sorted(set(ids) - history.withdrawn)


def _infer_family(settings: StudySettings, answers: Answers) -> tuple[StudySettings, Aggregation]:
    """Yes/no answers get noise even if undeclared. The first release settles the family."""
    has_both = set(answers.values) == set(noise.YES_NO) and settings.family != "poisson"
    is_yes_no = (answers.are_words or has_both) and settings.clip in (None, noise.YES_NO)
    if settings.family is None:
        settings = settings.changed({"family": "binomial" if is_yes_no else "gaussian"})
        if is_yes_no:
            log.info("The answers are yes or no. If later ones are not, give --family.")
    return settings, settings.release(is_yes_no)


def _refuse_telling_batches(values: np.ndarray, batch_of: np.ndarray, seen: pd.Series) -> None:
    """A mean at either end of the scale is every member's answer, and so is a mean of one."""
    batches = pd.Series(values).groupby(batch_of).agg(["min", "max", "size"])
    tells = (batches["max"] <= seen.min()) | (batches["min"] >= seen.max()) | (batches["size"] == 1)
    if (seen < 0).mean() < _STRAY:  # so few are mistakes, and 0 is the least answer
        tells |= (batches["min"] == 0) & (batches["max"] == 0)
    if tells.any():
        raise InputError(
            f"nothing was released, because the exact means would give away the answers of "
            f"{batches['size'][tells].sum():,} people, whose whole batch is one person or has the "
            "least or the greatest answer. Give the answers' range as clip (--clip LOW,HIGH) to "
            "add noise, or accept the disclosure with epsilon = inf (--epsilon inf)"
        )


def _for_prolific(payments: pd.DataFrame) -> str:
    """Its bulk bonus form takes lines of an id and an amount, with no header."""
    due = payments[payments["payment"] > 0]
    write_csv([due[["id"]].assign(payment=due["payment"].map("{:.2f}".format))], text := StringIO())
    return text.getvalue().partition("\n")[2]
