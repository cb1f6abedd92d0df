"""The facts of one round, from which every logged number is computed."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from market_sim.core.numeric import Floats, covariance_root
from market_sim.market.buyer.estimators import Estimate
from market_sim.market.buyer.knowledge import Knowledge
from market_sim.market.observation.yardsticks import AuditSample, Optima
from market_sim.market.rules.exposure import exposures
from market_sim.market.rules.round import Round
from market_sim.population import Population
from market_sim.value import ValueFunction
from market_sim.value.gaussian_basket import information


class Expected(NamedTuple):
    """A round's results, averaged over its one coin."""

    value: float
    payments: float
    true_cost: float


def over_the_coin(played: Round, worth: ValueFunction) -> Expected | None:
    """None unless the round was decided by a coin that its mechanism declares."""
    mechanism, auction = played.mechanism, played.auction
    if not (mechanism.declares_its_coin() and len(auction.eligible)):
        return None
    is_plain = not (len(played.reports.alias_owners) or played.reports.effort.careless.any())
    is_plain &= bool(played.settlement.responsive.all())
    is_plain &= not played.privacy.share
    # None of these may depend on the toss, or the rounds that are averaged would be a biased few.
    is_plain &= not (
        played.settlement.check_rate and played.reports.cheats(played.population).any()
    )
    if not (is_plain and auction.value.singles[auction.eligible].any()):
        return None
    total, is_theirs = np.zeros(3), False
    for chance, winners, payments in mechanism.over_the_coin(auction):
        cost = played.costs[played.sellers[winners]].sum()
        total += chance * np.array([worth.evaluate(winners), payments.sum(), cost])
        # An experimenter of the user's own may have set the mechanism's outcome aside.
        is_theirs |= np.array_equal(payments, played.outcome.payments)
    total[1] += played.settlement.bonuses.sum()  # as they fell: other winners gave no answers
    return Expected(*total.tolist()) if is_theirs else None


@dataclass(frozen=True, eq=False)
class Ledger:
    """Running totals. `paid` has an entry for every identity, and the others for every user."""

    value: float = 0.0
    """The true value of all that the buyer now holds."""
    paid: Floats = field(default_factory=lambda: np.zeros(0))
    """What was paid for that."""
    overheads: float = 0.0
    burden: float = 0.0
    score: float = 0.0
    earned: Floats = field(default_factory=lambda: np.zeros(0))
    baseline_earned: Floats = field(default_factory=lambda: np.zeros(0))

    def without_purchases(self) -> Self:
        return replace(self, value=0.0, paid=np.zeros(0), overheads=0.0, burden=0.0, score=0.0)

    def after(
        self, played: Round, value: float, score: float, transfers: Floats, honest: Round | None
    ) -> Self:
        paid = np.zeros(len(played.register.owners))
        paid[played.identities] = played.paid_by_row
        return type(self)(
            self.value + value,
            _sum(self.paid, paid),
            self.overheads + played.overheads,
            self.burden + played.burden,
            self.score + score,
            _sum(self.earned, played.utilities + transfers),
            _sum(self.baseline_earned, _utilities(honest, len(transfers))),
        )


def _utilities(honest: Round | None, users: int) -> Floats:
    return honest.utilities if honest else np.full(users, np.nan)


def _sum(so_far: Floats, latest: Floats) -> Floats:
    """Newcomers make `latest` the longer one."""
    total = latest.copy()
    total[: len(so_far)] += so_far
    return total


@dataclass(frozen=True, eq=False)
class Observation:
    """One round as the observer sees it, which is all that a measure is given."""

    played: Round
    honest: Round | None
    """The same round of the honest run, if there is one."""
    honest_knowledge: Knowledge | None
    """What the honest run's buyer knows after it, if its estimate is wanted."""
    worth: ValueFunction
    """The sellers' value function, on their true features."""
    value: float
    """What the winners are worth by it."""
    public_cost_total: float | None
    """All that a buyer who sees true costs would hold by now."""
    transfers: Floats
    knowledge: Knowledge
    """The buyer's, after the round."""
    population: Population
    strategies: np.ndarray
    ledger: Ledger
    optima: Optima
    audit: AuditSample
    price: float | None
    """The money that a unit of value is worth to the buyer, if the scenario says."""
    optimal_welfare: float | None
    logs_exposure: bool
    scoring: ValueFunction | None
    """As `worth`, but for `experimenter.score`."""
    score: float | None

    @cached_property
    def exposures(self) -> Floats:
        if not self.logs_exposure:
            return np.broadcast_to(np.nan, len(self.played.costs))
        return exposures(self.real_knowledge)

    @property
    def costs(self) -> Floats:
        """The sellers' true costs."""
        return self.played.reports.effort.costs

    @property
    def group_labels(self) -> np.ndarray:
        return np.asarray(self.population.group_names[self.population.public.groups])

    @property
    def baseline_utilities(self) -> Floats:
        return _utilities(self.honest, len(self.played.costs))

    @cached_property
    def paid(self) -> float:
        return float(self.played.payments.sum())

    @cached_property
    def real_knowledge(self) -> Knowledge:
        return self.played.register.as_it_is(self.knowledge, self.population.public)

    @property
    def estimate(self) -> Estimate | None:
        return self.knowledge.estimate

    @cached_property
    def released_information(self) -> float:
        informed = self.real_knowledge
        return self.nats(informed.released_rows(), informed.released_noise_sd)

    def nats(self, rows: Floats, noise_sd: float) -> float:
        """The information in answers at these rows, under the buyer's prior."""
        root = self._prior_root / noise_sd
        return information(rows * root if root.ndim == 1 else rows @ root)

    @cached_property
    def _prior_root(self) -> Floats:
        return covariance_root(self.knowledge.prior_cov, len(self.population.beta))

    @property
    def beta(self) -> Floats:
        """What the estimate is scored against."""
        return self.population.beta_for(self.knowledge.recovery.part.family)

    @cached_property
    def predictions(self) -> Floats | None:
        """Of the held-out people's answers."""
        return self._predict(self.estimate) if self.estimate else None

    @cached_property
    def predictions_of_zero(self) -> Floats | None:
        """The same from coefficients of zero, in a round that lacks the estimate it should have."""
        if self.estimate or self.knowledge.recovery.method == "none":
            return None
        zeros = np.zeros(len(self.population.beta))
        return self._predict(Estimate(zeros, 0.0, zeros != 0))

    def _predict(self, estimate: Estimate) -> Floats | None:
        features, estimator = self.population.held_out[0], self.knowledge.recovery.part
        return estimator.predictions(estimate, features) if len(features) else None

    @cached_property
    def expected(self) -> Expected | None:
        return over_the_coin(self.played, self.worth)
