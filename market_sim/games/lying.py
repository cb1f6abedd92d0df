"""A round as a game in which each seller picks a lie from a menu, together with a bid."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from market_sim.core.numeric import Floats, Indices, Mask
from market_sim.games.curves import Pieces, by_reruns, summed
from market_sim.games.stage import Play, Stage
from market_sim.market.rules.conduct import given_answers, seats_of
from market_sim.market.rules.defences import Defences
from market_sim.market.rules.market import Market
from market_sim.mechanisms.auction import Auctions
from market_sim.mechanisms.response import TOLERANCE, withdrawal
from market_sim.strategies.lies import Misreport


class _Others(NamedTuple):
    """One draw of what everyone does, with an entry for each seller."""

    conduct: Misreport
    bids: Floats
    is_doomed: Mask
    """Cheats who would be caught if they won."""
    tickets: Floats
    """Ties go by these, so that no seller is favoured by their number."""
    seed: int


class LyingStage:
    """The `stage` of a `market` that has just opened, with every lie of the `menu` open too."""

    def __init__(self, stage: Stage, market: Market, menu: list[Misreport]) -> None:
        self._stage, self.menu, self.defences = stage, menu, market.defences
        self.grid, self.scale = stage.grid, stage.scale
        self._buyer, self._knowledge = market.buyer, market.buyer.knowledge
        self._people, self._bonus = market.world.population, market.aggregator.bonus
        self._ways = Misreport.of_each(menu, np.arange(len(menu)))

    def curves(
        self, play: Play, sellers: Indices, group_of: Indices, groups: int, rng: np.random.Generator
    ) -> Floats:
        """As for a `Stage`, on average over the checks."""
        return self.checked(self.tallies(play, sellers, group_of, groups, rng), self.defences)

    def checked(self, tallies: Floats, defences: Defences) -> Floats:
        """The curves that these tallies give under this rate of checks and this fine."""
        ways, won = self._ways, np.arange(tallies.shape[-3])
        caught = defences.chance_caught(won, ways.identities[:, None]) * ways.fails_a_check[:, None]
        wins, paid, first_wins = np.moveaxis(tallies, -2, 0)
        fined, spared = (first_wins * caught[..., None]).sum(axis=-2), 1 - caught[..., None]
        borne = ((wins * spared).sum(axis=-2) + fined) * (1 - ways.saving[:, None])
        return np.stack([borne, (paid * spared).sum(axis=-2) - defences.fine * fined], axis=-2)

    def tallies(
        self, play: Play, sellers: Indices, group_of: Indices, groups: int, rng: np.random.Generator
    ) -> Floats:
        """For each group, lie, number of winning identities and bid, before the seller's own check:
        the wins, the money, and the wins before any respending.
        """
        shape = groups, len(self.menu), self._ways.identities.max() + 1
        final, first = list[Pieces](), list[Pieces]()
        for bids, lies in zip(play.bids, play.lies, strict=True):
            conduct = self._ways.among(lies)
            risks = self.defences.chance_caught(conduct.identities, conduct.identities)
            is_doomed = conduct.fails_a_check & (rng.random(len(bids)) < risks)
            others = _Others(
                conduct, bids, is_doomed, rng.random(len(bids)), int(rng.integers(2**32))
            )
            bonuses = self._bonuses(others, sellers, rng)
            for seller, group, own_bonuses in zip(sellers, group_of, bonuses, strict=True):
                for lie, at_last, at_first in self._sales(others, seller):
                    cell = (group * shape[1] + lie) * shape[2]
                    final.append(_filed(at_last, cell, own_bonuses[lie]))
                    first.append(_filed(at_first, cell, 0.0))
        cells = np.arange(np.prod(shape))
        at_the_end, before = (
            summed(pieces, cells, len(cells), self.grid) for pieces in (final, first)
        )
        return np.concatenate([at_the_end, before[:, :1]], axis=1).reshape(*shape, 3, -1)

    def _sales(self, others: _Others, seller: int) -> Iterator[tuple[int, Pieces, Pieces]]:
        """For each lie, what the seller sells in the final auction and in the first."""
        found: dict[tuple[float, int], tuple[Pieces, Pieces]] = {}
        for lie, way in enumerate(self.menu):
            if (claim := (way.exaggerate, way.identities)) not in found:
                factors, counts = others.conduct.exaggerate.copy(), others.conduct.identities.copy()
                factors[seller], counts[seller] = claim
                auction, seats = self._auction(others, factors, counts)
                is_own = seats == seller
                at_last = at_first = self._sold(auction, is_own)
                if self.defences.respend and (is_out := others.is_doomed[seats] & ~is_own).any():
                    auction.bids[0, is_out] = withdrawal(auction.budget)
                    at_last = self._sold(auction, is_own)
                found[claim] = at_last, at_first
            yield lie, *found[claim]

    def _auction(
        self, others: _Others, factors: Floats, counts: Indices
    ) -> tuple[Auctions, Indices]:
        """The one auction with these claims, and whose each of its identities is."""
        seats, truth = seats_of(counts), self._people.public
        features = truth.features[seats] * factors[seats, None]
        claimed = replace(truth, features=features, groups=truth.groups[seats])
        value = self._buyer.appraise(
            replace(self._knowledge, public=claimed), np.arange(len(seats))
        )
        order = np.argsort(others.tickets[seats], kind="stable")
        bids, seeds = others.bids[None, seats[order]], np.array([others.seed])
        return Auctions(value.subset(order), bids, self._stage.budget, seeds), seats[order]

    def _sold(self, auction: Auctions, is_own: Mask) -> Pieces:
        """What the identities of one seller get, if all make each bid of the grid."""
        mechanism, is_single = self._stage.mechanism, is_own.sum() == 1

        def rerun(cases: Indices, bids: Floats) -> tuple[Indices, Floats]:
            focus = np.full(len(cases), is_own.argmax()) if is_single else None
            tried = replace(auction.rows(cases), focus=focus)
            tried.bids[:, is_own] = bids[:, None]
            outcomes = mechanism.clear_many(tried, valued=False)
            return outcomes.won[:, is_own].sum(axis=1), outcomes.payments[:, is_own].sum(axis=1)

        one = np.zeros(1, dtype=np.intp)
        if is_single and mechanism.is_built_in() and mechanism.promises().truthful:
            won, threshold = rerun(one, np.zeros(1))  # every bid up to it wins, and is paid that
            end = self.grid.searchsorted(threshold, "right")
            return Pieces(one, one, end, won.astype(float), threshold, np.zeros(1))
        parts = by_reruns(rerun, one, self.grid, TOLERANCE * self.scale)
        return Pieces(*map(np.concatenate, zip(*parts, strict=True)))

    def _bonuses(self, others: _Others, sellers: Indices, rng: np.random.Generator) -> Floats:
        """What each of the `sellers` gets for one identity by each lie, beside the winners."""
        bonuses, public = np.zeros((len(sellers), len(self.menu))), self._people.public
        if self._bonus is None:
            return bonuses
        auction, seats = self._auction(others, others.conduct.exaggerate, others.conduct.identities)
        won = self._stage.mechanism.clear_many(auction, valued=False).won[0]
        peers = seats[won & ~others.is_doomed[seats]]
        true = self._bonus.imagined_answers(public.features, rng)  # no seller knows the real β
        theirs = given_answers(others.conduct, true, np.arange(len(true)), true, public, rng)
        claimed = public.features * others.conduct.exaggerate[:, None]
        for row, seller in enumerate(sellers):
            rest, own = peers[peers != seller], np.full(len(self.menu), seller)
            answers = given_answers(self._ways, true[own], own, true, public, rng)
            for lie, way in enumerate(self.menu):
                features = [public.features[seller] * way.exaggerate] * way.identities
                given = np.append(theirs[rest], [answers[lie]] * way.identities)
                bonuses[row, lie] = self._bonus.pay(np.vstack([claimed[rest], *features]), given)[
                    -1
                ]
        return bonuses


def _filed(pieces: Pieces, cell: int, bonus: float) -> Pieces:
    """With a cell of the tallies for a case, and the bonus of each winning identity added."""
    count, base = pieces.won.astype(np.intp), pieces.base + pieces.won * bonus
    return pieces._replace(case=cell + count, won=np.minimum(pieces.won, 1), base=base)
