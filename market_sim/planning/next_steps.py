"""The commands that carry out a plan, with every setting that the plan was made with."""

from typing import Any

import numpy as np

from market_sim.core import recommended
from market_sim.core.shell import command
from market_sim.planning.setting import Setting
from market_sim.population import RealTable
from market_sim.population.loaded import LoadedTable
from market_sim.tables import TableFormat


def next_steps(
    setting: Setting, mechanism: dict[str, Any], budget: float, size: int, is_in_cents: bool
) -> str:
    rules = setting.scenario
    is_recommended = mechanism == recommended.MECHANISM
    usual_value = recommended.VALUE if is_recommended else "information"
    options = {
        "budget": f"{budget:.10g}",
        "mechanism": None if is_recommended else mechanism["kind"],
        "set": f"price={mechanism['price']:.10g}" if "price" in mechanism else None,
        "value": None if rules.value.kind == usual_value else rules.value.kind,
        "batch_size": size,
        "no_cents": not is_in_cents,
    }
    options |= _beliefs(setting) | _columns(setting)
    lines = ["Once you have bids, run:", f"  {command('clear BIDS', options)}"]
    if getattr(rules.population, "where", None):
        lines.append("Put in BIDS only the people who meet population.where.")
    if rules.aggregation.clip:
        low, high = rules.aggregation.clip
        lines.append(f"Before averaging, move answers outside {low:g} to {high:g} to those ends.")
    if scale := rules.aggregation.laplace_scale(1):
        lines.append(
            f"No command adds the privacy noise. Whoever fills in the means must add, to each, "
            f"Laplace noise whose scale is {scale:g} divided by that batch's count."
        )
    if fit := _fit(setting):
        lines += ["Fit the model with:", f"  {command('recover batches.csv', fit)}"]
    return "\n".join(lines)


def _beliefs(setting: Setting) -> dict[str, Any]:
    """`clear` takes the variance that all the features explain, and a plan that of each one."""
    public = setting.source.draw(np.random.default_rng(0)).public
    beliefs = setting.scenario.experimenter
    prior = np.asarray(public.prior_variance if beliefs.prior_cov is None else beliefs.prior_cov)
    explained = public.features.var(axis=0) * (np.diag(prior) if prior.ndim == 2 else prior)
    noise_sd = beliefs.noise_sd or public.noise_sd or 1.0
    return {"noise_sd": f"{noise_sd:.3g}", "prior_var": f"{explained.sum():.3g}"}


def _columns(setting: Setting) -> dict[str, Any]:
    """The bids are taken to be named and saved as the pilot is."""
    people, table = setting.scenario.population, setting.source
    if not (isinstance(people, RealTable) and isinstance(table, LoadedTable)):
        return {}
    saved_as = people.model_dump(include=set(TableFormat.model_fields), exclude_defaults=True)
    return {
        "features": table.columns,
        "categorical": people.categorical,
        "id": people.id,
        "cost": setting.scenario.costs.population_column,
    } | saved_as


def _fit(setting: Setting) -> dict[str, Any]:
    """The options of `recover` that are not its defaults."""
    recovery, options = setting.scenario.recovery, dict[str, Any]()
    if recovery.part.family != "gaussian":
        options |= {"family": recovery.part.family, "members": "MEMBERS"}
    elif recovery.method != recommended.ESTIMATOR:
        options["method"] = recovery.method
    if recovery.intercept is False:
        options["no_intercept"] = True
    return options
