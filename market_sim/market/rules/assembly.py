"""Putting a market together from a scenario's rules."""

from market_sim.market.aggregator import Aggregator
from market_sim.market.aggregator.bonus import PeerBonus
from market_sim.market.aggregator.pool import Assumptions
from market_sim.market.buyer import Buyer, Knowledge
from market_sim.market.rules.market import Market
from market_sim.market.rules.schema import Contender, Rules
from market_sim.market.rules.streams import Purpose, Streams
from market_sim.market.rules.world import World


def assemble(rules: Rules, contender: Contender, world: World, streams: Streams) -> Market:
    """A market before its first round. It has no agents, so the caller supplies the reports."""
    public, seed = world.population.public, streams.seed(Purpose.ESTIMATION)
    aggregation = contender.aggregation or rules.aggregation
    recovery = contender.recovery or rules.recovery
    prior = Knowledge.prior(public, rules.experimenter, aggregation, recovery, seed)
    assumptions = Assumptions(prior.noise_sd, prior.prior_cov, prior.has_intercept)
    defences, bonus = contender.defences or rules.defences, None
    if defences.bonus and defences.bonus_range:
        bonus = PeerBonus(defences.bonus, defences.bonus_range, public.features, assumptions)
    buyer = Buyer(defences.around(contender.part), contender.value or rules.value, prior)
    aggregator = Aggregator(aggregation, public, assumptions, bonus)
    return Market(world, buyer, aggregator, rules.market == "cumulative", defences)
