"""What comes of a way of playing: what the buyer really gets, and who tells which lie."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from market_sim.core.numeric import Floats
from market_sim.games.lie_shares import who_lies
from market_sim.games.lottery import Lottery
from market_sim.games.stage import Play
from market_sim.market.observation.estimates import error_of
from market_sim.market.observation.observer import true_worth
from market_sim.market.rules.conduct import given_answers, with_lies
from market_sim.market.rules.round import Effort
from market_sim.strategies.lies import Misreport


class Aftermath(NamedTuple):
    """`rounds` has each draw's value, payments, welfare and surplus, and perhaps its error."""

    rounds: pd.DataFrame
    costs: Floats
    lies: pd.DataFrame | None = None


def cleared(lottery: Lottery, play: Play) -> Aftermath:
    """For a game about bids alone, in which the auctions say all."""
    stage, rules, defences = lottery.stage, lottery.rules, lottery.defences
    outcomes = stage.mechanism.clear_many(stage.auctions(play.bids, lottery.rng))
    paid, gained = (
        outcomes.payments.sum(axis=1),
        outcomes.value * (rules.experimenter.worth or np.nan),
    )
    checks = defences.check_rate * defences.check_cost * outcomes.won.sum(axis=1)
    rounds = {
        "value": outcomes.value,
        "payments": paid,
        "welfare": gained - (play.costs * outcomes.won).sum(axis=1),
        "surplus": gained - paid * (1 + rules.terms.fee) - checks,
    }
    return Aftermath(pd.DataFrame(rounds), play.costs)


def played_out(lottery: Lottery, play: Play) -> Aftermath:
    """Play each draw as a whole round of the market."""
    market, rows, winners = lottery.one_shot_market(), [], []
    world, worth = market.world, lottery.rules.experimenter.worth
    for costs, bids, lies in zip(*play, strict=True):
        offer, public = market.open(), world.population.public
        world.costs, conduct = costs, Misreport.of_each(lottery.menu, lies)
        effort = Effort.of(conduct.answer > 0, costs * (1 - conduct.saving), offer.at_stake, 0.0)
        answers = given_answers(
            conduct, offer.answers, offer.sellers, world.answers, public, lottery.rng
        )
        reports = replace(offer.honest_reports(), bids=bids, effort=effort)
        played = market.resolve(with_lies(reports, conduct, answers, public))
        value, paid = true_worth(played, market.buyer)[1], played.payments.sum()
        error = error_of(market.buyer.knowledge, world.population)
        gained = np.nan if worth is None else worth * value
        rows.append((value, error, paid, gained - played.burden, gained - paid - played.overheads))
        winners.append(played.won)
    rounds = pd.DataFrame(
        rows, columns=["value", "error", "payments", "welfare", "surplus"], dtype=float
    )
    worths = np.broadcast_to(lottery.stage.value.singles, play.costs.shape)
    tellers = who_lies(lottery.menu, play.lies.ravel(), play.costs.ravel(), worths.ravel())
    told = np.bincount(play.lies[np.array(winners)], minlength=len(lottery.menu))
    return Aftermath(rounds, play.costs, tellers.assign(of_winners=told / max(1, told.sum())))
