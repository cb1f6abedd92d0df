"""Yes/no answers: what they are worth, and the logistic model that is fitted to them."""

from market_sim import value
from market_sim.core.errors import InputError
from market_sim.market.aggregator import Aggregation
from market_sim.market.buyer.estimators import ESTIMATORS
from market_sim.market.buyer.generalised import Generalised
from market_sim.market.buyer.knowledge import Knowledge
from market_sim.market.buyer.valuations import VALUES, Valuation
from market_sim.population import RealTable, Synthetic


@VALUES.register
class Logistic(Valuation):
    """Nats about a logistic model in 0/1 answers, by Laplace's approximation at the estimate."""

    kind = "logistic"
    unit = "nats"

    def build(self, knowledge: Knowledge) -> value.ValueFunction:
        fit = knowledge.estimate
        coef, intercept = (fit.coef, fit.intercept) if fit else (None, 0.0)
        features = knowledge.public.features
        added = knowledge.aggregation.added_per_answer
        whole = value.LogisticInformation(features, coef, knowledge.prior_cov, intercept, added)
        return whole.given(knowledge.bought)


@ESTIMATORS.register
class LogisticFit(Generalised):
    """The most probable logistic model of 0/1 answers, from batch means or rows."""

    kind = "logistic"
    family = "binomial"

    def check(self, population: Synthetic | RealTable, aggregation: Aggregation) -> None:
        super().check(population, aggregation)
        if not population.binary:
            raise InputError('recovery.method = "logistic" needs population.binary = true')
