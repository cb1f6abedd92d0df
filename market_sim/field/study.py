"""A real study, from bids to estimates."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

import pandas as pd

from market_sim.core import recommended
from market_sim.core.errors import InputError
from market_sim.field import estimates
from market_sim.field.collection import Collection, tell_standing
from market_sim.field.estimates import Mean
from market_sim.field.folder import Folder
from market_sim.field.history import History
from market_sim.field.settings import StudySettings
from market_sim.field.stored_waves import explained, next_wave, store
from market_sim.mechanisms.auction import checked_budget
from market_sim.recovery.model import AggregateModel
from market_sim.tables.reader import as_table


class FieldStudy:
    """A study of real people, kept in a folder that never holds one person's answer.

    `create` starts one. Each `clear` buys a wave, and `collect` turns answers into payments and
    the means of batches. `recover` and `mean` give the estimates.

    Parameters
    ----------
    folder
        Where the study is.
    missing_ok
        Let the first `clear` start the study, if there is none yet.

    Examples
    --------
    >>> import tempfile
    >>> import pandas as pd
    >>> import market_sim as ms
    >>> bids = pd.DataFrame({"id": range(60), "cost": 2.0, "age": range(20, 80)})
    >>> scratch = tempfile.TemporaryDirectory()
    >>> study = ms.FieldStudy.create(scratch.name, features=["age"], mechanism="uniform-price")
    >>> winners = study.clear(bids, budget=120)
    >>> study.collect(bids.assign(y=100 + bids.age / 2)[:50])
    >>> len(winners), len(study.batches), study.money.unclaimed.tolist()
    (60, 10, [20.0])
    >>> round(study.mean().estimate, 2)  # of all 60, although the oldest ten never answered
    124.75
    >>> scratch.cleanup()
    """

    def __init__(self, folder: Path | str, *, missing_ok: bool = False) -> None:
        self.folder = Path(folder)
        self._folder = Folder(self.folder)
        self._missing_ok = missing_ok
        if missing_ok and not self._folder.exists:
            self._folder.check_unused()
        self.history()

    def __repr__(self) -> str:
        return f"FieldStudy({str(self.folder)!r})"

    @classmethod
    def create(cls, folder: Path | str, **settings: Any) -> Self:
        """Start a study in a new or empty folder.

        Parameters
        ----------
        folder
            Where to keep it.
        **settings
            `id` and `cost` name the bids' columns. `features` and `categorical` list the only
            other columns that are used. `mechanism` is a name, or a dict with a `kind` and its
            parameters. `fee`, `min_payment` and `max_payment` are the terms. `batch_size`,
            `family`, `epsilon` and `clip` say how answers are released. `seed` decides ties.
            `value`, `noise_sd`, `prior_var` and `standardize` are as in `market-sim clear`.
        """
        checked = StudySettings.given(settings)
        checked.check_for_a_study()
        place = Folder(Path(folder))
        place.check_unused()
        with place.locked():
            place.check_unused()
            place.start(checked)
        return cls(folder)

    def clear(self, bids: Any, budget: float, quotas: Any = None, **settings: Any) -> pd.DataFrame:
        """Buy a wave. Nobody who won an earlier one is bought again.

        Parameters
        ----------
        bids
            A DataFrame, a path or a `Table`, with a row for each bidder.
        budget
            The most that this wave's payments and fees may come to.
        quotas
            The least to buy from subgroups, as `{"site=west": 15}` or `["site=west:15"]`.
        **settings
            `id` and `cost`, if this table names them differently, and `mechanism`.
            The first wave may set any.

        Returns
        -------
        DataFrame
            The `id`, `bid` and `payment` of each person to invite.
        """
        with self._folder.locked():
            wave = next_wave(self.history(), as_table(bids, "bids"), budget, quotas, settings)
            winners = wave.clear()
            store(wave, winners, self._folder)
        return self._with_own_ids(winners)

    def explain(
        self, id: Any, bids: Any, budget: float, quotas: Any = None, **settings: Any
    ) -> str:
        """Say why a person won or lost in the wave that `clear` ran with these arguments.

        If there was no such wave, it says what would happen in one. Nothing is stored.
        """
        budget = checked_budget(budget)
        return explained(self.history(), str(id), as_table(bids, "bids"), budget, quotas, settings)

    def collect(
        self,
        answers: Any,
        answer: str | None = None,
        withdrawn: Iterable[Any] = (),
        *,
        id: str | None = None,
        family: str | None = None,
        epsilon: float | None = None,
        clip: tuple[float, float] | None = None,
    ) -> None:
        """Record who is owed what, and release the means of new batches. Repeat it as more arrive.

        Parameters
        ----------
        answers
            A DataFrame, a path or a `Table`, with the ids and the answers so far.
        answer
            The column of answers. By default it is the one used before, or else "y".
        withdrawn
            The ids of people who have asked to be left out.
        id
            The column of ids, if this table names it differently.
        family, epsilon, clip
            These replace the study's settings, for this release and later ones.
        """
        given = {"id": id, "family": family, "epsilon": epsilon, "clip": clip}
        changes = {key: value for key, value in given.items() if value is not None}
        table = as_table(answers, "answers")
        file = Path(table.name).resolve()
        if file.is_file() and self.folder.resolve() in file.parents:
            raise InputError(f"{table.name}: whoever gets the study could read it; move it out")
        with self._folder.locked():
            Collection(self.history(), table, answer, withdrawn, changes).save(self._folder)
        tell_standing(self.history())

    def recover(
        self,
        method: str = recommended.ESTIMATOR,
        *,
        intercept: bool = True,
        noise_sd: float | None = None,
    ) -> pd.DataFrame:
        """Each `feature` with its `coefficient`, and the `low` and `high` of its 95% interval.

        They are in the table's own units. The arguments are those of `market-sim recover`.
        """
        model = AggregateModel(method, noise_sd=noise_sd)
        history = self.history()
        model.fit_intercept = intercept
        model.check_parameters()
        return estimates.coefficients(history, model)

    def mean(self, population: Any = None) -> Mean:
        """The average answer or the share of yes, with its 95% interval.

        It is that of all who bid, or of `population`: a DataFrame, a path or a `Table` with a row
        for each person and the study's features.
        """
        table = None if population is None else as_table(population, "population")
        return estimates.mean(self.history(), table)

    @property
    def batches(self) -> pd.DataFrame:
        """Each released `batch`, with its `count`, its mean features and its mean answer `y`."""
        return self.history().batches()

    @property
    def members(self) -> pd.DataFrame:
        """The `id` and `batch` of everyone whose answer has been released."""
        return self._with_own_ids(self.history().members)

    @property
    def winners(self) -> pd.DataFrame:
        """The `id`, `bid`, promised `payment` and `fee` of everyone who was invited."""
        return self._with_own_ids(self.history().winners)

    @property
    def payments(self) -> pd.DataFrame:
        """The `id`, `payment` and `fee` of everyone who has answered."""
        return self._with_own_ids(self.history().payments)

    @property
    def money(self) -> pd.DataFrame:
        """A row for each wave, with how many were `bought` and `answered`, and its `budget`.

        Of the money `promised`, `paid` and `fees` are for those who answered, and the rest is
        `unclaimed`. That is part of what is `left` of the budget.
        """
        return self.history().money()

    @property
    def settings(self) -> dict[str, Any]:
        """Those that are in force."""
        return dict(self.history().settings)

    def history(self) -> History:
        """Read afresh, as another command may have added a step."""
        if self._missing_ok and not self._folder.exists:
            return History(StudySettings.given({}), [])
        return History(self._folder.first_settings(), self._folder.steps())

    def _with_own_ids(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Ids are text, unless every table of bids held them as integers."""
        waves = self.history().waves
        if waves and all(step.record.has_integer_ids for step in waves):
            return frame.astype({"id": int})
        return frame
