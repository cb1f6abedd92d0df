"""Asking the user agents for their reports, and checking what they say."""

from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from market_sim.core.errors import InputError, blamed_on, checked_reply
from market_sim.core.numeric import Floats, Indices, amounts
from market_sim.market.agents.user import Report, User, name_of
from market_sim.market.rules import Reports
from market_sim.market.rules.round import Effort
from market_sim.market.rules.world import World
from market_sim.population.newcomer import checked_answer, checked_features

_PLAIN_REPORT = User.report


def blame(user: User, error: Exception) -> NoReturn:
    """For loops over users, where entering `blamed_on` once for each would be too slow."""
    with blamed_on(name_of(type(user))):
        raise error


def ask(
    users: Sequence[User], owners: Indices, world: World
) -> tuple[Floats, Floats | None, Floats]:
    """The bids, features and answers of `users`, whose positions are `owners`."""
    bids: list[Any] = []
    in_full: dict[int, Report] = {}
    try:
        for user in users:
            # The plain report only adds the truth to a bid, and making 100,000 of them is slow.
            if getattr(user.report, "__func__", None) is _PLAIN_REPORT:
                bids.append(user.bid())
            else:
                report = in_full[len(bids)] = user.report()
                bids.append(getattr(report, "bid", None))
    except Exception as error:
        blame(user, error)
    public, answers = world.population.public, world.answers[owners]
    features = public.features[owners] if in_full else None
    for row, report in in_full.items():
        assert features is not None
        with checked_reply(name_of(type(users[row]))):
            if not isinstance(report, Report):
                raise InputError(f"report must return a Report (got {report!r:.60})")
            features[row] = checked_features(report.features, public)
            answers[row] = checked_answer(report.answer, public)
    if features is not None and np.array_equal(features, public.features[owners]):
        features = None
    return _checked_bids(users, bids), features, answers


def _checked_bids(users: Sequence[User], bids: list[Any]) -> Floats:
    try:
        return amounts("bids", bids)
    except InputError:
        for user, bid in zip(users, bids, strict=True):
            with checked_reply(name_of(type(user))):
                amounts("bid", bid, 0)
        raise


def only(reports: Reports, kept: Any) -> Reports:
    features = None if reports.features is None else reports.features[kept]
    effort = Effort(*(column[kept] for column in reports.effort))
    return Reports(
        reports.owners[kept], reports.bids[kept], features, reports.answers[kept], effort
    )
