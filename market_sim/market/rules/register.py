"""The identities that the buyer deals with, and the people behind them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from market_sim.core.numeric import Floats, Indices
from market_sim.market.buyer.knowledge import Knowledge
from market_sim.population import Public


@dataclass(frozen=True, eq=False)
class Register:
    """The buyer and the aggregator number identities. Only this says whose they are."""

    owners: Indices
    """The person behind each identity."""
    firsts: Indices
    """Each person's own identity."""
    aliases: Mapping[tuple[int, int], int] = field(default_factory=dict)
    """The further ones, by person and by which of that person's it is."""
    false_features: Mapping[int, Floats] = field(default_factory=dict)
    """What bought identities claimed. It stays on record for as long as their answers do."""
    careless: frozenset[int] = frozenset()
    """The bought identities whose answers were given without care."""

    @classmethod
    def of(cls, people: int) -> Self:
        return cls(np.arange(people), np.arange(people))

    def enrol(self, people: int, sellers: Indices, extra: Indices) -> tuple[Self, Indices]:
        """Take in newcomers and aliases. Also gives the identities of `sellers`, then `extra`."""
        if people == len(self.firsts) and not len(extra):
            return self, self.firsts[sellers]
        newcomers = np.arange(len(self.firsts), people)
        firsts = np.append(self.firsts, len(self.owners) + np.arange(len(newcomers)))
        copies = np.arange(len(extra)) - np.searchsorted(extra, extra)
        wanted = list(zip(extra.tolist(), copies.tolist(), strict=True))
        new = [alias for alias in wanted if alias not in self.aliases]
        start = len(self.owners) + len(newcomers)
        aliases = {**self.aliases, **{alias: start + place for place, alias in enumerate(new)}}
        owners = np.r_[self.owners, newcomers, [person for person, _ in new]].astype(np.intp)
        identities = np.r_[firsts[sellers], [aliases[alias] for alias in wanted]].astype(np.intp)
        return replace(self, owners=owners, firsts=firsts, aliases=aliases), identities

    def as_claimed(self, truth: Public, claims: Mapping[int, Floats]) -> Public:
        """A row for each identity, with these features and those on record in place of its own."""
        claims = {**self.false_features, **claims}
        if not (claims or self.aliases):
            return truth
        features = truth.features[self.owners]
        if claims:
            features[list(claims)] = list(claims.values())
        return replace(truth, features=features, groups=truth.groups[self.owners])

    def as_it_is(self, knowledge: Knowledge, truth: Public) -> Knowledge:
        """What the buyer really holds: true features, each person once, and no careless answer."""
        if knowledge.public is truth and not self.careless:
            return knowledge
        released = knowledge.released
        held = np.concatenate([released.members, knowledge.pending])
        careful = np.flatnonzero(~np.isin(held, list(self.careless)))
        counts = np.zeros(len(held), dtype=bool)
        counts[careful[np.unique(self.owners[held[careful]], return_index=True)[1]]] = True
        people, cut = self.owners[held], len(released.members)
        released = replace(released, members=people[:cut]).only(counts[:cut])
        return replace(
            knowledge,
            public=truth,
            bought=people[counts],
            pending=people[cut:][counts[cut:]],
            released=released.with_features(truth.features),
        )
