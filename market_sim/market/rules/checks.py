"""Spot checks on a round's winners, and what becomes of a cheat's place."""

from typing import NamedTuple

import numpy as np

from market_sim.core.numeric import Floats, Indices, Mask
from market_sim.market.rules.defences import Defences
from market_sim.market.rules.round import Reports


class Checked(NamedTuple):
    """What a round's checks found. Each mask has an entry for every reported row."""

    caught: Mask
    withdrawn: Mask
    """Those who are left out when the auction is cleared again, which needs `respend`."""


def check(
    defences: Defences, reports: Reports, cheats: Mask, answered: Indices, rng: np.random.Generator
) -> Checked:
    """Check some of the rows that won and `answered`.

    To respend, the lots are drawn for all rows, and every cheat who has one stays out of the second
    clearing, caught or not. Who stays out then depends on no bid, so that clearing is as truthful
    as the first. Had it depended on who won the first, a false bid could have changed it.
    """
    owners, nobody = reports.owners, np.zeros(len(cheats), dtype=bool)
    if not defences.respend:
        checked = answered[defences.draw_checks(len(answered), rng)]
        return Checked(np.isin(owners, owners[checked[cheats[checked]]]), nobody)
    doomed = np.isin(owners, owners[cheats & (rng.random(len(cheats)) < defences.check_rate)])
    return Checked(doomed & np.isin(owners, owners[answered]), doomed)


def chances_caught(defences: Defences, reports: Reports, cheats: Mask, answered: Indices) -> Floats:
    """For each row, its owner's chance of being caught, before the lots were drawn."""
    seats = reports.seats
    won, entered = np.bincount(seats[answered], minlength=len(seats)), np.bincount(seats)
    return np.asarray(cheats * defences.chance_caught(won[seats], entered[seats]))
