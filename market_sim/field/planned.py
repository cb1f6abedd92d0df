"""The settings of the real study that carries out a planned market."""

from typing import Any

import numpy as np

from market_sim.core.errors import InputError
from market_sim.field.buyer import REAL_VALUES
from market_sim.market.buyer.valuations import VALUES
from market_sim.market.spec import FOR_A_WHOLE_STUDY, ONLY_LOGGED, MarketSpec, Tool
from market_sim.population import RealTable
from market_sim.population.loaded import LoadedTable
from market_sim.recovery.model import METHODS

REAL_STUDY = Tool(
    "a real study",
    honours="terms value experimenter.noise_sd experimenter.prior_cov experimenter.budget "
    "aggregation.min_group_size aggregation.batches aggregation.epsilon aggregation.clip "
    "aggregation.whole_noise recovery.method recovery.blend recovery.intercept",
    lists={
        "seed rounds population costs turnover": "Real people take their place.",
        **ONLY_LOGGED,
        **FOR_A_WHOLE_STUDY,
    },
)


def has_yes_no_answers(spec: MarketSpec) -> bool:
    if isinstance(spec.source, LoadedTable):
        return set(spec.source.y) == {0, 1}
    return spec.population.binary


def settings_of(spec: MarketSpec, is_exact: bool) -> dict[str, Any]:
    """The keywords of `FieldStudy.create`, without those that are left at their defaults.

    `is_exact` says that the user has asked for means with no noise.
    """
    _check(spec)
    settings = {
        "mechanism": {"kind": spec.mechanism.kind} | spec.mechanism.model_dump(exclude_unset=True),
        "value": spec.value.kind,
        "batch_size": spec.aggregation.min_group_size,
        **spec.terms.model_dump(exclude_defaults=True),
        **_release(spec, is_exact),
        **_beliefs(spec),
        **_columns(spec),
    }
    return {key: value for key, value in settings.items() if value not in (None, [])}


def _check(spec: MarketSpec) -> None:
    """Of some keys, a real study honours only some values."""
    REAL_STUDY.check(spec)
    release = spec.aggregation
    estimator = spec.recovery.part
    is_possible = {
        "aggregation.batches": release.batches == "designed",
        "aggregation.whole_noise": not release.epsilon
        or release.whole_noise == has_yes_no_answers(spec),
        "value": any(spec.value == VALUES.create({"kind": kind}) for kind in REAL_VALUES),
        "recovery.method": estimator.kind in METHODS or getattr(estimator, "blend", False),
    }
    if key := next((key for key, is_so in is_possible.items() if not is_so), None):
        raise InputError(f"{REAL_STUDY.name} cannot honour this {key}; leave it out")


def _release(spec: MarketSpec, is_exact: bool) -> dict[str, Any]:
    """Where the plan has no noise and a study would add some or refuse, that is said outright."""
    release = spec.aggregation
    family = spec.recovery.part.family
    is_yes_no = has_yes_no_answers(spec)
    is_exposed = release.clip or is_yes_no or release.min_group_size == 1 or is_exact
    return {
        "family": family if is_yes_no or family != "gaussian" else None,
        "epsilon": release.epsilon or (np.inf if is_exposed else None),
        "clip": None if family == "binomial" else release.clip,
    }


def _beliefs(spec: MarketSpec) -> dict[str, Any]:
    """A study takes the variance that all the features explain, and a market that of each one."""
    public = spec.source.draw(np.random.default_rng(0)).public
    beliefs = spec.experimenter
    prior = np.asarray(public.prior_variance if beliefs.prior_cov is None else beliefs.prior_cov)
    explained = public.features.var(axis=0) * (np.diag(prior) if prior.ndim == 2 else prior)
    noise_sd = beliefs.noise_sd or public.noise_sd or 1.0
    return {"noise_sd": float(f"{noise_sd:.3g}"), "prior_var": float(f"{explained.sum():.3g}")}


def _columns(spec: MarketSpec) -> dict[str, Any]:
    """The bids are taken to be named as the pilot is."""
    if not (isinstance(spec.population, RealTable) and isinstance(spec.source, LoadedTable)):
        return {}
    return {
        "features": spec.source.columns,
        "categorical": spec.population.categorical,
        "id": spec.population.id,
        "cost": spec.costs.population_column,
    }
