"""The market's own buyer, facing real people: what they are worth, and who is batched with whom."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from market_sim.aggregation.batches import Batches
from market_sim.aggregation.design import Pool
from market_sim.aggregation.releases import Aggregation
from market_sim.core.errors import log
from market_sim.core.numeric import Floats, Indices
from market_sim.core.statistics import standardised
from market_sim.field.bidders import Bidding
from market_sim.field.people import People
from market_sim.market.buyer.knowledge import Knowledge
from market_sim.market.buyer.valuations import VALUES
from market_sim.population.base import Public
from market_sim.value import ValueFunction
from market_sim.value.linear_model import Explained, LinearModel

REAL_VALUES = ("information", "prediction")


@dataclass(frozen=True, eq=False)
class RealBuyer:
    """Values `everyone` who has bid, and designs batches that suit the `rules` of release."""

    everyone: People
    bidding: Bidding
    rules: Aggregation

    def value(self, bought: Indices) -> ValueFunction:
        """The value function over everyone, on top of those who are already `bought`."""
        kind = self.bidding.value
        entry: dict[str, Any] = {"kind": kind}
        public = self._public(self.bidding.standardize)
        if not self.everyone.coded[1]:
            log.info("With no features, everyone's data counts the same.")
            if kind == "prediction":
                entry["targets"] = [[1.0]]
        elif kind == "information" and public.has_intercept:
            # This value takes features as they stand, so it gets white ones and one for the level.
            white = LinearModel(public.features, 1.0, Explained(1.0), False).rows(public.features)
            public = replace(public, features=np.column_stack([white, np.ones(len(white))]))
        known = replace(Knowledge.of(public), aggregation=self.rules, bought=bought)
        return VALUES.create(entry).build(known)

    def batches(self, users: Indices, earlier: Batches, chances: Floats | None) -> Indices:
        """A batch for each of `users`, who must fill one. They are numbered on from `earlier`."""
        public = self._public(standardize=True)
        size = self.rules.batch_size
        formed = earlier.with_features(public.features)
        assumptions = Knowledge.of(public).assumptions
        for stratum in [users] if chances is None else _strata(users, chances, size):
            pool = Pool(stratum, public, formed, assumptions)
            labels = pool.designed_batches(size, self.rules.added_variance)
            formed = formed.followed_by(Batches.of(stratum, labels, public.features))
        return np.asarray(pd.Series(formed.batch_of, formed.members)[users])

    def _public(self, standardize: bool) -> Public:
        """The people as a simulated buyer would see them. With no features, all are alike."""
        X, names = self.everyone.coded
        noise_sd = self.bidding.noise_sd or self._assumed_sd()
        prior = self.bidding.prior_var
        prior = self._assumed_sd() ** 2 if prior is None else prior
        groups = np.zeros(len(X), dtype=np.intp)
        public = Public(X if names else np.ones((len(X), 1)), groups, noise_sd, prior, binary=False)
        if standardize and names:
            public = replace(public, features=standardised(X), has_intercept=True)
            return replace(public, explained_variance=prior)
        return public

    def _assumed_sd(self) -> float:
        """A guess at the answers' standard deviation, to weigh against any privacy noise."""
        if not (self.rules.epsilon and self.rules.clip):
            return 1.0
        return (self.rules.clip[1] - self.rules.clip[0]) / (2 if self.rules.whole_noise else 4)


def _strata(users: Indices, chances: Floats, size: int) -> list[Indices]:
    """Strata of users with nearly the same inclusion chance, as a batch has one sampling weight.

    With √k strata for k batches, a larger study has narrower strata and more to design in each.
    """
    batches = len(users) // size
    cuts = np.linspace(0, batches, int(np.ceil(np.sqrt(batches))) + 1).round().astype(int) * size
    return np.split(users[np.argsort(chances, kind="stable")], cuts[1:-1])
